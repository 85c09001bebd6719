"""Races Skiff against Paddle-Lite on x86: the same .nb files, fp32, and one thread.

A model folder holds a protobuf model, which Lite's own converter turns into the file for both, and
cases/0/in and cases/0/out with an input and Paddle's outputs. The sides take short turns on one
core, and each side's best median counts. Needs Python 3.10 with paddlelite==2.13rc0 and numpy<2.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from accuracy import folder_error
from paddlelite.lite import MobileConfig, create_paddle_predictor

TOLERANCE = 1e-3


def convert(folder: Path, stem: Path) -> Path:
    command: list[str | Path] = [Path(sys.executable).with_name("paddle_lite_opt")]
    if program := next(folder.glob("*.pdmodel"), None):
        command += ["--model_file", program, "--param_file", program.with_suffix(".pdiparams")]
    else:
        command += ["--model_dir", folder]
    command += ["--valid_targets", "x86", "--optimize_out", stem]
    subprocess.run(command, capture_output=True, check=True)
    return stem.with_suffix(".nb")


def start_lite(file: Path, inputs: Path, outputs: Path) -> Any:
    config = MobileConfig()
    config.set_model_from_file(str(file))
    predictor = create_paddle_predictor(config)
    for path in inputs.glob("*.npy"):
        predictor.get_input_by_name(path.stem).from_numpy(np.load(path))
    predictor.run()
    outputs.mkdir()
    for position in range(len(predictor.get_output_names())):
        np.save(outputs / f"{position}.npy", predictor.get_output(position).numpy())
    return predictor


def lite_turn(predictor: Any, seconds: float) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        predictor.run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def race(folder: Path, args: argparse.Namespace, scratch: Path) -> tuple[float, float]:
    """Lite's milliseconds, and Skiff's."""
    case = folder / "cases/0"
    file = convert(folder, scratch / "model")
    predictor = start_lite(file, case / "in", scratch / "lite")
    model: list[str | Path] = [file, "--inputs", case / "in", "--threads", "1"]
    subprocess.check_output([args.skiff, "run", *model, "--outputs", scratch / "skiff"])
    for side in ("lite", "skiff"):
        if folder_error(case / "out", scratch / side, loose=False) > TOLERANCE:
            sys.exit(f"{side} is wrong on {folder}")
    bench = [args.skiff, "bench", *model, "--seconds", str(args.seconds), "--json"]
    turns = [
        (lite_turn(predictor, args.seconds), json.loads(subprocess.check_output(bench))["ms"])
        for _ in range(args.rounds)
    ]
    return min(lite for lite, _ in turns), min(skiff for _, skiff in turns)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--skiff", type=Path, default=Path(__file__).parents[1] / "build/bin/skiff")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.2, help="of timed runs in a turn")
    args = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print("| Model | Paddle-Lite, ms | Skiff, ms | Ratio |\n|---|--:|--:|--:|")
    for folder in args.folders:
        with tempfile.TemporaryDirectory() as scratch:
            lite, skiff = race(folder, args, Path(scratch))
        print(f"| {folder.name} | {lite:.1f} | {skiff:.2f} | {lite / skiff:.1f} |", flush=True)


if __name__ == "__main__":
    main()
