"""Has PDFs opened and drawn in other processes, since only killing one surely stops PDFium.

All waiting happens on the event loop, so a slow PDF holds none of a model's threads.
"""

import asyncio
import contextlib
import itertools
import json
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator

import numpy as np
from numpy.typing import NDArray

from .. import Error, LimitError
from .._pictures import DPI, Decoding
from .pdf_worker import ANSWER, DONE, OUT_OF_MEMORY, OVER_LIMIT, QUESTION
from .processes import resident_bytes, start_python
from .settings import Limits
from .workers import Workers

# The worker finds its modules where the server does, and not in the current folder.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from skiff.serve.pdf_worker import main; main(sys.argv[1])"
)
_serials = itertools.count()


def decoding_for(limits: Limits) -> Decoding:
    return Decoding.checked(limits.max_pixels, limits.max_pages, DPI, limits.timeout)


def may_be_pdf(file: bytes) -> bool:
    """This holds for all that the library takes for a PDF. A worker reads the other formats too."""
    return b"%PDF-" in file[:1024]


class Pdf:
    def __init__(self, file: bytes) -> None:
        self.file = file
        self.serial = next(_serials)
        self.turn = asyncio.Lock()  # However many pages it has, a file takes only one process.


class PdfProcess:
    def __init__(self, limits: Limits) -> None:
        self.open_serial: int | None = None
        self._memory_limit = limits.pdf_memory
        self._is_in_step = True  # Every question has had its whole answer.
        settings = json.dumps([limits.pdf_memory, *decoding_for(limits)])
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OPENBLAS_NUM_THREADS": "1"}
        environment.pop("SKIFF_TOKEN", None)
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            self._child = start_python(["-c", _PROGRAM, settings, *sys.path], theirs, environment)

    def is_fit(self) -> bool:
        """What one file has left in memory must not take the next over the limit."""
        is_ready = self._is_in_step and self._child.poll() is None
        return is_ready and resident_bytes(self._child.pid) <= self._memory_limit / 2

    def kill(self) -> None:
        self._child.kill()
        self._socket.close()
        asyncio.get_running_loop().run_in_executor(None, self._child.wait)

    async def ask(self, pdf: Pdf, index: int) -> tuple[int, NDArray[np.uint8]]:
        """Returns the number of pages, and the pixels of one, which are empty for `NO_PAGE`."""
        loop = asyncio.get_running_loop()
        file = b"" if self.open_serial == pdf.serial else pdf.file
        self.open_serial, self._is_in_step = None, False
        try:
            await loop.sock_sendall(self._socket, QUESTION.pack(index, len(file)))
            if file:
                await loop.sock_sendall(self._socket, file)
            outcome, pages, width, length = ANSWER.unpack((await self._receive(ANSWER.size)).data)
            data = await self._receive(length)
        except ConnectionError:
            raise self._error_for(await asyncio.to_thread(self._child.wait)) from None
        self._is_in_step = True
        if outcome != DONE:
            raise (LimitError if outcome == OVER_LIMIT else Error)(data.tobytes().decode())
        self.open_serial = pdf.serial
        return pages, data.reshape(-1, width, 3) if width else data

    async def _receive(self, length: int) -> NDArray[np.uint8]:
        data = np.empty(length, np.uint8)
        rest = data.data
        while rest:
            count = await asyncio.get_running_loop().sock_recv_into(self._socket, rest)
            if not count:
                raise ConnectionResetError
            rest = rest[count:]
        return data

    def _error_for(self, status: int) -> Error:
        if status == OUT_OF_MEMORY:
            limit = self._memory_limit
            return LimitError(f"the PDF needs more memory than the limit of {limit} bytes")
        cause = signal.strsignal(-status) if status < 0 else f"status {status}"
        return Error(f"the process that read the PDF has crashed ({cause})")


class PdfPool:
    """Its processes start when they are needed. Each ends by itself once the server is gone."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._places = asyncio.Semaphore(limits.pdf_workers)
        self._idle: list[PdfProcess] = []
        self._rooms: dict[Workers, asyncio.Semaphore] = {}

    def room_before(self, workers: Workers) -> asyncio.Semaphore:
        """Bounds a model's drawn pages, which would pile up if it is slower than PDFium."""
        room = asyncio.Semaphore(workers.count + self._limits.pdf_workers)
        return self._rooms.setdefault(workers, room)

    @contextlib.asynccontextmanager
    async def process_for(self, pdf: Pdf) -> AsyncIterator[PdfProcess]:
        """Lends a process, and kills it if the borrower is cancelled in mid-question."""
        async with self._places:
            process = self._take(pdf)
            try:
                yield process
            finally:
                if process.is_fit():
                    self._idle.append(process)
                else:
                    process.kill()

    def _take(self, pdf: Pdf) -> PdfProcess:
        while self._idle:
            # The best has the file open already. Otherwise, it is the one that was idle longest.
            process = max(self._idle, key=lambda each: each.open_serial == pdf.serial)
            self._idle.remove(process)
            if process.is_fit():
                return process
            process.kill()
        return PdfProcess(self._limits)
