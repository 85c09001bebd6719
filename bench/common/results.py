"""The files of bench/results: Markdown that people read, and that `bench report` parses.

A file has a title, a list of facts about the measurement, and tables under headings. A column whose
name starts with "Ratio" is summarised below its table.
"""

import datetime
import os
import re
import shlex
import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.common.folders import ROOT
from bench.common.timing import CORES, output_of

FOLDER = ROOT / "bench/results"
MISSING = "-"

Row = dict[str, str | float | None]


class Summary(NamedTuple):
    geometric_mean: float
    median: float
    lowest: float


def spell(value: str | float | None) -> str:
    """A float gets three significant digits."""
    if not isinstance(value, float):
        return MISSING if value is None else str(value)
    rounded = float(f"{value:.3g}")
    return f"{rounded:.0f}" if abs(rounded) >= 100 else f"{rounded:#.3g}"


def column_of(rows: Sequence[Row], name: str) -> list[float]:
    """The numbers as a file shows them, so that a summary is the same after saving."""
    return [float(cell) for row in rows if (cell := spell(row[name])) != MISSING]


def summarise(ratios: Sequence[float]) -> Summary:
    return Summary(statistics.geometric_mean(ratios), statistics.median(ratios), min(ratios))


def markdown_table(rows: Sequence[Row]) -> str:
    names = list(rows[0])
    cells = [[spell(row[name]) for name in names] for row in rows]
    numeric = [all(re.fullmatch(r"[-+.\de]+", c) for c in cs) for cs in zip(*cells, strict=True)]
    rule = f"|{''.join('--:|' if is_numeric else '---|' for is_numeric in numeric)}\n"
    header, *body = (f"| {' | '.join(line)} |\n" for line in [names, *cells])
    return header + rule + "".join(body)


def parse_table(text: str) -> list[Row]:
    lines = [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("|")]
    names, _, *body = ([cell.strip() for cell in line] for line in lines)
    return [dict(zip(names, cells, strict=True)) for cells in body]


@dataclass
class Results:
    title: str
    # A subcommand gives Precision, Rounds and Method. The entry point adds the circumstances.
    facts: dict[str, str | int]
    tables: dict[str, list[Row]]

    def markdown(self) -> str:
        text = f"# {self.title}\n\n"
        text += "".join(f"- {name}: {fact}\n" for name, fact in self.facts.items())
        for heading, rows in self.tables.items():
            text += f"\n## {heading}\n\n{markdown_table(rows)}"
            for name in rows[0]:
                if name.startswith("Ratio") and (ratios := column_of(rows, name)):
                    mean, median, lowest = map(spell, summarise(ratios))
                    text += f"\n{name}: geometric mean {mean}, median {median}, lowest {lowest}.\n"
        return text


def load(name: str) -> Results:
    head, *sections = (FOLDER / f"{name}.md").read_text().split("\n## ")
    return Results(
        head.splitlines()[0].removeprefix("# "),
        dict(re.findall(r"^- ([^:]+): (.*)$", head, re.MULTILINE)),
        {section.splitlines()[0]: parse_table(section) for section in sections},
    )


def cpu_name() -> str:
    """A virtual machine may hide the product's name, so the family and model are given too."""
    listing = output_of("lscpu", env=dict(os.environ, LC_ALL="C"))
    fields = dict(re.findall(r"^\s*([^:\n]+): +(.*)$", listing, re.MULTILINE))
    kind = f"family {fields.get('CPU family', '?')}, model {fields.get('Model', '?')}"
    return f"{len(CORES)} cores of {fields['Model name']} ({kind})"


def gpu_name() -> str:
    query = ["nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    return output_of(*query).strip().replace(", ", ", driver ")


def commit_of(build: Path) -> str:
    """The state of the checkout that holds a build folder."""
    describe = ["git", "-C", str(build), "describe", "--always", "--dirty", "--exclude=*"]
    return subprocess.run(describe, capture_output=True, text=True).stdout.strip() or "unknown"


def circumstances(build: Path, arguments: Sequence[str]) -> dict[str, str | int]:
    variables = ("SKIFF_ISA", "ONEDNN_MAX_CPU_ISA", "LD_PRELOAD")
    words = [f"{name}={os.environ[name]}" for name in variables if name in os.environ]
    words += ["python", "-m", "bench", *arguments]
    # An absolute path means nothing on another machine, so only its last part is kept.
    command = shlex.join(re.sub(r"(^|=)/.*/(?=.)", r"\1", word) for word in words)
    return {
        "Command": f"`{command}`",
        "Commit": commit_of(build),
        "Date": datetime.date.today().isoformat(),
        "Hardware": cpu_name(),
    }
