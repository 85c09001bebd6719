"""How far one side's outputs are from Paddle's."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The largest error of a side that counts as correct.
FP32_TOLERANCE = 1e-3
HALF_TOLERANCE = 2e-2


def is_detections(array: NDArray[Any]) -> bool:
    """Whether the array looks like NMS's output: rows of a label, a score and a box."""
    rows = array.dtype.kind == "f" and array.ndim == 2 and array.shape[1] == 6
    return rows and bool((array[:, 0] % 1 == 0).all())


def error(expected: NDArray[Any], actual: NDArray[Any], *, loose: bool) -> float:
    """The largest difference over the largest magnitude or, if loose, the mean over the mean."""
    if expected.shape != actual.shape:
        return math.inf
    if expected.size == 0:
        return 0
    if is_detections(expected):
        # Engines order rows differently, and scores that nearly tie may swap at the cut.
        scale = np.maximum(np.abs(expected).max(axis=0), 1e-30)
        distances = [(np.abs(actual - row) / scale).max(axis=1).min() for row in expected]
        return float(np.quantile(distances, 0.85 if loose else 0.99, method="higher"))
    reduce = np.mean if loose else np.max
    difference = reduce(np.abs(expected.astype(np.float64) - actual))
    return float(np.nan_to_num(difference / max(reduce(np.abs(expected)), 1e-6), nan=math.inf))


def folder_error(expected: Path, actual: Path, *, loose: bool) -> float:
    """The worst error over the outputs 0.npy, 1.npy, ... of two folders."""
    names = sorted(path.name for path in expected.glob("*.npy"))
    if not names or names != sorted(path.name for path in actual.glob("*.npy")):
        return math.inf
    return max(error(np.load(expected / n), np.load(actual / n), loose=loose) for n in names)
