"""Taking turns, and timing Skiff's command line and other programs."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from bench.common.folders import ROOT

Key = TypeVar("Key")
Value = TypeVar("Value")
Figures = dict[str, float]

CORES = sorted(os.sched_getaffinity(0))


def add_rounds(parser: argparse.ArgumentParser, default: int) -> None:
    def count(text: str) -> int:
        if int(text) < 1:
            raise argparse.ArgumentTypeError("must be at least 1")
        return int(text)

    parser.add_argument(
        "--rounds", type=count, default=default, help=f"turns for each cell (default {default})"
    )


def interleave(sides: Mapping[Key, Callable[[], Value]], rounds: int) -> dict[Key, list[Value]]:
    """Calls each side once a round, so that a machine whose speed drifts treats them alike.

    The order is fixed, so every turn follows another side's, and none finds the caches warm.
    """
    turns: dict[Key, list[Value]] = {key: [] for key in sides}
    for _ in range(rounds):
        for key, side in sides.items():
            turns[key].append(side())
    return turns


def paired_ratios(theirs: Sequence[float], ours: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(theirs, ours, strict=True)]


def median_figures(turns: Sequence[Figures]) -> Figures:
    return {key: statistics.median(turn[key] for turn in turns) for key in turns[0]}


def milliseconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return (time.perf_counter() - start) * 1e3


def median_turn_ms(function: Callable[[], object], seconds: float) -> float:
    times = [milliseconds(function)]
    while sum(times) < seconds * 1e3:
        times.append(milliseconds(function))
    # The first run finds the caches full of another side's data. In a long run that is negligible.
    return statistics.median(times[1:] or times)


def use_cores(count: int) -> None:
    """Confines this process, and those that it starts, to the first `count` cores."""
    if not 1 <= count <= len(CORES):
        sys.exit(f"cannot time {count} threads on {len(CORES)} cores")
    os.sched_setaffinity(0, CORES[:count])


def python_environment(build: Path) -> dict[str, str]:
    """The environment in which a child process imports `bench`, and that build's `skiff`."""
    paths = [str(build / "python"), str(ROOT), os.environ.get("PYTHONPATH", "")]
    return dict(os.environ, PYTHONPATH=os.pathsep.join(filter(None, paths)))


def output_of(*command: object, text: str = "", env: Mapping[str, str] | None = None) -> str:
    """Runs a program with `text` as its input. If it fails, so does this one, with its message."""
    words = list(map(str, command))
    try:
        child = subprocess.run(words, input=text, env=env, capture_output=True, text=True)
    except FileNotFoundError:
        sys.exit(f"{words[0]} is missing: bench/README.md says what each subcommand needs")
    if child.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{child.stderr}")
    return child.stdout


def skiff_of(build: Path) -> list[object]:
    """The command of a build folder. One that was cross-built for Windows runs under Wine."""
    for_windows = build / "bin/skiff.exe"
    return ["wine", for_windows] if for_windows.exists() else [build / "bin/skiff"]


def skiff_bench(build: Path, *arguments: object) -> Figures:
    """The figures of `skiff bench`, in a new process."""
    return dict(json.loads(output_of(*skiff_of(build), "bench", *arguments, "--json")))
