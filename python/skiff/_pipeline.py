"""What `Ocr` and `Task` share: calls on one picture and on many, pickles and forks."""

from __future__ import annotations

import os
import pickle
import weakref
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any, Generic

from . import _tasks
from ._hub import download
from ._model import Settings, make_options, stamp_of
from ._native import Error
from ._pictures import Decoding, Picture, one_image
from ._results import Page, Result
from ._tasks import Stop
from ._turns import Turns

_instances: weakref.WeakSet[Pipeline[Any]] = weakref.WeakSet()


def locate(model: str | os.PathLike[str]) -> str:
    """Returns the absolute path of a model, which is fetched first if it is on the hub."""
    if isinstance(model, str) and model.startswith("hf://"):
        model = download(model)
    if not os.fspath(model):
        raise Error("a model's path is empty")
    return os.fspath(Path(model).absolute())


def check_time_limit(seconds: float) -> float:
    if not seconds >= 0:
        raise Error(f"the time limit is {seconds} seconds")
    return float(seconds)


class Pipeline(Generic[Result]):
    """Any number of threads may call a pipeline at once. They share its `threads`."""

    _make: Callable[..., _tasks.Pipeline]

    def __init__(
        self,
        paths: dict[str, str],
        options: dict[str, Any],
        settings: Settings,
        decoding: Decoding,
        time_limit: float,
        contents: dict[str, bytes] | None = None,
    ) -> None:
        self._paths = paths
        self._options = options
        self._settings = settings
        self._decoding: Decoding = decoding
        self._time_limit = check_time_limit(time_limit)
        self._contents = contents  # A pipeline from a pickle has these in place of files.
        self._turns = Turns()
        self._native = self._load()
        self._is_stale = False
        self._stamps = {} if contents else {file: stamp_of(file) for file in self._native.files}
        _instances.add(self)

    @property
    def concurrency(self) -> int:
        """How many calls at once it takes to keep the device busy."""
        return self._native.concurrency

    def __call__(
        self,
        picture: Picture,
        *,
        bgr: bool = False,
        stop: Stop | None = None,
        time_limit: float | None = None,
    ) -> Result:
        """Works on one picture: a path, a file's bytes, a `Document`, a Pillow image or an array.

        An array is uint8 [height, width] or [height, width, 1, 3 or 4], with red first unless `bgr`
        is set. A file with several pages is refused: it is for `pages`.

        The call raises `Stopped` soon after another thread sets `stop`, and `LimitError` after
        `time_limit` seconds, which replaces the constructor's.
        """
        seconds = self._time_limit if time_limit is None else check_time_limit(time_limit)
        image = one_image(picture, bgr, self._decoding, stop)
        result: Result = self._ready().run(image, stop, seconds)
        return result

    def pages(
        self,
        inputs: Picture | Iterable[Picture],
        *,
        bgr: bool = False,
        images: bool = False,
        stop: Stop | None = None,
        time_limit: float | None = None,
    ) -> Generator[Page[Result], None, None]:
        """Yields every page of one input or many, in order, and works on several at once.

        An input may also be a folder. Inputs are taken only a few pages ahead, so there may be no
        end to them. A file or page that fails has its `error` set, and the rest go on. With
        `images`, each page carries its pixels. `time_limit` is for each page. Closing or dropping
        the iterator stops the pages in flight.
        """
        from ._job import Job

        seconds = self._time_limit if time_limit is None else check_time_limit(time_limit)
        job = Job(self._ready(), self._empty_result, self._decoding, bgr, images, stop, seconds)
        return job.run(inputs)

    def _empty_result(self) -> Result:
        raise NotImplementedError

    def _load(self) -> _tasks.Pipeline:
        engine = make_options(self._settings, (0, 0))
        if self._contents is None:
            return self._make(**self._paths, engine=engine, **self._options)
        import tempfile

        # A model finds its other files by their places, so these are laid out as they were.
        with tempfile.TemporaryDirectory(prefix="skiff-") as root:
            for name, data in self._contents.items():
                file = Path(_place_under(root, name))
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)
            paths = {key: path and _place_under(root, path) for key, path in self._paths.items()}
            return self._make(**paths, engine=engine, **self._options)

    def _ready(self) -> _tasks.Pipeline:
        if self._is_stale:
            with self._turns.lock():
                if self._is_stale:
                    self._check_files(Error)
                    # The old one is never freed: the calls that the fork cut off still refer to it.
                    self._native = self._load()
                    self._is_stale = False
        return self._native

    def _check_files(self, error: type[Exception]) -> None:
        for file, stamp in self._stamps.items():
            if stamp is None or stamp_of(file) != stamp:
                raise error(f"{file} has changed or gone since it was loaded")

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the models themselves, so it also works on a machine without the files."""
        self._check_files(pickle.PicklingError)
        contents = self._contents or {os.fspath(file): file.read_bytes() for file in self._stamps}
        return _from_pickle, (
            type(self),
            self._paths,
            self._options,
            self._settings,
            self._decoding,
            self._time_limit,
            contents,
        )


def _place_under(root: str, path: str | os.PathLike[str]) -> str:
    """A drive of Windows becomes a folder, whose name may hold no colon."""
    drive, rest = os.path.splitdrive(os.path.abspath(path))
    return os.path.join(root, "".join(filter(str.isalnum, drive))) + rest


def _from_pickle(kind: type[Pipeline[Any]], *state: Any) -> Pipeline[Any]:
    pipeline = kind.__new__(kind)
    Pipeline.__init__(pipeline, *state)
    return pipeline


def _after_fork() -> None:
    """The calls of the parent's other threads never end here, nor give back the cores they hold."""
    for pipeline in _instances:
        pipeline._is_stale = pipeline._native.calls > 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
