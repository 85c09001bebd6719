"""Fused layers. Paddle runs them on GPUs only, so its plain operators give the expected results."""

import numpy as np
import paddle
import paddle.nn.functional as F
from sketch import PIR, RELEASE, case, json_case


def layer_norm(x, gain, bias, epsilon=1e-5):
    return F.layer_norm(x, x.shape[-1], gain, bias, epsilon)


def rms_norm(x, gain, epsilon=1e-5):
    return x * paddle.rsqrt((x * x).mean(-1, keepdim=True) + epsilon) * gain


def causal_mask(size):
    return paddle.assign(np.triu(np.full((size, size), -1e9, "float32"), 1))


def attend(q, k, v, bias=0, scale=None):
    """The operands and the result are [batch, positions, heads, width]."""
    q, k, v = (x.transpose([0, 2, 1, 3]) for x in (q, k, v))
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = paddle.matmul(q, k, transpose_y=True) * (scale or q.shape[-1] ** -0.5)
    return paddle.matmul(F.softmax(scores + bias), v).transpose([0, 2, 1, 3])


@case
def fused_linear_layers(t):
    x, y, weight, bias = t.floats("n a 6"), t.floats("n a 6"), t.floats("6 6"), t.floats("6")
    expected = F.relu(paddle.matmul(x, weight, transpose_y=True) + bias)
    inputs, options = {"X": x, "Y": weight, "Bias": bias}, {"trans_y": True, "activation": "relu"}
    yield t.gpu_only("fused_gemm_epilogue", inputs, {"Out": expected}, **options)
    gate, value = paddle.split(x + bias, 2, -1)
    for name, expected in [("gelu", F.gelu(x + bias)), ("swiglu", F.silu(gate) * value)]:
        yield t.gpu_only(
            "fused_bias_act", {"x": x, "bias": bias}, {"out": expected}, act_method=name
        )
    options = {"p": 0.25, "is_test": True, "mode": "downgrade_in_infer"}
    yield t.gpu_only("fused_dropout_add", {"x": x, "y": y}, {"out": x * 0.75 + y}, **options)


@case
def fused_norms(t):
    x, residual = t.floats("n a 6"), t.floats("n a 6")
    gain, shift, bias = t.floats("6"), t.floats("6"), t.floats("6")
    inputs = {"x": x, "bias": bias, "residual": residual, "norm_weight": gain, "norm_bias": shift}
    options = {"epsilon": 1e-3, "begin_norm_axis": 2, "quant_scale": -1.0}
    for kind in ["rms_norm", "fused_rms_norm_quant"][: 1 + PIR]:
        total = x + residual + bias
        outputs = {"out": rms_norm(total, gain, 1e-3) + shift, "residual_out": total}
        yield t.gpu_only(kind, inputs, outputs, **options)
    total = x + residual / 2 + bias
    outputs = {"out": layer_norm(total, gain, shift, 1e-3), "residual_out": total}
    yield t.gpu_only(
        "fused_bias_residual_layernorm", inputs, outputs, residual_alpha=0.5, **options
    )
    yield t.gpu_only(
        "fused_bias_dropout_residual_layer_norm",
        {"X": x, "Residual": residual, "Bias": bias, "LnScale": gain, "LnBias": shift},
        {"Y": layer_norm((x + bias) * 0.5 + residual, gain, shift)},
        is_test=True,
    )
    if PIR:
        inputs = {"x": x, "scale": gain}
        yield t.gpu_only("rms_norm", inputs, {"y": rms_norm(x, gain)}, normalized_shape=[6])
        for kind in ["fused_rms_norm_ext", "fast_rms_norm"]:
            yield t.gpu_only(kind, inputs, {"y": rms_norm(x, gain, 0.1)}, epsilon=0.1)
        yield t.gpu_only("fast_ln", inputs | {"bias": shift}, {"y": layer_norm(x, gain, shift)})


@case
def fused_feed_forward(t):
    x, up, up_bias, down = t.floats("n a 6"), t.floats("6 8"), t.floats("8"), t.floats("8 6")
    gain, shift, bias = t.floats("6"), t.floats("6"), t.floats("6")
    inputs = {"X": x, "Dropout1Seed": None, "Dropout2Seed": None, "Linear1Weight": up}
    inputs |= {"Linear1Bias": up_bias, "Linear2Weight": down, "Linear2Bias": bias}
    inputs |= {"Ln1Scale": gain, "Ln1Bias": shift, "Ln2Scale": shift, "Ln2Bias": gain}
    options = {f"dropout{i}_implementation": "upscale_in_train" for i in "12"}
    options |= {"act_method": "gelu", "is_test": True}
    for first in [False, True]:
        y = x + F.gelu((layer_norm(x, gain, shift) if first else x) @ up + up_bias) @ down + bias
        outputs = {"Out": y if first else layer_norm(y, shift, gain)}
        yield t.gpu_only("fused_feedforward", inputs, outputs, pre_layer_norm=first, **options)


@case
def fused_attention(t):
    x, mask, out = t.floats("2 5 6"), t.floats("2 2 5 5"), t.floats("6 6")
    gain, shift, bias = t.floats("6"), t.floats("6"), t.floats("6")
    qkv, qkv_bias = t.floats("3 2 3 6", -1, 1), t.floats("3 2 3")
    inputs = {"X": x, "LnScale": gain, "LnBias": shift, "QKVW": qkv, "QKVBias": qkv_bias}
    inputs |= {"CacheKV": None, "SrcMask": mask, "OutLinearW": out, "OutLinearBias": bias}
    inputs |= {"Ln2Scale": shift, "Ln2Bias": gain}
    options = {"attn_dropout_rate": 0.0, "dropout_rate": 0.0, "is_test": True}
    for first in [False, True]:
        normed = layer_norm(x, gain, shift) if first else x
        heads = (normed @ qkv.reshape([18, 6]).T).reshape([2, 5, 3, 2, 3]) + qkv_bias
        y = x + attend(*heads.unbind(2), mask).reshape([2, 5, 6]) @ out + bias
        # The results before the last are kept for training.
        outputs = dict.fromkeys(range(19)) | {"Y": y if first else layer_norm(y, shift, gain)}
        yield t.gpu_only("fused_attention", inputs, outputs, pre_layer_norm=first, **options)
    scores = t.floats("2 2 5 5")
    outputs = {"Out": F.softmax(scores + mask)}
    yield t.gpu_only("fused_softmax_mask", {"X": scores, "Mask": mask}, outputs)
    unread = np.triu(np.full((5, 5), np.nan), 1)
    scores = t.given(t.random.uniform(-3, 3, (2, 2, 5, 5)) + unread, "float32")
    outputs = {"Out": F.softmax(paddle.tril(scores) + causal_mask(5))}
    yield t.gpu_only("fused_softmax_mask_upper_triangle", {"X": scores}, outputs)


@case
def flash_attention(t):
    q, k, v, mask = (
        t.floats("n 6 4 8"),
        t.floats("n 6 2 8"),
        t.floats("n 6 2 8"),
        t.floats("n 1 6 6"),
    )
    inputs = {"q": q, "k": k, "v": v}
    masked = inputs | {"fixed_seed_offset": None, "attn_mask": mask}
    yield t.gpu_only(
        "flash_attn", masked, {"out": attend(q, k, v, mask)}, dropout=0.1, is_test=True
    )
    yield t.gpu_only("flash_attn", inputs, {"out": attend(q, k, v, causal_mask(6))}, causal=True)
    yield t.gpu_only(
        "memory_efficient_attention",
        {"query": q, "key": k, "value": v, "bias": mask},
        {"output": attend(q, k, v, mask + causal_mask(6), 0.2)},
        causal=True,
        scale=0.2,
    )
    yield t.gpu_only(
        "memory_efficient_attention",
        {"query": q, "key": k, "value": v},
        {"output": attend(q, k, v)},
        scale=-1.0,
    )

    inputs = {name: t.floats("6 2 8") for name in "qkv"}
    apart = paddle.assign(np.float32(np.not_equal.outer(*[np.arange(6) < 2] * 2) * -1e9))
    expected = attend(*(x.unsqueeze(0) for x in inputs.values()), apart + causal_mask(6), 0.3)[0]
    offsets = t.given([0, 2, 6], "int32")
    inputs |= {"cu_seqlens_q": offsets, "cu_seqlens_k": offsets}
    yield t.gpu_only("flash_attn_unpadded", inputs, {"out": expected}, causal=True, scale=0.3)
    yield offsets + 0


@json_case
def other_forms_of_attention(t):
    packed = t.floats("2 6 3 2 8")
    q, k, v = packed.unbind(2)
    # Before 3.3, the causal form has an operator that only GPUs run.
    for causal in [False, RELEASE >= (3, 3)]:
        yield F.scaled_dot_product_attention(q, k, v, None, is_causal=causal, training=False)
    yield t.gpu_only("flash_attn_qkvpacked", {"qkv": packed}, {"out": attend(q, k, v)})
    grouped = t.floats("2 6 5 2 8")
    expected = attend(grouped[:, :, :3].flatten(2, 3), grouped[:, :, 3], grouped[:, :, 4])
    yield t.gpu_only("flash_attn_qkvpacked", {"qkv": grouped}, {"out": expected})


@case
def rotary_embeddings(t):
    q, k = t.floats("2 5 3 8"), t.floats("2 5 3 8")
    sin, cos, ids = t.floats("1 5 1 8"), t.floats("1 5 1 8"), t.integers("2 5", 0, 5)
    kind = "fused_rotary_position_embedding"

    angles = paddle.assign(
        np.float32(np.arange(5)[:, None, None] / 10000 ** (np.arange(8) // 2 / 4))
    )
    outputs = {}
    for name, x in [("out_q", q), ("out_k", k)]:
        turned = paddle.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
        outputs[name] = x * angles.cos() + turned * angles.sin()
    yield t.gpu_only(kind, {"q": q, "k": k}, outputs)

    sines, cosines = (x[0].gather(ids.flatten()).reshape([2, 5, 1, 8]) for x in (sin, cos))
    outputs = {"out_q": q * cosines + paddle.concat([-q[..., 4:], q[..., :4]], -1) * sines}
    inputs = {"q": q, "k": None, "v": None, "sin": sin, "cos": cos, "position_ids": ids}
    yield t.gpu_only(kind, inputs, outputs, use_neox_rotary_style=False)
