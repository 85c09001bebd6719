"""Measures the requests a second from several threads, each with its own CUDA stream.

The inputs and the results are in ordinary host memory.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from bench.common import timing
from bench.common.folders import inputs_folder, model_folder, write_batch
from bench.common.results import Results, Row, gpu_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", type=model_folder, nargs="+")
    parser.add_argument("--batch", type=int, default=2)
    timing.add_rounds(parser, 3)


def measure(args: argparse.Namespace, model: Path, precision: str) -> Row:
    program = args.build / "bin/bench_streams"
    rates: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        inputs = write_batch(inputs_folder(model), args.batch, Path(scratch))
        for _ in range(args.rounds):
            for line in timing.output_of(program, model, inputs, precision).splitlines():
                threads, rate = line.split()
                rates.setdefault(threads, []).append(float(rate))
    row: Row = {"Model": model.name, "Batch": args.batch, "Precision": precision}
    for threads, each in rates.items():
        row[f"Streams: {threads}"] = statistics.median(each)
    row["4 over 1"] = statistics.median(timing.paired_ratios(rates["4"], rates["1"]))
    return row


def run(args: argparse.Namespace) -> Results:
    rows = [measure(args, model, name) for model in args.models for name in ("fp32", "half")]
    facts = {
        "Hardware": gpu_name(),
        "Precision": "as each row says",
        "Rounds": args.rounds,
        "Method": "Each figure is the median over the rounds, which are separate processes.",
    }
    return Results("Several CUDA streams", facts, {"Requests a second": rows})
