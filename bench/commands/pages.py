"""Times and scores OCR from files to text, with the zoo's PP-OCRv4: Skiff and other pipelines.

Each folder is a row. It holds pictures, each with its true text in a .txt file of the same name.
Each side reads a folder in a new process, and loading is not timed.
"""

import argparse
import difflib
import statistics
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.common import results, timing
from bench.common.folders import ZOO
from bench.common.results import Results, Row

MODELS = ZOO / "ppocr-v4-det", ZOO / "ppocr-v4-rec"
PEERS = {"rapidocr": "RapidOCR, OpenVINO fp32", "paddleocr": "PaddleOCR 3.8 on Skiff fp32"}


class Turn(NamedTuple):
    ms: float
    alone_ms: float
    megabytes: float
    pages: list[str]


def turn(args: argparse.Namespace, side: str, files: Sequence[Path]) -> Turn:
    command: list[object] = [sys.executable, "-m", "bench.common.ocr_peer", side, args.threads]
    if side not in PEERS:
        models, precision = (args.int8, "half") if side == "int8" else (MODELS, side)
        command = [args.build / "bin/bench_ocr_pages", *models]
        command += [args.device, precision, args.threads, args.repeats]
    printed = timing.output_of(*command, *files, env=timing.python_environment(args.build))
    figures, _, text = printed.partition("\n")
    ms, alone_ms, megabytes = map(float, figures.split())
    return Turn(ms, alone_ms, megabytes, text.split("\f")[: len(files)])


def characters_right(truths: Sequence[str], pages: Sequence[str]) -> float:
    """The percentage of characters that are right and in order, less those that are made up."""
    wrong = total = 0
    for truth, page in zip(truths, pages, strict=True):
        expected, found = "".join(truth.split()), "".join(page.split())
        edits = difflib.SequenceMatcher(None, expected, found, autojunk=False).get_opcodes()
        wrong += sum(max(b - a, d - c) for kind, a, b, c, d in edits if kind != "equal")
        total += len(expected)
    return 100 * (1 - wrong / total)


def trigram_score(truths: Sequence[str], pages: Sequence[str]) -> float:
    """The F1 score of each line's triples of characters, for labels that have no order or case."""

    def trigrams(text: str) -> Counter[str]:
        lines = ["".join(line.split()).casefold() for line in text.splitlines()]
        return Counter(line[i : i + 3] for line in lines for i in range(len(line) - 2))

    pairs = [(trigrams(truth), trigrams(page)) for truth, page in zip(truths, pages, strict=True)]
    return 200 * sum((a & b).total() for a, b in pairs) / sum((a + b).total() for a, b in pairs)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda", "opencl"])
    parser.add_argument("--precisions", nargs="+", default=["fp32", "half"])
    parser.add_argument(
        "--int8",
        type=Path,
        nargs=2,
        metavar=("DET", "REC"),
        help="quantised, with the rest in half",
    )
    parser.add_argument("--peers", nargs="*", default=["rapidocr"], choices=PEERS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--repeats", type=int, default=1, help="over 1: warm up, and time single pages too"
    )
    parser.add_argument("--unordered", action="store_true", help="score trigrams, and only that")
    timing.add_rounds(parser, 3)


def rows_for(args: argparse.Namespace, folder: Path) -> dict[str, Row]:
    """The folder's row of each table."""
    files = sorted(file for file in folder.iterdir() if file.suffix != ".txt")
    truths = [file.with_suffix(".txt").read_text() for file in files]
    own = [*args.precisions, "int8"] if args.int8 else args.precisions
    names = {side: f"Skiff {side}" for side in own} | {p: PEERS[p] for p in args.peers}
    turns = timing.interleave({s: partial(turn, args, s, files) for s in names}, args.rounds)

    def row(figure: Callable[[Turn], float], form: str = "") -> Row:
        cells: Row = {"Pages": f"{folder.name} ({len(files)})"}
        for side, name in names.items():
            median = statistics.median(map(figure, turns[side]))
            cells[name] = format(median, form) if form else median
        return cells

    if args.unordered:
        return {"Trigram F1, %": row(lambda taken: trigram_score(truths, taken.pages), ".2f")}
    times = row(lambda taken: taken.ms)
    for side in own if args.peers else ():
        theirs, ours = ([taken.ms for taken in turns[s]] for s in (args.peers[0], side))
        times[f"Ratio, {side}"] = statistics.median(timing.paired_ratios(theirs, ours))
    rows = {"Milliseconds a page": times}
    if args.repeats > 1:
        rows["Milliseconds for one page alone"] = row(lambda taken: taken.alone_ms)
    rows["Peak memory, MB"] = row(lambda taken: taken.megabytes)
    rows["Characters right, %"] = row(lambda taken: characters_right(truths, taken.pages), ".2f")
    return rows


def run(args: argparse.Namespace) -> Results:
    timing.use_cores(args.threads)
    tables: dict[str, list[Row]] = {}
    for folder in args.folders:
        for title, row in rows_for(args, folder).items():
            tables.setdefault(title, []).append(row)
    facts: dict[str, str | int] = {
        "Precision": "as each column says"
        + ("; int8's other layers are half" if args.int8 else ""),
        "Threads": args.threads,
        "Rounds": args.rounds,
        "Method": "From files to text with PP-OCRv4 mobile, as the median over the rounds.",
    }
    if args.device == "cuda":
        facts["Hardware"] = f"{results.gpu_name()}, with {results.cpu_name()}"
    title = "OCR: accuracy" if args.unordered else f"OCR from files to text, on {args.device}"
    title += ", with int8" if args.int8 else ""
    return Results(title, facts, tables)
