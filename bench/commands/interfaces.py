"""Times one request through each of Skiff's interfaces, on one thread, in microseconds.

Each takes turns with native C++ that makes the same copies: none for skiff.load, and the input and
the output for the others. "Added" is the median difference.
"""

import argparse
import ctypes
import functools
import timeit
from collections.abc import Callable

import numpy as np

from bench.common import timing
from bench.common.folders import model_folder, random_input
from bench.common.results import Results, Row

PLAIN, COPYING = "native C++", "native C++ with copies"
Timer = Callable[[int], float]


def paddle_request(model: str, array: np.ndarray) -> Callable[[], np.ndarray]:
    from skiff import inference

    predictor = inference.create_predictor(inference.Config(model))

    def request() -> np.ndarray:
        predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(array)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return request


def python_timer(request: Callable[[], object]) -> Timer:
    timer = timeit.Timer(request)
    return lambda repeats: timer.timeit(repeats) / repeats


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=model_folder)
    parser.add_argument("shape", help="of its one input, such as 1x3x32x32")
    timing.add_rounds(parser, 400)


def run(args: argparse.Namespace) -> Results:
    import skiff

    array = random_input(args.shape)
    shape = np.array(array.shape, np.int32)
    model = skiff.load(args.model, threads=1)
    expected = model(array)[0]
    output = np.empty_like(expected)

    library = ctypes.CDLL(str(args.build / "lib/libbench_interfaces.so"))
    library.SecondsPerCall.restype = ctypes.c_double
    library.Prepare(bytes(args.model), len(shape), shape.ctypes, array.ctypes, output.ctypes)
    timers: dict[str, Timer] = {}
    for name in PLAIN, COPYING, "Paddle C++", "C", "Lite":
        timers[name] = functools.partial(library.SecondsPerCall, name.encode())
        output[...] = np.nan
        timers[name](1)
        assert name == PLAIN or np.array_equal(output, expected), name
    request = paddle_request(str(args.model), array)
    assert np.array_equal(request(), expected)
    timers["skiff.load"] = python_timer(lambda: model(array))
    timers["skiff.inference"] = python_timer(request)

    repeats = max(1, int(1e-3 / timers[PLAIN](3)))

    def microseconds(name: str) -> float:
        timers[name](2)  # Each has its own weights to bring into the cache.
        return timers[name](repeats) * 1e6

    rows: list[Row] = []
    for name in list(timers)[1:]:
        baseline = PLAIN if name in (COPYING, "skiff.load") else COPYING
        sides = {side: functools.partial(microseconds, side) for side in (name, baseline)}
        whole, native = map(np.array, timing.interleave(sides, args.rounds).values())
        low, added, high = np.percentile(whole - native, [25, 50, 75])
        rows.append(
            {
                "Interface": name,
                "Whole": float(np.median(whole)),
                "Added": added,
                "Quartiles": f"{low:.2f} to {high:.2f}",
            }
        )
    facts = {
        "Precision": "fp32, on one thread",
        "Rounds": args.rounds,
        "Method": "The median of paired turns against native C++ with the same copies.",
    }
    return Results(f"Cost of each interface, on {args.model.name}", facts, {"Microseconds": rows})
