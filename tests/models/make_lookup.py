"""Export, with PaddlePaddle 2.6, the small model that the tests of the APIs use.

    sum = x + table[ids]    float32 [rows, 4], where table[i][j] = 10 i + j and i < 5
    next = ids + 1          int64 [rows]

It is saved with combined weights in lookup/, and with a file for each in lookup_separate/.
"""

from pathlib import Path

import numpy as np
import paddle
from paddle import static

HERE = Path(__file__).resolve().parent


def parameter(name, values):
    initializer = paddle.nn.initializer.Assign(np.float32(values))
    return static.create_parameter(values.shape, "float32", name, default_initializer=initializer)


paddle.enable_static()
x = static.data("x", [-1, 4], "float32")
ids = static.data("ids", [-1], "int64")
tens = parameter("tens", 10 * np.arange(5)[:, None])
ones = parameter("ones", np.arange(4))
outputs = [x + paddle.gather(tens, ids) + ones, ids + 1]
for output, name in zip(outputs, ["sum", "next"], strict=True):
    static.default_main_program().global_block()._rename_var(output.name, name)

executor = static.Executor(paddle.CPUPlace())
executor.run(static.default_startup_program())
program = static.default_main_program()
for folder in "lookup", "lookup_separate":
    (HERE / folder).mkdir(exist_ok=True)
static.io.prepend_feed_ops(program, ["x", "ids"])
static.io.append_fetch_ops(program, ["sum", "next"])
for operator in program.global_block().ops:
    operator.desc.remove_attr("op_callstack")  # It holds this machine's paths.
for file in "lookup/model.pdmodel", "lookup_separate/__model__":
    (HERE / file).write_bytes(program.desc.serialize_to_string())
static.save_vars(executor, str(HERE / "lookup"), vars=[ones, tens], filename="model.pdiparams")
static.save_vars(executor, str(HERE / "lookup_separate"), vars=[ones, tens])
