"""Fits the cost model of the CUDA GEMM's tiles, which is in src/backends/cuda/tiling.cc.

The first table has the constants of its kCandidates. The second says how much slower than a layer's
best tiling the chosen one is, with the present constants and with the new ones.
"""

import argparse
import io
import itertools

import numpy as np
from numpy.typing import NDArray

from bench.common import timing
from bench.common.results import Results, Row, gpu_name

Array = NDArray[np.float64]
TERMS = ["launch", "chunk_latency", "block", "chunk", "split"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It needs a GPU, and the target bench_tilings."


def fit(terms: Array, times: Array) -> Array:
    """Returns the non-negative constants with the least squared relative error."""
    scaled = terms / times[:, None]
    # There are few enough terms to try every subset of them.
    subsets = itertools.product([0, 1], repeat=len(TERMS))
    fits = [np.linalg.lstsq(scaled * used, np.ones_like(times), rcond=None)[0] for used in subsets]
    return min((np.maximum(x, 0) for x in fits), key=lambda x: np.sum((scaled @ x - 1) ** 2))


def mean_loss(choices: Array, predicted: Array, times: Array) -> float:
    """Averages the chosen tiling's time over the best, among the tilings with one `choices` key."""
    groups = [choices == key for key in np.unique(choices)]
    return float(np.mean([times[g][predicted[g].argmin()] / times[g].min() for g in groups]))


def run(args: argparse.Namespace) -> Results:
    table = np.loadtxt(io.StringIO(timing.output_of(args.build / "bin/bench_tilings")))
    layer, _, uses_tma, _, _, splits, chunks, waves, present, times = table.T
    terms = np.stack([np.ones_like(times), chunks, waves, waves * chunks, waves * (splits > 1)], 1)
    fitted = np.zeros_like(times)
    rows: list[Row] = []
    for tile in np.unique(table[:, 1:5], axis=0):
        own = (table[:, 1:5] == tile).all(axis=1)
        constants = fit(terms[own], times[own]).round(3)
        fitted[own] = terms[own] @ constants
        row: Row = dict(zip(["bits", "uses_tma", "rows", "columns"], map(int, tile), strict=True))
        rows.append(row | dict(zip(TERMS, map(float, constants), strict=True)))
    choices = 2 * layer + uses_tma
    losses: list[Row] = [
        {"Constants": name, "Chosen over best": mean_loss(choices, predicted, times)}
        for name, predicted in (("present", present), ("fitted", fitted))
    ]
    facts: dict[str, str | int] = {
        "Hardware": gpu_name(),
        "Precision": "fp32, half and int8",
        "Rounds": 1,
        "Method": "Each time is a twentieth of one replay of a graph that repeats the launch.",
    }
    return Results("The costs of GEMM tiles", facts, {"Microseconds": rows, "Choices": losses})
