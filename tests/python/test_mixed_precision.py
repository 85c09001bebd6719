import sys

import numpy as np
import pytest

import skiff
from skiff import inference
from skiff.inference import PlaceType, PrecisionType


@pytest.fixture
def convert(tmp_path):
    def write(model, precision, name="mixed", **options):
        files = [tmp_path / name / file for file in ("model.pdmodel", "model.pdiparams")]
        inference.convert_to_mixed_precision(model, "", *files, precision, PlaceType.GPU, **options)
        return inference.create_predictor(inference.Config(*files))

    return write


@pytest.fixture
def scores(digits):
    """What the digits model gives in each precision that can be asked for."""
    options = {name: {"precision": name, "threads": 1} for name in ("fp32", "half", "bf16")}
    found = {name: skiff.load(digits.model, **options[name])(digits.images)[0] for name in options}
    assert not np.array_equal(found["half"], found["fp32"])
    return found


def test_the_copy_runs_in_the_precision_of_its_last_conversion(convert, digits, scores, tmp_path):
    source = digits.model
    steps = {"half": PrecisionType.Half, "bf16": PrecisionType.Bfloat16}
    for name, precision in (steps | {"fp32": PrecisionType.Float32}).items():
        [result] = convert(source, precision, name).run([digits.images])
        assert np.array_equal(result, scores[name])
        source = tmp_path / name
    [exact] = skiff.load(tmp_path / "half", device="reference")(digits.images)
    np.testing.assert_allclose(exact, digits.scores, atol=1e-5)


def test_the_environment_brings_back_fp32(convert, digits, scores, monkeypatch, tmp_path):
    monkeypatch.setenv("SKIFF_PRECISION", "fp32")
    [result] = convert(digits.model, PrecisionType.Half).run([digits.images])
    [native] = skiff.load(tmp_path / "mixed", threads=1)(digits.images)
    assert np.array_equal(result, scores["fp32"]) and np.array_equal(native, scores["fp32"])


def test_the_copy_does_not_pass_for_fp32_in_a_comparison(convert, digits, tmp_path):
    convert(digits.model, PrecisionType.Half)
    with pytest.raises(skiff.Error, match="mixed precision"):
        skiff.compare(tmp_path / "mixed", samples=[digits.images], precision="half")


def test_a_black_list_is_not_dropped_in_silence(convert, digits, capfd):
    convert(digits.model, PrecisionType.Half)
    assert capfd.readouterr().err == ""
    convert(digits.model, PrecisionType.Half, black_list={"softmax"})
    assert "black_list has no effect" in capfd.readouterr().err


def test_weights_in_separate_files_are_combined(convert, lookup):
    predictor = convert(lookup.model.with_name("lookup_separate"), PrecisionType.Half)
    assert predictor.run([lookup.x, lookup.ids])[0].tolist() == lookup.sum


def test_float_inputs_and_outputs_may_be_half_too(convert, lookup, echo):
    predictor = convert(lookup.model, PrecisionType.Half, keep_io_types=False)
    total, following = predictor.run([lookup.x.astype("f2"), lookup.ids])
    assert predictor.get_input_names() == ["x", "ids"]
    assert total.dtype == "f2" and total.tolist() == lookup.sum
    assert following.dtype == "i8" and following.tolist() == lookup.next
    predictor = convert(echo("f4", [-1]), PrecisionType.Half, "json", keep_io_types=False)
    [y] = predictor.run([np.float16([1.5, -2])])
    assert y.dtype == "f2" and y.tolist() == [1.5, -2]


def test_an_unknown_precision_is_refused(convert, digits, tmp_path):
    convert(digits.model, PrecisionType.Half)
    program = tmp_path / "mixed/model.pdmodel"
    program.write_bytes(program.read_bytes().replace(b"half", b"fp11"))
    with pytest.raises(skiff.Error, match="unknown precision 'fp11'"):
        skiff.load(program)


@pytest.mark.parametrize("weights", ["a", "A", "x/../a"])
def test_the_two_targets_may_not_be_one_file(digits, tmp_path, weights):
    files = tmp_path / "a", tmp_path / weights
    with pytest.raises(skiff.Error, match="a path of their own"):
        inference.convert_to_mixed_precision(
            digits.model, "", *files, PrecisionType.Half, PlaceType.GPU
        )
    assert not any(tmp_path.iterdir())


TENSORRT = """
import sys
from paddle.tensorrt.export import Input, PrecisionMode, TensorRTConfig, convert
config = TensorRTConfig(inputs=[Input((None, None, None))])
config.precision_mode, config.save_model_dir = PrecisionMode[sys.argv[1]], "trt/inference"
convert(sys.argv[2], config)
"""


@pytest.mark.parametrize("mode, precision", [("FP32", "fp32"), ("FP16", "half"), ("INT8", "half")])
def test_tensorrts_export_sets_the_precision(output_of, digits, scores, tmp_path, mode, precision):
    prefix = next(digits.model.glob("*.pdiparams")).with_suffix("")
    output_of(sys.executable, "-m", "skiff.as_paddle", "-c", TENSORRT, mode, prefix, cwd=tmp_path)
    config = inference.Config(*(tmp_path / f"trt/inference.{end}" for end in ("json", "pdiparams")))
    [result] = inference.create_predictor(config).run([digits.images])
    assert np.array_equal(result, scores[precision])
