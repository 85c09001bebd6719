"""Races Skiff against Paddle with oneDNN, ONNX Runtime and OpenVINO on the CPU.

Each side runs in a process of its own, and the sides take short turns on the same cores. A peer
that fails, or whose outputs differ from plain Paddle's, is left out of that row. A ratio is the
figure of the best remaining fp32 peer over Skiff's.
"""

import argparse
import json
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from itertools import chain, repeat
from pathlib import Path

from bench.common import timing
from bench.common.accuracy import FP32_TOLERANCE, HALF_TOLERANCE, folder_error
from bench.common.folders import CACHE, add_models, inputs_folder, write_batch
from bench.common.results import Results, Row
from bench.common.timing import Figures

PEERS = {"paddle": "Paddle", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}

Command = list[str | Path]


@dataclass(frozen=True)
class Side:
    engine: str
    precision: str = "fp32"

    @property
    def title(self) -> str:
        return f"{PEERS.get(self.engine, 'Skiff')} {self.precision}"


BF16, HALF, SKIFF_BF16 = Side("openvino", "bf16"), Side("skiff", "half"), Side("skiff", "bf16")


def turns_of(command: Command, build: Path) -> Iterator[Figures]:
    """One process serves all the turns. It is stopped in between, or its threads might spin."""
    pipe, nowhere, env = subprocess.PIPE, subprocess.DEVNULL, timing.python_environment(build)
    with subprocess.Popen(
        command, bufsize=0, stdin=pipe, stdout=pipe, stderr=nowhere, env=env
    ) as side:
        assert side.stdin and side.stdout
        try:
            side.stdin.write(b"\n")
            for line in side.stdout:
                if line.startswith(b"{"):
                    side.send_signal(signal.SIGSTOP)
                    yield json.loads(line)
                    side.send_signal(signal.SIGCONT)
                    side.stdin.write(b"\n")
        finally:
            side.kill()


def files_of(folder: Path) -> tuple[Path, Path | None]:
    """A model's program, and its weights if they are in one file."""
    patterns = ("*.pdmodel", "__model__", "model", "*.json")
    program = next(path for pattern in patterns for path in sorted(folder.glob(pattern)))
    names = (f"{program.stem}.pdiparams", "__params__", "params")
    return program, next((folder / name for name in names if (folder / name).exists()), None)


class Race:
    """One model, with the files and the reference outputs that every side needs."""

    def __init__(self, folder: Path, args: argparse.Namespace, scratch: Path) -> None:
        self.folder, self.args, self.scratch = folder, args, scratch
        self.inputs: Path = args.inputs or inputs_folder(folder, args.case)
        if args.batch:
            self.inputs = write_batch(self.inputs, args.batch, scratch / "batch/in")
        if not self.inputs.is_dir():
            sys.exit(f"there are no inputs in {self.inputs}")
        program, weights = files_of(folder)
        onnx = CACHE / "onnx" / f"{folder.name}.onnx"
        self.files: Command = ["--program", program, "--onnx", onnx]
        if weights:
            self.files += ["--weights", weights]
            if not onnx.exists() or onnx.stat().st_mtime < weights.stat().st_mtime:
                convert_to_onnx(program, weights, onnx)
        self.expected = self.inputs.parent / "out"
        if not self.expected.is_dir():
            self.expected = scratch / "expected"
            command = self.command("reference", self.expected)
            timing.output_of(*command, env=timing.python_environment(args.build))

    def command(self, engine: str, outputs: Path) -> Command:
        script: Command = [sys.executable, "-m", "bench.common.worker", engine, *self.files]
        return [*script, "--inputs", self.inputs, "--outputs", outputs]

    def turns(self, side: Side, threads: int) -> Iterator[Figures]:
        """The side's figures, for as long as they are asked for; none if it fails or is wrong."""
        outputs = Path(tempfile.mkdtemp(dir=self.scratch))
        options: Command = ["--threads", str(threads), "--seconds", str(self.args.seconds)]
        if self.args.stream:
            options += ["--stream", self.folder / "stream"]
        turns = turns_of(
            [*self.command(side.engine, outputs), *options, "--precision", side.precision],
            self.args.build,
        )
        if not (first := next(turns, None)):
            return
        error = folder_error(self.expected, outputs, loose=side.precision != "fp32")
        # bf16 is timed whatever its error, which the results show.
        tolerances = {"fp32": self.args.tolerance, "half": HALF_TOLERANCE}
        if error <= tolerances.get(side.precision, error):
            yield from (figures | {"error": error} for figures in chain([first], turns))

    def first_turns(self, side: Side, threads: int) -> Iterator[Figures]:
        """Like `turns`, but each turn has a new process."""
        while figures := next(self.turns(side, threads), None):
            yield figures

    def run(self, sides: list[Side], threads: int) -> dict[Side, Figures]:
        """The figures of the sides that finish every round."""
        timing.use_cores(threads)
        # A start is cold, and a stream's shapes are new, only in a new process.
        turns = self.first_turns if self.args.start_up or self.args.stream else self.turns
        players = {side: partial(next, chain(turns(side, threads), repeat({}))) for side in sides}
        merge = statistics.median if self.args.start_up else statistics.fmean
        merged = {}
        for side, taken in timing.interleave(players, self.args.rounds).items():
            if all(taken):
                merged[side] = {key: merge([turn[key] for turn in taken]) for key in taken[0]}
            elif side.engine == "skiff":
                sys.exit(f"{side.title} fails or is wrong on {self.folder}")
        return merged


def convert_to_onnx(program: Path, weights: Path, onnx: Path) -> None:
    """If this fails, the peers that need the file fail later, and are left out."""
    onnx.parent.mkdir(parents=True, exist_ok=True)
    command: Command = [Path(sys.executable).with_name("paddle2onnx")]
    command += ["--model_dir", program.parent, "--model_filename", program.name]
    command += ["--params_filename", weights.name, "--save_file", onnx]
    command += ["--opset_version", "17", "--optimize_tool", "None"]
    subprocess.run(command, capture_output=True, check=False)


def compared(results: dict[Side, Figures], sides: list[Side], figure: str) -> Row:
    """Each side's figure, and Skiff's ratios."""
    values = {side: figures[figure] for side, figures in results.items()}
    peers = [x for side, x in values.items() if side.engine in PEERS and side.precision == "fp32"]
    row: Row = {side.title: values.get(side) for side in sides}
    for side in sides:
        if side.engine == "skiff":
            row[f"Ratio, {side.precision}"] = min(peers) / values[side] if peers else None
    for side in HALF, SKIFF_BF16:
        if side in sides:
            ratio = values[BF16] / values[side] if BF16 in values else None
            row[f"Ratio, {side.precision} to bf16"] = ratio
    return row


def versions(peers: list[str]) -> str:
    try:
        return ", ".join(
            f"{PEERS[peer]} {version('paddlepaddle' if peer == 'paddle' else peer)}"
            for peer in peers
        )
    except PackageNotFoundError as error:
        sys.exit(f"{error}: install bench/requirements.txt")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_models(parser)
    parser.add_argument("--inputs", type=Path, help="a folder of <input name>.npy")
    parser.add_argument("--case", default="0", help="which of the model's cases/")
    parser.add_argument("--batch", type=int, help="repeat the inputs' rows to this many")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--half", action="store_true", help="add Skiff half and OpenVINO bf16")
    parser.add_argument("--bf16", action="store_true", help="add those and Skiff bf16")
    parser.add_argument("--stream", action="store_true", help="time requests of changing shape")
    parser.add_argument("--start-up", action="store_true", help="time the first result")
    parser.add_argument("--tolerance", type=float, default=FP32_TOLERANCE, help="of fp32 sides")
    parser.add_argument("--seconds", type=float, default=0.06, help="of runs in a turn")
    timing.add_rounds(parser, 10)


def run(args: argparse.Namespace) -> Results:
    sides = [*map(Side, args.peers), Side("skiff")]
    sides += [BF16, HALF, SKIFF_BF16] if args.bf16 else [BF16, HALF] if args.half else []
    title, figure = f"CPU, fixed shapes, {sides[-1].precision}", "ms"
    method = "A time is the mean over the rounds of each turn's median run."
    if args.start_up:
        title, figure = "CPU, first result and memory", "first_result_ms"
        method = "A time runs from loading to the first result, and is the median over the rounds."
    elif args.stream:
        title = "CPU, changing shapes"
        method = "A time is the mean over the stream's requests and the rounds."
    facts = {
        "Peers": versions(args.peers),
        "Precision": "as each column says",
        "Rounds": args.rounds,
        "Method": f'{method} "-" is a peer that fails or is wrong.',
    }
    tables: dict[str, list[Row]] = {"Milliseconds": [], "Added MB": [], "Error": []}
    for folder in args.models:
        with tempfile.TemporaryDirectory() as scratch:
            race = Race(folder, args, Path(scratch))
            for threads in args.threads:
                print(f"{folder.name}, threads: {threads}", file=sys.stderr)
                results = race.run(sides, threads)
                case: Row = {"Model": folder.name, "Threads": threads}
                errors = {side: f"{figures['error']:.1e}" for side, figures in results.items()}
                tables["Milliseconds"].append(case | compared(results, sides, figure))
                tables["Added MB"].append(case | compared(results, sides, "added_mb"))
                tables["Error"].append(case | {side.title: errors.get(side) for side in sides})
    return Results(title, facts, tables)
