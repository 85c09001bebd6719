"""Rules that have changed between Paddle's releases, on the inputs that tell them apart."""

import numpy as np
import paddle
import paddle.nn.functional as F
from sketch import RELEASE, case, json_case


@case
def ties_of_the_release(t):
    halves = t.given([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.25, 0.75, 25, 35], "float32")
    yield (
        paddle.round(halves),
        F.hardshrink(halves),
        F.softshrink(halves),
        F.softplus(halves, 1, 1.5),
    )
    yield F.thresholded_relu(halves, 1.5), paddle.heaviside(halves - 0.5, halves)
    if RELEASE >= (3, 0):
        yield paddle.round(halves, 1), paddle.round(halves, -1)
    between_cells = t.given([[[[x, 0.25] for x in [-0.75, -0.25, 0.25, 0.75]]]], "float32")
    yield F.grid_sample(t.floats("1 2 5 5"), between_cells, "nearest")


@case
def slices_of_the_release(t):
    x = t.floats("w")
    for start, end, step in [(4, -1, -1), (-1, -1, -1), (2, -1, -2), (5, -99, -1), (99, 2, -1)]:
        yield paddle.strided_slice(x, [0], [start], [end], [step])
    yield paddle.strided_slice(x, [0], [4], t.given([-1], "int32"), [-1])
    yield x[::-1], x[4::-1], x[4:-1:-1]
    yield paddle.static.setitem(paddle.assign(x), np.s_[4:-1:-1], 9.0)


@case
def scales_of_the_release(t):
    x = t.floats("1 1 30 100")
    for scale in [0.7, 0.35, 1.15, 2.3, 1 / 3, 0.1]:
        yield F.interpolate(x, scale_factor=scale)
    yield F.interpolate(x, scale_factor=t.given([0.7, 1.15], "float32"))
    # The first scale keeps only the height, and the second keeps both extents.
    x = t.floats("1 2 20 50")
    for mode in ["nearest", "bilinear", "bicubic"]:
        yield [F.interpolate(x, scale_factor=scale, mode=mode) for scale in [1.04, 1.01]]
        yield F.interpolate(x, [1, 7], mode=mode)
    yield F.interpolate(t.floats("n 2 w"), [1], mode="linear", data_format="NCW")
    yield F.interpolate(t.floats("n 2 d h w"), [1, 3, 1], mode="trilinear", data_format="NCDHW")


@json_case
def integers_of_the_release(t):
    x = t.integers("a w", -9, 9, "int32")
    yield paddle._C_ops.floor(x), paddle._C_ops.ceil(x)
    places = t.given([0, 1, 1])
    yield paddle.put_along_axis(t.given([1, -2, 5]), places, t.given([2, -1, -1]), 0, "mean")
    yield paddle.shape(t.floats("a w")[:, :0].reshape([0, 3]))
