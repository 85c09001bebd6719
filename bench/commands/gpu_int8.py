"""Times quantised models against their float twins on CUDA, both with `--precision half`."""

import argparse
from functools import partial

from bench.common import timing
from bench.common.folders import model_folder
from bench.common.results import Results, Row, gpu_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pair",
        nargs=3,
        action="append",
        required=True,
        metavar=("FLOAT", "QUANTISED", "SHAPE"),
        help="two models, and the shape of their random input",
    )
    parser.add_argument("--seconds", type=float, default=1, help="of runs in a turn")
    timing.add_rounds(parser, 3)


def run(args: argparse.Namespace) -> Results:
    rows: list[Row] = []
    for *names, shape in args.pair:
        models = list(map(model_folder, names))
        flags = ["--device=cuda", "--precision=half", f"--seconds={args.seconds}", "--shape", shape]
        sides = dict(enumerate(partial(timing.skiff_bench, args.build, m, *flags) for m in models))
        turns = timing.interleave(sides, args.rounds).values()
        half, int8 = (float(timing.median_figures(each)["device_ms"]) for each in turns)
        rows.append(
            {
                "Model": models[1].name,
                "Input": shape,
                "Half": half,
                "int8": int8,
                "int8, samples a second": int(shape.split("x")[0]) / int8 * 1e3,
                "Ratio": half / int8,
            }
        )
    facts: dict[str, str | int] = {
        "Hardware": gpu_name(),
        "Precision": "half, and int8 where a model is quantised",
        "Rounds": args.rounds,
        "Method": "Each figure is the median over the rounds, which are separate processes.",
    }
    return Results("Quantised models on CUDA", facts, {"Device milliseconds": rows})
