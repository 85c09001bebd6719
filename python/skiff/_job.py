"""Works through the pages of many inputs on several threads, and yields the results in order.

The library's own jobs take a finished list and call back. This one pulls from an iterator and is
pulled from, so that its caller's code runs between pages and on the caller's thread.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic

from . import _tasks
from ._native import Error
from ._pictures import Decoding, Document, open_picture
from ._results import Page, Result
from ._tasks import Stop, Stopped

# A slow page holds up the delivery of later ones, but not the work on this many for each thread.
PAGES_AHEAD = 2

Source = _tasks.Image | _tasks.Document | None


def _each_input(inputs: Any) -> Iterable[Any]:
    is_one = (
        isinstance(inputs, (str, bytes, bytearray, memoryview, Document))
        or not isinstance(inputs, Iterable)
        or getattr(inputs, "ndim", None) in (2, 3)
    )
    return [inputs] if is_one else inputs


class Job(Generic[Result]):
    def __init__(
        self,
        pipeline: _tasks.Pipeline,
        empty_result: Callable[[], Result],
        decoding: Decoding,
        bgr: bool,
        images: bool,
        stop: Stop | None,
        time_limit: float,
    ) -> None:
        self._pipeline = pipeline
        self._empty_result: Callable[[], Result] = empty_result
        self._decoding = decoding
        self._bgr = bgr
        self._images = images
        self._stop = Stop(stop)
        self._time_limit = time_limit

    def run(self, inputs: Any) -> Generator[Page[Result], None, None]:
        process = os.getpid()
        threads = self._pipeline.concurrency
        pool = ThreadPoolExecutor(threads, "skiff-page")
        pending: deque[Future[Page[Result]]] = deque()

        def deliver() -> Page[Result]:
            self._raise_if_stopped()
            return pending.popleft().result()

        def check_process() -> None:
            if os.getpid() != process:
                raise Error("an iterator over pages cannot go on in a forked child")

        try:
            pages = self._open_all(inputs)
            while True:
                try:
                    page, source = next(pages)
                except StopIteration:
                    break
                except Exception:
                    # The pages before the failure of the caller's iterator are not lost.
                    while pending:
                        yield deliver()
                        check_process()
                    raise
                pending.append(pool.submit(self._work, page, source))
                while pending and (len(pending) >= PAGES_AHEAD * threads or pending[0].done()):
                    yield deliver()
                    check_process()
            while pending:
                yield deliver()
                check_process()
        finally:
            self._stop.set()
            if os.getpid() == process:
                # The garbage collector may end the iterator on one of the pool's own threads.
                pool.shutdown(wait=False, cancel_futures=True)

    def _raise_if_stopped(self) -> None:
        if self._stop.is_set():
            raise Stopped("the call was stopped")

    def _open_all(self, inputs: Any) -> Iterator[tuple[Page[Result], Source]]:
        for index, picture in enumerate(_each_input(inputs)):
            if not isinstance(picture, (str, os.PathLike)):
                yield from self._open(picture, "", index)
                continue
            files = _tasks.list_documents(picture) if os.path.isdir(picture) else [(picture, "")]
            for file, failure in files:
                name = os.fspath(file)
                if failure:
                    yield Page(name, index, 0, 0, self._empty_result(), Error(failure)), None
                else:
                    yield from self._open(file, name, index)

    def _open(self, picture: Any, file: str, index: int) -> Iterator[tuple[Page[Result], Source]]:
        self._raise_if_stopped()
        try:
            # The caller may fill the same array again for the next input.
            source = open_picture(picture, self._bgr, self._decoding, self._stop, copy=True)
        except Stopped:
            raise
        except Error as error:
            yield Page(file, index, 0, 0, self._empty_result(), error.with_traceback(None)), None
            return
        count = source.pages if isinstance(source, _tasks.Document) else 1
        for number in range(1, count + 1):
            yield Page(file, index, number, count, self._empty_result()), source

    def _work(self, page: Page[Result], source: Source) -> Page[Result]:
        if source is None:
            return page
        try:
            if isinstance(source, _tasks.Document):
                source = source.decode(page.number - 1, self._stop)
            page.result = self._pipeline.run(source, self._stop, self._time_limit)
            if self._images:
                page.image = source.to_array()
        except Stopped:
            raise
        except Error as error:
            page.error = error.with_traceback(None)  # Its frames would keep the pixels alive.
        return page
