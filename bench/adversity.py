"""Requests a second with more threads than cores, and with denormal inputs, over the best.

Usage: python adversity.py MODEL SHAPE
"""

import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import skiff

ROUNDS = 3
SECONDS = 0.6


def throughput(model: skiff.Model, x: np.ndarray, callers: int) -> float:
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


def main(path: str, shape: str) -> None:
    cores = len(os.sched_getaffinity(0))
    x = np.random.default_rng(0).random(list(map(int, shape.split("x"))), np.float32)
    models = {threads: skiff.load(path, threads=threads) for threads in (1, cores, 8 * cores)}
    loads = [
        (cores, 1),
        (1, cores),
        (1, 8 * cores),
        (cores, cores),
        (8 * cores, 1),
        (8 * cores, cores),
    ]
    cases = {f"{c} callers with {t} threads each": (models[t], x, c) for c, t in loads}
    cases[f"{cores} callers, denormal inputs"] = (models[1], x * np.float32(1e-39), cores)
    rounds = [[throughput(*case) for case in cases.values()] for _ in range(ROUNDS)]
    rates = [statistics.median(rates) for rates in zip(*rounds, strict=True)]
    for name, rate in zip(cases, rates, strict=True):
        print(f"{name}: {rate:.0f} a second, {rate / max(rates):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
