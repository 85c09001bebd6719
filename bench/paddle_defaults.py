"""Times zoo models on Paddle with its default settings, and on Skiff, each with one thread.

Usage: python paddle_defaults.py SKIFF FOLDER...
Paddle 2.6 takes the protobuf models and Paddle 3 the JSON ones: run it with each.
"""

import importlib
import json
import statistics
import subprocess
import sys
import timeit
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "shared/zoo"))
reference = importlib.import_module("reference")

RUNS = 3


def paddle_ms(folder: Path) -> float:
    predictor = reference.inference.create_predictor(reference.default_config(folder))
    inputs = reference.read_inputs(folder / "cases/0")
    seconds = timeit.repeat(lambda: reference.run(predictor, inputs), number=1, repeat=RUNS + 1)
    return statistics.median(seconds[1:]) * 1e3


def skiff_ms(skiff: str, folder: Path) -> float:
    command = [skiff, "bench", str(folder), "--inputs", str(folder / "cases/0/in")]
    output = subprocess.check_output([*command, "--threads=1", "--seconds=0", "--json"])
    return float(json.loads(output)["ms"])


if __name__ == "__main__":
    for folder in map(Path, sys.argv[2:]):
        is_json = reference.model_files(folder)[0].suffix == ".json"
        if is_json == reference.paddle.__version__.startswith("3"):
            theirs, ours = paddle_ms(folder), skiff_ms(sys.argv[1], folder)
            print(
                f"| {folder.name} | {theirs:.3g} | {ours:.3g} | {theirs / ours:.1f} |", flush=True
            )
