"""Builds each case with real Paddle, and saves it with requests and Paddle's answers.

Usage: python generate.py FOLDER SEED [CASE...]
Paddle 2.6 writes protobuf programs. Paddle 3 writes JSON ones, unless FLAGS_enable_pir_api is 0.
"""

import importlib
import json
import shutil
import sys
import traceback
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import paddle
import splice
from paddle import inference
from sketch import CASES, PIR, RELEASE, Sketch


def load(program):
    config = inference.Config(str(program), str(program.with_suffix(".pdiparams")))
    config.disable_glog_info()
    config.switch_ir_optim(False)
    config.disable_mkldnn()
    return inference.create_predictor(config)


def predict(predictor, request):
    for name in predictor.get_input_names():
        array, offsets = request[name]
        predictor.get_input_handle(name).copy_from_cpu(array)
        if offsets:
            predictor.get_input_handle(name).set_lod([offsets])
    predictor.run()
    results = [predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()]
    # Paddle 2.6's index_put starts from its last result, if it finds one.
    predictor.try_shrink_memory()
    return results


def write_request(folder, request, results):
    (folder / "in").mkdir(parents=True)
    (folder / "out").mkdir()
    for name, (array, offsets) in request.items():
        np.save(folder / f"in/{name}.npy", array)
        if offsets:
            np.save(folder / f"in/{name}.lod.npy", np.int64(offsets))
    for position, result in enumerate(results):
        np.save(folder / f"out/{position}.npy", result)


def initialize(executor):
    paddle.seed(1)  # Layers draw their weights, and must draw the same ones each time.
    executor.run(paddle.static.default_startup_program())


def build_and_answer(sketch, build, program):
    # From 3.3 on, a GPU build exports other operators for some functions. A CPU can run those too.
    with mock.patch("paddle.is_compiled_with_cuda", lambda: RELEASE >= (3, 3)):
        # Paddle cannot save a model without weights.
        outputs = paddle.utils.flatten([*build(sketch), sketch.weight(1) + 0])
    executor = paddle.static.Executor(paddle.CPUPlace())
    initialize(executor)
    main = paddle.static.default_main_program()
    for turn in range(sketch.requests if PIR else 0):
        # Paddle 3's predictor cannot read some of the files that it writes, such as those with NaN.
        request = sketch.request()
        feed = {name: array for name, (array, _) in request.items()}
        results = map(np.array, executor.run(main, feed, outputs, return_numpy=False))
        write_request(program.parent / f"cases/{turn:02}", request, results)
    initialize(executor)  # The requests may have changed buffers.
    feeds = [feed.variable for feed in sketch.feeds]
    stem = str(program.with_suffix(""))
    paddle.static.save_inference_model(stem, feeds, outputs, executor, clip_extra=False)
    if PIR:
        return outputs
    predictor = load(program)
    for turn in range(sketch.requests):
        request = sketch.request()
        write_request(program.parent / f"cases/{turn:02}", request, predict(predictor, request))
    return outputs


def json_operators(node):
    for region in node.get("regions", []):
        for block in region["blocks"]:
            for op in block["ops"]:
                yield op["#"].removeprefix("1.").removesuffix("_")
                yield from json_operators(op)


def finish_json(program, sketch):
    text = program.read_text()
    for old, new in sketch.renamed.items():
        text = text.replace(f'"1.{old}_"', f'"1.{new}_"')
    if sketch.keeps_training:
        text = text.replace('"D":true},"N":"is_test"', '"D":false},"N":"is_test"')
    program.write_text(text)
    return json_operators(json.loads(text)["program"])


def finish_protobuf(program, sketch):
    from paddle.base.proto.framework_pb2 import ProgramDesc

    description = ProgramDesc.FromString(program.read_bytes())
    operators = [op for block in description.blocks for op in block.ops]
    for op in operators:
        op.type = sketch.renamed.get(op.type, op.type)
        sketch.revise(op)
    program.write_bytes(description.SerializeToString())
    return [op.type for op in operators]


def generate(name, seed, folder):
    shutil.rmtree(folder, ignore_errors=True)
    seed = zlib.crc32(f"{name} {seed}".encode())
    paddle.seed(seed)
    sketch = Sketch(np.random.default_rng(seed))
    program = folder / ("model.json" if PIR else "model.pdmodel")
    with (
        paddle.static.scope_guard(paddle.base.core.Scope()),
        paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()),
    ):
        outputs = build_and_answer(sketch, CASES[name], program)
        if sketch.gpu_operators:
            (splice.into_json if PIR else splice.into_protobuf)(program, sketch, outputs)
    operators = (finish_json if PIR else finish_protobuf)(program, sketch)
    (folder / "operators.txt").write_text("\n".join(sorted(set(operators))))


def main(root, seed, *names):
    paddle.enable_static()
    # Paddle would run random operators at once on one unguarded generator, which spoils the draws.
    paddle.set_flags({"FLAGS_new_executor_serial_run": True})
    for module in sorted(Path(__file__).with_name("cases").glob("*.py")):
        importlib.import_module(f"cases.{module.stem}")
    failed = 0
    for name in names or CASES:
        try:
            if name in CASES:
                generate(name, seed, Path(root, name))
        except Exception:
            print(f"Paddle fails on {name}:\n{traceback.format_exc()}", flush=True)
            failed += 1
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) > 0)
