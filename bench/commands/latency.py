"""Times requests on one device, in both precisions, with `skiff bench`.

"Whole" starts and ends in ordinary host memory. "Device" is the kernels alone, on CUDA. "First"
runs from loading to the first result in a new process, once the CUDA context exists.
"""

import argparse
from functools import partial

from bench.common import timing
from bench.common.folders import add_models, inputs_folder, spell_shapes
from bench.common.results import Results, Row, gpu_name

FIGURES = {"device_ms": "Device", "ms": "Whole", "first_result_ms": "First"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_models(parser)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--device-name", help="for the record; nvidia-smi gives a CUDA device's")
    parser.add_argument(
        "--shape", nargs="+", help="for each model, random input in place of the first case"
    )
    parser.add_argument("--seconds", type=float, default=1, help="of runs in a turn")
    timing.add_rounds(parser, 3)


def run(args: argparse.Namespace) -> Results:
    rows = []
    for model, shape in zip(args.models, args.shape or [None] * len(args.models), strict=True):
        inputs = inputs_folder(model)
        request = ["--shape", shape] if shape else ["--inputs", inputs]
        request += [f"--device={args.device}", f"--seconds={args.seconds}"]
        sides = {
            name: partial(timing.skiff_bench, args.build, model, *request, f"--precision={name}")
            for name in ("fp32", "half")
        }
        row: Row = {"Model": model.name, "Input": shape or spell_shapes(inputs)}
        for precision, turns in timing.interleave(sides, args.rounds).items():
            medians = timing.median_figures(turns)
            for key, name in FIGURES.items():
                if key in medians:
                    row[f"{name}, {precision}"] = float(medians[key])
        rows.append(row)
    facts = {
        "Precision": "fp32 and half",
        "Rounds": args.rounds,
        "Method": "Each figure is the median over the rounds, which are separate processes.",
    }
    if args.device_name or args.device == "cuda":
        facts["Hardware"] = args.device_name or gpu_name()
    return Results(f"Latency on {args.device}", facts, {"Milliseconds": rows})
