"""Measures how the costs grow at ten times the usual operator count, image area and batch."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from bench.common import timing
from bench.common.folders import ZOO
from bench.common.programs import GROWING, Program
from bench.common.results import Results, Row

FIGURES = {"first_result_ms": "First result: time", "ms": "Run: time", "added_mb": "Memory"}
COUNTS = ("First result: instructions", "Run: instructions")
SHAPES = {"transformer": "1x16x32", "branches": "4x32", "selections": "64"}
REQUESTS = {
    "area": ("ppocr-v4-det", "1x3x640x640", "1x3x2048x2016"),
    "batch": ("ppocr-v4-rec", "6x3x48x320", "60x3x48x320"),
}


def request(model: Path, shape: str) -> list[str]:
    return [str(model), "--shape", shape, "--threads=1"]


def count_instructions(build: Path, arguments: list[str]) -> list[int]:
    """Counts those up to the first result, and those of the five runs that follow it."""

    def count(*command: str) -> int:
        with tempfile.NamedTemporaryFile("r") as counts:
            tool = ["--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={counts.name}"]
            timing.output_of("valgrind", *tool, build / "bin/skiff", *command)
            return int(counts.read().split()[-1])

    first = count("run", *arguments)
    return [first, count("bench", *arguments, "--seconds=1e-9") - first]


def factors(name: str, requests: list[list[str]], args: argparse.Namespace) -> Row:
    """The figures of the second request over those of the first."""
    timers = (partial(timing.skiff_bench, args.build, *r, "--seconds=0.1") for r in requests)
    turns = timing.interleave(dict(enumerate(timers)), args.rounds)
    usual, large = map(timing.median_figures, turns.values())
    row: Row = {"Ten times the": name}
    return row | {title: large[key] / usual[key] for key, title in FIGURES.items()}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = [architecture.__name__ for architecture in GROWING] + list(REQUESTS)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    timing.add_rounds(parser, 3)


def run(args: argparse.Namespace) -> Results:
    rows = []
    for name, (model, *shapes) in REQUESTS.items():
        if name in args.only:
            row = factors(f"{name}, {model}", [request(ZOO / model, s) for s in shapes], args)
            rows.append(row | dict.fromkeys(COUNTS))
    for architecture, blocks in GROWING.items():
        if (name := architecture.__name__) not in args.only:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            requests = []
            for count in blocks, 10 * blocks:
                p = Program()
                folder = p.save(Path(scratch, str(count)), architecture(p, count))
                requests.append(request(folder, SHAPES.get(name, "1x16x16x16")))
            operators = sum(op["#"] != "p" for op in p.ops)
            row = factors(f"operators: {name}, to {operators}", requests, args)
            usual, large = (count_instructions(args.build, r) for r in requests)
            rows.append(row | dict(zip(COUNTS, timing.paired_ratios(large, usual), strict=True)))
    facts = {
        "Precision": "fp32, on one thread",
        "Rounds": args.rounds,
        "Method": "Times and memory are medians over the rounds. Valgrind counts instructions.",
    }
    return Results("Growth with size", facts, {"Factor by which each cost grows": rows})
