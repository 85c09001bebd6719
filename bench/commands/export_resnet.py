"""Exports ResNet-50 with trained weights as a Paddle classifier, for `bench int8-accuracy`.

WEIGHTS is model.safetensors of timm/resnet50.a1_in1k on the Hugging Face hub, which
microsoft/resnet-50 has too, under other names. Run this with Paddle 2.6 for a protobuf program.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from bench.common.folders import Arrays

STEPS = [
    {"ResizeImage": {"size": 224}},
    {"NormalizeImage": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}},
    {"ToCHWImage": None},
]


def read_floats(file: Path) -> Arrays:
    """A safetensors file is the length of a JSON header, that header, and the elements."""
    contents = file.read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    arrays = {}
    for name, entry in json.loads(contents[8:start]).items():
        if entry.get("dtype") == "F32":
            first, last = (start + offset for offset in entry["data_offsets"])
            arrays[name] = np.frombuffer(contents[first:last], "<f4").reshape(entry["shape"])
    return arrays


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("weights", type=Path)
    parser.add_argument("folder", type=Path)


def run(args: argparse.Namespace) -> None:
    import paddle

    weights = {
        name.replace("running_mean", "_mean").replace("running_var", "_variance"): array
        for name, array in read_floats(args.weights).items()
    }
    weights["fc.weight"] = weights["fc.weight"].T
    network = paddle.vision.models.resnet50()
    for name, parameter in network.state_dict().items():
        parameter.set_value(weights[name].copy())
    model = paddle.nn.Sequential(network, paddle.nn.Softmax())
    model.eval()
    spec = paddle.static.InputSpec([None, 3, 224, 224], name="x")
    paddle.jit.save(model, str(args.folder / "inference"), input_spec=[spec])
    config = {"PreProcess": {"transform_ops": STEPS}, "PostProcess": {"Topk": {"topk": 1}}}
    (args.folder / "inference.yml").write_text(json.dumps(config))
