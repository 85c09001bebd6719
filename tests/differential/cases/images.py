import paddle
import paddle.nn.functional as F
from paddle.vision import ops
from sketch import PIR, case, json_case, protobuf_case

SPACE = {1: "w", 2: "h w", 3: "d h w"}
LAYOUTS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


def image(t, rank, channels):
    """An input in either layout, and the layout's name."""
    last = t.flag()
    shape = f"n {SPACE[rank]} {channels}" if last else f"n {channels} {SPACE[rank]}"
    return t.floats(shape), LAYOUTS[rank][last]


def padding(t, rank, most):
    return t.pick("SAME", "VALID", t.between(0, most, rank), t.between(0, most, 2 * rank))


@case
def convolutions(t):
    for rank in [1, 2, 2, 2, 2, 3]:
        x, layout = image(t, rank, 6)
        groups = t.pick(1, 2, 6)
        weight = t.weight(12, 6 // groups, *t.between(1, 3, rank))
        stride, dilation = t.between(1, 3, rank), t.between(1, 2, rank)
        convolve = getattr(F, f"conv{rank}d")
        yield convolve(
            x, weight, t.weight(12), stride, padding(t, rank, 2), dilation, groups, layout
        )
    yield F.conv2d(t.floats("n 4 h w"), t.weight(4, 1, 3, 3), padding=1, groups=4)


@case
def transposed_convolutions(t):
    for rank in [1, 2, 2, 2, 2, 3]:
        x, layout = image(t, rank, 4)
        groups, stride = t.pick(1, 2), t.between(1, 3, rank)
        yield getattr(F, f"conv{rank}d_transpose")(
            x,
            t.weight(4, 3, *t.between(1, 4, rank)),
            t.weight(3 * groups),
            stride=stride,
            padding=padding(t, rank, 1) if rank > 1 else 1,
            output_padding=[t.between(0, each - 1) for each in stride],
            dilation=t.between(1, 2, rank),
            groups=groups,
            data_format=layout,
        )
    x = t.floats("n 4 5 6")
    yield F.conv2d_transpose(x, t.weight(4, 1, 4, 4), stride=2, padding=1, groups=4)
    yield F.conv2d_transpose(x, t.weight(4, 2, 3, 3), stride=2, output_size=[12, 13])


@case
def pools(t):
    for rank in [2, 2, 2, 2, 3]:
        x, layout = image(t, rank, 3)
        window = t.between(2, 4, rank), t.between(1, 2, rank), padding(t, rank, 1)
        options = {"data_format": layout, "ceil_mode": window[2] != "VALID" and t.flag()}
        yield getattr(F, f"max_pool{rank}d")(x, *window, **options)
        yield getattr(F, f"avg_pool{rank}d")(x, *window, exclusive=t.flag(), **options)
        yield getattr(F, f"adaptive_avg_pool{rank}d")(x, t.between(1, 5, rank), layout)
    x = t.floats("n 3 w")
    yield F.max_pool1d(x, 3, 2, 1), F.avg_pool1d(x, 2), F.adaptive_avg_pool1d(x, 1)
    yield F.max_pool2d(t.floats("n 2 2 3"), 3, 2)


@case
def pools_with_indices(t):
    for rank in [2, 3]:
        x = t.floats(f"n 2 {SPACE[rank]}")
        window = t.between(2, 3, rank), t.between(1, 3, rank), t.between(0, 1, rank)
        yield getattr(F, f"max_pool{rank}d")(x, *window, return_mask=True)
        yield getattr(F, f"adaptive_max_pool{rank}d")(x, t.between(1, 5, rank), True)
        fixed = t.floats("n 2" + " 6" * rank)
        pooled = getattr(F, f"max_pool{rank}d")(fixed, 2, return_mask=True)
        yield getattr(F, f"max_unpool{rank}d")(*pooled, 2)


@json_case
def power_pool(t):
    yield F.lp_pool2d(t.floats("n 3 h w", 0, 2), t.pick(1.0, 2.0, 2.5), 3, 2, 1)


@case
def patches(t):
    window = t.between(1, 3, 2), t.between(1, 2, 2), t.between(0, 2, 4), t.between(1, 2, 2)
    yield F.unfold(t.floats("n 2 h w"), *window)
    window = window[0], window[1], window[2][:2], window[3]
    yield F.fold(F.unfold(t.floats("2 2 7 8"), *window), [7, 8], *window)
    if not PIR:
        options = {"kernels": [3, 2], "strides": [2, 1], "paddings": [1, 0, 2, 1]}
        yield t.op("im2sequence", {"X": t.floats("n 2 h w")}, **options)


@case
def interpolation(t):
    modes = [("linear", 1), ("nearest", 2), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3)]
    for mode, rank in modes + modes[1:4]:
        x, layout = image(t, rank, 2)
        options = {
            "mode": mode,
            "align_corners": mode != "nearest" and t.flag(),
            "align_mode": t.between(0, 1),
            "data_format": layout.replace("L", "W"),
        }
        yield F.interpolate(x, t.between(1, 17, rank), **options)
        yield F.interpolate(x, scale_factor=t.pick(2, 0.5, 1.7, 0.3), **options)
    x = t.floats("n 2 h w")
    yield F.interpolate(x, paddle.shape(t.floats("w a"))[:2], mode="bilinear")
    yield F.interpolate(x, t.integers("2", 2, 20, "int32"), mode="bilinear", align_corners=True)
    yield F.interpolate(x, [paddle.shape(x)[3] * 2, 5])


@protobuf_case
def first_interpolation(t):
    modes = [("linear", 1), ("nearest", 2), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3)]
    for mode, rank in modes:
        x = t.floats(f"n 2 {SPACE[rank]}")
        options = {"interp_method": mode, "align_corners": t.flag(), "align_mode": t.between(0, 1)}
        yield t.op(f"{mode}_interp", {"X": x}, scale=t.pick(2.0, 1.7), **options)
        yield t.op(f"{mode}_interp", {"X": x}, out_d=3, out_h=9, out_w=14, **options)


@case
def grid_sampling(t):
    for border in ["zeros", "border", "reflection"]:
        for corners in [False, True]:
            x, grid = t.floats("n 3 h w"), t.floats("n a b 2", -2.5, 2.5)
            yield F.grid_sample(x, grid, t.pick("bilinear", "nearest"), border, corners)
    yield F.grid_sample(
        t.floats("n 2 d h w"), t.floats("n a b 2 3", -1.2, 1.2), align_corners=False
    )
    yield F.affine_grid(t.floats("2 2 3"), [2, 1, 4, 5], t.flag())
    yield F.affine_grid(t.floats("2 3 4"), t.given([2, 1, 3, 4, 5], "int32"), t.flag())


@case
def deformable_convolution(t):
    for masked in [False, True]:
        sets, groups = t.pick(1, 2), t.pick(1, 2)
        yield ops.deform_conv2d(
            t.floats("n 4 9 8"),
            t.floats(f"n {12 * sets} 4 8"),
            t.weight(6, 4 // groups, 3, 2),
            stride=[2, 1],
            padding=1,
            dilation=2,
            deformable_groups=sets,
            groups=groups,
            mask=t.floats(f"n {6 * sets} 4 8", 0, 1) if masked else None,
        )


@case
def nan_and_infinity_stay_in_their_windows(t):
    x = t.floats("2 2 6 6")
    x = paddle.where(x > 2.7, paddle.floor(x * 8 % 2) / paddle.zeros_like(x), x)
    yield F.grid_sample(x, t.floats("2 a b 2", -2.5, 2.5), align_corners=False)
    offsets = paddle.floor(t.floats("2 18 6 6")) / 2
    yield ops.deform_conv2d(x, offsets, t.weight(2, 2, 3, 3, low=0.1), padding=1)
    yield F.conv2d_transpose(x, t.weight(2, 3, 3, 3, low=0.1), stride=2, dilation=t.pick(1, 2, 3))


@case
def image_padding(t):
    for mode in ["constant", "reflect", "replicate", "circular"]:
        for rank in [1, 2, 3]:
            x, layout = image(t, rank, 2)
            yield F.pad(x, t.between(0, 3, 2 * rank), mode, 1.5, layout)
    yield F.pad(t.floats("n 2 d h w"), t.integers("6", 0, 3, "int32"), data_format="NCDHW")
    yield F.pad(t.floats("a b w"), t.between(0, 2, 6), value=-2)


@case
def shuffles(t):
    x, layout = image(t, 2, 36)
    larger = F.pixel_shuffle(x, t.pick(2, 3), layout)
    yield larger, F.channel_shuffle(x, 4, layout), F.pixel_unshuffle(t.floats("n 2 6 9"), 3)
    yield F.temporal_shift(t.floats("6 9 h w"), 3, t.pick(0.25, 0.125))
    x = t.floats("n 6 h w")
    yield paddle._C_ops.shuffle_channel(x, 2) if PIR else t.op("shuffle_channel", {"X": x}, group=2)


@case
def normalisation(t):
    for rank in [1, 2, 3]:
        x, layout = image(t, rank, 6)
        gain, bias = t.weight(6), t.weight(6)
        statistics = t.weight(6), t.weight(6, low=0.1)
        yield F.batch_norm(x, *statistics, gain, bias, epsilon=0.001, data_format=layout)
        yield F.instance_norm(t.floats(f"n 6 {SPACE[rank]}"), weight=gain, bias=bias, eps=0.001)
    x, layout = image(t, 2, 6)
    yield paddle.nn.GroupNorm(t.pick(1, 2, 6), 6, 0.001, data_format=layout)(x)
    if PIR:
        statistics = t.weight(6), t.weight(6, low=0.1)
        yield F.batch_norm(x, *statistics, gain, bias, data_format=layout, use_global_stats=False)
    yield F.local_response_norm(t.floats("2 6 4 5"), 3), F.normalize(x, t.pick(1, 2), 1)
    x = t.floats("n a 4 5")
    yield F.layer_norm(x, [4, 5], t.weight(20), t.weight(20)), F.layer_norm(x, 5)
    yield paddle.nn.clip.clip_by_norm(x, t.pick(1.0, 100.0))
    yield paddle.nn.SpectralNorm([3, 4, 2], t.between(0, 1), 2)(t.floats("3 4 2"))


@case
def rarer_normalisation(t):
    x, gain, bias = t.floats("n 6 h w"), t.weight(6), t.weight(6)
    if PIR:
        yield paddle._C_ops.affine_channel(x, gain, bias, "NCHW")
        yield paddle._C_ops.norm(x, 1, 1e-10, True)[0]
        return
    yield t.op("affine_channel", {"X": x, "Scale": gain, "Bias": bias}, data_layout="NCHW")
    yield t.op("norm", {"X": x}, "Out Norm", axis=1)[0]
    yield t.op("lrn", {"X": x}, "Out MidOut", n=3, alpha=0.1)[0]


@case
def synchronised_batch_norm(t):
    t.renamed["batch_norm"] = "sync_batch_norm"
    statistics = t.weight(6), t.weight(6, low=0.1)
    yield F.batch_norm(t.floats("n 6 h w"), *statistics, t.weight(6), t.weight(6))


@protobuf_case
def first_image_padding(t):
    def keep_spatial_paddings(op):
        for attribute in op.attrs:
            if attribute.name == "paddings":
                del attribute.ints[:4]

    t.renamed["pad"], t.revise = "pad2d", keep_spatial_paddings
    yield F.pad(t.floats("n 2 h w"), [0, 0, 0, 0, *t.between(0, 3, 4)], value=2.0)


@case
def windows_outside_the_image(t):
    t.requests = 6
    x = t.floats("n 2 h w")
    for window in [(4, 4, 2), (2, 3, 0), (2, 2, 1), (1, 4, 0), (3, 4, 1)]:
        yield F.max_pool2d(x, *window, ceil_mode=True)
        yield [F.avg_pool2d(x, *window, ceil_mode=True, exclusive=each) for each in [False, True]]


@case
def negative_padding(t):
    x = t.floats("n 2 h w")
    for mode in ["constant", "reflect", "replicate", "circular"]:
        yield F.pad(x, [-2, 3, 4, -3], mode)
    yield F.conv2d(F.pad(x, [-1, 1, 2, -1]), t.weight(3, 2, 3, 3))
    yield F.pad(t.floats("n 2 d h w"), t.integers("6", -2, 3, "int32"), data_format="NCDHW")


@case
def filters_from_inputs(t):
    x = t.floats("n 2 h w")
    yield F.conv2d(x, t.floats("3 2 3 2")), F.conv2d(x, t.floats("3 2 a b"))
    yield F.conv2d_transpose(x, t.floats("2 3 3 2"), stride=2)
    yield ops.deform_conv2d(t.floats("1 2 4 4"), t.floats("1 18 2 2"), t.floats("2 2 3 3"))
