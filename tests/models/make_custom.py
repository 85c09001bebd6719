"""Export a model with the operators of custom/ops.cc, and print what Paddle makes of a request.

PaddlePaddle 2.6 writes custom/model.pdmodel, and 3.3 custom/model.json. For x of [rows, 4]:

    y = 2 x + (1, -1, 1, -1) + (0, 10, 20, 30)     by `affine`, with a weight as its bias
    total = 3 x + y - x                            `affine` gives -x, and `accumulate` adds
    twice = 2 * the positive elements of x, in descending order; count = their number
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import paddle
from paddle import inference, static
from paddle.utils import cpp_extension

HERE = Path(__file__).resolve().parent / "custom"

with tempfile.TemporaryDirectory() as scratch:
    ops = cpp_extension.load("ops", [str(HERE / "ops.cc")], ["-O0"], build_directory=scratch)
    paddle.enable_static()
    x = static.data("x", [-1, 4], "float32")
    tens = paddle.nn.initializer.Assign(np.float32([0, 10, 20, 30]))
    bias = static.create_parameter([4], "float32", "bias", default_initializer=tens)
    y = ops.affine(x, bias, 2.0, [1, -1], "plain", False)
    total = ops.accumulate(x * 3, [y, ops.affine(x, None, 1.0, [0], "plain", True)])
    values, count = ops.positives(x)
    outputs = [total * 1, values * 2, count]

    executor = static.Executor(paddle.CPUPlace())
    executor.run(static.default_startup_program())
    static.save_inference_model(f"{scratch}/model", [x], outputs, executor)
    [program] = [*Path(scratch).glob("model.json"), *Path(scratch).glob("model.pdmodel")]
    if program.suffix == ".pdmodel":
        loaded = static.deserialize_program(program.read_bytes())
        for operator in loaded.global_block().ops:
            operator.desc.remove_attr("op_callstack")  # It holds this machine's paths.
        program.write_bytes(loaded.desc.serialize_to_string())
    files = [shutil.copy(file, HERE) for file in (program, f"{scratch}/model.pdiparams")]

    predictor = inference.create_predictor(inference.Config(*files))
    predictor.get_input_handle("x").copy_from_cpu(np.float32([[1, -2, 3, 0], [-1, 5, -3, 2]]))
    predictor.run()
    for name in predictor.get_output_names():
        print(predictor.get_output_handle(name).copy_to_cpu().tolist())
