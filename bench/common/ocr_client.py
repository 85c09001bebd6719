"""Reads a page with one OCR client on one engine, for `bench ocr`, and prints the times as JSON.

Its arguments are the client, the side (paddle, fp32 or half), the threads, the page, and how many
warm pages to time. Only the time inside the calls of paddle.inference counts.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.common.folders import ROOT, ZOO


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = 0.0

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: object) -> Any:
            start = time.perf_counter()
            result = function(*arguments)
            self.seconds += time.perf_counter() - start
            return (
                Timed(result, self) if hasattr(result, "run") or hasattr(result, "lod") else result
            )

        return timed

    def take_ms(self) -> float:
        seconds, self.seconds = self.seconds, 0.0
        return seconds * 1e3


class Timed:
    """A predictor or a handle whose every call is timed."""

    def __init__(self, inner: object, stopwatch: Stopwatch) -> None:
        self.inner, self.stopwatch = inner, stopwatch

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return self.stopwatch.around(getattr(self.inner, name))


def measure(client: str, side: str, threads: str, page: str, pages: str) -> dict[str, Any]:
    if side == "paddle":
        sys.path += map(str, ZOO.glob(".paddle3/lib/python*/site-packages"))
    else:
        os.environ["SKIFF_PRECISION"] = side
        import skiff.as_paddle  # noqa: F401
    from paddle import inference

    stopwatch = Stopwatch()
    create = stopwatch.around(inference.create_predictor)

    def create_with_onednn(config: Any) -> Any:
        config.enable_mkldnn()
        return create(config)

    inference.create_predictor = create_with_onednn
    sys.path.append(str(ROOT / "tests/clients"))
    from read_page import CLIENTS

    with tempfile.TemporaryDirectory() as scratch:
        read = CLIENTS[client](ZOO, Path(scratch), int(threads))
        times = []
        for _ in range(1 + int(pages)):
            text = read(page)
            times.append(stopwatch.take_ms())
    return {"text": text, "first": times[0], "warm": statistics.median(times[1:])}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
