"""Checks the inner loops of the aarch64 matrix products with llvm-mca's models of a Cortex-A76.

Prints each full tile's share of the peak, which is the rate of its multiplications alone, and fails
if one is below 85% or touches the stack. Every load counts as a hit in the first-level cache.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

OBJECT = "src/backends/cpu/CMakeFiles/skiff_kernels_neon.dir/kernels/gemm.cc.o"
FULL_TILE = re.compile(r"Tile<.*WordByWord<.*::(\w+)>, ([68]), ([234])>")
PRODUCT = re.compile(r"fmla|sdot")
# For the first, LLVM uses an older core's tables, at half the rate. The second is the same design.
CPUS = ("cortex-a76", "neoverse-n1")
LEAST_SHARE = 0.85


def output_of(command: list[str | Path], text: str = "") -> str:
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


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
    command: list[str | Path] = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={cpu}"]
    report = output_of([*command, "-iterations=100"], "\n".join(loop))
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of an aarch64 build")
    args = parser.parse_args()
    listing = output_of(
        ["llvm-objdump-19", "-dC", "--no-show-raw-insn", "--mattr=+dotprod", args.build / OBJECT]
    )
    verdicts = []
    for function in listing.split("\n\n"):
        if tile := FULL_TILE.search(function.partition("\n")[0]):
            loop = max(loops_of(function), key=lambda loop: len(PRODUCT.findall(" ".join(loop))))
            products = list(filter(PRODUCT.match, loop))
            spills = sum("[sp" in instruction for instruction in loop)
            for cpu in CPUS:
                cycles = cycles_of(loop, cpu)
                share = cycles_of(products, cpu) / cycles
                print(
                    f"{tile[1]} {tile[2]}x{4 * int(tile[3])} on {cpu}: {len(products) / cycles:.2f}"
                    f" a cycle, {share:.0%} of peak, {spills} spills"
                )
                verdicts.append(share >= LEAST_SHARE and spills == 0)
    sys.exit(0 if verdicts and all(verdicts) else "an inner loop is too slow")


if __name__ == "__main__":
    main()
