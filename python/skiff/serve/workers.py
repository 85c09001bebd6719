"""The threads that call one model, so that the event loop never waits for it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class Workers:
    def __init__(self, name: str, count: int) -> None:
        self.name = name
        self.count = count
        self.accepted = 0  # The requests that have a place in the queue, or are being worked on.
        self._pool = ThreadPoolExecutor(count, "skiff-serve")
        # Work waits here and not in the pool, whose queue would hold on to cancelled requests.
        self._idle = asyncio.Semaphore(count)

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Cancelling this does not interrupt the function, which should watch a `Stop`."""
        await self._idle.acquire()
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[T] = loop.create_future()

        def finish(settle: Callable[[Any], None], value: object) -> None:
            self._idle.release()  # Only now is the thread free, even if the request is long gone.
            if not outcome.done():
                settle(value)

        def work() -> None:
            try:
                loop.call_soon_threadsafe(finish, outcome.set_result, function(*arguments))
            except Exception as error:
                loop.call_soon_threadsafe(finish, outcome.set_exception, error)

        self._pool.submit(work)
        return await outcome
