"""How CPU time and memory grow at ten times the usual operator count, image area and batch.

Usage: python growth.py SKIFF [ZOO]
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


def measure(skiff: str, model: Path, shape: str) -> list[float]:
    command = [
        skiff,
        "bench",
        str(model),
        "--shape",
        shape,
        "--threads=1",
        "--seconds=0.1",
        "--json",
    ]
    figures = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return [figures[key] for key in KEYS]


def report(name: str, usual: list[float], large: list[float]) -> None:
    cells = [f"{a:.3g} to {b:.3g} ({b / a:.1f})" for a, b in zip(usual, large, strict=True)]
    print("|", " | ".join([name, *cells]), "|", flush=True)


def main(skiff: str, zoo: str = "") -> None:
    print("| |", " | ".join(KEYS), "|")
    for architecture, blocks in GROWING.items():
        name, figures = architecture.__name__, []
        for count in blocks, 10 * blocks:
            p = Program()
            with tempfile.TemporaryDirectory() as folder:
                model = p.save(Path(folder), architecture(p, count))
                figures.append(measure(skiff, model, SHAPES.get(name, "1x16x16x16")))
        report(f"{name}, to {sum(op['#'] != 'p' for op in p.ops)} operators", *figures)
    for name, (folder, *shapes) in REQUESTS.items() if zoo else ():
        report(f"{name}, {folder}", *(measure(skiff, Path(zoo, folder), s) for s in shapes))


if __name__ == "__main__":
    main(*sys.argv[1:])
