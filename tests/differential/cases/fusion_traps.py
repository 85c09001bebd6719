"""Patterns that the passes rewrite, each with something that must stop or change the rewrite."""

import paddle
import paddle.nn.functional as F
from sketch import case


def batch_norm(t, x, channels):
    statistics = t.weight(channels), t.weight(channels, low=0.1)
    return F.batch_norm(x, *statistics, t.weight(channels), t.weight(channels))


@case
def intermediates_that_are_outputs(t):
    convolved = F.conv2d(t.floats("n 8 h w"), t.weight(8, 8, 3, 3), t.weight(8), padding=1)
    normalised = batch_norm(t, convolved, 8)
    activated = F.hardswish(normalised)
    yield t.pick(convolved, normalised), activated, activated * 2 + 1


@case
def shared_weights(t):
    x, weight, matrix = t.floats("n 8 h w"), t.weight(8, 8, 1, 1), t.weight(8, 8)
    yield batch_norm(t, F.conv2d(x, weight), 8), F.conv2d(x * 3 + 1, weight, padding=1)
    rows = t.floats("a 8")
    yield (rows @ matrix * 2) @ matrix, paddle.matmul(rows, matrix, transpose_y=True), matrix + 0


@case
def broadcast_residuals(t):
    y = F.conv2d(t.floats("n 4 h w"), t.weight(6, 4, 1, 1))
    for shape in ["n 6 1 1", "1 1 h w", "w", "a n 6 h w"]:
        yield F.relu(t.floats(shape) - y)
    pooled = F.conv2d(F.adaptive_avg_pool2d(y, 1), t.weight(6, 6, 1, 1))
    yield pooled + y, y * F.sigmoid(pooled)


@case
def attention(t):
    x = t.floats("n d 16", -1, 1)
    q, k, v = ((x @ t.weight(16, 16)).reshape([0, 0, 2, 8]).transpose([0, 2, 1, 3]) for _ in "qkv")
    scores = paddle.matmul(q, k, transpose_y=True) * 0.3
    for mask in ["n 1 1 d", "d d"]:
        weights = F.softmax(scores + t.floats(mask))
        yield (weights @ v).transpose([0, 2, 1, 3]).flatten(2)
    yield weights, F.softmax(scores, 2) @ v


@case
def slices_after_layers(t):
    y = F.gelu(t.floats("n d 8") @ t.weight(8, 8))
    yield F.layer_norm(y, 8)[:, 0], F.softmax(y, 1)[:, 0], F.layer_norm(y, 8)[..., 1:3]


@case
def upsampling_before_convolution(t):
    x = t.floats("n 8 a b")
    larger = F.interpolate(x, scale_factor=t.pick(2, 3, 1.5))
    yield F.conv2d(larger, t.weight(8, 8, 3, 3), padding=t.between(0, 2))
    yield F.conv2d(F.pad(x, [1, 0, 2, 1], value=t.pick(0.0, 1.0)), t.weight(8, 8, 3, 3))
