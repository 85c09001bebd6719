"""One client's connection, with the limits that uvicorn does not set."""

import asyncio
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from httptools import HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 64 << 10
FRAMING = (b"content-length", b"transfer-encoding")


class Alarm:
    """Calls a function some seconds after its last start, unless it is stopped."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_running(self) -> bool:
        return self._timer is not None

    def start(self, action: Callable[[], None]) -> None:
        self.stop()
        self._timer = asyncio.get_running_loop().call_later(self._seconds, action)

    def stop(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None


class BoundedProtocol(HttpToolsProtocol):
    """Drops a client that never ends its headers or its request, or never takes its answer.

    Uvicorn would wait for those, and store them, without end.
    """

    seconds: float
    _header_bytes = 0
    _closes_after_request = False

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._reading = Alarm(self.seconds)
        self._writing = Alarm(self.seconds)
        self._reading.start(transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._reading.stop()
        self._writing.stop()
        super().connection_lost(exc)

    def data_received(self, data: Any) -> None:
        # Blank lines begin no message, but cancel uvicorn's timer for an idle connection.
        if not self._reading.is_running:
            self._reading.start(self.transport.close)
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are longer than {MAX_HEADER_BYTES} bytes.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._reading.start(self.transport.close)

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        super().on_headers_complete()
        self._reading.start(self.transport.close)  # A request's own time counts from here.
        # Closing a socket with unread bytes resets it, and an early refusal would be lost.
        self._closes_after_request = not self.cycle.keep_alive
        self.cycle.keep_alive = True

    def on_body(self, body: bytes) -> None:
        # Trailers and the sizes of chunks are counted too, each time from the last piece of a body.
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade() and self._read_body_despite_upgrade():
            return
        super().on_message_complete()
        if self._closes_after_request:
            self.cycle.keep_alive = False
        # If the answer came before the body's end, uvicorn has no timer for the idle connection.
        if not self.cycle.response_complete:
            self._reading.stop()
        elif self._closes_after_request:
            self.transport.close()

    def on_response_complete(self) -> None:
        if self.cycle.response_complete:
            self.cycle.body = bytearray()  # An idle connection would keep what was refused unread.
        self._writing.start(self._drop_if_unread)
        super().on_response_complete()

    def _read_body_despite_upgrade(self) -> bool:
        """Java's client and `curl --http2` offer HTTP/2, and the parser then skips their body.

        Another parser, which is told only how the body ends, takes the rest of the connection.
        """
        framing = [b"%s: %s" % header for header in self.headers if header[0] in FRAMING]
        if not framing:
            return False
        self._closes_after_request = True
        events = SimpleNamespace(on_body=self.on_body, on_message_complete=self.on_message_complete)
        self.parser = HttpRequestParser(events)
        head = [b"POST / HTTP/1.1", b"connection: close", *framing]
        self.parser.feed_data(b"\r\n".join(head) + b"\r\n\r\n")
        return True

    def _unsupported_upgrade_warning(self) -> None:
        """Declining an offer is no fault, and uvicorn's advice to add WebSockets would mislead."""

    def _drop_if_unread(self) -> None:
        if self.transport.get_write_buffer_size():
            self.transport.abort()  # Closing would wait for the client to take the rest.
