"""Arguments and shapes that take an operator off its usual path."""

import paddle
import paddle.nn.functional as F
from sketch import PIR, RELEASE, case, json_case, protobuf_case


@case
def rare_arguments_of_images(t):
    x = t.floats("n 4 h w")
    yield F.avg_pool2d(x, 3, 2, 1, divisor_override=5), F.interpolate(x, [3, 4], mode="area")
    yield F.avg_pool2d(x, 3, 2, [0, 2, 1, 0], exclusive=False), F.adaptive_max_pool2d(x, 1)
    yield (
        F.avg_pool2d(x, 4, 3, "SAME", ceil_mode=True),
        F.max_pool2d(x, 2, 3, "SAME", ceil_mode=True),
    )
    yield F.max_pool2d(x, 3, 2, 1, return_mask=True, ceil_mode=PIR)
    yield paddle.nn.Conv2D(4, 2, 3, padding=2, padding_mode="circular")(x)
    yield F.interpolate(t.floats("n 2 d h w"), scale_factor=[1.1, 0.6, 2], data_format="NCDHW")
    yield F.interpolate(x, scale_factor=[0.15, 1.05], mode="bilinear", align_corners=True)
    yield F.interpolate(x, scale_factor=[0.15, 1.05], mode="bicubic")
    yield F.conv2d_transpose(x, t.weight(4, 2, 3, 3), stride=2, padding=[2, 0, 3, 1])


@case
def rare_arguments_of_tensors(t):
    x, whole = t.floats("a b w"), t.integers("a w", -3, 4, "int32")
    yield (
        x.cumsum(1, "float64"),
        x.prod(1, dtype="float64"),
        whole.prod(0),
        whole.sum(dtype="int32"),
    )
    yield x.argmax(keepdim=True), x.argsort(1, True), x.logsumexp(), paddle.linalg.norm(x)
    yield whole.clip(-1.5, 2.5), whole**2, paddle.sign(whole), whole.abs(), whole % 3, whole // -2
    yield paddle.full_like(whole, 2.7), paddle.tril(whole, -1), whole.flip([0]).roll([1], [1])
    yield (
        F.hardshrink(t.awkward("h w")),
        F.thresholded_relu(t.given([float("nan"), 1, 2], "float32")),
    )
    scalar = t.floats("")
    yield (
        scalar.cumsum(),
        scalar.argmax(),
        scalar.max(),
        F.log_softmax(scalar),
        scalar.logcumsumexp(),
    )
    yield scalar.tile([2]), scalar.expand([2, 1]), scalar.squeeze(), paddle.stack([scalar, scalar])


@json_case
def rare_arguments_of_paddle_3(t):
    x, whole = t.floats("a b w", 0.5, 1.5), t.integers("a w", 1, 9, "int32")
    yield F.thresholded_relu(x, 1.0, -3.0), x.argsort(1, stable=True)
    yield (
        paddle._C_ops.cumprod(x, 1, True, True),
        paddle._C_ops.logcumsumexp(x, 1, False, False, True),
    )
    yield whole / whole[0], whole * 1.5, whole.sqrt(), whole.sin(), whole.cumprod(1)
    if RELEASE >= (3, 2):
        image = t.floats("n 2 7 9")
        yield F.interpolate(image, scale_factor=1.7, mode="bilinear", recompute_scale_factor=True)


@protobuf_case
def rare_attributes(t):
    x = t.floats("n 2 6 6")
    options = {"ksize": [2, 2], "strides": [2, 2], "paddings": [0, 0]}
    pooled, places = t.op("max_pool2d_with_index", {"X": x}, "Out Mask:int32", **options)
    yield t.op(
        "unpool",
        {"X": pooled, "Indices": places},
        unpooling_type="max",
        output_size=[6, 6],
        **options,
    )
    yield t.op("pool2d", {"X": x}, pooling_type="avg", global_pooling=True, **options)
    yield t.op("reduce_max", {"X": x}, dim=[1], reduce_all=True, keep_dim=True)
    yield t.op(
        "nearest_interp_v2",
        {"X": x},
        interp_method="nearest",
        scale=[1.5, 2.5],
        out_h=3,
        out_w=3,
        align_corners=True,
    )


@protobuf_case
def convolutions_fused_for_onednn(t):
    """Paddle answers with an activation of its own, which is then moved into the convolution."""
    kinds = [
        ("relu", 0),
        ("relu6", 6),
        ("leaky_relu", 0.25),
        ("sigmoid", 0),
        ("swish", 1),
        ("hard_swish", 0),
    ]
    waiting = iter(kinds)

    def fuse(op):
        if op.type in dict(kinds):
            op.type = "assign"
            del op.attrs[:]
        if op.type == "conv2d":
            kind, alpha = next(waiting)
            op.attrs.add(name="fuse_activation", type=2, s=kind)
            op.attrs.add(name="fuse_alpha", type=1, f=alpha)

    t.revise, x = fuse, t.floats("n 2 h w")
    for kind, alpha in kinds:
        options = {"alpha": alpha} if kind == "leaky_relu" else {}
        yield t.op(kind, {"X": F.conv2d(x, t.weight(3, 2, 3, 3))}, **options)


@protobuf_case
def unpooling_without_a_size(t):
    """Early releases had no such attribute."""
    options = {"ksize": [3, 2], "strides": [3, 2], "paddings": [1, 0]}
    x = t.floats("n 2 7 6")
    pooled, places = t.op("max_pool2d_with_index", {"X": x}, "Out Mask:int32", **options)
    inputs = {"X": pooled, "Indices": places}
    yield t.op("unpool", inputs, unpooling_type="max", output_size=[7, 6], **options)

    def drop_size(op):
        if op.type == "unpool":
            op.attrs.remove(next(each for each in op.attrs if each.name == "output_size"))

    t.revise = drop_size


@protobuf_case
def lites_activation_of_a_folded_scale(t):
    yield F.relu6(F.conv2d(t.floats("n 4 h w"), t.weight(3, 4, 3, 3)))

    def fuse(op):
        if op.type == "conv2d":
            op.attrs.add(name="__@kernel_type_attr@__", type=2, s="conv2d/def/4/1/1")
            op.attrs.add(name="scale_activation_type", type=2, s="relu6")
        if op.type == "relu6":
            op.type = "assign"
            del op.attrs[:]

    t.revise = fuse


@protobuf_case
def a_sum_fused_for_onednn(t):
    x, residual = t.floats("n 2 h w"), t.floats("n 3 h w")
    yield F.relu(F.conv2d(x, t.weight(3, 2, 3, 3), padding=1) + residual)

    def fuse(op):
        if op.type in ("elementwise_add", "relu"):
            op.type = "assign"
            del op.attrs[:], op.inputs[1:]
        if op.type == "conv2d":
            slots = {slot.parameter: slot for slot in op.inputs}
            slot = slots.get("ResidualData") or op.inputs.add(parameter="ResidualData")
            slot.arguments.append(residual.name)
            op.attrs.add(name="fuse_residual_connection", type=6, b=True)
            op.attrs.add(name="fuse_activation", type=2, s="relu")

    t.revise = fuse
