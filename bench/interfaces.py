"""Time one request through each of Skiff's interfaces, on one thread, in microseconds.

Usage: ninja -C build bench_interfaces
       PYTHONPATH=build/python python bench/interfaces.py MODEL 1x3x32x32

The interfaces take turns, and each figure is the best of its turns. "Added" is over native C++
with the same copies: none for skiff.load, and the input and the output for the rest.
"""

import argparse
import ctypes
import functools
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import skiff
from skiff import inference

PLAIN, COPYING = "native C++", "native C++ with copies"
Timer = Callable[[int], float]


def paddle_request(model: str, array: np.ndarray) -> Callable[[], np.ndarray]:
    predictor = inference.create_predictor(inference.Config(model))

    def request() -> np.ndarray:
        predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(array)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return request


def python_timer(request: Callable[[], object]) -> Timer:
    timer = timeit.Timer(request)
    return lambda repeats: timer.timeit(repeats) / repeats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("shape")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    args = parser.parse_args()
    shape = np.array(args.shape.split("x"), np.int32)
    array = np.random.default_rng(0).random(shape.tolist(), np.float32)
    model = skiff.load(args.model, threads=1)
    expected = model(array)[0]
    output = np.empty_like(expected)

    library = ctypes.CDLL(str(args.build / "lib/libbench_interfaces.so"))
    library.SecondsPerCall.restype = ctypes.c_double
    library.Prepare(args.model.encode(), len(shape), shape.ctypes, array.ctypes, output.ctypes)
    timers: dict[str, Timer] = {}
    for name in PLAIN, COPYING, "Paddle C++", "C", "Lite":
        timers[name] = functools.partial(library.SecondsPerCall, name.encode())
        output[...] = np.nan
        timers[name](1)
        assert name == PLAIN or np.array_equal(output, expected), name
    request = paddle_request(args.model, array)
    assert np.array_equal(request(), expected)
    timers["skiff.load"] = python_timer(lambda: model(array))
    timers["skiff.inference"] = python_timer(request)

    repeats = max(1, int(1e-3 / timers[PLAIN](3)))
    best = dict.fromkeys(timers, np.inf)
    end = time.monotonic() + args.seconds
    while time.monotonic() < end:
        for name, timer in timers.items():
            timer(1)  # Each has its own weights to bring into the cache.
            best[name] = min(best[name], timer(repeats) * 1e6)
    for name, microseconds in best.items():
        baseline = best[PLAIN if name in (PLAIN, COPYING, "skiff.load") else COPYING]
        print(f"{name:24} {microseconds:10.2f}  added {microseconds - baseline:7.2f}")


if __name__ == "__main__":
    main()
