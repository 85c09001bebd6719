"""A process that opens and draws PDFs for the server, which asks over a socket."""

import contextlib
import json
import os
import signal
import socket
import struct
import threading

from .. import Error
from .._pictures import Decoding
from .._tasks import Document, LimitError
from .processes import link_to_server, resident_bytes, watch_server

# A page's index, and the length of the file that follows. Without one, the last file is meant.
QUESTION = struct.Struct("qq")
NO_PAGE = -1
# The outcome, the file's pages, the page's width, and the length of the pixels or the message.
ANSWER = struct.Struct("qqqq")
DONE, BAD_FILE, OVER_LIMIT = range(3)

OUT_OF_MEMORY = 3  # This is an exit status.
WATCH_MILLISECONDS = 10


def main(settings: str) -> None:
    memory_limit, *decoding = json.loads(settings)
    # A service manager signals every process, but the server still has requests to finish.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    server, busy = link_to_server(), threading.Event()
    threading.Thread(target=_watch, args=(server, busy, memory_limit), daemon=True).start()
    try:
        with contextlib.suppress(ConnectionError):
            _answer_questions(server, busy, Decoding(*decoding))
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    os._exit(0)


def _watch(server: socket.socket, busy: threading.Event, memory_limit: int) -> None:
    """Ends the process in mid-page, if it grows too large or the server is gone.

    Under an rlimit, PDFium could leave out a picture that it cannot allocate, and report success.
    """
    is_gone_within = watch_server(server)
    while busy.wait():
        if resident_bytes(os.getpid()) > memory_limit:
            os._exit(OUT_OF_MEMORY)
        if is_gone_within(WATCH_MILLISECONDS):
            os._exit(0)


def _answer_questions(server: socket.socket, busy: threading.Event, decoding: Decoding) -> None:
    questions = server.makefile("rb")
    document = None
    while len(question := questions.read(QUESTION.size)) == QUESTION.size:
        index, length = QUESTION.unpack(question)
        outcome, pages, width, data = DONE, 0, 0, memoryview(b"")
        busy.set()
        try:
            if length or document is None:
                document = None  # The last file's memory goes first.
                document = Document.from_memory(questions.read(length), decoding, None)
            pages = document.pages
            if index != NO_PAGE:
                pixels = document.decode(index, None).to_array()
                width, data = pixels.shape[1], pixels.data.cast("B")
                del pixels
        except Error as error:
            outcome = OVER_LIMIT if isinstance(error, LimitError) else BAD_FILE
            data = memoryview(str(error).encode())
        busy.clear()
        server.sendall(ANSWER.pack(outcome, pages, width, len(data)))
        server.sendall(data)
        del data
