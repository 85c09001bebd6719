"""Checks the inner loops of the aarch64 GEMM with llvm-mca. --build names an aarch64 build.

It gives each full tile's share of the peak, which is the rate of its multiplications alone, and
fails if one is below 85% or touches the stack. Every load counts as a hit in the L1 cache.
"""

import argparse
import re
import sys
from collections.abc import Iterator

from bench.common.results import Results, Row, markdown_table
from bench.common.timing import output_of

FOLDER = "src/backends/cpu/CMakeFiles/skiff_kernels_neon.dir/kernels"
OBJECTS = ("gemm.cc.o", "int8/gemm.cc.o")
# The simulated cores lack bf16 and I8MM.
FULL_TILE = re.compile(
    r"Microkernel<.*WordByWord<.*::(?!Bf16)\w+>, (?P<rows>[68]), (?P<vectors>[234])>"
    r"|Microkernel<.*DotProducts<(?P<int8>[34](?=>, 6)|2(?=>, 8))>, (?P<int8_rows>[68])>"
)
MULTIPLY = re.compile(r"fmla|sdot")
# LLVM's Cortex-A76 has half the real core's FMA rate. The Neoverse N1 is the same design, and its
# model has the full rate.
CPUS = ("cortex-a76", "neoverse-n1")
LEAST_SHARE = 0.85


def loops_of(function: str) -> Iterator[list[str]]:
    """The stretches without a branch that end in a jump back to their start."""
    lines = re.findall(r"^ *([0-9a-f]+):\s+(.*)$", function, re.MULTILINE)
    addresses = [address for address, _ in lines]
    for end, (_, instruction) in enumerate(lines):
        jump = re.match(r"(?:b\.\w+|cbn?z)\s.*?0x([0-9a-f]+)", instruction)
        if jump and jump[1] in addresses[:end]:
            body = [text for _, text in lines[addresses.index(jump[1]) : end]]
            if not any(re.match(r"(b|bl|b\.\w+|cbn?z|tbn?z)\s", text) for text in body):
                yield [*body, "b.ne ."]


def cycles_of(loop: list[str], cpu: str) -> float:
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={cpu}"]
    report = output_of(*command, "-iterations=100", text="\n".join(loop))
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "scripts/aarch64 makes such a build, and runs this."


def run(args: argparse.Namespace) -> Results:
    flags = ["-dC", "--no-show-raw-insn", "--mattr=+dotprod"]
    listing = output_of("llvm-objdump-19", *flags, *(args.build / FOLDER / o for o in OBJECTS))
    rows: list[Row] = []
    verdicts = []
    for function in listing.split("\n\n"):
        if tile := FULL_TILE.search(function.partition("\n")[0]):
            loop = max(loops_of(function), key=lambda loop: len(MULTIPLY.findall(" ".join(loop))))
            multiplies = list(filter(MULTIPLY.match, loop))
            spills = sum("[sp" in instruction for instruction in loop)
            shares = {cpu: cycles_of(multiplies, cpu) / cycles_of(loop, cpu) for cpu in CPUS}
            height, vectors = tile["rows"] or tile["int8_rows"], tile["vectors"] or tile["int8"]
            kernel = "int8" if tile["int8"] else "fp32"
            row: Row = {"Kernel": kernel, "Tile": f"{height}x{4 * int(vectors)}"}
            rows.append(row | shares | {"Spills": spills})
            verdicts.append(min(shares.values()) >= LEAST_SHARE and spills == 0)
    if not rows:
        sys.exit(f"no function in {FOLDER} matches {FULL_TILE.pattern}")
    if not all(verdicts):
        sys.exit(f"{markdown_table(rows)}an inner loop is too slow")
    facts: dict[str, str | int] = {
        "Hardware": "none: simulated by llvm-mca 19",
        "Precision": "fp32 and int8",
        "Rounds": 1,
        "Method": "The peak is the simulated rate of the loop's multiplications alone.",
    }
    return Results("GEMM inner loops on ARM", facts, {"Share of the peak": rows})
