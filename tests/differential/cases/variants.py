"""Programs whose graph depends on the request, and programs that keep values between runs."""

import itertools

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle.static.nn import cond, while_loop
from sketch import PIR, case, protobuf_case


def in_turn(t, *values, dtype="int64"):
    """An input that takes each of the values in turn."""
    turns = itertools.cycle(values)
    return t.input(" ".join(map(str, np.shape(values[0]))), dtype, lambda *_: next(turns))


@case
def ranks_of_the_request(t):
    t.requests = 8
    x = t.floats("n 1 a")
    yield paddle.squeeze(x)
    yield paddle.squeeze(x, [0, 1]).sum(0)
    yield paddle.squeeze(x[:, :, 1:] @ x[:, :, 1:].transpose([0, 2, 1]), 0)
    yield paddle.squeeze(x[:, 0, 1:], 1) * 2


@case
def ranks_of_the_data(t):
    t.requests = 4
    chosen = in_turn(t, [1, 0, 1], [0, 1, 0], dtype="bool")
    x = t.floats("3 4")
    yield paddle.squeeze(paddle.nonzero(chosen))
    yield paddle.squeeze(x[chosen], 0).max(0)


@case
def ranks_inside_control_flow(t):
    t.requests = 8
    x, flag = t.floats("n 4"), in_turn(t, [True], [False], dtype="bool")
    yield cond(flag, lambda: paddle.squeeze(x).sum(0).flatten(), lambda: x[0])

    def body(i, total):
        return i + 1, total + paddle.squeeze(x).max(0).sum()

    yield while_loop(lambda i, _: i < 3, body, [paddle.zeros([1], "int64"), paddle.zeros([1])])[1]


@case
def ranks_of_the_data_inside_a_branch(t):
    t.requests = 6
    x, flag = t.floats("3 4"), in_turn(t, [True], [True], [False], dtype="bool")
    chosen = in_turn(t, [0, 1, 0], [1, 0, 1], dtype="bool")
    yield cond(flag, lambda: paddle.squeeze(x[chosen], 0).max(0).flatten(), lambda: x[0])


@protobuf_case
def branches_of_other_ranks(t):
    t.requests = 4
    x, flag = t.floats("a 4"), in_turn(t, [True], [False], dtype="bool")
    yield cond(flag, lambda: x * 2, lambda: x[0])


@case
def axes_from_inputs(t):
    t.requests = 6
    x, axis = t.floats("a 3 b"), in_turn(t, [0], [2], [-2])
    yield paddle.concat([x, x * 2], axis)
    yield paddle.sum(x, axis)
    yield paddle.unsqueeze(x, axis)
    yield paddle.argmax(x, axis)
    yield paddle.cumsum(x, axis)
    yield paddle.sum(x, paddle.cast(x[0, 0, :1] > 0, "int64"))


@case
def scales_from_inputs(t):
    # There are more scales than a model keeps variants, and the first ones come again.
    scales = [[1 + i / 4, 3 - i / 8] for i in range(11)]
    t.requests = len(scales) + 2
    x, scale = t.floats("n 2 h w"), in_turn(t, *scales, dtype="float32")
    for mode in "nearest", "bilinear":
        yield F.interpolate(F.conv2d(x, t.weight(3, 2, 3, 3)), scale_factor=scale, mode=mode)


@case
def coordinates_from_inputs(t):
    t.requests = 4
    index = t.input("2 n", "int64", lambda size, _: np.ones(size))
    yield paddle.gather_nd(t.floats("3 3 3 2"), index)


def overwrite(buffer, value):
    return paddle._C_ops.assign_out_(value, buffer) if PIR else paddle.assign(value, buffer)


@case
def buffers(t):
    t.requests = 4
    x, flag = t.floats("3"), in_turn(t, [True], [False], dtype="bool")
    total, seen, last = t.weight(3), t.weight(3), t.weight(3)
    yield last * 2
    last = overwrite(last, x)
    total = overwrite(total, total + x)
    seen = overwrite(seen, paddle.where(flag, seen * x, seen))
    # Paddle 3 may add in place into the first operand, even if that is a buffer.
    yield total * 1, paddle.squeeze(t.floats("n 3")).max(0) + seen, last + 0
