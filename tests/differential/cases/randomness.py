"""Random operators: exactly where they have their own seed, and otherwise by their statistics."""

import math

import numpy as np
import paddle
import paddle.nn.functional as F
from sketch import case, json_case, protobuf_case

COUNT = 40_000


def near(statistic, expected, tolerance):
    """Zero if all is well. Otherwise it is the random statistic, on which no two engines agree."""
    statistic = statistic.astype("float64")
    error = paddle.abs(statistic - paddle.assign(np.float64(expected)))
    return paddle.where(error < tolerance, paddle.zeros_like(error), statistic * 1e3 % 1 + 1)


def moments(draws, mean, variance):
    """The bounds are six standard errors or more."""
    scores = (draws.astype("float64").flatten() - mean) / math.sqrt(variance)
    yield near(scores.mean(), 0, 0.03)
    yield near((scores * scores).mean(), 1, 0.09)
    yield near((scores[1:] * scores[:-1]).mean(), 0, 0.03)


def filled(t, value):
    return t.given([value], "float32").expand([COUNT])


@case
def own_seeds(t):
    x = t.floats("a b")
    for dtype in ["float32", "float64"]:
        yield paddle.uniform(paddle.shape(x), dtype, -2, 3, seed=7)
        yield paddle.tensor.random.gaussian([3, paddle.shape(x)[1]], 1.0, 2.0, 11, dtype)


@protobuf_case
def own_seeds_of_old_operators(t):
    x = t.floats("a d")
    yield t.op("uniform_random_batch_size_like", {"Input": x}, shape=[-1, 3], seed=3, dtype=5)
    yield t.op("uniform_random", {}, shape=[4, 4], seed=3, diag_num=3, diag_step=4, diag_val=9.0)
    yield t.op("uniform_random_inplace", {"X": x}, min=2.0, max=4.0, seed=5)
    options = {"shape": [9], "low": -3, "high": 40, "seed": 5, "dtype": 3}
    yield t.op("randint", {}, "Out:int64", **options) - t.op("randint", {}, "Out:int64", **options)


@case
def distributions(t):
    yield from moments(paddle.randn([COUNT]) * 2 + filled(t, 1), 1, 4)
    yield near((paddle.randn([COUNT]) > 1).astype("float32").mean(), 0.1587, 0.012)
    yield from moments(paddle.uniform([COUNT], min=-1, max=5), 2, 3)
    yield from moments(paddle.randint(-2, 5, [COUNT]), 1, 4)
    yield from moments(paddle.bernoulli(filled(t, 0.2)), 0.2, 0.16)
    for rate in [1.5, 60]:
        yield from moments(paddle.poisson(filled(t, rate)), rate, rate)
    shares = paddle.distribution.Dirichlet(t.given([1, 3], "float32")).sample([COUNT])
    yield from moments(shares[:, 0], 0.25, 0.0375)
    order = paddle.randperm(COUNT)
    yield paddle.sort(order)
    yield from moments(order, COUNT / 2, COUNT**2 / 12)
    # Two operators that look the same draw different numbers.
    yield from moments(paddle.randn([COUNT]) - paddle.randn([COUNT]), 0, 2)


@protobuf_case
def distributions_of_old_operators(t):
    yield from moments(t.op("exponential", {"X": filled(t, 0)}, **{"lambda": 2.0}), 0.5, 0.25)
    truncated = t.op("truncated_gaussian_random", {}, shape=[COUNT], mean=1.0, std=2.0, dtype=5)
    yield from moments(truncated, 1, 4 * 0.7737)


@json_case
def distributions_of_new_operators(t):
    ops = paddle._C_ops
    yield from moments(ops.exponential_(filled(t, 0) + 1, 2.0), 0.5, 0.25)
    yield from moments(ops.uniform_inplace_(filled(t, 0) + 1, -1, 5, 0, 0, 0, 1), 2, 3)
    yield from moments(ops.gaussian_inplace_(filled(t, 0) + 1, 1, 2, 0), 1, 4)
    yield from moments(paddle.standard_gamma(filled(t, 2.5)), 2.5, 2.5)
    yield from moments(paddle.binomial(filled(t, 20), filled(t, 0.25)), 5, 3.75)
    place = paddle.CPUPlace()
    truncated = ops.truncated_gaussian_random([COUNT], 1, 2, 0, -3, 5, paddle.float32, place)
    yield from moments(truncated, 1, 4 * 0.7737)
    if hasattr(ops, "random_"):
        yield from moments(ops.random_(filled(t, 0) + 1, -2, 5), 1, 4)


@case
def categories(t):
    weights = t.given([1, 0, 2, 5], "float32")
    shares = [1 / 8, 0, 2 / 8, 5 / 8]
    rows = weights.expand([COUNT, 4])
    yield near(F.one_hot(paddle.multinomial(weights, COUNT, True), 4).mean(0), shares, 0.015)
    yield near(F.one_hot(paddle.multinomial(rows)[:, 0], 4).mean(0), shares, 0.015)
    drawn = paddle.multinomial(rows, 3)
    yield paddle.sort(drawn, 1)
    yield near(F.one_hot(drawn[:, 0], 4).mean(0), shares, 0.015)
    logits = paddle.log(rows + 1e-20)
    yield near(F.gumbel_softmax(logits, hard=True).mean(0), shares, 0.015)
    soft = F.gumbel_softmax(logits.T, 0.5, axis=0)
    yield soft.sum(0), near(F.one_hot(soft.argmax(0), 4).mean(0), shares, 0.015)


@json_case
def training_modes(t):
    t.keeps_training = True
    ones = filled(t, 1)
    yield from moments(F.dropout(ones, 0.2), 1, 0.25)
    yield from moments(F.dropout(ones, 0.2, mode="downscale_in_infer"), 0.8, 0.16)
    yield from moments(F.rrelu(-ones, 0.1, 0.7), -0.4, 0.03)


@case
def drawing_in_a_loop(t):
    def step(turn, total):
        return turn + 1, total + paddle.randn([COUNT])

    turns = t.given([4])
    start = [paddle.zeros([1], "int64"), paddle.zeros([COUNT])]
    _, total = paddle.static.nn.while_loop(lambda turn, _: turn < turns, step, start)
    yield from moments(total, 0, 4)
