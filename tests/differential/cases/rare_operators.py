"""Statistics, searches, special functions, segments, and rarer ways to rearrange a tensor."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops, geometric
from sketch import PIR, case, json_case, protobuf_case


def with_nans(t, shape):
    x = t.floats(shape)
    return paddle.where(t.flags(shape), x, paddle.full_like(x, np.nan))


@case
def modes_and_medians(t):
    x = t.integers("a d b", 0, 3)
    yield paddle.mode(x), paddle.mode(x.astype("float32"), 1, True)
    holed = with_nans(t, "a d b")
    yield paddle.nanmedian(holed), paddle.nanmedian(holed, 2, True), paddle.nanmedian(holed, [0, 2])
    if PIR:
        yield paddle.nanmedian(holed, 1, mode="min")


@case
def histograms(t):
    x = t.floats("h w")
    yield paddle.histogram(x, 7), paddle.histogram(x, 5, -2, 1), paddle.histogram(x * 0, 3)
    yield paddle.histogram(t.integers("h w", 0, 9), 4, 1, 7), paddle.renorm(x, 3.0, 1, 4.0)
    if PIR:
        yield (
            paddle.histogram(x, 4, -2.5, 2.5, x.abs(), t.flag()),
            paddle.histogram(x, density=True),
        )
        yield paddle.reduce_as(t.floats("2 3 4"), t.floats("3 1"))


@case
def unique_slices(t):
    x = t.integers("h 2 2", 0, 2)
    yield paddle.unique(x, True, True, True, axis=0), paddle.unique(x[:, 0].T, axis=1)
    yield paddle.unique_consecutive(x[:, 0], True, True, axis=0)


@protobuf_case
def unique_in_order(t):
    yield t.op("unique", {"X": t.integers("h", 0, 5)}, "Out:int64 Index:int32", dtype=2)


@case
def searches(t):
    edges, values = t.integers("n d", 0, 6).sort(), t.integers("n h", -1, 8)
    for right in [False, True]:
        yield paddle.searchsorted(edges, values, t.flag(), right)
        yield paddle.bucketize(t.awkward("a b"), t.given([-1, 0, 0.5, 0.5], "float32"), right=right)
    if PIR:
        yield paddle.isin(t.integers("8 9", 0, 90), t.integers("40", 0, 90))


@case
def special_functions(t):
    x, positive = t.floats("a h", -9, 9), t.floats("a h", 0.3, 9)
    yield paddle.erfinv(t.floats("h", -1, 1)), paddle.erfinv(t.given([-1, 1e-9, 1], "float32"))
    yield paddle.digamma(positive), paddle.polygamma(positive, 1), paddle.polygamma(positive, 3)
    yield paddle.i0(x), paddle.i0e(x), paddle.i1(x), paddle.i1e(x)
    yield (paddle.nextafter(x, positive) - x) * 1e7, paddle.logspace(-1, 2, 5, 3.0)
    if PIR:
        yield paddle.gammaincc(positive, x.abs())


@json_case
def shifts(t):
    for dtype, width in [("int64", 64), ("int32", 32)]:
        x, count = t.integers("h w", -999, 999, dtype), t.integers("h w", 0, width, dtype)
        for arithmetic in [True, False]:
            yield paddle.bitwise_left_shift(x, count, arithmetic)
            yield paddle.bitwise_right_shift(x, count, arithmetic)


@json_case
def operators_of_gpu_builds(t):
    if not hasattr(_C_ops, "linear_v2"):
        return
    x, weight, bias = t.floats("n a 4"), t.weight(4, 4), t.weight(4)
    yield [_C_ops.linear_v2(x, weight, bias, transposed) for transposed in [False, True]]
    for axes, correction in [([], 1), ([1], 0), ([0, -1], 1.5)]:
        yield _C_ops.var(x, axes, t.flag(), True, correction)
        yield _C_ops.std(x, axes, t.flag(), True, correction)
        yield _C_ops.nansum(with_nans(t, "n a 4"), axes, None, t.flag())
    yield _C_ops.trunc_divide(x, t.floats("4", 0.2, 1))
    yield _C_ops.trunc_divide(t.integers("h", -20, 20), t.integers("h", 1, 5))
    yield paddle.range(1, 7, 2), paddle.range(0.5, -1.2, -0.5)
    for name in ["max", "min"]:
        outputs = {"values": getattr(x, name)(1), "indices": getattr(x, f"arg{name}")(1)}
        yield t.gpu_only(f"{name}_with_index", {"x": x}, outputs, dim=1, keepdim=False)
    for convolve, spatial in [(F.conv2d, 2), (F.conv3d, 3)]:
        image, filters = t.floats("n 4" + " d" * spatial), t.weight(4, 1, *[3] * spatial)
        inputs = {"input": image, "filter": filters, "bias": t.floats("4")}
        outputs = {"out": convolve(*inputs.values(), padding=1, groups=4)}
        options = {"paddings": [1] * spatial, "groups": 4}
        yield t.gpu_only(f"depthwise_conv{spatial}d_bias", inputs, outputs, **options)


@case
def segments_and_graphs(t):
    x, ids = t.floats("6 a"), t.given([0, 0, 1, 3, 3, 3])
    sources, targets, edges = t.integers("h", 0, 6), t.integers("h", 0, 5), t.floats("h 1")
    for kind in ["sum", "mean", "max", "min"]:
        yield getattr(geometric, f"segment_{kind}")(x, ids)
        yield geometric.send_u_recv(x, sources, targets, kind, t.pick(None, 8))
        yield geometric.send_ue_recv(x, edges, sources, targets, t.pick("add", "mul"), kind)
    yield geometric.send_uv(x, t.floats("5 a"), sources, targets, t.pick("sub", "mul"))


@case
def diagonals_and_triangles(t):
    yield paddle.tril_indices(4, 3, -1), paddle.triu_indices(3, 5, 1, "int32")
    yield paddle.shard_index(t.integers("h 1", 0, 20), 20, 3, 1, -5)
    x, tall, line = t.floats("2 3 4"), t.floats("9 3"), t.floats("2 3")
    if PIR:
        yield _C_ops.fill_diagonal_tensor(x, line, 1, 1, 2)
    else:
        yield t.op("fill_diagonal_tensor", {"X": x, "Y": line}, offset=1, dim1=1, dim2=2)
    for filled, offset, wrap in [(tall, 0, False), (tall, 1, True), (t.floats("3 3 3"), 0, True)]:
        if PIR:
            yield _C_ops.fill_diagonal(filled, 7.0, offset, wrap)
        else:
            yield t.op("fill_diagonal", {"X": filled}, value=7.0, offset=offset, wrap=wrap)


@protobuf_case
def columns_of_recommenders(t):
    parts = [t.floats("a 5", 0, 9), t.floats("a 5")]
    yield t.op("partial_concat", {"X": parts}, start_index=1, length=t.pick(2, -1))
    yield t.op("partial_sum", {"X": parts}, start_index=1, length=t.pick(2, -1))
    for uses in [False, True]:
        yield t.op("cvm", {"X": parts[0], "CVM": t.floats("a 2")}, "Y", use_cvm=uses)


@json_case
def views(t):
    x = t.floats("4 6")
    windows = paddle.stack([x[:, start : start + 3] for start in [0, 2]], 1)
    yield t.gpu_only("tensor_unfold", {"x": x}, {"out": windows}, axis=1, size=3, step=2)
    options = {"dims": [3, 2], "stride": [6, 2], "offset": 4}
    yield t.gpu_only("as_strided", {"x": x}, {"out": x[:3, 1:4:2]}, **options)


@case
def wide_pools(t):
    line, image = t.floats("n 2 900"), t.floats("1 2 150 d")
    yield F.max_pool1d(line, 201, 1, 100), F.max_pool1d(line, 256, 3, ceil_mode=True)
    yield F.max_pool2d(
        t.integers("2 2 40 41", 0, 900).astype("float32"), 21, 2, 5, return_mask=True
    )
    for exclusive in [False, True]:
        yield F.avg_pool1d(line, 331, 2, 90, exclusive, ceil_mode=t.flag())
        yield F.avg_pool2d(image, (77, 3), (1, 2), (20, 1), exclusive=exclusive)


@json_case
def antialiasing(t):
    if not hasattr(_C_ops, "interp_antialias"):
        return
    x = t.floats("n 2 h w")
    for mode in ["bilinear", "bicubic"]:
        options = {"mode": mode, "antialias": True}
        yield F.interpolate(x, [3, 17], **options), F.interpolate(x, [1, 5], **options)
        yield F.interpolate(x, [4, 15], align_corners=True, **options)
        yield F.interpolate(x, scale_factor=[0.4, 1.3], **options)


@case
def rotated_and_degenerate_boxes(t):
    def quadrilaterals(extents, _):
        count = (*extents[:-1], 1)
        angles = t.random.uniform(0, 7, count) + np.arange(4) * t.pick(1.57, -1.57)
        # One short radius in four makes some of them concave.
        radii = t.random.uniform(4, 9, (*extents[:-1], 4)) * [1, 1, 1, t.pick(1, -0.2)]
        corners = np.stack([np.cos(angles), np.sin(angles)], -1) * radii[..., None]
        return (corners + t.random.uniform(0, 20, (*count, 2))).reshape(extents)

    boxes, scores = t.input("n 40 8", "float32", quadrilaterals), t.floats("n 2 40", 0, 1)
    if PIR:
        yield _C_ops.multiclass_nms3(boxes, scores, None, 0.1, 30, 25, 0.2, False, 1.0, -1)
    else:
        limits = {"nms_top_k": 30, "keep_top_k": 25, "score_threshold": 0.1, "nms_threshold": 0.2}
        inputs, results = {"BBoxes": boxes, "Scores": scores}, "Out Index:int32 NmsRoisNum:int32"
        yield t.op("multiclass_nms3", inputs, results, background_label=-1, **limits)
    yield paddle.vision.ops.nms(t.integers("30 4", 0, 3).astype("float32"), 0.3)


@json_case
def fractional_pools(t):
    for size in [None, 2]:
        yield F.fractional_max_pool2d(t.floats("n 2 11 9"), [4, 5], size, 0.3, return_mask=True)
        yield F.fractional_max_pool3d(t.floats("n 2 7 8 9"), 3, size, 0.8)


@case
def position_sensitive_pool(t):
    x, boxes, counts = t.floats("2 12 h w"), t.boxes("5 4", 26), t.given([2, 3], "int32")
    if PIR:
        yield paddle.vision.ops.psroi_pool(x, boxes, counts, (2, 3), 0.5)
    else:
        options = {
            "pooled_height": 2,
            "pooled_width": 3,
            "output_channels": 2,
            "spatial_scale": 0.5,
        }
        yield t.op("psroi_pool", {"X": x, "ROIs": boxes, "RoisNum": counts}, **options)


@json_case
def medians_of_no_data_values(t):
    lowest = float(np.finfo("float32").min)
    x = t.given([[lowest, 1, lowest], [3, 1, 2]], "float32")
    yield paddle.median(x, 1), paddle.nanmedian(x, 1)
