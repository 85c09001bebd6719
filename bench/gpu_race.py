"""Races Skiff against PyTorch with cuDNN on one GPU, and prints a Markdown table.

Both times are the device's, for one replay of a CUDA graph whose input is on the device already.
Needs numpy, torch, timm and transformers.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Network(NamedTuple):
    title: str
    folder: str
    peer: str


class Cell(NamedTuple):
    network: Network
    batch: int
    precision: str


RESNET = Network("ResNet-50", "resnet50", "resnet50")
MOBILENET = Network("MobileNetV1", "mobilenetv1-pir", "mobilenetv1_100")
LEVIT = Network("LeViT-128S", "levit-128s", "levit_128s")
BERT = Network("BERT-base, 128 tokens", "uie-base-pir", "bert")
ALL = [RESNET, MOBILENET, LEVIT, BERT]
GROUPS = {
    "small batch": [Cell(network, 1, "half") for network in ALL]
    + [Cell(RESNET, 2, "fp32"), Cell(MOBILENET, 1, "fp32"), Cell(LEVIT, 2, "fp32")],
    "half, batch 64": [Cell(network, 64, "half") for network in ALL],
    "fp32, batch 64": [Cell(network, 64, "fp32") for network in (RESNET, LEVIT, BERT)],
}


def last_line_of(*command: object) -> str:
    environment = dict(os.environ, TORCHINDUCTOR_COMPILE_THREADS="2", OMP_NUM_THREADS="1")
    output = subprocess.check_output([str(word) for word in command], env=environment, text=True)
    return output.splitlines()[-1]


def peer_ms(cell: Cell) -> float:
    script = Path(__file__).with_name("gpu_peers.py")
    arguments = (cell.network.peer, cell.batch, cell.precision)
    return float(last_line_of(sys.executable, "-W", "ignore", script, *arguments))


def skiff_ms(cell: Cell, skiff: Path, models: Path) -> float:
    """On the model's own first request, repeated to fill the batch."""
    model = models / cell.network.folder
    with tempfile.TemporaryDirectory() as inputs:
        for file in model.glob("cases/0/in/*.npy"):
            np.save(Path(inputs, file.name), np.load(file)[:1].repeat(cell.batch, axis=0))
        flags = f"--device cuda --precision {cell.precision} --seconds 0.4 --json".split()
        figures = json.loads(last_line_of(skiff, "bench", model, "--inputs", inputs, *flags))
    return float(figures["device_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("skiff", type=Path)
    parser.add_argument("models", type=Path, help="the folder that holds the four models")
    args = parser.parse_args()
    cells = [cell for group in GROUPS.values() for cell in group]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        peers = dict(zip(cells, pool.map(peer_ms, cells), strict=True))

    print("| Model | Batch | Precision | PyTorch + cuDNN | Skiff | Ratio |")
    print("|---|---|---|---|---|---|")
    for title, group in GROUPS.items():
        ratios = []
        for cell in group:
            own = skiff_ms(cell, args.skiff, args.models)
            ratios.append(peers[cell] / own)
            print(
                f"| {cell.network.title} | {cell.batch} | {cell.precision} "
                f"| {peers[cell]:.3f} | {own:.3f} | {ratios[-1]:.2f} |"
            )
        print(
            f"| **Geometric mean, {title}** | | | | | **{statistics.geometric_mean(ratios):.2f}** |"
        )


if __name__ == "__main__":
    main()
