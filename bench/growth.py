"""How the costs grow at ten times the usual operator count, image area and batch.

Usage: python growth.py SKIFF [ZOO]
It needs valgrind, which counts instructions.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from programs import GROWING, Program

KEYS = ("first_result_ms", "ms", "added_mb")
SHAPES = {"transformer": "1x16x32", "branches": "4x32", "selections": "64"}
REQUESTS = {
    "area": ("ppocr-v4-det", "1x3x640x640", "1x3x2048x2016"),
    "batch": ("ppocr-v4-rec", "6x3x48x320", "60x3x48x320"),
}


def request(model: Path, shape: str) -> list[str]:
    return [str(model), "--shape", shape, "--threads=1"]


def measure(skiff: str, model: Path, shape: str) -> list[float]:
    command = [skiff, "bench", *request(model, shape), "--seconds=0.1", "--json"]
    figures = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return [figures[key] for key in KEYS]


def count_instructions(skiff: str, model: Path, shape: str) -> list[float]:
    """In millions: up to the first result, and in the five runs that follow it."""

    def count(*command: str) -> float:
        counts = model / "counts"
        tool = [
            "valgrind",
            "--tool=cachegrind",
            "--cache-sim=no",
            f"--cachegrind-out-file={counts}",
        ]
        subprocess.run([*tool, skiff, *command], capture_output=True, check=True)
        return int(counts.read_text().split()[-1]) / 1e6

    first = count("run", *request(model, shape))
    return [first, count("bench", *request(model, shape), "--seconds=1e-9") - first]


def report(name: str, usual: list[float], large: list[float]) -> None:
    cells = [f"{a:.3g} to {b:.3g} ({b / a:.1f})" for a, b in zip(usual, large, strict=True)]
    print("|", " | ".join([name, *cells]), "|", flush=True)


def main(skiff: str, zoo: str = "") -> None:
    print("| |", " | ".join([*KEYS, "first_result_instructions", "run_instructions"]), "|")
    for architecture, blocks in GROWING.items():
        name, figures = architecture.__name__, []
        shape = SHAPES.get(name, "1x16x16x16")
        for count in blocks, 10 * blocks:
            p = Program()
            with tempfile.TemporaryDirectory() as folder:
                model = p.save(Path(folder), architecture(p, count))
                figures.append(
                    measure(skiff, model, shape) + count_instructions(skiff, model, shape)
                )
        report(f"{name}, to {sum(op['#'] != 'p' for op in p.ops)} operators", *figures)
    for name, (zoo_name, *shapes) in REQUESTS.items() if zoo else ():
        report(f"{name}, {zoo_name}", *(measure(skiff, Path(zoo, zoo_name), s) for s in shapes))


if __name__ == "__main__":
    main(*sys.argv[1:])
