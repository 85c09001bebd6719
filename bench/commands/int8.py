"""Races Skiff's int8 against OpenVINO's on the CPU, and against Skiff's own fp32.

Each side quantises the float model with its own tool, `skiff quantize` or NNCF, from the same
samples, which are the model's cases/. The sides then take turns as in `bench cpu`.
"""

import argparse
import statistics
import sys
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

from bench.commands.cpu import Command, files_of, turns_of
from bench.common import timing
from bench.common.accuracy import folder_error
from bench.common.folders import CACHE, ZOO, inputs_folder, model_folder, spell_shapes
from bench.common.results import Results, Row

MODELS = ["resnet50", "pplcnet-text-image-orientation", "ppyoloe-s", "ppocr-v4-det", "ppocr-v4-rec"]
FP32, INT8, PEER = "Skiff fp32", "Skiff int8", "OpenVINO int8"


def quantise(folder: Path, args: argparse.Namespace) -> tuple[Path, Path]:
    """Returns Skiff's folder and OpenVINO's file, and makes those that are not there yet."""
    samples = folder / "cases"
    ours, theirs = args.cache / folder.name, args.cache / f"{folder.name}.xml"
    args.cache.mkdir(parents=True, exist_ok=True)
    if not ours.exists():
        options: Command = ["--samples", samples, "--max-error", "1"]
        timing.output_of(args.build / "bin/skiff", "quantize", folder, ours, *options)
    if not theirs.exists():
        command = [sys.executable, "-m", "bench.common.nncf_peer", files_of(folder)[0]]
        timing.output_of(*command, samples, theirs, env=timing.python_environment(args.build))
    return ours, theirs


def race(folder: Path, threads: int, args: argparse.Namespace) -> tuple[Row, Row]:
    """Returns the times and the errors."""
    ours, theirs = quantise(folder, args)
    timing.use_cores(threads)
    sides: dict[str, Command] = {PEER: ["openvino", "--onnx", theirs]}
    for name, model in (FP32, folder), (INT8, ours):
        program, weights = files_of(model)
        sides[name] = ["skiff", "--program", program]
        if weights:
            sides[name] += ["--weights", weights]
    with tempfile.TemporaryDirectory() as scratch:
        players = {}
        for name, side in sides.items():
            command: Command = [sys.executable, "-m", "bench.common.worker", *side]
            command += ["--inputs", inputs_folder(folder), "--outputs", Path(scratch, name)]
            command += ["--threads", str(threads), "--seconds", str(args.seconds)]
            players[name] = partial(next, turns_of(command, args.build), None)
        times: dict[str, list[float]] = {}
        for name, turns in timing.interleave(players, args.rounds).items():
            times[name] = [turn["ms"] for turn in turns if turn]
            if len(times[name]) < args.rounds:
                sys.exit(f"{name} fails on {folder}")
        errors: Row = {
            name: f"{folder_error(Path(scratch, FP32), Path(scratch, name), loose=True):.1e}"
            for name in (PEER, INT8)
        }
    row: Row = {name: statistics.median(times[name]) for name in (FP32, PEER, INT8)}
    for title, name in ("Ratio to fp32", FP32), ("Ratio to OpenVINO", PEER):
        row[title] = statistics.median(timing.paired_ratios(times[name], times[INT8]))
    return row, errors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", type=model_folder, nargs="*", default=[ZOO / m for m in MODELS])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument(
        "--cache", type=Path, default=CACHE / "int8", help="where the quantised models are kept"
    )
    parser.add_argument("--seconds", type=float, default=0.06, help="of runs in a turn")
    timing.add_rounds(parser, 10)


def run(args: argparse.Namespace) -> Results:
    for folder in args.models:
        quantise(folder, args)
    tables: dict[str, list[Row]] = {"Milliseconds": [], "Error": []}
    for folder in args.models:
        case: Row = {"Model": folder.name, "Input": spell_shapes(inputs_folder(folder))}
        for threads in args.threads:
            print(f"{folder.name}, threads: {threads}", file=sys.stderr)
            times, errors = race(folder, threads, args)
            tables["Milliseconds"].append(case | {"Threads": threads} | times)
        tables["Error"].append(case | errors)
    facts = {
        "Peers": f"OpenVINO {version('openvino')}, NNCF {version('nncf')}",
        "Precision": "as each column says; what a tool leaves unquantised runs in fp32",
        "Rounds": args.rounds,
        "Method": "Neither tool keeps a layer in floats for accuracy's sake. Times and ratios are "
        "medians over the rounds. An error is the mean difference from Skiff's fp32 over the mean "
        "magnitude, on one of the calibration samples.",
    }
    return Results("CPU, int8", facts, tables)
