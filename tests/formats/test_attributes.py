"""Attributes that Paddle's Python cannot write: those of Lite's fusers, and unknown ones."""

import math
import os
import struct
import subprocess

import numpy as np
import pytest

X = np.float32([[-7, -2.5, -0.5, 0], [0.5, 2.5, 4, 9]])
Y = np.float32([[1, -3, 2, 0], [0.25, 3, 3, -1]])
LITE = {"__@kernel_type_attr@__": "any/def/5/1/1"}


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag, value):
    if isinstance(value, float):
        return varint(tag << 3 | 5) + struct.pack("<f", value)
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(tag << 3 | 2) + varint(len(data)) + data


def operator(kind, inputs, output, attributes):
    message = field(3, kind) + field(2, field(1, "Out") + field(2, output))
    for slot, name in inputs.items():
        message += field(1, field(1, slot) + field(2, name))
    for name, value in attributes.items():
        code, tag = {int: (0, 3), float: (1, 4), str: (2, 5), bool: (6, 10)}[type(value)]
        message += field(4, field(1, name) + field(2, code) + field(tag, value))
    return field(4, message)


@pytest.fixture
def model(tmp_path):
    """Writes a protobuf program of one operator on the inputs x and y."""

    def write(kind, attributes, slots="X Y", release=0, revised=None):
        block = field(1, 0) + field(2, -1)
        tensor = field(1, 7) + field(3, field(1, field(1, 5) + field(2, 2) + field(2, 4)))
        for name in "xyz":
            block += field(3, field(1, name) + field(2, tensor))
        for column, name in enumerate("xy"):
            block += operator("feed", {"X": "feed"}, name, {"col": column})
        block += operator(kind, dict(zip(slots.split(), "xy", strict=False)), "z", attributes)
        block += operator("fetch", {"X": "z"}, "fetch", {"col": 0})
        revisions = field(5, field(1, field(1, revised))) if revised else b""
        path = tmp_path / "model.pdmodel"
        path.write_bytes(field(1, block) + field(4, field(1, release)) + revisions)
        return path

    return write


@pytest.fixture
def answer(build, tmp_path):
    """The model's result, or else the error."""
    (inputs := tmp_path / "in").mkdir()
    np.save(inputs / "x.npy", X)
    np.save(inputs / "y.npy", Y)

    def run(path, strict=True):
        environment = os.environ | {"SKIFF_STRICT_IMPORT": "1"}
        if not strict:
            del environment["SKIFF_STRICT_IMPORT"]
        command = [
            build / "bin/skiff",
            "run",
            path,
            "--inputs",
            inputs,
            "--outputs",
            tmp_path / "o",
        ]
        result = subprocess.run(command, capture_output=True, text=True, env=environment)
        return result.stderr if result.returncode else np.load(tmp_path / "o/0.npy")

    return run


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


SCALED = {"fuse_scale": True, "scale": 2.0, "bias": 1.0, "activation_type": "", "alpha": 6.0}
LEAKY = SCALED | {"activation_type": "leaky_relu", "alpha": 0.5}
TWO_SCALES = {"scale": 2.0, "fuse_scaleact": True, "scale1": 3.0, "bias1": 1.0}
ADD, MUL = "fusion_elementwise_add_activation", "fusion_elementwise_mul_activation"


@pytest.mark.parametrize(
    ("kind", "attributes", "slots", "expected"),
    [
        ("greater_than", {"fuse_greater_than": True}, "X Y", X > Y),
        (ADD, {"act_type": "gelu"}, "X Y", gelu(X + Y)),
        (ADD, {"act_type": "relu6"}, "X Y", np.clip(X + Y, 0, 6)),
        (ADD, {"act_type": "tanh"}, "X Y", np.tanh(X + Y)),
        ("elementwise_mul", SCALED, "X Y", X * Y * 2 + 1),
        (MUL, SCALED | {"act_type": "abs"}, "X Y", abs(X * Y * 2 + 1)),
        (MUL, LEAKY | {"act_type": "relu6"}, "X Y", np.clip(X * Y * 2 + 1, 0, 6)),
        (
            "scale",
            TWO_SCALES | {"activation_type": "relu", "fuse_relu": True},
            "X",
            X.clip(0) * 6 + 1,
        ),
        ("norm", {"axis": 0, "epsilon": 1.0}, "X", X / np.linalg.norm(X, axis=0).clip(1)),
    ],
)
def test_lites_fusions_are_undone(model, answer, kind, attributes, slots, expected):
    result = answer(model(kind, attributes | LITE, slots))
    assert not isinstance(result, str), result
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize(("after", "expected"), [(True, X * 2 + 3), (False, (X + 3) * 2)])
def test_a_scales_bias_may_be_a_tensor(model, answer, tmp_path, after, expected):
    np.save(tmp_path / "in/y.npy", np.float32([[3]]))
    attributes = {"scale": 2.0, "bias": 9.0, "bias_after_scale": after}
    np.testing.assert_array_equal(answer(model("scale", attributes, "X BiasTensor")), expected)


@pytest.mark.parametrize(
    ("attributes", "slots"),
    [({}, "q sin"), ({}, "q position_ids"), ({"use_neox_rotary_style": False}, "q")],
)
def test_a_rotation_that_paddle_leaves_undefined_is_refused(model, answer, attributes, slots):
    assert "sin and cos" in answer(model("fused_rotary_position_embedding", attributes, slots))


def test_tests_refuse_what_is_neither_read_nor_listed(model, answer):
    error = answer(model("relu", {"novel": False, "use_cudnn": True}, "X Extra"))
    assert error.rstrip().endswith("does not support: 'Extra' of relu, 'novel' of relu")


def test_a_switch_that_is_harmless_only_when_off_is_always_checked(model, answer):
    assert "'fuse_activation' of relu" in answer(
        model("relu", {"fuse_activation": "abs"}, "X"), False
    )
    np.testing.assert_array_equal(answer(model("relu", {"fuse_activation": ""}, "X")), X.clip(0))


def test_an_unknown_attribute_counts_only_if_a_later_release_has_set_it(model, answer):
    assert "'novel' of relu" in answer(model("relu", {"novel": 1}, "X", 9_000_000), False)
    for value, release in [(0, 9_000_000), (1, 2_006_002)]:
        result = answer(model("relu", {"novel": value}, "X", release), False)
        np.testing.assert_array_equal(result, X.clip(0))


@pytest.mark.parametrize(("release", "half"), [(0, 3), (3_000_000, 3), (3_001_001, 2)])
def test_the_release_survives_conversion(model, answer, build, output_of, tmp_path, release, half):
    paths = [model("round", {}, "X", release), tmp_path / "model.nb", tmp_path / "again"]
    output_of(build / "bin/skiff", "convert", paths[0], paths[1], "--format", "nb")
    output_of(build / "bin/skiff", "convert", paths[1], paths[2], "--format", "combined")
    assert [answer(path)[1, 1] for path in paths] == [half] * 3


def test_a_development_build_is_dated_by_its_revised_operators(model, answer):
    backward = {"axes": 1, "starts": 2, "ends": -1, "strides": -1}
    assert answer(model("strided_slice", backward, "Input", revised="clip")).shape == (2, 3)
    assert answer(model("strided_slice", backward, "Input", revised="round")).shape == (2, 0)
