"""Takes a request in or turns it away, and ends its work if time runs out or its client leaves."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from .. import Error, Stop
from .bodies import decompress
from .pdf_pool import PdfPool
from .refusal import CLIENT_HAS_LEFT, Refusal, refusal_for
from .settings import Limits
from .workers import Workers

T = TypeVar("T")


class Job:
    """An accepted request."""

    def __init__(self, workers: Workers, pdfs: PdfPool, limits: Limits, encoding: str) -> None:
        self.workers = workers
        self.pdfs = pdfs
        self.limits = limits
        self.encoding = encoding
        self.body = b""
        self.bytes_held = 0
        self.is_received = False
        self.stop = Stop()
        self.log_id: str | None = None
        self.seconds_queued = 0.0

    def end_wait(self, queued_at: float) -> None:
        self.seconds_queued += time.monotonic() - queued_at
        # Otherwise, under overload, every request would start just in time to be cut off.
        if self.seconds_queued > self.limits.timeout / 2:
            raise Refusal(429, "the request has spent half of its time in the queue")

    async def start(self, function: Callable[[bytes], T]) -> T:
        """Waits for a worker, and has it call the function on the body."""
        queued_at = time.monotonic()

        def begin() -> T:
            self.end_wait(queued_at)
            body, self.body = self.body, b""
            if self.encoding != "identity":
                body = decompress(body, self.encoding, self.limits.max_body)
            return function(body)

        return await self.workers.run(begin)


Handler = Callable[[Job], Awaitable[Response]]


class Admission:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.pdfs = PdfPool(limits)
        self.is_draining = False
        self.bytes_held = 0

    def check_is_open(self) -> None:
        if self.is_draining:
            raise Refusal(503, "the server is shutting down")

    async def handle(self, request: Request, workers: Workers, handler: Handler) -> Response:
        """Receives the body, and returns what the handler makes of the job."""
        request.scope["model"] = workers.name
        if int(request.headers.get("content-length", 0)) > self.limits.max_body:
            raise self._too_large()
        self.check_is_open()
        if workers.accepted >= self.limits.max_queue:
            raise Refusal(429, f"the queue is full, with {workers.accepted} requests")
        encoding = request.headers.get("content-encoding", "identity").lower()
        job = Job(workers, self.pdfs, self.limits, encoding)
        workers.accepted += 1
        try:
            return await self._supervise(request, job, handler)
        except (Refusal, Error) as error:
            refusal = error if isinstance(error, Refusal) else refusal_for(error)
            refusal.log_id = job.log_id
            raise refusal from None
        finally:
            job.stop.set()
            job.body = b""
            workers.accepted -= 1
            self.bytes_held -= job.bytes_held

    async def _supervise(self, request: Request, job: Job, handler: Handler) -> Response:
        began = time.monotonic()
        tasks: list[asyncio.Task[Any]] = []

        async def watch_client() -> None:
            await request.receive()  # After the body, this returns only for a disconnection.
            tasks[0].cancel()

        async def work() -> Response:
            await self._receive(request, job)
            tasks.append(asyncio.create_task(watch_client()))
            return await handler(job)

        tasks.append(asyncio.create_task(work()))
        timer = asyncio.get_running_loop().call_later(self.limits.timeout, tasks[0].cancel)
        try:
            response: Response = await tasks[0]
        except asyncio.CancelledError:
            if job.is_received and tasks[-1].done():
                raise Refusal(CLIENT_HAS_LEFT, "the client has left") from None
            message = f"the request has passed its time limit of {self.limits.timeout:g} seconds"
            raise Refusal(504 if job.is_received else 408, message) from None
        finally:
            timer.cancel()
            while tasks:
                tasks.pop().cancel()
        queue, total = job.seconds_queued * 1e3, (time.monotonic() - began) * 1e3
        timing = b"queue;dur=%.3f, total;dur=%.3f" % (queue, total)
        response.raw_headers.append((b"server-timing", timing))
        return response

    async def _receive(self, request: Request, job: Job) -> None:
        chunks = []
        while not job.is_received:
            message = await request.receive()
            if message["type"] != "http.request":
                raise Refusal(CLIENT_HAS_LEFT, "the client has left")
            chunks.append(message.get("body", b""))
            job.bytes_held += len(chunks[-1])
            self.bytes_held += len(chunks[-1])
            if job.bytes_held > self.limits.max_body:
                raise self._too_large()
            if self.bytes_held > self.limits.max_held:
                raise Refusal(429, f"the queues hold {self.limits.max_held} bytes already")
            job.is_received = not message.get("more_body", False)
        job.body = b"".join(chunks)

    def _too_large(self) -> Refusal:
        return Refusal(413, f"the body is larger than {self.limits.max_body} bytes")
