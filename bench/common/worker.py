"""Times one side of `bench cpu` on one model, in this process.

For each line of the standard input it takes a turn, and prints its figures as JSON.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bench.common.folders import Arrays, read_inputs
from bench.common.timing import median_turn_ms, milliseconds

Runner = Callable[[Arrays], list[NDArray[Any]]]


@dataclass(frozen=True)
class Setup:
    program: Path
    weights: Path | None
    onnx: Path
    threads: int
    precision: Literal["fp32", "half", "bf16"]
    fixed_shapes: Arrays | None


def paddle_runner(setup: Setup, *, optimised: bool) -> Callable[[], Runner]:
    from paddle import inference

    def load() -> Runner:
        files = [setup.program, setup.weights] if setup.weights else [setup.program.parent]
        config = inference.Config(*map(str, files))
        config.disable_glog_info()
        config.set_cpu_math_library_num_threads(setup.threads)
        if optimised:
            config.enable_mkldnn()
            config.set_mkldnn_cache_capacity(10)
            if setup.precision == "bf16":
                config.enable_mkldnn_bfloat16()
        else:
            config.switch_ir_optim(False)
            config.disable_mkldnn()
        predictor = inference.create_predictor(config)

        def run(inputs: Arrays) -> list[NDArray[Any]]:
            for name in predictor.get_input_names():
                handle = predictor.get_input_handle(name)
                handle.copy_from_cpu(inputs[name])
                if f"{name}.lod" in inputs:
                    handle.set_lod([inputs[f"{name}.lod"].tolist()])
            predictor.run()
            names = predictor.get_output_names()
            return [predictor.get_output_handle(name).copy_to_cpu() for name in names]

        return run

    return load


def onnxruntime_runner(setup: Setup) -> Callable[[], Runner]:
    import onnxruntime

    def load() -> Runner:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = setup.threads
        session = onnxruntime.InferenceSession(setup.onnx, options)
        return lambda inputs: list(session.run(None, inputs))

    return load


def openvino_runner(setup: Setup) -> Callable[[], Runner]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # No usage reports.
    import openvino

    def load() -> Runner:
        core = openvino.Core()
        try:
            model = core.read_model(setup.onnx)
        except RuntimeError:  # paddle2onnx breaks some old programs that OpenVINO reads itself.
            model = core.read_model(setup.program)
        if setup.fixed_shapes:
            model.reshape({name: list(array.shape) for name, array in setup.fixed_shapes.items()})
        settings = {
            "INFERENCE_NUM_THREADS": setup.threads,
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "bf16" if setup.precision == "bf16" else "f32",
        }
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        return lambda inputs: list(
            request.infer(inputs, share_inputs=True, share_outputs=True).values()
        )

    return load


def skiff_runner(setup: Setup) -> Callable[[], Runner]:
    import skiff

    def load() -> Runner:
        model = skiff.load(
            setup.program,
            setup.weights,
            precision=setup.precision,
            threads=setup.threads,
        )
        return lambda inputs: model(**inputs)

    return load


# Each imports its library, which is not timed, and returns a function that loads the model.
ENGINES: dict[str, Callable[[Setup], Callable[[], Runner]]] = {
    "paddle": lambda setup: paddle_runner(setup, optimised=True),
    "onnxruntime": onnxruntime_runner,
    "openvino": openvino_runner,
    "skiff": skiff_runner,
    "reference": lambda setup: paddle_runner(setup, optimised=False),
}


def memory_mb(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def time_turn(run: Runner, inputs: Arrays, args: argparse.Namespace) -> float:
    if args.stream:
        requests = sorted(args.stream.iterdir())
        return statistics.mean(milliseconds(run, read_inputs(case / "in")) for case in requests)
    return median_turn_ms(lambda: run(inputs), args.seconds)


def measure(args: argparse.Namespace) -> None:
    inputs = read_inputs(args.inputs)
    fixed = None if args.stream else inputs
    load = ENGINES[args.engine](
        Setup(args.program, args.weights, args.onnx, args.threads, args.precision, fixed)
    )
    before, start = memory_mb("VmRSS"), time.perf_counter()
    run = load()
    outputs = run(inputs)
    figures = {"first_result_ms": (time.perf_counter() - start) * 1e3}
    args.outputs.mkdir(parents=True, exist_ok=True)
    for position, output in enumerate(outputs):
        np.save(args.outputs / f"{position}.npy", output)
    for _ in sys.stdin:
        figures["ms"] = time_turn(run, inputs, args)
        figures["added_mb"] = memory_mb("VmHWM") - before
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    for path in ("program", "weights", "onnx", "inputs", "outputs", "stream"):
        parser.add_argument(f"--{path}", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--precision", default="fp32")
    measure(parser.parse_args())
