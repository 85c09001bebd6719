"""Times each GEMM format that this CPU has, on one core, with its operands in the caches."""

import argparse
import statistics
from collections import defaultdict

from bench.common import timing
from bench.common.results import Results, Row

SHAPES = ["96x32x64", "96x64x256", "96x128x128", "96x240x240", "96x512x256", "128x1024x128"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shapes", nargs="*", default=SHAPES, help="each as ROWSxDEPTHxCOLUMNS")
    timing.add_rounds(parser, 5)


def run(args: argparse.Namespace) -> Results:
    timing.use_cores(1)
    rates: dict[str, dict[str, list[float]]] = {shape: defaultdict(list) for shape in args.shapes}
    for _ in range(args.rounds):
        for shape in args.shapes:
            output = timing.output_of(args.build / "bin/bench_gemm", *shape.split("x"))
            for line in output.splitlines():
                rate, name = line.split(maxsplit=1)
                rates[shape][name].append(float(rate))
    names = dict.fromkeys(name for formats in rates.values() for name in formats)
    rows: list[Row] = [
        {"M x K x N": shape}
        | {name: statistics.median(formats[name]) if name in formats else None for name in names}
        for shape, formats in rates.items()
    ]
    facts = {
        "Precision": "as each format says; plain, narrow and paired are fp32",
        "Rounds": args.rounds,
        "Method": "The median over the rounds, with preparing the left operand, a bias and a ReLU.",
    }
    return Results("The GEMM formats", facts, {"GFLOP/s": rows})
