"""Works through the pages of a request's file, on as many workers as are free."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pybase64
from numpy.typing import NDArray

from .. import Error, encode_png
from .._pictures import DPI, Decoding
from .._tasks import Document
from .admission import Job
from .catalog import Reader

Pixels = NDArray[np.uint8]
# This gets a page's number and pixels, and returns its part of the answer.
PageWork = Callable[[int, Pixels], Any]

LONGEST_SIDE_SHOWN = 2000


class Order(NamedTuple):
    """What a request's body turns out to ask for."""

    file: bytes
    work: PageWork


async def each_page(job: Job, reader: Reader[Any], parse: Callable[[bytes], Order]) -> list[Any]:
    """Returns what the order's work makes of each page. Everything runs on the workers."""
    limits = job.limits
    decoding = Decoding.checked(limits.max_pixels, limits.max_pages, DPI, limits.timeout)

    def begin(body: bytes) -> tuple[list[Any], Callable[[int], Any] | None]:
        file, work = parse(body)
        # A tiny PDF can take hours to open or to draw, so both watch the job's flag.
        document = Document.from_memory(file, decoding, job.stop)

        def do_page(index: int) -> Any:
            try:
                return work(index + 1, document.decode(index, job.stop).to_array())
            except Error as error:
                raise type(error)(f"page {index + 1}: {error}") from None

        # Most files have one page, and those need no second trip to a worker.
        return ([do_page(0)], None) if document.pages == 1 else ([None] * document.pages, do_page)

    parts, do_page = await job.start(begin)
    if do_page is not None:
        indices = iter(range(len(parts)))

        # Each page queues anew, so that a long file takes turns with other requests.
        async def take_pages() -> None:
            for index in indices:
                parts[index] = await job.workers.run(do_page, index)

        takers = [asyncio.create_task(take_pages()) for _ in parts[: job.workers.count]]
        try:
            await asyncio.gather(*takers)
        finally:
            for taker in takers:
                taker.cancel()
    reader.pages_done += len(parts)
    return parts


def picture_text(pixels: Pixels) -> str:
    """Returns a PNG file in Base64. A large picture is thinned, which bounds an answer's size."""
    step = -(-max(pixels.shape[:2]) // LONGEST_SIDE_SHOWN)
    return pybase64.b64encode_as_string(encode_png(pixels[::step, ::step]))
