"""What `Ocr` and `Task` return. All of it pickles, and `to_dict` gives plain JSON values.

Places are in pixels, from the top left corner of the upright picture. The extension module calls
these constructors with their fields in order.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ._native import Error

Point = tuple[float, float]
Quad = tuple[Point, Point, Point, Point]
TaskKind = Literal["classifier", "detector", "segmenter"]


def _points(points: tuple[Point, ...]) -> list[list[float]]:
    return [list(point) for point in points]


def _runs(mask: NDArray[Any]) -> dict[str, Any]:
    """Encodes a mask, row after row, as pairs of a value and how often it repeats."""
    import numpy as np

    flat = mask.ravel()
    starts = np.flatnonzero(np.concatenate([[flat.size > 0], flat[1:] != flat[:-1]]))
    counts = np.diff(starts, append=flat.size)
    runs = np.stack([flat[starts], counts], axis=1).ravel().tolist()
    return {"width": mask.shape[1], "height": mask.shape[0], "runs": runs}


@dataclass(slots=True)
class Word:
    text: str
    box: Quad

    def to_dict(self) -> dict[str, Any]:
        return {"text": self.text, "box": _points(self.box)}


@dataclass(slots=True)
class TextLine:
    text: str
    score: float  # The mean probability of its characters.
    box: Quad  # Clockwise from the text's own top left corner.
    words: list[Word] = field(default_factory=list)  # Only from `Ocr(words=True)`.

    def to_dict(self) -> dict[str, Any]:
        line = {"text": self.text, "score": self.score, "box": _points(self.box)}
        return line | {"words": [word.to_dict() for word in self.words]} if self.words else line


@dataclass(slots=True)
class OcrResult:
    lines: list[TextLine]  # In reading order.
    rotation: int = 0  # By how many degrees clockwise the page lies turned.

    @property
    def text(self) -> str:
        """The text of each line, and a newline after it."""
        return "".join(line.text + "\n" for line in self.lines)

    def to_dict(self) -> dict[str, Any]:
        return {"rotation": self.rotation, "lines": [line.to_dict() for line in self.lines]}


@dataclass(slots=True)
class Label:
    id: int
    name: str
    score: float

    def to_dict(self) -> dict[str, Any]:
        return {"id": self.id, "label": self.name, "score": self.score}


@dataclass(slots=True, eq=False)
class Box:
    label: Label
    left: float
    top: float
    right: float
    bottom: float
    corners: tuple[Point, ...] = ()  # Only from a detector of rotated boxes.
    # Only from a model with instance masks. Its first pixel is (int(left), int(top)).
    mask: NDArray[np.uint8] | None = field(default=None, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Box) and self.to_dict() == other.to_dict()

    def to_dict(self) -> dict[str, Any]:
        box = self.label.to_dict() | {"box": [self.left, self.top, self.right, self.bottom]}
        if self.corners:
            box["corners"] = _points(self.corners)
        if self.mask is not None:
            box["mask"] = _runs(self.mask)
        return box


@dataclass(slots=True, eq=False)
class TaskResult:
    kind: TaskKind
    # A classifier's best classes, or the classes in a mask with their share of its pixels.
    labels: list[Label] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    mask: NDArray[np.int32] | None = field(default=None, repr=False)  # The class of each pixel.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TaskResult) and self.to_dict() == other.to_dict()

    def to_dict(self) -> dict[str, Any]:
        if self.kind == "detector":
            return {"boxes": [box.to_dict() for box in self.boxes]}
        result: dict[str, Any] = {"labels": [label.to_dict() for label in self.labels]}
        return result if self.mask is None else result | {"mask": _runs(self.mask)}


Result = TypeVar("Result", OcrResult, TaskResult)


@dataclass(slots=True)
class Page(Generic[Result]):
    """One step of `pages`. If `error` is set, `result` is empty."""

    file: str  # Empty unless the input is a path.
    input: int  # The index of the input that it stems from.
    number: int  # Within the file, from 1. It is 0 if the file could not be opened.
    pages: int  # How many the file has.
    result: Result
    error: Error | None = None
    image: NDArray[np.uint8] | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        place = {"file": self.file, "page": self.number}
        return place | ({"error": str(self.error)} if self.error else self.result.to_dict())
