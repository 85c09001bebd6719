import paddle
from sketch import json_case, protobuf_case


@protobuf_case
def fake_quantisation(t):
    x, scale = t.floats("3 4 5"), t.weight(1, low=1, high=3)
    options = {"bit_length": t.pick(4, 8), "is_test": True}
    for stem in ["fake_quantize", "fake_quantize_dequantize"]:
        yield t.op(f"{stem}_abs_max", {"X": x}, "Out OutScale", **options)
        yield t.op(
            f"{stem}_moving_average_abs_max", {"X": x, "InScale": scale}, "Out OutScale", **options
        )[0]
    kind = "fake_channel_wise_quantize_dequantize_abs_max"
    yield t.op(kind, {"X": x}, "Out OutScale", quant_axis=t.between(0, 1))
    trained = {"OutScale": t.weight(3, low=1, high=3)}
    yield t.op("fake_channel_wise_quantize_abs_max", {"X": x}, overwrites=trained)
    inputs = {"X": x, "InScale": scale}
    yield t.op("fake_quantize_range_abs_max", inputs, "Out OutScale", **options)[0]
    yield t.op("moving_average_abs_max_scale", {"X": x}, "Out OutScale", is_test=True)[0]
    yield t.op("fake_dequantize_max_abs", {"X": x, "Scale": scale}, max_range=127.0)
    yield t.op(
        "dequantize_abs_max",
        {"X": t.integers("a", -99, 99, "int8"), "Scale": scale},
        max_range=127.0,
    )
    kind = "fake_channel_wise_dequantize_max_abs"
    yield t.op(kind, {"X": x, "Scales": [t.weight(4)]}, quant_bits=[8], quant_axis=1)
    yield t.op(kind, {"X": x, "Scales": [t.weight(4), scale]}, quant_bits=[8, 4])


@protobuf_case
def linear_quantisation(t):
    x = t.floats("3 4 5")
    for axis, count in [(-1, 1), (0, 3), (1, 4)]:
        inputs = {"Scale": t.weight(count, low=1, high=3), "ZeroPoint": paddle.zeros([count])}
        q = t.op(
            "quantize_linear", inputs | {"X": x}, "Y", quant_axis=axis, round_type=t.between(0, 1)
        )
        yield q, t.op("dequantize_linear", inputs | {"X": q}, "Y", quant_axis=axis)
    inputs = {"Scale": paddle.full([1], 127.0), "ZeroPoint": paddle.zeros([1])}
    halves = t.given([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 126.5, -200], "float32")
    for rounding in [0, 1]:
        yield t.op(
            "quantize_linear", inputs | {"X": halves}, "Y", quant_axis=-1, round_type=rounding
        )


@json_case
def quantisation(t):
    ops, x, scale = paddle._C_ops, t.floats("3 4 5"), t.weight(1, low=1, high=3)
    rounding = t.between(0, 1)
    yield (
        ops.fake_quantize_abs_max(x, 8, rounding),
        ops.fake_quantize_dequantize_abs_max(x, 4, rounding)[0],
    )
    yield ops.fake_channel_wise_quantize_abs_max(x, 8, rounding, 1, False)
    yield ops.fake_channel_wise_quantize_dequantize_abs_max(x, 8, rounding, 0)
    states = t.weight(1), t.weight(1)
    yield ops.fake_quantize_dequantize_moving_average_abs_max(
        x, scale, *states, 0.9, 8, True, rounding
    )[0]
    yield ops.fake_dequantize_max_abs(x, scale, 127.0)
    yield ops.fake_channel_wise_dequantize_max_abs(x, [t.weight(4)], [8], 1, 1)
    for axis, count in [(-1, 1), (1, 4)]:
        rest = (
            t.weight(count, low=1, high=3),
            paddle.zeros([count]),
            *states,
            axis,
            8,
            -128,
            127,
            rounding,
            True,
            False,
        )
        q = ops.quantize_linear(x, *rest)[0]
        # Paddle 3.2 runs dequantize_linear with the kernel that quantises: it can only observe.
        yield q, ops.dequantize_linear(q, *rest[:-1], True)[0]
