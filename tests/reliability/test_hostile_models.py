"""Programs that are well formed, and ask for too much or for what lies outside a tensor."""

import json

import numpy as np
import pytest

import skiff
from bench.common.programs import Program

HUGE = 2**62


def huge_shape_source(p, x):
    count = p.op("sum", p.op("full", shape=[2**32], value=1.0, dtype="int64"))
    return p.op("reshape", x, count)


def too_many_elements(p, x):
    return p.op("full", shape=[0, 2**31, 2**31], value=1.0)


def too_many_axes(p, x):
    return p.op("reshape", x, shape=[1] * 13)


def endless_list_of_axes(p, x):
    return p.op("flip", x, axis=[0] * 100_000)


def nested_loops(p, x, depth=30):
    def body(x):
        x = p.op("concat", [x, x])
        return [p.op("any", x), nested_loops(p, x, depth - 1) if depth else x]

    return p.loop(p.op("any", x), [p.op("slice", x, axes=[0], starts=[0], ends=[1])], body)[0]


def huge_padding(p, x):
    return p.op("conv2d", x, p.weight(1, 1, 1, 1), paddings=[HUGE, -HUGE, 0, 0])


def huge_stride(p, x):
    return p.op("conv2d_transpose", x, p.weight(1, 1, 2, 2), strides=[2**63 - 1, 1])


def too_many_priors(p, x):
    lengths = list(range(1, 20_000))
    return p.op("prior_box", x, x, min_sizes=lengths, aspect_ratios=lengths[:4000])


def contradiction(p, x):
    return p.op("add", *(p.op("conv2d", x, p.weight(1, channels, 1, 1)) for channels in (3, 100)))


REFUSALS = {
    huge_shape_source: "steps to compute",
    too_many_elements: "the limit is 2^40",
    too_many_axes: "the limit is 12",
    endless_list_of_axes: "lists 100000 axes",
    nested_loops: "nested too deeply",
    huge_padding: "padding",
    huge_stride: "strides",
    too_many_priors: "more than 16384 boxes",
    contradiction: "channels is 3, but must be 100",
}


def expect_quick_refusal(run, cause):
    assert run.status == 1 and cause in run.error, run
    assert run.seconds < 1 and run.mb < 100, run


@pytest.mark.parametrize("build_model", REFUSALS)
def test_too_much_is_refused_quickly(command_line, tmp_path, build_model):
    p = Program()
    model = p.save(tmp_path, build_model(p, p.input("x", [-1] * 4)))
    expect_quick_refusal(command_line("inspect", model), REFUSALS[build_model])


def block(fields):
    length = len(fields)
    return (
        b"\x0a" + bytes([length >> shift & 127 | 128 for shift in (0, 7, 14, 21)]) + b"\0" + fields
    )


def json_program(ops):
    program = {"regions": [{"blocks": [{"ops": ops}]}]}
    return json.dumps({"base_code": {"magic": "pir"}, "program": program}, separators=",:").encode()


def repeated_list():
    items = {"%": 1, "TT": {"#": "0.t_vec", "D": [{"#": ""}] * 10_000}}
    return json_program(
        [{"#": "1.split", "O": [items]}, *[{"#": "1.add_n", "I": [{"%": 1}]}] * 9999]
    )


def plain_lite(operators):
    fields = np.uint64([1, 0, 0, operators]).tobytes() + bytes(operators)
    return b"\0\0v" + bytes(15) + np.uint64(len(fields)).tobytes() + fields


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: 2 * block(b"\x22\0" * 500_001), "more than 1000000 operators"),
        (lambda: block(b"\x1a\0" * 4_000_001), "more than 4000000 variables"),
        (lambda: b"\x0a\0" * 5_000_000, "more than 100000 blocks"),
        (lambda: json_program([{"#": "p"}] * 1_000_001), "more than 1000000 operators"),
        (repeated_list, "more than 8000000 operands"),
        (lambda: plain_lite(1_000_001), "more than 1000000 operators"),
        (lambda: b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "not valid JSON"),
    ],
)
def test_too_large_a_program_is_refused_quickly(command_line, tmp_path, make, cause):
    (tmp_path / "model").write_bytes(make())
    expect_quick_refusal(command_line("inspect", tmp_path / "model"), cause)


def test_long_chains_need_no_deep_stack(output_of, build, tmp_path):
    p = Program()
    x = y = z = p.input("x", [-1, -1, -1])
    for _ in range(3000):
        y = p.op("scale", y, scale=-1.0)
        z = p.op(
            "pad", p.op("slice", z, axes=[1], starts=[1], ends=[99]), paddings=[0, 0, 0, 1, 0, 0]
        )
    attended = p.op("matmul", p.op("softmax", p.op("matmul", y, x), axis=-1), x)
    model = p.save(tmp_path, attended, z)
    run = [build / "bin/skiff", "run", model, "--shape", "1x4x4", "--threads", 1]
    assert "y1" in output_of("prlimit", "--stack=131072", *run)


def test_a_constant_is_not_read_by_an_extent_that_no_run_has_checked(tmp_path):
    """The convolution pins the channels to 100, and then 6 elements are sliced as that many."""
    p = Program()
    x = p.input("x", [-1] * 4)
    y = p.op("conv2d", x, p.weight(1, 100, 1, 1))
    channels = p.op("slice", p.op("shape", x), axes=[0], starts=[1], ends=[2])
    model = skiff.load(p.save(tmp_path, y, p.op("crop", p.weight(6), channels)))
    with pytest.raises(skiff.Error, match="is 6, but must be at least 100"):
        model(np.ones((1, 100, 1, 1), np.float32))


INDEXED = {
    "gather": lambda p, x, i: p.op("gather", x, i),
    "embedding": lambda p, x, i: p.op("embedding", i, x),
    "scatter": lambda p, x, i: p.op("scatter", x, i, x),
    "gather_nd": lambda p, x, i: p.op("gather_nd", x, p.op("reshape", i, shape=[1, 1])),
    "take_along_axis": lambda p, x, i: p.op(
        "take_along_axis", x, p.op("reshape", i, shape=[1, 1]), axis=1
    ),
    "put_along_axis": lambda p, x, i: p.op(
        "put_along_axis", x, p.op("reshape", i, shape=[1, 1]), x, axis=1
    ),
    "one_hot": lambda p, x, i: p.op("one_hot", i, depth=4),
}


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("name", INDEXED)
def test_indices_are_checked(tmp_path, name, device):
    p = Program()
    y = INDEXED[name](p, p.input("x", [4, 4]), p.input("i", [1], "int64"))
    model = skiff.load(p.save(tmp_path, y), device=device)
    x = np.ones((4, 4), np.float32)
    for index in [4, -5, 2**32, 2**63 - 1, -HUGE]:
        with pytest.raises(skiff.Error, match="out of range"):
            model(x, np.int64([index]))
    assert model(x, np.int64([3]))[0].max() == 1
