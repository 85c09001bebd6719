"""Times a decoder's tokens on CUDA and on the CPU.

It takes two exports of one model that differ only in how many tokens they decode. The difference of
their times leaves out the encoder. A model's tokens are the elements of cases/0/out/0.npy.
"""

import argparse
import statistics
from functools import partial
from itertools import product

import numpy as np

from bench.common import timing
from bench.common.folders import inputs_folder, model_folder
from bench.common.results import Results, Row, cpu_name, gpu_name

PRECISIONS = ("fp32", "half")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("short", type=model_folder)
    parser.add_argument("long", type=model_folder)
    parser.add_argument("--threads", type=int, default=16, help="of the CPU")
    parser.add_argument("--seconds", type=float, default=1, help="of runs in a turn")
    timing.add_rounds(parser, 3)


def run(args: argparse.Namespace) -> Results:
    models = args.short, args.long
    few, many = (int(np.load(model / "cases/0/out/0.npy").size) for model in models)

    def microseconds(device: str, precision: str) -> float:
        flags = [f"--device={device}", f"--precision={precision}", f"--threads={args.threads}"]
        flags.append(f"--seconds={args.seconds}")
        short, long = (
            timing.skiff_bench(args.build, model, "--inputs", inputs_folder(model), *flags)["ms"]
            for model in models
        )
        return (long - short) * 1e3 / (many - few)

    sides = {key: partial(microseconds, *key) for key in product(("cpu", "cuda"), PRECISIONS)}
    turns = timing.interleave(sides, args.rounds)
    rows: list[Row] = []
    for precision in PRECISIONS:
        cpu, cuda = (statistics.median(turns[device, precision]) for device in ("cpu", "cuda"))
        row: Row = {"Model": args.long.name, "Precision": precision}
        rows.append(row | {f"{args.threads} threads": cpu, "CUDA": cuda, "Ratio": cpu / cuda})
    facts = {
        "Hardware": f"{gpu_name()}; {cpu_name()}",
        "Precision": "as each row says, on both sides",
        "Rounds": args.rounds,
        "Method": f"Whole requests of {many} tokens less those of {few}; medians over the rounds.",
    }
    return Results("A decoder's time for a token", facts, {"Microseconds": rows})
