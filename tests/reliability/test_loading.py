"""The time and the memory of loading follow the size of the model, and obey the limits."""

import numpy as np
import pytest

import skiff
from bench.common.programs import Program
from skiff import inference


@pytest.fixture
def extra_mb(command_line, tmp_path):
    """Tells how much more memory a model takes to load than one that does nothing."""
    p = Program()
    least = command_line("inspect", p.save(tmp_path / "least", p.input("x", [1]))).mb

    def measure(folder):
        run = command_line("inspect", folder)
        assert run.status == 0, run
        return run.mb - least

    return measure


def megabytes(p):
    return sum(weight.nbytes for weight in p.weights.values()) / 2**20


def repeated(layer, x, times=40):
    for _ in range(times):
        x = layer(x)
    return x


def unrolled(p):
    w = p.weight(1024, 1024)
    return repeated(lambda x: p.op("tanh", p.op("matmul", x, w)), p.input("x", [-1, 1024]))


def unrolled_transposed(p):
    w = p.weight(1024, 1024)
    layer = lambda x: p.op("tanh", p.op("matmul", x, w, transpose_y=1))  # noqa: E731
    return repeated(layer, p.input("x", [-1, 1024]), 400)


def unrolled_with_scales(p):
    w, scales = p.weight(1024, 1024, 1, 1), p.weight(1, 1024, 1, 1)
    layer = lambda x: p.op("tanh", p.op("multiply", p.op("conv2d", x, w), scales))  # noqa: E731
    return repeated(layer, p.input("x", [-1, 1024, -1, -1]))


def unrolled_winograd(p):
    w = p.weight(128, 128, 3, 3)
    layer = lambda x: p.op("tanh", p.op("conv2d", x, w, paddings=[1, 1]))  # noqa: E731
    return repeated(layer, p.input("x", [-1, 128, -1, -1]))


def in_and_between_loops(p):
    w = p.op("transpose", p.weight(1024, 1024), perm=[1, 0])

    def step(x):
        x = p.op("matmul", x, w)
        return [p.op("any", x), x]

    def layer(x):
        x = p.op("tanh", p.op("matmul", x, w))
        return p.loop(p.op("any", x), [x], step)[0]

    return repeated(layer, p.input("x", [-1, 1024]), 20)


@pytest.mark.parametrize(
    "build_model",
    [unrolled, unrolled_transposed, unrolled_with_scales, unrolled_winograd, in_and_between_loops],
)
def test_a_shared_weight_is_packed_once(extra_mb, tmp_path, build_model):
    p = Program()
    assert extra_mb(p.save(tmp_path, build_model(p))) < 25


def test_only_equal_weights_are_shared(tmp_path):
    p = Program()
    x, w, other = p.input("x", [3, 64]), p.weight(64, 64), p.weight(64, 64)
    halves = [p.op("slice", w, axes=[1], starts=[k], ends=[k + 32]) for k in (0, 32)]
    scaled = [p.op("scale", w, scale=factor) for factor in (2.0, 3.0)]
    forms = [w, w, other, p.op("transpose", w, perm=[1, 0]), *halves, *scaled]
    model = skiff.load(p.save(tmp_path, *(p.op("matmul", x, form) for form in forms)))
    w, other = p.weights.values()
    x = p.random.random((3, 64), np.float32)
    forms = [w, w, other, w.T, w[:, :32], w[:, 32:], 2 * w, 3 * w]
    for actual, form in zip(model(x), forms, strict=True):
        np.testing.assert_allclose(actual, x @ form, atol=1e-5)


def many_layers(p, width=256, layers=200, uses=1):
    x = p.input("x", [-1, width])
    for _ in range(layers):
        w = p.weight(width, width)
        for _ in range(uses):
            x = p.op("tanh", p.op("matmul", x, w))
    return x


def layers_used_twice(p):
    return many_layers(p, 1024, 12, uses=2)


def one_large_layer(p):
    return p.op("matmul", p.input("x", [-1, 4096]), p.weight(4096, 4096))


@pytest.mark.parametrize("build_model", [many_layers, layers_used_twice, one_large_layer])
def test_loading_holds_little_more_than_the_weights(extra_mb, tmp_path, build_model):
    p = Program()
    assert extra_mb(p.save(tmp_path, build_model(p))) < 1.5 * megabytes(p)


def test_a_tied_embedding_is_held_once_for_each_form(extra_mb, tmp_path):
    p = Program()
    table = p.weight(25_000, 512)
    rows = p.op("embedding", p.input("ids", [-1], "int64"), table)
    assert extra_mb(p.save(tmp_path, p.op("matmul", rows, table, transpose_y=1))) < 2.2 * megabytes(
        p
    )


def test_a_model_with_variants_keeps_no_copy_of_its_weights(command_line, tmp_path):
    def peak(axis_of):
        p = Program()
        folder = p.save(tmp_path, p.op("cumsum", many_layers(p, 1024, 8), axis_of(p)))
        np.save(tmp_path / "x.npy", np.ones((1, 1024), np.float32))
        np.save(tmp_path / "axis.npy", [0])
        run = command_line("run", folder, "--inputs", tmp_path)
        assert run.status == 0, run
        return run.mb

    fixed = peak(lambda p: p.op("full", shape=[1], value=0.0, dtype="int64"))
    assert peak(lambda p: p.input("axis", [1], "int64")) < fixed + 8


# ---- Constants that are over the budget


def causal_mask(p, side):
    lower = p.op("tril", p.op("full", shape=[side, side], value=1.0))
    return p.op("scale", lower, scale=1e4, bias=-1e4, bias_after_scale=1)


def corner(p, mask, x):
    length = p.op("slice", p.op("shape", x), axes=[0], starts=[0], ends=[1])
    zero = p.op("full", shape=[1], value=0.0, dtype="int64")
    for axis in 0, 1:
        mask = p.op("slice", mask, zero, length, axes=[axis])
    return mask


def in_a_loop(p, mask, x):
    def step(x):
        return [p.op("full", shape=[1], value=0.0, dtype="bool"), corner(p, mask, x)]

    return p.loop(p.op("any", x), [x], step)[0]


def fixed_corner(p, mask, x):
    return p.op("slice", mask, axes=[0, 1], starts=[0, 0], ends=[5, 5])


@pytest.mark.parametrize("side", [8192, 2**17])
@pytest.mark.parametrize("cut", [corner, in_a_loop, fixed_corner])
def test_a_slice_of_a_large_mask_costs_only_what_it_keeps(tmp_path, cut, side):
    p = Program()
    x = p.input("x", [-1, -1])
    model = skiff.load(p.save(tmp_path, cut(p, causal_mask(p, side), x)), memory_limit=10**5)
    np.testing.assert_array_equal(model(np.ones((5, 5), np.float32))[0], -1e4 * (1 - np.tri(5)))


def test_what_is_over_the_budget_is_computed_in_the_run(command_line, tmp_path):
    p = Program()
    square = p.op("full", shape=[1024, 1024], value=0.5)
    product = p.op("scale", p.op("matmul", square, square), scale=2.0)
    folder = p.save(tmp_path, p.op("add", p.input("x", [1]), p.op("max", product)))
    assert command_line("inspect", folder).seconds < 0.5
    assert skiff.load(folder)(np.ones(1, np.float32)) == [513]


def noise(p, *shape):
    counted = p.op("cumsum", p.op("full", shape=list(shape), value=1.0), axis=0)
    return p.op("sin", counted)


COSTLY = {
    "sum": lambda p: p.op("sum", p.op("full", shape=[2**16, 2**16], value=1.0)),
    "doubling": lambda p: repeated(lambda y: p.op("concat", [y, y]), p.weight(4), 36),
    "product": lambda p: p.op("matmul", noise(p, 4000, 4000), noise(p, 4000, 4000)),
    "sort": lambda p: p.op("argsort", noise(p, 2**23)),
    "sines": lambda p: repeated(lambda y: p.op("sin", y), noise(p, 2**20), 200),
    "remainders": lambda p: repeated(lambda y: p.op("remainder", y, y), noise(p, 2**20), 100),
    "packing": lambda p: repeated(
        lambda y: p.op("matmul", y, p.op("full", shape=[4096, 4096], value=1.0)),
        p.input("x", [-1, -1]),
        500,
    ),
}


@pytest.mark.parametrize("name", COSTLY)
def test_a_tiny_file_loads_quickly_whatever_it_asks_for(command_line, tmp_path, name):
    p = Program()
    run = command_line("inspect", p.save(tmp_path, COSTLY[name](p)))
    assert run.status == 0 and run.seconds < 1 and run.mb < 100, run


# ---- Limits


def test_loading_obeys_the_memory_limit(command_line, slow_to_load, monkeypatch):
    run = command_line("inspect", slow_to_load, "--memory-limit", "1MB")
    assert run.status == 1 and "loading needs at least" in run.error and run.mb < 40, run
    with pytest.raises(skiff.Error, match="loading needs at least"):
        skiff.load(slow_to_load, memory_limit=2**20)
    monkeypatch.setenv("SKIFF_MEMORY_LIMIT_MB", "1")
    with pytest.raises(skiff.Error, match="loading needs at least"):
        inference.create_predictor(inference.Config(str(slow_to_load)))


def test_loading_obeys_the_time_limit(slow_to_load):
    with pytest.raises(skiff.Error, match="loading was stopped at its time limit"):
        skiff.load(slow_to_load, time_limit=0.01)


def test_tight_limits_on_runs_leave_room_to_load_the_weights(tmp_path):
    p = Program()
    x = p.input("x", [-1, 256, -1, -1])
    x = repeated(lambda x: p.op("conv2d", x, p.weight(256, 256, 3, 3), paddings=[1, 1]), x, 4)
    assert skiff.load(p.save(tmp_path, x), memory_limit=1, time_limit=1e-6).inputs
