"""Quantises PP-OCRv4 and a trained ResNet-50 at the default error, and tries them on other data.

Each folder of --pages holds pictures, each with its true text in a .txt file of the same name.
Those of --unordered have labels in no order. `bench export-resnet` makes the classifier. It is
calibrated on crops of every fourth photo, and tried on crops of the others.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bench.commands.pages import MODELS, characters_right, trigram_score
from bench.common import timing
from bench.common.folders import inputs_folder
from bench.common.results import Results, Row

DET, REC = MODELS
CALIBRATION_CROPS = 128


class Bench:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch
        self.tables: dict[str, list[Row]] = {}

    def skiff(self, *arguments: object) -> list[Any]:
        printed = timing.output_of(self.args.build / "bin/skiff", *arguments, "--json")
        return [json.loads(line) for line in printed.splitlines()]

    def quantize(self, model: Path, request: Path, *options: object) -> Path:
        target = (self.args.keep or self.scratch) / model.name
        [report] = self.skiff("quantize", model, target, *options)
        layers = report["layers"]
        row: Row = {
            "Model": model.name,
            "int8 layers": f"{sum(layer['is_int8'] for layer in layers)} of {len(layers)}",
            "int8 work, %": 100.0 * report["int8_work"],
            "Error, %": 100.0 * report["error"],
        }
        if self.args.paddle:
            row |= self.in_paddle(model, target, request)
        self.tables.setdefault("Models", []).append(row)
        return target

    def in_paddle(self, model: Path, target: Path, request: Path) -> Row:
        """The two engines round a few values to other levels, which is part of int8's own noise."""

        def in_skiff(folder: Path) -> Any:
            command = ["run", folder, "--input", request, "--outputs", self.scratch]
            timing.output_of(self.args.build / "bin/skiff", *command)
            return np.load(self.scratch / "0.npy")

        result = self.scratch / "paddle.npy"
        command = ["-m", "bench.common.paddle_run", target / "inference.pdmodel", request, result]
        timing.output_of(self.args.paddle, *command)
        paddles, floats, ours = np.load(result), in_skiff(model), in_skiff(target)
        size = np.linalg.norm(floats) / 100
        return {
            "One request: Skiff from fp32, %": float(np.linalg.norm(ours - floats) / size),
            "Paddle from fp32, %": float(np.linalg.norm(paddles - floats) / size),
            "Paddle from Skiff, %": float(np.linalg.norm(paddles - ours) / size),
        }

    def ocr(self) -> None:
        samples = ["--samples", self.args.calibration]
        det = self.quantize(DET, inputs_folder(DET) / "x.npy", *samples, "--rec", REC)
        rec = self.quantize(REC, inputs_folder(REC) / "x.npy", *samples, "--det", DET)
        sides = {"fp32": (DET, REC), "int8 recogniser": (DET, rec), "Both int8": (det, rec)}
        for folder in self.args.pages + self.args.unordered:
            files = sorted(file for file in folder.iterdir() if file.suffix != ".txt")
            truths = [file.with_suffix(".txt").read_text() for file in files]
            texts = {}
            for side, (detector, recognizer) in sides.items():
                pages = self.skiff("ocr", "--det", detector, "--rec", recognizer, *files)
                texts[side] = ["\n".join(line["text"] for line in page["lines"]) for page in pages]
            is_ordered = folder in self.args.pages
            score = characters_right if is_ordered else trigram_score
            row: Row = {"Pages": f"{folder.name} ({len(files)})"}
            row |= {side: f"{score(truths, text):.2f}" for side, text in texts.items()}
            title = "Characters right, %" if is_ordered else "Trigram F1, %"
            self.tables.setdefault(title, []).append(row)
            changes: Row = {"Pages": row["Pages"]}
            for side in list(sides)[1:]:
                changes[side] = f"{100 - characters_right(texts['fp32'], texts[side]):.2f}"
            self.tables.setdefault("Characters that differ from fp32's, %", []).append(changes)

    def crops(self, name: str, photos: list[Path], count: int) -> Path:
        """Squares of half to all of a photo's shorter side, at seeded places."""
        from PIL import Image

        folder, chance = self.scratch / name, random.Random(name)
        folder.mkdir()
        for i in range(count):
            photo = Image.open(photos[i % len(photos)]).convert("RGB")
            side = int(min(photo.size) * chance.uniform(0.5, 1))
            left, top = (chance.randint(0, extent - side) for extent in photo.size)
            crop = photo.crop((left, top, left + side, top + side))
            crop.resize((224, 224)).save(folder / f"{i}.bmp")
        return folder

    def classifier(self) -> None:
        from PIL import Image

        photos = sorted(f for folder in self.args.photos for f in folder.iterdir())
        photos = [file for file in photos if file.suffix != ".txt"]
        calibration = self.crops("calibration", photos[::4], CALIBRATION_CROPS)
        tried = self.crops("tried", [f for i, f in enumerate(photos) if i % 4], self.args.crops)
        pixels = np.stack([np.asarray(Image.open(tried / f"{i}.bmp")) for i in range(8)])
        request = self.scratch / "request.npy"
        np.save(request, ((pixels - 114.0) / 58).astype(np.float32).transpose(0, 3, 1, 2).copy())
        target = self.quantize(self.args.resnet, request, "--samples", calibration)
        options = ["--samples", tried, "--max-samples", self.args.crops]
        [comparison] = self.skiff("compare", self.args.resnet, target, *options)
        [output] = comparison["outputs"]
        self.tables["ResNet-50"] = [
            {
                "Crops": self.args.crops,
                "Same top class, %": 100.0 * output["agreement"],
                "Error, %": 100.0 * output["error"],
            }
        ]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--calibration", type=Path, help="the pages that OCR is calibrated on")
    parser.add_argument("--pages", type=Path, nargs="+", default=[])
    parser.add_argument("--unordered", type=Path, nargs="+", default=[])
    parser.add_argument("--resnet", type=Path)
    parser.add_argument("--photos", type=Path, nargs="+", default=[])
    parser.add_argument("--crops", type=int, default=400)
    parser.add_argument("--keep", type=Path, help="a folder for the quantised models")
    parser.add_argument("--paddle", type=Path, help="a Python that has Paddle 2.6")


def run(args: argparse.Namespace) -> Results:
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args, Path(scratch))
        if args.calibration:
            bench.ocr()
        if args.resnet:
            bench.classifier()
    facts: dict[str, str | int] = {
        "Precision": "int8 at the default error, against fp32",
        "Rounds": 1,
        "Method": "An error is the norm of a difference, over that of the fp32 output. "
        "Counts of characters leave out white space.",
    }
    return Results("int8: accuracy", facts, bench.tables)
