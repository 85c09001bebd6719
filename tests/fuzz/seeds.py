"""Makes the fuzzers' first inputs: a small program for each output of each model.

Usage: python seeds.py FOLDER
With SKIFF_PADDLE set, real Paddle first builds the differential tests' models, of every operator.
"""

import collections
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import lite
import numpy as np
from wire import Message

TESTS = Path(__file__).resolve().parent.parent
OWN_MODELS = [TESTS / "models/lookup", TESTS.parent / "examples/digits/model"]
TRAILER = bytes(34)  # See targets.cc.
LARGEST = 16_000
ALIKE = 2  # Programs that are kept of those with the same operators.


def needed_for(ops, last, reads, writes):
    """The operators that ops[last] depends on, and itself."""
    kept, wanted = [ops[last]], reads(ops[last])
    for op in reversed(ops[:last]):
        if writes(op) & wanted:
            kept.insert(0, op)
            wanted |= reads(op)
    return kept


def json_programs(file):
    def within(op):
        inner = [o for region in op.get("regions", []) for b in region["blocks"] for o in b["ops"]]
        return [op, *(each for o in inner for each in within(o))]

    def reads(op):
        return {operand["%"] for each in within(op) for operand in each.get("I", [])}

    def writes(op):
        results = op["O"] if isinstance(op["O"], list) else [op["O"]]
        in_place = any(each["#"].endswith("_") for each in within(op))
        return {result["%"] for result in results} | (reads(op) if in_place else set())

    program = json.loads(file.read_text())
    block = program["program"]["regions"][0]["blocks"][0]
    ops = block["ops"]
    for op in (each for top in ops for each in within(top) if each["#"] != "p"):
        op.pop("OA", None)
        op["A"] = [a for a in op.get("A", []) if a["N"] not in ("struct_name", "place")]
    for last in (i for i, op in enumerate(ops) if op["#"] == "1.fetch"):
        block["ops"] = needed_for(ops, last, reads, writes)
        yield [op["#"] for op in block["ops"]], json.dumps(program, separators=",:").encode()


def protobuf_programs(file):
    def names(tag):
        return lambda op: {name for slot in op.messages(tag) for name in slot.all(2)}

    def trimmed(block):
        ops = [
            op.replaced(4, [a for a in op.messages(4) if not a.one(1).startswith(b"op_")])
            for op in block.messages(4)
        ]
        return block.replaced(4, ops)

    program = Message(file.read_bytes())
    top, *inner = map(trimmed, program.messages(1))
    ops = top.messages(4)
    for last in (i for i, op in enumerate(ops) if op.one(3) == b"fetch"):
        kept = needed_for(ops, last, names(1), names(2))
        used = {name for op in kept for name in names(1)(op) | names(2)(op)}
        block = top.replaced(3, [v for v in top.messages(3) if v.one(1) in used]).replaced(4, kept)
        has_blocks = any(a.all(12) for op in kept for a in op.messages(4))
        yield [op.one(3) for op in kept], program.replaced(1, [block, *(inner * has_blocks)])


def distinct(programs):
    seen = collections.Counter()
    for operators, program in programs:
        seen[tuple(operators)] += 1
        if seen[tuple(operators)] <= ALIKE:
            yield program


def arrays():
    for version in [(1, 0), (2, 0), (3, 0)]:
        for dtype, order in [("<f4", "C"), (">i8", "F"), ("?", "F"), ("<f2", "C")]:
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones((2, 3, 1), dtype, order), version)
            yield file.getvalue()


def table(program, weights):
    """A calibration table, as src/quantize/table.h describes it."""
    rest = len(program).to_bytes(8, "little") + program + weights
    whole = len(rest) // 8 * 8
    words = [int.from_bytes(rest[i : i + 8], "little") for i in range(0, whole, 8)]
    checksum = 0
    for word in [len(rest) + 1, *words, *rest[whole:]]:
        product = (checksum ^ word) * 0x9E3779B97F4A7C15 % 2**64
        checksum = (product << 29 | product >> 35) % 2**64
    return b"SKIFFCAL" + b"".join(n.to_bytes(8, "little") for n in (1, 7, checksum)) + rest


def write_seeds(models, folder):
    def programs(pattern, cut):
        return list(distinct(p for model in models for f in model.glob(pattern) for p in cut(f)))

    protobufs = programs("*.pdmodel", protobuf_programs)
    # These have the note of a conversion to mixed precision.
    jsons = programs("*.json", json_programs)
    jsons += [b'{"skiff_precision":"half with io",' + program[1:] for program in jsons[:2]]
    mixed = [bytes(program) + b"\x8a\xe2\x09\x0chalf with io" for program in protobufs[:2]]
    seeds = {
        "protobuf": [bytes(program) + TRAILER for program in protobufs + mixed],
        "json": [program + TRAILER for program in jsons],
        "lite": [
            lite.write(program, version) + TRAILER
            for i, program in enumerate(protobufs)
            for version in (range(3) if i == 0 else [i % 3])
        ],
        "weights": [(OWN_MODELS[0] / "model.pdiparams").read_bytes() + TRAILER],
        "npy": arrays(),
        "calibration": [table(b"", b""), table(b"program", b"its weights")],
    }
    for target, inputs in seeds.items():
        (folder / target).mkdir(parents=True)
        for i, seed in enumerate(seed for seed in inputs if len(seed) <= LARGEST):
            (folder / target / f"seed-{i:04}").write_bytes(seed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        paddles = os.environ.get("SKIFF_PADDLE")
        for python in sorted(Path(paddles).glob("*/bin/python")) if paddles else ():
            paddle = python.parent.parent.name
            command = [python, "-B", TESTS / "differential/generate.py", Path(scratch, paddle), "0"]
            subprocess.run(command, check=True, capture_output=True)
        write_seeds([*OWN_MODELS, *sorted(Path(scratch).glob("*/*"))], Path(sys.argv[1]))
