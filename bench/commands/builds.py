"""Races one build of Skiff against another, in interleaved turns on the same cores.

A turn is `skiff bench` in a new process, so each build needs only bin/skiff, or bin/skiff.exe and
Wine. The ratio is the base build's figure over that of --build: above 1, --build is better. If 1
lies between the quartiles, the difference may be noise. "Difference" compares the outputs, and is 0
if they are equal.
"""

import argparse
import shlex
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from bench.common import timing
from bench.common.accuracy import folder_error
from bench.common.folders import add_models, inputs_folder
from bench.common.results import Results, Row, commit_of, gpu_name

UNITS = {
    "ms": "Milliseconds",
    "device_ms": "Milliseconds on the device",
    "first_result_ms": "Milliseconds to the first result",
    "added_mb": "Added MB",
}


def race(model: Path, threads: int, args: argparse.Namespace) -> Row:
    print(f"{model.name}, threads: {threads}", file=sys.stderr)
    timing.use_cores(threads)
    builds = {"base": args.base, "new": args.build}
    request = [model, "--inputs", inputs_folder(model, args.case), f"--threads={threads}"]
    request += [f"--device={args.device}", f"--precision={args.precision}"]
    request += shlex.split(args.flags)
    with tempfile.TemporaryDirectory() as scratch:
        for name, build in builds.items():
            outputs = Path(scratch, name)
            timing.output_of(*timing.skiff_of(build), "run", *request, "--outputs", outputs)
        difference = folder_error(Path(scratch, "base"), Path(scratch, "new"), loose=False)
    sides = {
        name: partial(timing.skiff_bench, build, *request, f"--seconds={args.seconds}")
        for name, build in builds.items()
    }
    turns = timing.interleave(sides, args.rounds)
    base, new = ([float(turn[args.figure]) for turn in turns[name]] for name in builds)
    low, ratio, high = np.percentile(timing.paired_ratios(base, new), [25, 50, 75])
    return {
        "Model": model.name,
        "Threads": threads,
        "Base": statistics.median(base),
        "New": statistics.median(new),
        "Ratio": ratio,
        "Quartiles": f"{low:.2f} to {high:.2f}",
        "Difference": f"{difference:.2g}",
    }


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", type=Path, help="the build folder to compare with")
    add_models(parser)
    parser.add_argument("--case", default="0", help="which of the model's cases/")
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=["fp32", "half", "bf16"], default="fp32")
    parser.add_argument("--figure", choices=UNITS, default="ms", help="of `skiff bench --json`")
    parser.add_argument("--flags", default="", help="more for both, as in --flags=--no-optimize")
    parser.add_argument("--seconds", type=float, default=0.1, help="of runs in a turn")
    timing.add_rounds(parser, 8)


def run(args: argparse.Namespace) -> Results:
    if args.figure == "device_ms" and args.device != "cuda":
        sys.exit("--figure device_ms needs --device cuda")
    rows = [race(model, threads, args) for model in args.models for threads in args.threads]
    facts = {
        "Base commit": commit_of(args.base),
        "Precision": f"{args.precision} on both sides",
        "Rounds": args.rounds,
        "Method": "The ratio is the median over the rounds of the base's figure over the new one.",
    }
    if args.device == "cuda":
        facts["Hardware"] = gpu_name()
    return Results("One build against another", facts, {UNITS[args.figure]: rows})
