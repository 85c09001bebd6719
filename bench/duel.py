"""Times two models on the CPU run by run in turn, so that both meet the same drift of the machine.

Each folder holds its inputs as cases/0/in/<input name>.npy. Needs Skiff's Python package.
"""

import argparse
import statistics
from functools import partial
from pathlib import Path

from side import Setup, milliseconds, read_inputs, skiff_runner

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs=2)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=150)
    args = parser.parse_args()
    timers = [
        partial(
            milliseconds,
            skiff_runner(Setup(folder, None, Path(), args.threads, "fp32", None))(),
            read_inputs(folder / "cases/0/in"),
        )
        for folder in args.folders
    ]
    first, second = zip(*([time() for time in timers] for _ in range(args.rounds)), strict=True)
    ratio = statistics.median(a / b for a, b in zip(first, second, strict=True))
    print(f"{statistics.median(first):.1f} ms, {statistics.median(second):.1f} ms: {ratio:.2f}")
