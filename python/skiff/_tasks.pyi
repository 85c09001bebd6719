"""The types of the task library's extension module, which is built from python/bindings."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._native import Error, Options, TensorInfo
from ._results import OcrResult, TaskKind, TaskResult

_Path: TypeAlias = str | os.PathLike[str]

class LimitError(Error):
    """An input has too many pixels or pages, or a call has passed its time limit."""

class Stopped(Error):
    """A call has ended because its `Stop` was set."""

class Stop:
    """A flag that ends the calls that were given it. Any thread may set it, and it stays set."""
    def __init__(self, parent: Stop | None = None) -> None:
        """The flag also counts as set once its parent is."""
    def set(self) -> None: ...
    def is_set(self) -> bool: ...

class Image:
    @staticmethod
    def from_array(array: object, bgr: bool, copy: bool, /) -> Image: ...
    def to_array(self) -> NDArray[np.uint8]: ...
    def to_png(self) -> bytes: ...

class Document:
    @staticmethod
    def open(
        file: _Path, decoding: tuple[int, int, float, float], stop: Stop | None
    ) -> Document: ...
    @staticmethod
    def from_memory(
        data: bytes, decoding: tuple[int, int, float, float], stop: Stop | None
    ) -> Document: ...
    @property
    def pages(self) -> int: ...
    def decode(self, index: int, stop: Stop | None) -> Image: ...

class OcrTuning:
    """A new one has no field set, and setting one to None leaves it so."""

    min_side: Any
    max_side: Any
    pixel_threshold: Any
    box_threshold: Any
    unclip_ratio: Any
    min_score: Any
    words: Any
    line_orientation: Any
    page_orientation: Any

class Pipeline:
    @staticmethod
    def ocr(
        det: _Path,
        rec: _Path,
        cls: _Path,
        page_cls: _Path,
        keys: _Path,
        engine: Options,
        max_side: int | None,
        pixel_threshold: float | None,
        box_threshold: float | None,
        unclip_ratio: float | None,
        min_score: float,
        words: bool,
    ) -> Pipeline: ...
    @staticmethod
    def task(
        model: _Path, engine: Options, top_k: int | None, threshold: float | None
    ) -> Pipeline: ...
    @property
    def concurrency(self) -> int: ...
    @property
    def calls(self) -> int:
        """How many are in flight."""
    @property
    def files(self) -> list[Path]: ...
    @property
    def kind(self) -> TaskKind: ...
    @property
    def labels(self) -> list[str]: ...
    @property
    def tuning(self) -> OcrTuning: ...
    def tuned(self, changes: OcrTuning, /) -> Pipeline: ...
    def run(self, image: Image, stop: Stop | None, time_limit: float, /) -> Any: ...

_ArrayWithLod: TypeAlias = tuple[NDArray[Any], list[list[int]]]

class BatchedModel:
    def __init__(self, path: _Path, options: Options, /) -> None: ...
    @property
    def inputs(self) -> list[TensorInfo]: ...
    @property
    def outputs(self) -> list[TensorInfo]: ...
    @property
    def concurrency(self) -> int: ...
    @property
    def runs(self) -> int: ...
    def run(self, inputs: list[_ArrayWithLod], stop: Stop, /) -> list[_ArrayWithLod]: ...

class SampleOptions:
    def __init__(
        self,
        det: _Path,
        rec: _Path,
        keys: _Path,
        weights: _Path,
        height: int,
        width: int,
        mean: list[float],
        deviation: list[float],
        bgr: bool,
        max_samples: int,
        engine: Options,
        on_progress: Callable[[str, float], object] | None,
    ) -> None: ...

class Samples:
    def add(self, arrays: list[Any], offsets: list[list[int]], /) -> None: ...
    @staticmethod
    def from_pictures(model: _Path, pictures: list[Any], options: SampleOptions, /) -> Samples: ...

def default_max_error() -> float: ...
def quantize(
    model: _Path, target: _Path, samples: Samples, max_error: float, options: SampleOptions, /
) -> tuple[float, float, list[Any], list[Path]]: ...
def compare(
    model: _Path, other: _Path, samples: Samples, options: SampleOptions, /
) -> tuple[list[Any], float, float, list[Any]]: ...
def compare_answers(
    model: _Path, other: _Path, pictures: list[Any], options: SampleOptions, /
) -> tuple[str, int, int] | None: ...
def numbers_from_json(json: bytes, dtype: str, count: int, subject: str, /) -> NDArray[Any]: ...
def numbers_to_json(array: NDArray[Any], /) -> bytes: ...
def draw_ocr(image: Image, result: OcrResult, /) -> Image: ...
def draw_task(image: Image, result: TaskResult, /) -> Image: ...
def set_pdfium_path(library: _Path, /) -> None: ...
def list_documents(folder: _Path, /) -> list[tuple[Path, str]]:
    """A path that has a message is a folder that gave no files."""
