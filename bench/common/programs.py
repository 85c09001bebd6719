"""Writes Paddle 3 programs without Paddle: models of any size, and ones that it would refuse."""

import json
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Json = dict[str, Any]
TYPES = {"float32": "0.t_f32", "int64": "0.t_i64", "bool": "0.t_bool"}
UNTYPED = {"#": "0.t_none"}


def tensor_type(dtype: str, shape: Sequence[int]) -> Json:
    return {"#": "0.t_dtensor", "D": [{"#": TYPES[dtype]}, list(shape)]}


def attribute(name: str, value: object) -> Json:
    kinds = {list: "1.a_intarray", str: "0.a_str", float: "0.a_f64"}
    kind = "1.a_dtype" if name == "dtype" else kinds.get(type(value), "0.a_i64")
    return {"N": name, "AT": {"#": kind, "D": value}}


class Program:
    """A value is a number. An operand that is a list of them becomes a list of tensors."""

    def __init__(self) -> None:
        self.ops: list[Json] = []
        self.weights: dict[str, np.ndarray] = {}
        self.values = 0
        self.random = np.random.default_rng(0)

    def _new(self, kind: Json = UNTYPED) -> Json:
        self.values += 1
        return {"%": self.values, "TT": kind}

    def _add(self, tag: str, operands: Sequence[int], results: list[Json], **rest: object) -> int:
        self.ops.append({"#": tag, "I": [{"%": x} for x in operands], "O": results, **rest})
        return self.values

    def op(self, name: str, /, *operands: int | list[int], **attributes: object) -> int:
        values = [
            self._add("0.combine", x, [self._new()]) if isinstance(x, list) else x for x in operands
        ]
        listed = [attribute(*item) for item in attributes.items()]
        return self._add(f"1.{name}", values, [self._new()], A=listed)

    def input(self, name: str, shape: Sequence[int], dtype: str = "float32") -> int:
        result = self._new(tensor_type(dtype, shape))
        return self._add("1.data", [], [result], A=[attribute("name", name)])

    def weight(self, *shape: int) -> int:
        name = f"w{len(self.weights):08}"
        spread = np.float32(np.prod(shape[1:]) ** -0.5)
        self.weights[name] = (self.random.random(shape, np.float32) * 2 - 1) * spread
        self.ops.append(
            {"#": "p", "A": [0, 1, 1, name], "O": self._new(tensor_type("float32", shape))}
        )
        return self.values

    def loop(self, condition: int, states: list[int], body: Callable[..., list[int]]) -> list[int]:
        """`body` maps the states to the next condition and the next states."""
        outer, self.ops = self.ops, []
        arguments = [self._new()["%"] for _ in states]
        self._add("2.yield", body(*arguments), [])
        block = {"args": [{"#": x, "TT": UNTYPED} for x in arguments], "ops": self.ops}
        self.ops = outer
        results = [self._new() for _ in states]
        self._add("1.while", [condition, *states], results, regions=[{"blocks": [block]}])
        return [result["%"] for result in results]

    def save(self, folder: Path, *outputs: int) -> Path:
        for column, output in enumerate(outputs):
            self.op("fetch", output, name=f"y{column}", col=column)
        folder.mkdir(parents=True, exist_ok=True)
        program = {"regions": [{"blocks": [{"ops": self.ops}]}]}
        text = json.dumps({"base_code": {"magic": "pir"}, "program": program})
        (folder / "model.json").write_text(text)
        with open(folder / "model.pdiparams", "wb") as file:
            for weight in self.weights.values():
                # A TensorDesc, with each extent as a varint of four bytes.
                extents = [
                    [16, n | 128, n >> 7 | 128, n >> 14 | 128, n >> 21] for n in weight.shape
                ]
                header = bytes([8, 5, *(byte & 255 for extent in extents for byte in extent)])
                file.write(struct.pack("<16xI", len(header)) + header + weight.tobytes())
        return folder


# ---- Models that grow. Each takes a number of blocks, and gives its output.


def residual_net(p: Program, blocks: int) -> int:
    def layer(x: int, size: int) -> int:
        y = p.op("conv2d", x, p.weight(16, 16, size, size), paddings=[size // 2] * 2)
        variance = p.op("abs", p.weight(16))
        return p.op("batch_norm", y, p.weight(16), variance, p.weight(16), p.weight(16))

    x = p.input("x", [-1, 16, -1, -1])
    for _ in range(blocks):
        x = p.op("relu", p.op("add", x, layer(p.op("relu", layer(x, 3)), 1)))
    return x


def transformer(p: Program, blocks: int) -> int:
    def dense(x: int) -> int:
        return p.op("add", p.op("matmul", x, p.weight(32, 32)), p.weight(32))

    def heads(x: int) -> int:
        return p.op("transpose", p.op("reshape", dense(x), shape=[0, 0, 2, 16]), perm=[0, 2, 1, 3])

    x = p.input("x", [-1, -1, 32])
    for _ in range(blocks):
        scores = p.op("scale", p.op("matmul", heads(x), heads(x), transpose_y=1), scale=0.25)
        mixed = p.op("matmul", p.op("softmax", scores, axis=-1), heads(x))
        joined = p.op("reshape", p.op("transpose", mixed, perm=[0, 2, 1, 3]), shape=[0, 0, 32])
        x = p.op("layer_norm", p.op("add", x, dense(joined)), begin_norm_axis=2)
    return x


def linear_chain(p: Program, blocks: int) -> int:
    """Layers that all merge into one."""
    x = p.input("x", [-1, 16, -1, -1])
    for _ in range(blocks):
        x = p.op("add", p.op("conv2d", x, p.weight(16, 16, 1, 1)), p.weight(1, 16, 1, 1))
    return x


def branches(p: Program, blocks: int) -> int:
    """All of them are alive at once."""
    x = p.input("x", [-1, 32])
    rows = [p.op("matmul", x, p.weight(32, 32)) for _ in range(blocks)]
    rows = [p.op("tanh", p.op("reshape", row, shape=[0, 2, 16])) for row in rows]
    return p.op("add_n", [p.op("multiply", row, row) for row in rows + rows])


def crops(p: Program, blocks: int) -> int:
    """Each block has extents of its own, nested in those of the last."""
    x = p.input("x", [-1, 16, -1, -1])
    for _ in range(blocks):
        x = p.op("slice", x, axes=[2, 3], starts=[1, 1], ends=[999, 999])
        x = p.op("relu", p.op("pad", x, paddings=[0, 0, 0, 0, 0, 1, 0, 1]))
    return x


def selections(p: Program, blocks: int) -> int:
    """The data decide a shape in each block."""
    x = p.input("x", [-1])
    for _ in range(blocks):
        x = p.op("abs", p.op("masked_select", x, p.op("equal", x, x)))
    return x


# With the usual number of blocks: about as many operators as a large model of the zoo has.
GROWING = {
    residual_net: 100,
    transformer: 50,
    linear_chain: 200,
    branches: 200,
    crops: 300,
    selections: 100,
}
