"""Compares a CUDA session's first run of a shape with its repeats, over a model's stream/."""

import argparse
import statistics

from bench.common import timing
from bench.common.folders import model_folder
from bench.common.results import Results, Row, gpu_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", type=model_folder, nargs="+")
    timing.add_rounds(parser, 3)


def run(args: argparse.Namespace) -> Results:
    program = args.build / "bin/bench_new_shapes"
    rows = []
    for model in args.models:
        row: Row = {"Model": model.name}
        for precision in "fp32", "half":
            means, worsts = [], []
            for _ in range(args.rounds):
                numbers = list(map(float, timing.output_of(program, model, precision).split()))
                first, repeated = numbers[0::2], numbers[1::2]
                means.append(sum(first) / sum(repeated))
                worsts.append(max(timing.paired_ratios(first, repeated)))
            row[f"Mean, {precision}"] = statistics.median(means)
            row[f"Worst, {precision}"] = statistics.median(worsts)
        rows.append(row)
    facts = {
        "Hardware": gpu_name(),
        "Precision": "fp32 and half",
        "Rounds": args.rounds,
        "Method": "Each figure is the median over the rounds, which are separate processes.",
    }
    return Results("New shapes on CUDA", facts, {"First run's time over a repeat's": rows})
