"""Time one request through each of Skiff's interfaces, on one thread, in microseconds.

Usage: ninja -C build bench_interfaces
       PYTHONPATH=build/python python bench/interfaces.py MODEL 1x3x32x32

Each takes turns with native C++ making the same copies: none for skiff.load, and the input and the
output for the rest. "Added" is the median difference, with its quartiles.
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
    parser.add_argument("--seconds", type=float, default=1, help="for each interface")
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

    def microseconds(name: str) -> float:
        timers[name](2)  # Each has its own weights to bring into the cache.
        return timers[name](repeats) * 1e6

    for name in list(timers)[1:]:
        baseline = PLAIN if name in (COPYING, "skiff.load") else COPYING
        end = time.monotonic() + args.seconds
        turns = [(microseconds(name), microseconds(baseline))]
        while time.monotonic() < end:
            turns.append((microseconds(name), microseconds(baseline)))
        whole, native = np.transpose(turns)
        low, added, high = np.percentile(whole - native, [25, 50, 75])
        print(f"{name:24} {np.median(whole):9.2f}  added {added:6.2f} ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
