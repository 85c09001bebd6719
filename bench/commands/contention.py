"""Measures throughput with more threads than cores, and with denormal inputs."""

import argparse
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from bench.common import timing
from bench.common.folders import model_folder, random_input
from bench.common.results import Results, Row

SECONDS = 0.6


def throughput(model: Callable[..., object], x: np.ndarray, callers: int) -> float:
    def call(end: float) -> int:
        count = 0
        while count == 0 or time.perf_counter() < end:
            model(x)
            count += 1
        return count

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(call, [time.perf_counter() + SECONDS / 3] * callers))
        start = time.perf_counter()
        return sum(pool.map(call, [start + SECONDS] * callers)) / (time.perf_counter() - start)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=model_folder)
    parser.add_argument("shape", help="of its one input, such as 1x3x320x320")
    timing.add_rounds(parser, 3)


def run(args: argparse.Namespace) -> Results:
    import skiff

    cores, x = len(timing.CORES), random_input(args.shape)
    many = 8 * cores
    models = {threads: skiff.load(args.model, threads=threads) for threads in (1, cores, many)}
    loads = [(cores, 1), (1, cores), (1, many), (cores, cores), (many, 1), (many, cores)]
    cases = {(c, t, "normal"): partial(throughput, models[t], x, c) for c, t in loads}
    cases[cores, 1, "denormal"] = partial(throughput, models[1], x * np.float32(1e-39), cores)
    rates = {k: statistics.median(r) for k, r in timing.interleave(cases, args.rounds).items()}
    rows: list[Row] = [
        {
            "Callers": callers,
            "Threads each": threads,
            "Inputs": inputs,
            "Requests/s": rate,
            "Share of the best": rate / max(rates.values()),
        }
        for (callers, threads, inputs), rate in rates.items()
    ]
    facts = {"Precision": "fp32", "Rounds": args.rounds, "Method": "Medians over the rounds."}
    return Results("More threads than cores", facts, {"Throughput": rows})
