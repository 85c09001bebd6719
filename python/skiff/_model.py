"""Skiff's own Python API: `load`, and the `Model` that it returns."""

from __future__ import annotations

import contextlib
import os
import pickle
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ._custom import CustomOp, Source, add_to
from ._hub import download
from ._native import Engine, Error, Options, Sequences, TensorInfo
from ._turns import Turns

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Device = Literal["cpu", "cuda", "opencl", "npu", "reference"]
Precision = Literal["fp32", "half", "bf16"]
Cores = Literal["any", "big", "little", "fastest"]
Settings = tuple[Device | Sequence[Device], Precision, int, bool, int, Cores, str]
Limits = tuple[int, float]
Contents = tuple[bytes, bytes]


class Model:
    """A loaded model, from `skiff.load`. Any number of threads may call it at once.

    If `has_buffers`, the model keeps values from one call to the next. Calls then take turns, and
    each sees what all the earlier ones left, whichever threads made them.
    """

    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    has_buffers: bool

    def __init__(
        self,
        engine: Engine,
        settings: Settings,
        limits: Limits,
        seed: int | None,
        read: Callable[[], Contents],
        custom_ops: Sequence[Source],
    ) -> None:
        if seed is not None:
            engine.seed(seed % 2**64)
        self._seed = seed
        self._engine = engine
        self._settings = settings
        self._limits = limits
        self._read = read
        self._custom_ops = custom_ops
        self.inputs = engine.inputs
        self.outputs = engine.outputs
        self.has_buffers = engine.has_buffers
        self._turns = Turns()
        self._names = [info.name for info in self.inputs]

    def __call__(
        self, /, *arrays: ArrayLike | Sequences, **named: ArrayLike | Sequences
    ) -> list[NDArray[Any]]:
        """Takes the inputs in the model's order or by name, and returns its outputs in order."""
        if named:
            rest = self._names[len(arrays) :]
            if named.keys() != set(rest):
                raise Error(f"the inputs left to give are {rest}, not {list(named)}")
            arrays += tuple(named[name] for name in rest)
        if self.has_buffers:
            with self._turns.lock():
                return self._engine.run(arrays)
        try:
            return self._engine.run(arrays)
        finally:
            if delay := self._engine.take_trim_delay():
                _trim_later(weakref.ref(self), delay)

    def reset_buffers(self) -> None:
        """Gives the model's buffers their stored values again, as at the start of a new stream."""
        with self._turns.lock():
            self._engine.reset_buffers()

    def release_memory(self) -> None:
        """Gives back working memory now, which otherwise happens once calls stop needing it."""
        with self._turns.lock():
            self._engine.release_memory()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model itself, so it also works on a machine without the files."""
        state = self._settings, self._limits, self._seed, self._custom_ops
        return _from_memory, (self._read(), *state)

    def __repr__(self) -> str:
        return f"<skiff.Model {self.inputs} -> {self.outputs}>"


def _trim_later(reference: weakref.ref[Model], delay: float) -> None:
    def trim() -> None:
        if model := reference():
            model._engine.trim()

    timer = threading.Timer(delay, trim)
    timer.name, timer.daemon = "skiff-trim", True
    with contextlib.suppress(RuntimeError):  # No thread can start once the interpreter is exiting.
        timer.start()


def load(
    path: str | os.PathLike[str],
    weights: str | os.PathLike[str] | None = None,
    *,
    device: Device | Sequence[Device] = "cpu",
    precision: Precision = "fp32",
    threads: int = 0,
    optimize: bool = True,
    gpu: int = 0,
    cores: Cores = "any",
    cache_folder: str | os.PathLike[str] = "",
    memory_limit: int = 0,
    time_limit: float = 0,
    seed: int | None = None,
    custom_ops: Sequence[Source] = (),
) -> Model:
    """Loads a model's folder, its program file, or "hf://OWNER/NAME[@REVISION][/PATH]".

    `weights` is needed only if the file has an unusual name. Each call of the model uses `threads`
    threads; zero means all available cores. `gpu` is the GPU that "cuda" or "opencl" means.

    Several devices are an order of preference. `cores` binds a call to one kind of core, and
    `cache_folder` is where compiled OpenCL programs are kept.

    A call raises `Error` if its tensors need more than `memory_limit` bytes, or if it takes more
    than `time_limit` seconds. Zero is no limit. Loading has the same limits, plus an allowance
    that grows with the size of the files.

    With a `seed`, random operators give the same results for the same calls in the same order.

    Each of `custom_ops` is a `CustomOp`, or the path of a shared library of operators.
    """
    limits = (int(memory_limit), float(time_limit))
    if not all(0 <= limit < 2**63 for limit in limits):
        raise Error(f"memory_limit is {memory_limit} and time_limit is {time_limit}: out of range")
    settings = (device, precision, threads, optimize, gpu, cores, os.fspath(cache_folder))
    if isinstance(custom_ops, CustomOp | str | os.PathLike):
        raise Error("custom_ops must be a list")
    custom_ops = [op if isinstance(op, CustomOp) else os.path.abspath(op) for op in custom_ops]
    options = make_options(settings, limits, custom_ops)
    if isinstance(path, str) and path.startswith("hf://"):
        path = download(path)
    if weights is None:
        engine = Engine.load(path, options)
    else:
        engine = Engine.load_files(path, weights, options)
    read = _reader([file.absolute() for file in engine.files])
    return Model(engine, settings, limits, seed, read, custom_ops)


def make_options(settings: Settings, limits: Limits, custom_ops: Sequence[Source] = ()) -> Options:
    device = settings[0]
    options = Options([device] if isinstance(device, str) else list(device), *settings[1:], *limits)
    for source in custom_ops:
        add_to(options, source)
    return options


def _from_memory(
    contents: Contents,
    settings: Settings,
    limits: Limits = (0, 0),
    seed: int | None = None,
    custom_ops: Sequence[Source] = (),
) -> Model:
    engine = Engine.from_memory(*contents, make_options(settings, limits, custom_ops))
    return Model(engine, settings, limits, seed, lambda: contents, custom_ops)


def stamp_of(file: Path) -> tuple[int, int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _reader(files: list[Path]) -> Callable[[], Contents]:
    """Reads a model's files again, so that their bytes need not stay in memory for a pickle."""
    stamps = [stamp_of(file) for file in files]

    def read() -> Contents:
        for file, stamp in zip(files, stamps, strict=True):
            if stamp is None or stamp_of(file) != stamp:
                raise pickle.PicklingError(f"{file} has changed or gone since it was loaded")
        return files[0].read_bytes(), b"".join(file.read_bytes() for file in files[1:])

    return read
