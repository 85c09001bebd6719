"""skiff.quantize and skiff.compare, and TensorRT's calibration in Paddle's API."""

import shutil

import numpy as np
import pytest
from PIL import Image

import skiff
from skiff import inference


def test_each_kind_of_sample_gives_a_working_model(digits, tmp_path):
    batches = digits.images[:, None]
    for i, batch in enumerate(batches):
        (tmp_path / f"requests/{i}").mkdir(parents=True)
        np.save(tmp_path / f"requests/{i}/image.npy", batch)
    kinds = [batches, [(x,) for x in batches], ({"image": x} for x in batches)]
    kinds += [tmp_path / "requests", digits.files, [Image.open(file) for file in digits.files]]
    for i, samples in enumerate(kinds):
        report = skiff.quantize(
            digits.model, tmp_path / str(i), samples, preprocessing={"mean": [0]}
        )
        assert [layer.is_int8 for layer in report.layers] == [True] * 3
        assert [file.name for file in report.files] == ["digits.json", "digits.pdiparams"]
        [scores] = skiff.load(tmp_path / str(i))(digits.images)
        error = np.linalg.norm(scores - digits.scores) / np.linalg.norm(digits.scores)
        assert 0 < error == pytest.approx(report.error, rel=0.05)

    comparison = skiff.compare(digits.model, tmp_path / "0", samples=batches)
    assert comparison.outputs[0].agreement == 1 and len(comparison.layers) == 3
    assert skiff.compare(digits.model, samples=batches, precision="half").outputs[0].error < 1e-2


def test_the_error_is_that_of_samples_which_calibration_has_not_seen(digits, tmp_path):
    samples = [digits.images * (3 if i % 4 == 3 else 0.3) for i in range(16)]
    report = skiff.quantize(digits.model, tmp_path, samples, max_error=10)
    [expected], [actual] = (skiff.load(model)(samples[3]) for model in (digits.model, tmp_path))
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    assert 0.1 < error == pytest.approx(report.error, rel=0.05)


def test_a_generator_may_reuse_its_buffer(digits, tmp_path):
    batches = [digits.images * (i + 1) / 20 for i in range(20)]

    def stream():
        buffer = np.empty_like(digits.images)
        for batch in batches:
            buffer[:] = batch
            yield buffer

    expected = skiff.quantize(digits.model, tmp_path / "list", batches).error
    assert skiff.quantize(digits.model, tmp_path / "stream", stream()).error == expected


def test_progress_is_told_and_can_end_the_call(digits, tmp_path):
    seen = []

    def listen(stage, share):
        seen.append((stage, share))
        if stage == "checking":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        skiff.quantize(digits.model, tmp_path / "int8", [digits.images] * 2, on_progress=listen)
    assert [share for stage, share in seen if stage == "calibrating"] == [0, 0.5, 1]
    assert not (tmp_path / "int8").exists()


@pytest.mark.parametrize(
    "samples, message",
    [
        ([], "no samples"),
        ([{"x": 0}], "inputs are"),
        ({"x": 0}, "inputs are"),
        (b"a picture", "PNG"),
        ([np.zeros((1, 1, 8, 8))], "float64"),
        ([np.arange(128, dtype=np.float32).reshape(1, 2, 8, 8)], "sample 0"),
        ([np.zeros((1, 1, 8, 8), np.float32)], "repeats one value"),
        ("no such folder", "no such folder"),
    ],
)
def test_bad_samples_are_refused(digits, tmp_path, samples, message):
    with pytest.raises(skiff.Error, match=message):
        skiff.quantize(digits.model, tmp_path / "int8", samples, preprocessing={"mean": [0]})


def test_a_damaged_request_is_named(digits, tmp_path):
    (tmp_path / "0").mkdir()
    (tmp_path / "0/image.npy").touch()
    with pytest.raises(skiff.Error, match=r"image\.npy"):
        skiff.quantize(digits.model, tmp_path / "int8", tmp_path)


def test_ocr_answers_are_compared(note):
    comparison = skiff.compare(note.rec, samples=[note.file], det=note.det, precision="half")
    assert comparison.answers.unit == "characters" and comparison.answers.changed == 0


def test_tensorrt_calibrates_only_when_asked(needs, digits, tmp_path):
    needs("cuda")
    model = shutil.copytree(digits.model, tmp_path / "model")

    def error(use_calib_mode):
        config = inference.Config(model)
        config.enable_use_gpu(100, 0)
        config.set_optim_cache_dir(tmp_path / "tables")
        config.enable_tensorrt_engine(
            precision_mode=inference.PrecisionType.Int8, use_calib_mode=use_calib_mode
        )
        [scores] = inference.create_predictor(config).run([digits.images])
        return np.linalg.norm(scores - digits.scores) / np.linalg.norm(digits.scores)

    assert error(False) < 1e-2 and not (tmp_path / "tables").exists()
    assert error(True) < 1e-5 and len(list((tmp_path / "tables").iterdir())) == 1
    assert 1e-5 < error(True) < 0.05
