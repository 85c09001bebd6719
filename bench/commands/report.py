"""Writes the summaries and charts of docs/performance.md and README.md from bench/results.

It replaces what stands between `<!-- bench: NAME -->` and `<!-- end -->` in those pages.
"""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bench.common import results
from bench.common.chart import Series, bar_chart
from bench.common.folders import ROOT
from bench.common.results import Row, column_of, markdown_table, summarise


class Claim(NamedTuple):
    """A row of a summary, and the column of ratios that it comes from."""

    subject: str
    peer: str
    file: str
    table: str = "Milliseconds"
    column: str = "Ratio"


BEST, TORCH = "the best fp32 peer", "PyTorch with cuDNN, same precision"
RAPID = "RapidOCR with OpenVINO in fp32"
NNCF = "OpenVINO in int8"
FP32, HALF = "Ratio, fp32", "Ratio, half"
PAGE = "Milliseconds a page"
HEADLINE = [
    Claim("OCR from files to text, CPU, fp32", RAPID, "ocr-pages", PAGE, FP32),
    Claim("OCR from files to text, CPU, half", RAPID, "ocr-pages", PAGE, HALF),
    Claim("OCR from files to text, CPU, int8", RAPID, "ocr-pages-int8", PAGE, "Ratio, int8"),
    Claim("CPU, fp32", BEST, "cpu-fp32", column=FP32),
    Claim("CPU, half", BEST, "cpu-half", column=HALF),
    Claim("CPU, fp32, changing shapes", BEST, "cpu-stream", column=FP32),
    Claim("CPU, fp32, first result", BEST, "cpu-start-up", column=FP32),
    Claim("CPU, fp32, memory", BEST, "cpu-start-up", "Added MB", FP32),
    Claim("CUDA, batch 1 or 2, fp32 and half", TORCH, "gpu-torch", "Small batch"),
]
FURTHER = [
    Claim("CUDA, batch 64, half", TORCH, "gpu-torch-large", "Batch 64, half"),
    Claim("CUDA, batch 64, fp32", TORCH, "gpu-torch-large", "Batch 64, fp32"),
    Claim("CPU, fp32, classifiers of `paddle.vision`", BEST, "cpu-vision", column=FP32),
    Claim("CPU, half", "OpenVINO in bf16", "cpu-half", column="Ratio, half to bf16"),
    Claim("CPU with AMX, fp32", "OpenVINO in fp32", "cpu-amx", column=FP32),
    Claim("CPU with AMX, half", "OpenVINO in bf16", "cpu-amx", column="Ratio, half to bf16"),
    Claim("CPU with AMX, bf16", "OpenVINO in bf16", "cpu-amx", column="Ratio, bf16 to bf16"),
    Claim("CPU, int8", "Skiff in fp32", "cpu-int8", column="Ratio to fp32"),
    Claim("CPU, int8", NNCF, "cpu-int8", column="Ratio to OpenVINO"),
    Claim("CPU, fp32, `.nb` files", "Paddle-Lite in fp32", "lite"),
    Claim("CPU, fp32, under OCR clients", "Paddle with oneDNN in fp32", "ocr", "Warm page", FP32),
    Claim("CPU, fp32, for Windows, under Wine", "Skiff for Linux", "windows"),
    Claim("CPU, fp32, all cores on one request", "one core", "scaling", "Threads"),
    Claim("CPU, fp32, a session on each core", "one core", "scaling", "Sessions"),
]


def summary(claims: Sequence[Claim], folder: str) -> str:
    rows: list[Row] = []
    for claim in claims:
        measured = results.load(claim.file)
        ratios = column_of(measured.tables[claim.table], claim.column)
        mean, median, lowest = summarise(ratios)
        rows.append(
            {
                "Skiff": f"[{claim.subject}]({folder}/{claim.file}.md)",
                "Against": claim.peer,
                "Hardware": str(measured.facts["Hardware"]).partition(",")[0].partition(" (")[0],
                "Cases": len(ratios),
                "Geometric mean": mean,
                "Median": median,
                "Lowest": lowest,
            }
        )
    return markdown_table(rows)


def index() -> str:
    rows: list[Row] = []
    for name in sorted(path.stem for path in results.FOLDER.glob("*.md")):
        measured = results.load(name)
        link: Row = {"Table": f"[{measured.title}](../bench/results/{name}.md)"}
        rows.append(link | {fact: measured.facts[fact] for fact in ("Hardware", "Commit", "Date")})
    return markdown_table(rows)


def cpu_chart(file: str, column: str, title: str) -> str:
    series: Series = {}
    for row in results.load(file).tables["Milliseconds"]:
        name = "1 thread" if row["Threads"] == "1" else f"{row['Threads']} threads"
        for ratio in column_of([row], column):
            series.setdefault(name, {})[str(row["Model"])] = ratio
    return bar_chart(title, series)


def gpu_chart() -> str:
    bars = {
        f"{row['Model']}, batch {row['Batch']}, {row['Precision']}": ratio
        for file in ("gpu-torch", "gpu-torch-large")
        for rows in results.load(file).tables.values()
        for row in rows
        for ratio in column_of([row], "Ratio")
    }
    return bar_chart("Speed over PyTorch with cuDNN, at the same precision", {"device time": bars})


def filled(page: Path, blocks: dict[str, str]) -> str:
    pattern = re.compile(r"(<!-- bench: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return pattern.sub(lambda m: f"{m[1]}\n{blocks[m[2]]}\n{m[3]}", page.read_text())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if stale")


def run(args: argparse.Namespace) -> None:
    readme, page, images = ROOT / "README.md", ROOT / "docs/performance.md", ROOT / "docs/images"
    blocks = {"summary": summary(HEADLINE + FURTHER, "../bench/results"), "index": index()}
    files = {
        readme: filled(readme, {"headline": summary(HEADLINE, "bench/results")}),
        page: filled(page, blocks),
        images / "cpu-fp32.svg": cpu_chart("cpu-fp32", FP32, f"Speed in fp32 over {BEST}"),
        images / "cpu-half.svg": cpu_chart("cpu-half", HALF, f"Speed in half over {BEST}"),
        images / "gpu.svg": gpu_chart(),
    }
    stale = [path for path, text in files.items() if not path.exists() or path.read_text() != text]
    if args.check and stale:
        sys.exit(f"run `python -m bench report` to update {', '.join(p.name for p in stale)}")
    for path in stale:
        path.write_text(files[path])
        print(f"Wrote {path.relative_to(ROOT)}")
