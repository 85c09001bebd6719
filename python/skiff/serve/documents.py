"""Works through the pages of a request's file, on as many workers as are free."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pybase64
from numpy.typing import NDArray

from .. import Error, encode_png
from .._tasks import Document
from .admission import Job
from .catalog import Reader
from .pdf_pool import Pdf, decoding_for, may_be_pdf
from .pdf_worker import NO_PAGE

Pixels = NDArray[np.uint8]
# This gets a page's number and pixels, and returns its part of the answer.
PageWork = Callable[[int, Pixels], Any]

LONGEST_SIDE_SHOWN = 2000


class Order(NamedTuple):
    """What a request's body turns out to ask for."""

    file: bytes
    work: PageWork


class Pages(NamedTuple):
    """An open file, whose pages are still to be done."""

    total: int
    do_page: Callable[[int], Awaitable[Any]]


async def each_page(job: Job, reader: Reader[Any], parse: Callable[[bytes], Order]) -> list[Any]:
    """Returns what the order's work makes of each page. Nothing slow runs on the event loop."""

    def begin(body: bytes) -> Order | Pages | list[Any]:
        file, work = order = parse(body)
        if may_be_pdf(file):
            return order
        document = Document.from_memory(file, decoding_for(job.limits), job.stop)

        def do_page(index: int) -> Any:
            with _naming_page(index):
                return work(index + 1, document.decode(index, job.stop).to_array())

        # Most files have one page, and those need no second trip to a worker.
        if document.pages == 1:
            return [do_page(0)]
        return Pages(document.pages, partial(job.workers.run, do_page))

    begun = await job.start(begin)
    if isinstance(begun, Order):
        begun = await _open_pdf(job, begun)
    parts = await _do_pages(begun, job.workers.count) if isinstance(begun, Pages) else begun
    reader.pages_done += len(parts)
    return parts


async def _open_pdf(job: Job, order: Order) -> Pages:
    pdf, queued_at = Pdf(order.file), time.monotonic()
    async with job.pdfs.process_for(pdf) as process:
        job.end_wait(queued_at)
        total, _ = await process.ask(pdf, NO_PAGE)

    async def do_page(index: int) -> Any:
        with _naming_page(index):
            async with contextlib.AsyncExitStack() as until_done:
                async with pdf.turn:
                    await until_done.enter_async_context(job.pdfs.room_before(job.workers))
                    async with job.pdfs.process_for(pdf) as process:
                        _, pixels = await process.ask(pdf, index)
                return await job.workers.run(order.work, index + 1, pixels)

    return Pages(total, do_page)


async def _do_pages(pages: Pages, at_once: int) -> list[Any]:
    parts: list[Any] = [None] * pages.total
    indices = iter(range(pages.total))

    # Each page queues anew, so that a long file takes turns with other requests.
    async def take_pages() -> None:
        for index in indices:
            parts[index] = await pages.do_page(index)

    takers = [asyncio.create_task(take_pages()) for _ in parts[:at_once]]
    try:
        await asyncio.gather(*takers)
    finally:
        for taker in takers:
            taker.cancel()
    return parts


@contextlib.contextmanager
def _naming_page(index: int) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"page {index + 1}: {error}") from None


def picture_text(pixels: Pixels) -> str:
    """Returns a PNG file in Base64. A large picture is thinned, which bounds an answer's size."""
    step = -(-max(pixels.shape[:2]) // LONGEST_SIDE_SHOWN)
    return pybase64.b64encode_as_string(encode_png(pixels[::step, ::step]))
