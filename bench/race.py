"""Races Skiff against Paddle with oneDNN, ONNX Runtime and OpenVINO on the CPU.

Each side runs in a process of its own, and the sides take short turns on the same cores, so that a
machine whose speed drifts treats them alike. A side whose outputs differ from plain Paddle's sets
no mark. Prints Markdown tables. Needs Skiff's Python package, and those of bench/requirements.txt.

A model folder holds its inputs as cases/<case>/in/<input name>.npy, unless --inputs names them, and
for --stream further requests as stream/*/in/.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from accuracy import folder_error

HERE = Path(__file__).resolve().parent
PEERS = {"paddle": "Paddle", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
# Of accuracy.error. bf16 is timed whatever its error, which is printed.
FP32_TOLERANCE = 1e-3
HALF_TOLERANCE = 2e-2

Figures = dict[str, float]
Command = list[str | Path]
CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Side:
    engine: str
    precision: str = "fp32"

    @property
    def title(self) -> str:
        return f"{PEERS.get(self.engine, 'Skiff')} {self.precision}"


def turns_of(command: Command) -> Iterator[Figures]:
    """One process serves them all. It is stopped in between, or its threads might spin."""
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=nowhere) as side:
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


class Race:
    """One model, with the files and the reference outputs that every side needs."""

    def __init__(self, folder: Path, args: argparse.Namespace, scratch: Path) -> None:
        self.folder, self.args, self.scratch = folder, args, scratch
        self.inputs: Path = args.inputs or folder / "cases" / args.case / "in"
        if args.batch:
            self.inputs = batched(self.inputs, args.batch, scratch / "batch/in")
        patterns = ("*.pdmodel", "__model__", "model", "*.json")
        program = next(path for pattern in patterns for path in sorted(folder.glob(pattern)))
        names = (f"{program.stem}.pdiparams", "__params__", "params")
        weights = next((folder / name for name in names if (folder / name).exists()), None)
        onnx = args.cache / f"{folder.name}.onnx"
        self.files: Command = ["--program", program, "--onnx", onnx]
        if weights:
            self.files += ["--weights", weights]
            if not onnx.exists() or onnx.stat().st_mtime < weights.stat().st_mtime:
                convert_to_onnx(program, weights, onnx)
        self.expected = self.inputs.parent / "out"
        if not self.expected.is_dir():
            self.expected = scratch / "expected"
            command = self.command("reference", self.expected)
            if subprocess.run(command, input=b"", capture_output=True, check=False).returncode:
                sys.exit(f"Paddle cannot run {folder}")

    def command(self, engine: str, outputs: Path) -> Command:
        script: Command = [sys.executable, HERE / "side.py", engine, *self.files]
        return [*script, "--inputs", self.inputs, "--outputs", outputs]

    def turns(self, side: Side, threads: int) -> Iterator[Figures]:
        """The side's figures, for as long as they are asked for; none if it fails or is wrong."""
        outputs = Path(tempfile.mkdtemp(dir=self.scratch))
        timing: Command = ["--threads", str(threads), "--seconds", str(self.args.seconds)]
        if self.args.stream:
            timing += ["--stream", self.folder / "stream"]
        turns = turns_of(
            [*self.command(side.engine, outputs), *timing, "--precision", side.precision]
        )
        if not (first := next(turns, None)):
            return
        error = folder_error(self.expected, outputs, loose=side.precision != "fp32")
        tolerances = {"fp32": self.args.tolerance, "half": HALF_TOLERANCE}
        if error <= tolerances.get(side.precision, error):
            yield from (figures | {"error": error} for figures in chain([first], turns))

    def run(self, sides: list[Side], threads: int) -> dict[Side, Figures]:
        """Each side's figures: the means of its turns or, of starting up, the best."""
        os.sched_setaffinity(0, CORES[:threads])
        running = {side: self.turns(side, threads) for side in sides}
        taken: dict[Side, list[Figures]] = {}
        for _ in range(self.args.rounds):
            for side in list(taken) or sides:
                # A stream's shapes, too, are new only to a new process.
                restarts = self.args.start_up or self.args.stream
                if figures := next(self.turns(side, threads) if restarts else running[side], None):
                    taken.setdefault(side, []).append(figures)
                elif side.engine == "skiff":
                    sys.exit(f"{side.title} fails or is wrong on {self.folder}")
        merge = min if self.args.start_up else statistics.fmean
        return {
            side: {key: merge([turn[key] for turn in turns]) for key in turns[0]}
            for side, turns in taken.items()
        }


def batched(inputs: Path, batch: int, folder: Path) -> Path:
    """The same inputs, with their rows repeated or cut to that many."""
    folder.mkdir(parents=True)
    for path in inputs.glob("*.npy"):
        array = np.load(path)
        np.save(folder / path.name, np.resize(array, (batch, *array.shape[1:])))
    return folder


def convert_to_onnx(program: Path, weights: Path, onnx: Path) -> None:
    """The peers that need the file fail later if this does."""
    onnx.parent.mkdir(parents=True, exist_ok=True)
    command: Command = [Path(sys.executable).with_name("paddle2onnx")]
    command += ["--model_dir", program.parent, "--model_filename", program.name]
    command += ["--params_filename", weights.name, "--save_file", onnx]
    command += ["--opset_version", "17", "--optimize_tool", "None"]
    subprocess.run(command, capture_output=True, check=False)


def mark(results: dict[Side, Figures], figure: str) -> float | None:
    """The best figure of a correct fp32 peer."""
    peers = [f for side, f in results.items() if side.engine in PEERS and side.precision == "fp32"]
    return min((figures[figure] for figures in peers), default=None)


def print_table(
    rows: dict[tuple[str, int], dict[Side, Figures]], sides: list[Side], figure: str, unit: str
) -> None:
    """The figure of each side, and for each of Skiff's the mark over it."""
    ours = [side for side in sides if side.engine == "skiff"]
    ratios: dict[Side, list[float]] = {side: [] for side in ours}
    titles = [side.title for side in sides] + [f"Ratio, {side.precision}" for side in ours]
    print(f"| {unit} | Threads | {' | '.join(titles)} |\n|---|{'--:|' * (len(titles) + 1)}")
    for (model, threads), results in rows.items():
        cells = [f"{results[side][figure]:.3g}" if side in results else "-" for side in sides]
        cells = [f"{float(cell):.0f}" if "e+" in cell else cell for cell in cells]
        best = mark(results, figure)
        for side in ours:
            if best:
                ratios[side].append(best / results[side][figure])
            cells.append(f"{ratios[side][-1]:.2f}" if best else "-")
        print(f"| {model} | {threads} | {' | '.join(cells)} |")
    means = [f"**{statistics.geometric_mean(r):.2f}**" if r else "-" for r in ratios.values()]
    print(f"| **Geometric mean** | {'| ' * (len(sides) + 1)}{' | '.join(means)} |\n")


def main() -> None:
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "skiff/onnx"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--inputs", type=Path, help="a folder of <input name>.npy")
    parser.add_argument("--case", default="0", help="which of the model's cases/")
    parser.add_argument("--batch", type=int, help="repeats the inputs' rows to this many")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--half", action="store_true", help="add Skiff half and OpenVINO bf16")
    parser.add_argument("--stream", action="store_true", help="requests of changing shape")
    parser.add_argument("--start-up", action="store_true", help="the time to the first result")
    parser.add_argument("--tolerance", type=float, default=FP32_TOLERANCE, help="of fp32 sides")
    parser.add_argument("--rounds", type=int, default=12, help="turns of each side")
    parser.add_argument("--seconds", type=float, default=0.06, help="of runs in a turn")
    parser.add_argument("--cache", type=Path, default=cache, help="for the ONNX files")
    parser.add_argument("--records", type=Path, help="keeps each row here, to resume a race from")
    args = parser.parse_args()

    sides = [Side(peer) for peer in args.peers] + [Side("skiff")]
    if args.half:
        sides += [Side("openvino", "bf16"), Side("skiff", "half")]
    rows = {}
    for folder in map(Path.resolve, args.folders):
        with tempfile.TemporaryDirectory() as scratch:
            race = Race(folder, args, Path(scratch))
            for threads in args.threads:
                record = Path(args.records or scratch, f"{folder.name}-{threads}.json")
                if not record.exists():
                    print(f"{folder.name}, threads: {threads}", file=sys.stderr)
                    results = race.run(sides, threads)
                    record.parent.mkdir(parents=True, exist_ok=True)
                    record.write_text(json.dumps({s.title: f for s, f in results.items()}))
                figures = json.loads(record.read_text())
                rows[folder.name, threads] = {
                    s: figures[s.title] for s in sides if s.title in figures
                }
    if args.start_up:
        print_table(rows, sides, "first_result_ms", "Milliseconds to the first result")
    else:
        print_table(rows, sides, "ms", "Milliseconds")
    print_table(rows, sides, "added_mb", "Added MB")
    for side in sides:
        errors = [(r[side]["error"], key[0]) for key, r in rows.items() if side in r]
        error, model = max(errors, default=(0, "no model"))
        print(f"Largest error of {side.title}: {error:.1e}, on {model}")


if __name__ == "__main__":
    main()
