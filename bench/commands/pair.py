"""Times two models on the CPU, one run of each in turn. Above 1, the second is faster."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.common import timing
from bench.common.folders import inputs_folder, model_folder, read_inputs
from bench.common.results import Results, Row


def timer(folder: Path, threads: int) -> Callable[[], float]:
    import skiff

    request = partial(skiff.load(folder, threads=threads), **read_inputs(inputs_folder(folder)))
    request()
    return partial(timing.milliseconds, request)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", type=model_folder, nargs=2)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    timing.add_rounds(parser, 150)


def run(args: argparse.Namespace) -> Results:
    rows: list[Row] = []
    for threads in args.threads:
        timing.use_cores(threads)
        timers = dict(enumerate(timer(folder, threads) for folder in args.models))
        first, second = timing.interleave(timers, args.rounds).values()
        rows.append(
            {
                "Threads": threads,
                "First": statistics.median(first),
                "Second": statistics.median(second),
                "Ratio": statistics.median(timing.paired_ratios(first, second)),
            }
        )
    facts = {
        "Precision": "fp32, and int8 where a model is quantised",
        "Rounds": args.rounds,
        "Method": "The ratio is the median over pairs of runs.",
    }
    title = f"{args.models[1].name} against {args.models[0].name}"
    return Results(title, facts, {"Milliseconds": rows})
