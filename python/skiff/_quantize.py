"""Makes an int8 model from a float one, and measures what a faster setting costs in accuracy."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypedDict

import numpy as np

from . import _tasks
from ._model import Device, Precision, load, make_options
from ._native import Error, Sequences
from ._pictures import Decoding, Document, is_pillow_image, open_picture
from ._pipeline import locate

_Path: TypeAlias = "str | os.PathLike[str]"
_Settings: TypeAlias = tuple[Device, Precision, int, int]
_REQUESTS = 128


class QuantizedLayer(NamedTuple):
    """`work` is its share of the multiplications, and `error` the outputs' if it alone is int8."""

    name: str
    type: str
    is_int8: bool
    work: float
    error: float | None


class QuantizeReport(NamedTuple):
    error: float
    int8_work: float
    layers: list[QuantizedLayer]
    files: list[Path]


class ComparedOutput(NamedTuple):
    """`agreement` is the share of equal integers, or of rows with the same best class."""

    name: str
    error: float | None
    agreement: float | None


class ComparedLayer(NamedTuple):
    name: str
    type: str
    error: float
    added: float


class Agreement(NamedTuple):
    """Of `total` characters, labels, boxes or pixels, `changed` are lost, added or replaced."""

    unit: str
    total: int
    changed: int


class Comparison(NamedTuple):
    outputs: list[ComparedOutput]
    baseline_seconds: float
    seconds: float
    layers: list[ComparedLayer]
    answers: Agreement | None


class Preprocessing(TypedDict, total=False):
    """These replace the model's own steps, as --size, --mean, --deviation and --bgr do."""

    size: tuple[int, int]
    mean: Sequence[float]
    deviation: Sequence[float]
    bgr: bool


def quantize(
    model: _Path,
    target: _Path,
    samples: _Path | Iterable[Any],
    *,
    max_error: float = _tasks.default_max_error(),
    det: _Path | None = None,
    rec: _Path | None = None,
    keys: _Path | None = None,
    weights: _Path | None = None,
    preprocessing: Preprocessing | None = None,
    max_samples: int = 0,
    device: Device = "cpu",
    threads: int = 0,
    gpu: int = 0,
    on_progress: Callable[[str, float], object] | None = None,
) -> QuantizeReport:
    """Writes an int8 model into the folder `target`. A failure leaves that as it was.

    Layers stay in floats until no output changes on the samples by more than `max_error`.

    `samples` is a folder of pictures or of requests, a list of pictures (paths, bytes, Documents or
    Pillow images), or a list of requests: each an array, a tuple of them, or a dict by name. For
    OCR, give pages, and name the pipeline's other model in `det` or `rec`.

    `on_progress` is told a stage and the share of it that is done.
    """
    settings: _Settings = (device, "fp32", threads, gpu)
    files = (det, rec, keys, weights)
    job = _Job(model, samples, files, preprocessing or {}, max_samples, settings, on_progress)
    error, work, layers, written = _tasks.quantize(
        job.model, target, job.samples, max_error, job.options
    )
    return QuantizeReport(error, work, [QuantizedLayer(*row) for row in layers], written)


def compare(
    model: _Path,
    other: _Path | None = None,
    *,
    samples: _Path | Iterable[Any],
    precision: Precision = "fp32",
    det: _Path | None = None,
    rec: _Path | None = None,
    keys: _Path | None = None,
    weights: _Path | None = None,
    preprocessing: Preprocessing | None = None,
    max_samples: int = 0,
    device: Device = "cpu",
    threads: int = 0,
    gpu: int = 0,
    on_progress: Callable[[str, float], object] | None = None,
) -> Comparison:
    """Holds `other`, or else `model`, in `precision` against `model` in fp32.

    The arguments are as for `quantize`. On pictures, `answers` counts what a user would see change.
    """
    if other is None and precision == "fp32":
        raise Error("there is nothing to hold against fp32: name a second model, or a precision")
    settings = (device, precision, threads, gpu)
    files = (det, rec, keys, weights)
    job = _Job(model, samples, files, preprocessing or {}, max_samples, settings, on_progress)
    second = "" if other is None else locate(other)
    outputs, baseline, seconds, layers = _tasks.compare(job.model, second, job.samples, job.options)
    answers = None
    if job.pictures:
        answers = _tasks.compare_answers(job.model, second, job.pictures, job.options)
    return Comparison(
        [ComparedOutput(*row) for row in outputs],
        baseline,
        seconds,
        [ComparedLayer(*row) for row in layers],
        None if answers is None else Agreement(*answers),
    )


class _Job:
    """The native options and samples of one call."""

    def __init__(
        self,
        model: _Path,
        samples: _Path | Iterable[Any],
        files: tuple[_Path | None, ...],
        preprocessing: Preprocessing,
        max_samples: int,
        settings: _Settings,
        on_progress: Callable[[str, float], object] | None,
    ) -> None:
        if unknown := preprocessing.keys() - Preprocessing.__annotations__.keys():
            raise Error(f"the preprocessing has no setting {sorted(unknown)}")
        if max_samples < 0:
            raise Error(f"the number of samples is {max_samples}")
        self.model = locate(model)
        det, rec, keys, weights = ("" if file is None else locate(file) for file in files)
        device, precision, threads, gpu = settings
        self.options = _tasks.SampleOptions(
            det,
            rec,
            keys,
            weights,
            *preprocessing.get("size", (0, 0)),
            list(preprocessing.get("mean", ())),
            list(preprocessing.get("deviation", ())),
            preprocessing.get("bgr", False),
            max_samples,
            make_options((device, precision, threads, True, gpu, "any", ""), (0, 0)),
            on_progress,
        )
        if isinstance(samples, str | os.PathLike):
            items: list[Any] = [*_requests_in(Path(samples))] or [samples]
        elif isinstance(samples, Mapping) or _is_picture(samples):
            items = [samples]
        elif isinstance(samples, Sequence | np.ndarray):
            items = list(samples)
        else:
            items = _thinned_copies(samples, max(max_samples, _REQUESTS))
        if not items:
            raise Error("there are no samples")
        self.pictures: list[Any] = []
        if det or rec or _is_picture(items[0]):
            if isinstance(items[0], _Request):
                raise Error(f"det and rec are for pages, but {samples} holds .npy files")
            self.pictures = [
                item
                if isinstance(item, str | os.PathLike)
                else open_picture(item, False, Decoding(), None, copy=True)
                for item in items
            ]
            self.samples = _tasks.Samples.from_pictures(self.model, self.pictures, self.options)
            return
        names = [info.name for info in load(self.model, weights or None, optimize=False).inputs]
        self.samples = _tasks.Samples()
        count = min(len(items), max_samples or _REQUESTS)
        for i in range(count):
            inputs = _inputs_of(items[(2 * i + 1) * len(items) // (2 * count)], names)
            self.samples.add(
                [x.rows if isinstance(x, Sequences) else x for x in inputs],
                [x.offsets if isinstance(x, Sequences) else [] for x in inputs],
            )


class _Request(NamedTuple):
    folder: Path

    def read(self, name: str) -> Any:
        file = self.folder / f"{name.lstrip('/')}.npy"
        if ".." in Path(name).parts or not file.is_file():
            raise Error(f"the input '{name}' is missing from {self.folder}")
        offsets = file.with_suffix(".lod.npy")
        array = _read_array(file)
        return Sequences(array, _read_array(offsets).tolist()) if offsets.exists() else array


def _read_array(file: Path) -> Any:
    try:
        return np.load(file)
    except (EOFError, OSError, ValueError) as error:
        raise Error(f"cannot read {file}: {error}") from None


def _requests_in(folder: Path) -> Iterable[_Request]:
    """Each subfolder with .npy files, in itself or in a folder "in", is a request."""
    for each in sorted(folder.glob("[!.]*/")):
        inputs = each / "in" if (each / "in").is_dir() else each
        if any(inputs.glob("*.npy")):
            yield _Request(inputs)


def _thinned_copies(stream: Iterable[Any], least: int) -> list[Any]:
    """Keeps evenly spaced items. They are copied, since a generator may reuse its buffers."""
    kept, stride = [], 1
    for i, item in enumerate(stream):
        if i % stride == 0:
            kept.append(_copy_of(item))
        if len(kept) == 2 * least:
            del kept[1::2]
            stride *= 2
    return kept


def _copy_of(item: Any) -> Any:
    if isinstance(item, Sequences):
        return Sequences(copy.deepcopy(item.rows), item.offsets)
    if isinstance(item, Mapping):
        return {name: _copy_of(value) for name, value in item.items()}
    if isinstance(item, tuple | list):
        return [_copy_of(value) for value in item]
    return item if isinstance(item, Document) else copy.deepcopy(item)


def _is_picture(item: object) -> bool:
    return isinstance(item, str | os.PathLike | bytes | Document) or is_pillow_image(item)


def _inputs_of(request: Any, names: list[str]) -> list[Any]:
    if isinstance(request, _Request):
        return [request.read(name) for name in names]
    if not isinstance(request, Mapping):
        return list(request) if isinstance(request, tuple | list) else [request]
    if request.keys() != set(names):
        raise Error(f"the model's inputs are {names}, not {list(request)}")
    return [request[name] for name in names]
