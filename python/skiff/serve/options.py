"""The command line of `skiff serve`. It needs nothing of the extra, so --help always works."""

import argparse
import math
import re
from pathlib import Path

from .settings import MEGABYTE, Limits

NAME = r"[A-Za-z0-9_][\w.-]*"


def positive(text: str) -> int:
    if not 0 < (number := int(text)) < 2**62:
        raise ValueError
    return number


def seconds(text: str) -> float:
    if not 0 < (number := float(text)) < math.inf:
        raise ValueError
    return number


def size(text: str) -> int:
    parts = re.fullmatch(r"(\d+) *([KMG]?)(?:I?B)?", text.upper())
    if parts is None:
        raise ValueError
    return positive(str(int(parts[1]) * 1024 ** " KMG".index(parts[2] or " ")))


def port(text: str) -> int:
    if not 0 <= (number := int(text)) < 2**16:
        raise ValueError
    return number


def named_model(text: str) -> tuple[str, str]:
    if parts := re.fullmatch(rf"({NAME})=(.+)", text, re.ASCII):
        return parts[1], parts[2]
    path = Path(text.removeprefix("hf://")).resolve()
    name = path.stem if path.is_file() else path.name.partition("@")[0]
    if not re.fullmatch(NAME, name, re.ASCII):
        raise argparse.ArgumentTypeError(f"'{name}' cannot be part of an address: use NAME={text}")
    return name, text


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("skiff serve", description="Serves models and OCR over HTTP.")
    parser.add_argument(
        "models",
        nargs="*",
        type=named_model,
        metavar="[NAME=]MODEL",
        help="a folder, a program file or hf://OWNER/NAME; by default it is named after that",
    )

    ocr = parser.add_argument_group("OCR").add_argument
    ocr("--ocr", action="store_true", help="fetch Paddle's own models for those not named")
    ocr("--det", metavar="DIR", help="the text detector")
    ocr("--rec", metavar="DIR", help="the text recogniser")
    ocr("--cls", metavar="DIR", help="the model that tells whether a line is upside down")
    ocr("--page-cls", metavar="DIR", help="the model that tells how a page lies")
    ocr("--keys", metavar="FILE", help="the recogniser's characters")
    ocr("--max-side", type=positive, metavar="PIXELS", help="shrink pages to this for detection")
    ocr("--pixel-threshold", type=float, metavar="P", help="the least probability of a pixel")
    ocr("--box-threshold", type=float, metavar="P", help="the least mean probability of a line")
    ocr("--unclip-ratio", type=float, metavar="R", help="how far a box reaches beyond its core")
    ocr("--min-score", type=float, default=0, metavar="P", help="drop lines that score less")
    ocr("--words", action="store_true", help="give the box of each word")
    ocr("--no-visualize", action="store_true", help="/ocr sends pictures only on request")

    engine = parser.add_argument_group("engine").add_argument
    engine("--device", default="cpu", help="cpu, cuda, opencl or npu, or a list of them")
    engine("--precision", default="fp32", choices=["fp32", "half", "bf16"])
    engine("--threads", type=int, default=0, help="for each model; by default, all cores")
    engine("--gpu", type=int, default=0, metavar="N", help="which CUDA or OpenCL device")

    access = parser.add_argument_group("access").add_argument
    access("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    access("--port", type=port, default=8080, help="0 takes any free one (%(default)s)")
    access("--token-file", type=Path, metavar="FILE", help="require this token, or $SKIFF_TOKEN")
    access("--allow-host", action="append", default=[], metavar="NAME", help="a name it goes by")

    limits = parser.add_argument_group("limits")
    for name, kind, metavar, text in [
        ("max_body", size, "SIZE", "of a request"),
        ("max_pixels", positive, "N", "of a page"),
        ("max_pages", positive, "N", "of a file"),
        ("max_queue", positive, "N", "requests in flight for each model"),
        ("timeout", seconds, "SECONDS", "for a request, with its upload and its wait"),
        ("memory_limit", size, "SIZE", "for a run on tensors"),
        ("pdf_workers", positive, "N", "processes that open and draw PDFs"),
        ("pdf_memory", size, "SIZE", "for each of those"),
    ]:
        default = getattr(Limits, name)
        shown = f"{default // MEGABYTE}MB" if kind is size else default
        option = "--" + name.replace("_", "-")
        limits.add_argument(
            option, type=kind, default=default, metavar=metavar, help=f"{text} ({shown})"
        )

    options = parser.parse_intermixed_args(arguments)
    if not options.ocr and (options.det is None) != (options.rec is None):
        parser.error("OCR needs both --det and --rec, or --ocr to fetch the other")
    options.ocr = options.ocr or options.det is not None
    if not options.ocr and (options.cls or options.page_cls or options.keys):
        parser.error("--cls, --page-cls and --keys need --det and --rec, or --ocr")
    if not options.ocr and not options.models:
        parser.error("there is nothing to serve: name a model, or give --det and --rec")
    if len(dict(options.models)) < len(options.models):
        parser.error("two models have the same name: use NAME=MODEL")
    return options
