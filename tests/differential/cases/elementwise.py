import paddle
import paddle.nn.functional as F
from sketch import PIR, RELEASE, case, json_case, protobuf_case


def functions_of(module, names):
    return [getattr(module, name) for name in names.split()]


@case
def activations(t):
    x = t.floats(t.pick("n 5 w", "a b"), -8, 8)
    for function in functions_of(
        F, "relu relu6 sigmoid tanh silu swish hardswish mish log_sigmoid softsign"
    ):
        yield function(x)
    yield F.tanhshrink(x), F.gelu(x), F.gelu(x, True), F.hardsigmoid(x, 0.3, 0.4)
    yield F.leaky_relu(x, 1.7), F.elu(x, 0.6), F.celu(x, 1.3), F.selu(x), F.softplus(x, 2, 5)
    yield F.hardtanh(x, -0.3, 2), F.softshrink(x, 0.7), F.hardshrink(x, 1.1)
    yield F.thresholded_relu(x, 0.8), paddle.stanh(x, 0.5, 2), F.rrelu(x, 0.1, 0.3, False)
    for mode in ["upscale_in_train", "downscale_in_infer"]:
        yield F.dropout(x, 0.3, training=False, mode=mode)


@case
def activations_along_axes(t):
    x = t.floats("n 6 h 4")
    for axis in range(-1, 3):
        yield F.softmax(x, axis), F.log_softmax(x, axis)
    yield F.softmax(t.floats("")), F.maxout(x, 3, 1), F.maxout(x, 2, -1), F.glu(x, 1)
    yield F.prelu(x, t.weight(1)), F.prelu(x, t.weight(6)), F.prelu(x, t.weight(4), "NHWC")


@protobuf_case
def activations_with_old_attributes(t):
    x = t.floats("n 3 4 5", -8, 8)
    yield t.op("prelu", {"X": x, "Alpha": t.weight(1, 3, 4, 5)}, mode="element")
    yield t.op("dropout_nd", {"X": x}, "Out Mask:uint8", is_test=True, dropout_prob=0.2)[0]
    yield t.op("leaky_relu", {"X": x}), t.op("hard_sigmoid", {"X": x})


@case
def functions(t):
    x, positive, unit = t.floats("n w"), t.floats("n w", 0.01, 9), t.floats("n w", -0.99, 0.99)
    for function in functions_of(
        paddle, "abs square exp expm1 erf sin cos atan sinh cosh asinh reciprocal"
    ):
        yield function(x)
    for function in functions_of(paddle, "sqrt rsqrt log log2 log10 log1p lgamma"):
        yield function(positive)
    yield paddle.tan(unit), paddle.asin(unit), paddle.acos(unit), paddle.atanh(unit)
    yield paddle.acosh(positive + 1), paddle.logit(unit, 0.01)
    yield [paddle.pow(positive, power) for power in [1, 2, 3, 0.5, -1.3]]
    yield paddle.pow(t.integers("a", -5, 5), 4), paddle.exp(t.floats("a", dtype="float64"))


@case
def ties_infinities_and_nan(t):
    x, y = t.awkward("h w"), t.awkward("h w")
    for function in functions_of(
        paddle, "round ceil floor trunc isnan isinf isfinite abs exp tanh"
    ):
        yield function(x)
    for function in functions_of(
        paddle, "add multiply divide fmax fmin equal not_equal less_than greater_equal"
    ):
        yield function(x, y)
    yield paddle.atan2(x, y), paddle.clip(x, -1, 2), F.sigmoid(x)
    yield paddle.full_like(x, float("-inf")), paddle.full([2], float("nan"))


@case
def arithmetic(t):
    x = t.floats("n a 1 w")
    for y in [t.floats("b w", 0.5, 3), t.floats("", -3, -0.5), t.floats("n 1 b 1", -3, -0.5)]:
        yield x + y, y - x, x * y, x / y, x % y, paddle.maximum(x, y), paddle.minimum(y, x)
        yield paddle.pow(paddle.abs(y), x), x <= y, x > y, paddle.heaviside(paddle.round(x), y)
        yield paddle.lerp(x, y, 0.3), paddle.where(x > 0, x, y)
    yield paddle.add_n([x, x * 2, x]), paddle.sign(paddle.round(x))
    yield paddle.scale(x, 2.5, -1), paddle.scale(x, 2.5, -1, False), paddle.scale(x, t.floats("1"))
    yield paddle.clip(x, t.floats("1", -2, 0), t.floats("1", 0, 2)), paddle.clip(x, max=0.5)


@case
def integers(t):
    x = t.integers("a w", -(2**40), 2**40)
    for y in [t.integers("w", 1, 1000), t.integers("w", -1000, -1)]:
        yield x + y, x * y, x // y, x % y, paddle.maximum(x, y), x & y, x | y, x ^ y, ~x
    yield x + paddle.full([1], 2**24 + 1, "int64"), paddle.clip(x, -5, 2**24), paddle.abs(x)
    small = t.integers("a w", -9, 9, "int32")
    yield paddle.scale(small, 2.5, 0.5)
    increment = paddle._C_ops.increment_ if PIR else paddle.increment
    yield increment(paddle.assign(t.given([7])), 2)
    yield paddle.divide(small, paddle.full([1], 2, "int32"))


@case
def logic(t):
    p, q, x = t.flags("a w"), t.flags("w"), paddle.round(t.floats("a w"))
    yield paddle.logical_and(p, q), paddle.logical_or(p, q), paddle.logical_xor(p, q), ~p
    yield paddle.logical_not(p), paddle.logical_and(x, x - 1), paddle.masked_fill(x, p, 7.0)
    near = x + t.floats("a w", -0.1, 0.1)
    yield paddle.isclose(x, near, 0.03, 0.01), paddle.allclose(x, near, 0.0, 0.2)
    yield paddle.equal_all(x, near), paddle.equal_all(x, x + 0), paddle.equal_all(x, x[1:])


@case
def casts(t):
    x = t.floats("a w", 0, 100)
    for dtype in ["bool", "uint8", "int32", "int64", "float64"]:
        yield x.astype(dtype).astype("float32")
    yield (
        (-x).astype("int32"),
        (paddle.round(x) / 8).astype("float16"),
        t.flags("a").astype("int64"),
    )


@protobuf_case
def operands_placed_by_axis(t):
    x = t.floats("n 3 h 4")
    for kind in ["add", "sub", "mul", "div", "max"]:
        shape, axis = t.pick(("3", 1), ("3 h", 1), ("n", 0), ("h 1", 2))
        y = t.floats(shape, 1, 2)
        yield t.op(f"elementwise_{kind}", {"X": x, "Y": y}, axis=axis)
        yield t.op(f"elementwise_{kind}", {"X": y, "Y": x + 4}, axis=axis)


@json_case
def functions_of_paddle_3(t):
    x, y = t.floats("a 6"), t.floats("a 6")
    yield paddle.round(x, 1), paddle.round(x * 100, -1)
    if RELEASE >= (3, 2):
        yield paddle._C_ops.rint(x)
    yield paddle.copysign(x, y), paddle.gammaln(paddle.abs(x))
    yield paddle._C_ops.swiglu(x, y), paddle._C_ops.swiglu(x, None)


@case
def empty_tensors(t):
    x, y = t.floats("a w")[:0], t.floats("a w")
    yield x + 1, F.relu(x), paddle.concat([x, y]), paddle.shape(x), paddle.is_empty(x)
    if PIR:
        yield x.sum(0), paddle.matmul(x, y, transpose_y=True), x.transpose([1, 0])


@case
def floor_division_of_floats(t):
    inf = float("inf")
    x = t.given([1, 6, -7.5, 0.3, 3, 1, -1, 9, -1, 1, 0, inf, -4], "float32")
    y = t.given([0.1, 0.2, 2, 0.1, 0.3, inf, inf, 0.3, 0.1, 0, 0, 2, 2], "float32")
    yield x // y, -x // y, t.floats("a w") // t.floats("w", 0.1, 1)
