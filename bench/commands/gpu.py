"""Races Skiff against PyTorch with cuDNN on one GPU.

Both times are the device's, for one replay of a CUDA graph whose input is on the device already.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.common import timing
from bench.common.folders import ZOO, inputs_folder, write_batch
from bench.common.results import Results, Row, gpu_name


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
BERT = Network("BERT-base", "uie-base-pir", "bert")
ALL = [RESNET, MOBILENET, LEVIT, BERT]
SMALL = {
    "Small batch": [Cell(network, 1, "half") for network in ALL]
    + [Cell(RESNET, 2, "fp32"), Cell(MOBILENET, 1, "fp32"), Cell(LEVIT, 2, "fp32")],
}
LARGE = {
    "Batch 64, half": [Cell(network, 64, "half") for network in ALL],
    "Batch 64, fp32": [Cell(network, 64, "fp32") for network in (RESNET, LEVIT, BERT)],
}


def peer_ms(build: Path, cell: Cell) -> float:
    env = timing.python_environment(build)
    env.update(TORCHINDUCTOR_COMPILE_THREADS="2", OMP_NUM_THREADS="1")
    script = [sys.executable, "-W", "ignore", "-m", "bench.common.torch_peer"]
    output = timing.output_of(*script, cell.network.peer, cell.batch, cell.precision, env=env)
    return float(output.splitlines()[-1])


def skiff_ms(build: Path, cell: Cell) -> float:
    """Times the model's first request, repeated to fill the batch."""
    model = ZOO / cell.network.folder
    with tempfile.TemporaryDirectory() as scratch:
        inputs = write_batch(inputs_folder(model), cell.batch, Path(scratch))
        flags = ["--device=cuda", f"--precision={cell.precision}", "--seconds=0.4"]
        return float(timing.skiff_bench(build, model, "--inputs", inputs, *flags)["device_ms"])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--large", action="store_true", help="race batches of 64, not of 1 or 2")
    parser.epilog = f"$SKIFF_ZOO must hold {', '.join(network.folder for network in ALL)}."


def run(args: argparse.Namespace) -> Results:
    facts: dict[str, str | int] = {
        "Hardware": gpu_name(),
        "Precision": "as each row says, on both sides; the peer's fp32 uses no TF32",
        "Rounds": 1,
        "Method": "Median device milliseconds: of 200 replays for the peer, of 0.4 s for Skiff.",
    }
    groups = LARGE if args.large else SMALL
    cells = [cell for group in groups.values() for cell in group]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        peers = dict(zip(cells, pool.map(partial(peer_ms, args.build), cells), strict=True))

    def row(cell: Cell) -> Row:
        own = skiff_ms(args.build, cell)
        return {
            "Model": cell.network.title,
            "Batch": cell.batch,
            "Precision": cell.precision,
            "PyTorch + cuDNN": peers[cell],
            "Skiff": own,
            "Ratio": peers[cell] / own,
        }

    tables = {title: list(map(row, group)) for title, group in groups.items()}
    batches = ", at large batches" if args.large else ""
    return Results(f"CUDA against PyTorch with cuDNN{batches}", facts, tables)
