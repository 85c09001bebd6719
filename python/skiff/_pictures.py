"""Turns whatever holds a picture into one of the task library's, and back."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from . import _tasks
from ._native import Error
from ._pdfium import find_pdfium
from ._results import OcrResult, TaskResult
from ._tasks import Stop

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

File: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview"
# A Pillow image is array-like too.
Picture: TypeAlias = "File | Document | ArrayLike"

MAX_PIXELS = 100_000_000
MAX_PAGES = 2000
DPI = 144.0
MAX_SECONDS = 60.0

if pdfium := find_pdfium():
    _tasks.set_pdfium_path(pdfium)


class Decoding(NamedTuple):
    """How files are opened."""

    max_pixels: int = MAX_PIXELS
    max_pages: int = MAX_PAGES
    dpi: float = DPI
    max_seconds: float = MAX_SECONDS

    @staticmethod
    def checked(max_pixels: int, max_pages: int, dpi: float, max_seconds: float) -> Decoding:
        if not (max_pixels >= 1 and max_pages >= 1 and dpi > 0 and max_seconds > 0):
            raise Error(
                f"{max_pixels=}, {max_pages=}, {dpi=} and {max_seconds=} must all be positive"
            )
        pixels, pages = int(min(max_pixels, 2**62)), int(min(max_pages, 2**31 - 1))
        return Decoding(pixels, pages, float(dpi), float(max_seconds))


class Document:
    """A PNG, JPEG, BMP, WebP, TIFF or PDF file, from its path or its bytes.

    A file with more than `max_pages` pages, or a page with more than `max_pixels` pixels, raises
    `LimitError` before it is decoded. A PDF is drawn at `dpi`, and a page of it that takes over
    `max_seconds` raises that too. Any number of threads may share a document, and iterating over it
    decodes its pages.
    """

    def __init__(
        self,
        file: File,
        *,
        max_pixels: int = MAX_PIXELS,
        max_pages: int = MAX_PAGES,
        dpi: float = DPI,
        max_seconds: float = MAX_SECONDS,
    ) -> None:
        decoding = Decoding.checked(max_pixels, max_pages, dpi, max_seconds)
        if isinstance(file, (str, os.PathLike)):
            self._native = _tasks.Document.open(file, decoding, None)
        else:
            self._native = _tasks.Document.from_memory(_as_bytes(file), decoding, None)

    @property
    def pages(self) -> int:
        return self._native.pages

    def decode(self, index: int = 0) -> NDArray[np.uint8]:
        """Returns a page, upright and over white, as RGB [height, width, 3]. The first is 0."""
        if not -self.pages <= operator.index(index) < self.pages:
            raise IndexError(f"there is no page with the index {index} among {self.pages}")
        return self._native.decode(index % self.pages, None).to_array()

    def __len__(self) -> int:
        return self.pages

    def __iter__(self) -> Iterator[NDArray[np.uint8]]:
        return map(self.decode, range(self.pages))

    def __repr__(self) -> str:
        return f"<skiff.Document with {self.pages} page{'s' * (self.pages != 1)}>"


def _as_bytes(data: bytes | bytearray | memoryview) -> bytes:
    return data if isinstance(data, bytes) else memoryview(data).tobytes()


def open_picture(
    picture: Any, bgr: bool, decoding: Decoding, stop: Stop | None, copy: bool = False
) -> _tasks.Image | _tasks.Document:
    """Unless `copy` is set, an image may refer to the caller's array."""
    if isinstance(picture, (str, os.PathLike)):
        return _tasks.Document.open(picture, decoding, stop)
    if isinstance(picture, (bytes, bytearray)) or (
        isinstance(picture, memoryview) and picture.ndim == 1
    ):
        return _tasks.Document.from_memory(_as_bytes(picture), decoding, stop)
    if isinstance(picture, Document):
        return picture._native
    if is_pillow_image(picture):
        _check_pixels(picture.size, decoding)
        return _tasks.Image.from_array(_pixels_of(picture), False, False)
    if not hasattr(picture, "shape") and not hasattr(picture, "__dlpack__"):
        raise Error(
            "a picture is a path, a file's bytes, a Document, an array or a Pillow image, "
            f"not {type(picture).__name__}"
        )
    shape: tuple[int, ...] = getattr(picture, "shape", ())
    if len(shape) in (2, 3):
        _check_pixels((shape[1], shape[0]), decoding)
    return _tasks.Image.from_array(picture, bgr, copy)


def one_image(
    picture: Picture, bgr: bool, decoding: Decoding, stop: Stop | None = None
) -> _tasks.Image:
    opened = open_picture(picture, bgr, decoding, stop)
    if isinstance(opened, _tasks.Image):
        return opened
    if opened.pages != 1:
        raise Error(
            f"the file has {opened.pages} pages, and this call takes one: "
            "use pages(), or pick one with skiff.Document(file).decode(index)"
        )
    return opened.decode(0, stop)


def is_pillow_image(picture: object) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(picture, pillow.Image)


def _check_pixels(size: tuple[int, int], decoding: Decoding) -> None:
    if size[0] * size[1] > decoding.max_pixels:
        raise _tasks.LimitError(
            f"the picture has {size[0]}x{size[1]} pixels, but the limit is {decoding.max_pixels}"
        )


def _pixels_of(image: Any) -> NDArray[Any]:
    """Returns a Pillow image's current frame as Skiff's own decoders would: upright, in bytes."""
    import numpy as np
    from PIL import ExifTags, ImageOps

    try:
        image.load()
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            image = ImageOps.exif_transpose(image)
    except OSError as error:
        raise Error(f"Pillow cannot decode the picture: {error}") from error
    if image.mode.startswith("I;16"):
        return (np.asarray(image) >> 8).astype(np.uint8)
    if image.mode in ("I", "F"):
        raise Error(f"the picture has the mode {image.mode}, in which no value is known as white")
    # A palette may have an alpha channel of its own.
    is_transparent = image.mode[-1] in "AaP" or "transparency" in image.info
    mode = "RGBA" if is_transparent else "L" if image.mode in ("1", "L") else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode))


def draw(
    picture: Picture, result: OcrResult | TaskResult, *, bgr: bool = False
) -> NDArray[np.uint8]:
    """Returns a picture of the result, as the commands' `--draw` does.

    With `bgr`, both the array given and the one returned have blue first.
    """
    image = one_image(picture, bgr, Decoding())
    if isinstance(result, OcrResult):
        pixels = _tasks.draw_ocr(image, result).to_array()
    elif isinstance(result, TaskResult):
        pixels = _tasks.draw_task(image, result).to_array()
    else:
        raise Error(f"draw takes an OcrResult or a TaskResult, not {type(result).__name__}")
    return pixels[..., ::-1].copy() if bgr else pixels


def encode_png(picture: Picture, *, bgr: bool = False) -> bytes:
    """Returns the bytes of a PNG file that shows the picture."""
    return one_image(picture, bgr, Decoding()).to_png()
