"""Where the checkout and the models are, and what a model's folder holds.

Request N of a model is cases/N/in/<input name>.npy, and Paddle's outputs for it, if they are known,
are cases/N/out/<position>.npy. Requests of changing shape are stream/*/in.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "skiff"
ZOO = Path(os.environ.get("SKIFF_ZOO", CACHE / "zoo")).resolve()

# The models of the headline figures.
HEADLINE = [
    "mobilenetv1-pir",
    "resnet50",
    "levit-128s",
    "pplcnet-doc-ori-pir",
    "ppocr-v2-0-cls",
    "ppocr-v4-det",
    "ppocr-v4-rec",
    "ppocr-v5-mobile-det-pir",
    "ppocr-v5-mobile-rec-pir",
    "ppocr-v5-server-det-pir",
    "ppocr-v5-server-rec-pir",
    "ppocr-v6-small-det-pir",
    "ppocr-v6-small-rec-pir",
    "ppyoloe-s",
    "ernie-3-0-medium",
]


def model_folder(name: str) -> Path:
    """The folder at that path, or else the zoo's model of that name."""
    for folder in Path(name), ZOO / name:
        if folder.is_dir():
            return folder.resolve()
    raise argparse.ArgumentTypeError(f"{name} is neither a folder nor a model in {ZOO}")


def add_models(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models",
        type=model_folder,
        nargs="*",
        default=[ZOO / name for name in HEADLINE],
        help="folders, or names in $SKIFF_ZOO; by default, the 15 headline models",
    )


def inputs_folder(model: Path, case: str = "0") -> Path:
    return model / "cases" / case / "in"


def read_inputs(folder: Path) -> Arrays:
    return {path.stem: np.load(path) for path in sorted(folder.glob("*.npy"))}


def spell_shapes(folder: Path) -> str:
    return ", ".join("x".join(map(str, array.shape)) for array in read_inputs(folder).values())


def write_batch(inputs: Path, batch: int, folder: Path) -> Path:
    """Writes the same inputs into `folder`, with their rows repeated or cut to `batch`."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in read_inputs(inputs).items():
        np.save(folder / f"{name}.npy", np.resize(array, (batch, *array.shape[1:])))
    return folder


def random_input(shape: str) -> NDArray[np.float32]:
    """Seeded floats, for a shape such as 1x3x224x224."""
    return np.random.default_rng(0).random(list(map(int, shape.split("x"))), np.float32)
