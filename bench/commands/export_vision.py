"""Exports models of paddle.vision, with seeded weights, as folders that `bench cpu` takes.

Skiff's kernels were not tuned on these models. Case 0 is a square image of the usual size, case 1
is a batch of 16, and case 2 has odd sides.
"""

import argparse
from pathlib import Path

import numpy as np

MODELS = [
    "alexnet",
    "densenet121",
    "googlenet",
    "inception_v3",
    "mobilenet_v2",
    "mobilenet_v3_large",
    "resnet18",
    "resnext50_32x4d",
    "shufflenet_v2_x1_0",
    "squeezenet1_1",
    "vgg11",
]
# These take only the usual size.
FIXED_SIZE = {"alexnet", "googlenet", "shufflenet_v2_x1_0"}


def export(name: str, folder: Path) -> None:
    import paddle

    paddle.seed(0)
    model = getattr(paddle.vision.models, name)()
    model.eval()
    side = 299 if name == "inception_v3" else 224
    spec = paddle.static.InputSpec([None, 3, side, side], name="x")
    shapes = [(1, 3, side, side), (16, 3, side, side)]
    if name not in FIXED_SIZE:
        spec.shape = (-1, 3, -1, -1)
        shapes.append((1, 3, 331, 205))
    paddle.jit.save(model, str(folder / "inference"), input_spec=[spec])
    for number, shape in enumerate(shapes):
        inputs = folder / f"cases/{number}/in"
        inputs.mkdir(parents=True, exist_ok=True)
        np.save(inputs / "x.npy", np.random.default_rng(number).standard_normal(shape, np.float32))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)


def run(args: argparse.Namespace) -> None:
    for name in args.names:
        export(name, args.folder / name)
