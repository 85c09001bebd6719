"""Races Skiff against Paddle-Lite on x86: the same .nb file, fp32, and one thread.

Lite's own converter makes the file from a protobuf model. Both sides must give Paddle's outputs.
"""

import argparse
import statistics
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bench.common import timing
from bench.common.accuracy import FP32_TOLERANCE, folder_error
from bench.common.folders import inputs_folder, model_folder, read_inputs, spell_shapes
from bench.common.results import Results, Row


def convert(folder: Path, stem: Path) -> Path:
    command: list[str | Path] = [Path(sys.executable).with_name("paddle_lite_opt")]
    if program := next(folder.glob("*.pdmodel"), None):
        command += ["--model_file", program, "--param_file", program.with_suffix(".pdiparams")]
    else:
        command += ["--model_dir", folder]
    command += ["--valid_targets", "x86", "--optimize_out", stem]
    timing.output_of(*command)
    return stem.with_suffix(".nb")


def start_lite(file: Path, inputs: Path, outputs: Path) -> Any:
    from paddlelite.lite import MobileConfig, create_paddle_predictor

    config = MobileConfig()
    config.set_model_from_file(str(file))
    predictor = create_paddle_predictor(config)
    for name, array in read_inputs(inputs).items():
        predictor.get_input_by_name(name).from_numpy(array)
    predictor.run()
    outputs.mkdir()
    for position in range(len(predictor.get_output_names())):
        np.save(outputs / f"{position}.npy", predictor.get_output(position).numpy())
    return predictor


def race(folder: Path, args: argparse.Namespace, scratch: Path) -> Row:
    inputs = inputs_folder(folder)
    file = convert(folder, scratch / "model")
    predictor = start_lite(file, inputs, scratch / "lite")
    request = [file, "--inputs", inputs, "--threads=1"]
    timing.output_of(args.build / "bin/skiff", "run", *request, "--outputs", scratch / "skiff")
    for side in "lite", "skiff":
        if folder_error(inputs.parent / "out", scratch / side, loose=False) > FP32_TOLERANCE:
            sys.exit(f"{side} is wrong on {folder}")
    request.append(f"--seconds={args.seconds}")
    sides = {
        "lite": lambda: timing.median_turn_ms(predictor.run, args.seconds),
        "skiff": lambda: timing.skiff_bench(args.build, *request)["ms"],
    }
    lite, skiff = map(statistics.fmean, timing.interleave(sides, args.rounds).values())
    return {
        "Model": folder.name,
        "Input": spell_shapes(inputs),
        "Paddle-Lite": lite,
        "Skiff": skiff,
        "Ratio": lite / skiff,
    }


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", type=model_folder, nargs="+")
    parser.add_argument("--seconds", type=float, default=0.2, help="of runs in a turn")
    timing.add_rounds(parser, 4)


def run(args: argparse.Namespace) -> Results:
    facts = {
        "Peers": f"Paddle-Lite {version('paddlelite')}",
        "Precision": "fp32 on both sides, on one thread",
        "Rounds": args.rounds,
        "Method": "A time is the mean over the rounds of each turn's median run.",
    }
    timing.use_cores(1)
    rows = []
    for folder in args.models:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(race(folder, args, Path(scratch)))
    return Results("CPU against Paddle-Lite", facts, {"Milliseconds": rows})
