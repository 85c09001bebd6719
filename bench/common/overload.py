"""Offers a server more than it can take, ends it with SIGTERM, and accounts for every request."""

import asyncio
import itertools
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bench.common.http_load import Client, Server

RIGHT = "Its own answer"
REFUSALS = {429: "429, too busy", 503: "503, shutting down", 504: "504, out of time"}
REJECTED = "Malformed, and told so"
NO_SERVER = "Connection refused, after the end"
FAULTS = WRONG, LOST = "A wrong answer", "No answer"


class Case(NamedTuple):
    request: bytes
    is_right: Callable[[bytes], bool] | None  # It is None for a malformed request.


class Report(NamedTuple):
    outcomes: Counter[str]
    megabytes: list[float]  # The server's memory, after each tenth of the time.
    in_flight_at_signal: int
    exit_status: int


async def outcome_of(client: Client, case: Case) -> str:
    try:
        status, body = await client.send(case.request)
    except ConnectionRefusedError:
        return NO_SERVER
    except (OSError, asyncio.IncompleteReadError):
        return LOST
    if status in REFUSALS:
        return REFUSALS[status]
    if case.is_right is None:
        return REJECTED if status in (400, 413, 422) else WRONG
    return RIGHT if status == 200 and case.is_right(body) else WRONG


async def overload(
    server: Server, good: Sequence[Case], bad: Sequence[Case], rate: float, seconds: float
) -> Report:
    """Sends `rate` requests a second, a tenth of them bad, until the server has exited."""
    chooser = random.Random(0)
    outcomes: Counter[str] = Counter()
    megabytes: list[float] = []
    in_flight: set[asyncio.Task[str]] = set()
    in_flight_at_signal = 0

    def record(task: asyncio.Task[str]) -> None:
        in_flight.remove(task)
        outcomes[task.result()] += 1

    async with Client(server.port) as client:
        start = time.monotonic()
        for number in itertools.count():
            await asyncio.sleep(start + number / rate - time.monotonic())
            if server.process.poll() is not None:
                break
            if len(megabytes) < min(10, int((time.monotonic() - start) / seconds * 10)):
                megabytes.append(server.megabytes())
                if len(megabytes) == 10:
                    in_flight_at_signal = len(in_flight)
                    server.process.terminate()
            case = chooser.choice(bad if number % 10 == 9 else good)
            task = asyncio.create_task(outcome_of(client, case))
            in_flight.add(task)
            task.add_done_callback(record)
        await asyncio.gather(*in_flight)
    return Report(outcomes, megabytes, in_flight_at_signal, server.process.returncode)
