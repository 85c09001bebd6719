"""Times one session with more and more threads, and more and more sessions of one thread."""

import argparse

import numpy as np

from bench.common import timing
from bench.common.folders import add_models, inputs_folder
from bench.common.results import Results, Row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_models(parser)
    timing.add_rounds(parser, 3)


def run(args: argparse.Namespace) -> Results:
    tables: dict[str, list[Row]] = {"Threads": [], "Sessions": []}
    for model in args.models:
        command = [args.build / "bin/bench_scaling", model, inputs_folder(model)]
        rounds = [
            np.loadtxt(timing.output_of(*command).splitlines(), ndmin=2) for _ in range(args.rounds)
        ]
        cores, ms, rates = np.median(rounds, axis=0).T
        name: Row = {"Model": model.name}
        times = {f"ms on {n:.0f}": x for n, x in zip(cores, ms, strict=True)}
        tables["Threads"].append(name | times | {"Ratio": ms[0] / ms[-1]})
        served = {f"Requests/s from {n:.0f}": x for n, x in zip(cores, rates, strict=True)}
        tables["Sessions"].append(name | served | {"Ratio": rates[-1] / rates[0]})
    facts = {
        "Precision": "fp32",
        "Rounds": args.rounds,
        "Method": "Medians over the rounds. A ratio is the most cores' speed over one core's.",
    }
    return Results("Scaling with cores", facts, tables)
