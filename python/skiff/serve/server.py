"""Runs uvicorn, with a shutdown that loses no request."""

import asyncio
import gc
import math
import select
import signal
import socket
import sys
import time

import uvicorn

from .admission import Admission
from .app import make_app
from .catalog import Catalog
from .connection import BoundedProtocol
from .settings import Access, Limits

# This outlasts the minute for which load balancers keep an idle connection.
KEEP_ALIVE_SECONDS = 75
# At shutdown, open connections are hung up on after this long without a request on any of them.
QUIET_SECONDS = 1
LONGEST_FAREWELL_SECONDS = 10


class DrainingServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, catalog: Catalog, admission: Admission) -> None:
        super().__init__(config)
        self._catalog = catalog
        self._admission = admission

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Refuses new requests until the accepted ones are answered, and only then hangs up."""
        self._admission.is_draining = True
        while not self._catalog.is_idle() and not self.force_exit:
            await asyncio.sleep(0.02)
        deadline = time.monotonic() + LONGEST_FAREWELL_SECONDS
        # Closing a listener resets the connections that are still waiting in it.
        while select.select(sockets or [], [], [], 0)[0] and time.monotonic() < deadline:
            await asyncio.sleep(0)
        # The event loop has a copy of each socket, and the system listens until both are closed.
        for server in self.servers:
            server.close()
        for listener in sockets or []:
            listener.close()
        await self._wait_for_quiet(deadline)
        await super().shutdown(sockets)

    async def _wait_for_quiet(self, deadline: float) -> None:
        """Hanging up could cross a request on its way. A refusal closes its connection safely."""
        state = self.server_state
        answered, quiet_since = state.total_requests, time.monotonic()
        while time.monotonic() < min(deadline, quiet_since + QUIET_SECONDS):
            await asyncio.sleep(0.02)
            if not state.connections or self.force_exit:
                return
            if state.total_requests != answered:
                answered, quiet_since = state.total_requests, time.monotonic()


def serve(listener: socket.socket, catalog: Catalog, access: Access, limits: Limits) -> None:
    admission = Admission(limits)

    class Protocol(BoundedProtocol):
        seconds = limits.timeout + 1  # An accepted request gets its 408 first.

    config = uvicorn.Config(
        make_app(catalog, access, admission),
        http=Protocol,
        loop="asyncio" if sys.platform == "win32" else "uvloop",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=math.ceil(limits.timeout),
    )
    server = DrainingServer(config, catalog, admission)
    # Uvicorn raises the signal again when it has finished, but an orderly end is a success.
    for number in uvicorn.server.HANDLED_SIGNALS:
        signal.signal(number, server.handle_exit)
    gc.freeze()  # A full collection then skips the libraries' objects, and holds up no request.
    listener.listen(config.backlog)
    host, port = listener.getsockname()[:2]
    print(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
    server.run([listener])
