"""`skiff run` prepares a picture as the file beside the model says."""

import json

import numpy as np
import pytest
from PIL import Image

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 18, 3), np.uint8)


def clas(*steps):
    return {"PreProcess": {"transform_ops": steps}}


@pytest.fixture
def prepared(first_output, echo, tmp_path):
    """What the model gets, as [height, width, channel]."""
    Image.fromarray(PIXELS).save(tmp_path / "x.png")

    def run(config, *options):
        (tmp_path / "inference.yml").write_text(json.dumps(config))
        batch = first_output(echo("f4", [-1, 3, -1, -1]), "--input", tmp_path / "x.png", *options)
        return batch[0].transpose(1, 2, 0)

    return run


@pytest.mark.parametrize("size", [(7, 5), (31, 23), (25, 5)])
@pytest.mark.parametrize("name", ["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"])
def test_pillows_filters_give_its_pixels(prepared, name, size):
    resize = {"size": size, "backend": "pil", "interpolation": name}
    result = prepared(clas({"ResizeImage": resize}, {"CropImage": {"size": [size[0] - 2, 3]}}))
    # Pillow clips to bytes between its two passes, and its releases differ in their order.
    how = Image.Resampling[name.upper()]
    expected = np.asarray(Image.fromarray(PIXELS).resize((size[0], 12), how).resize(size, how))
    top = (size[1] - 3) // 2
    np.testing.assert_allclose(result, expected[top : top + 3, 1:-1], atol=1)


def test_a_letterbox_averages_areas_and_centres(prepared):
    result = prepared({"Preprocess": [{"type": "LetterBoxResize", "target_size": [6, 6]}]})
    np.testing.assert_allclose(result[1:5], PIXELS.reshape(4, 3, 6, 3, 3).mean((1, 3)), atol=0.5)
    assert (result[[0, 5]] == 128).all()


def test_steps_see_the_colours_that_earlier_ones_leave(prepared):
    steps = [
        {"type": "Pad", "size": [13, 18], "fill_value": [10, 20, 30]},
        {"type": "Permute", "to_bgr": True},
        {"type": "NormalizeImage", "mean": [1, 2, 3], "std": [2, 4, 8], "is_scale": False},
        {"type": "PadStride", "stride": 20},
    ]
    padded = np.concatenate([PIXELS, np.full((1, 18, 3), [10, 20, 30])])
    expected = np.pad((padded[..., ::-1] - [1, 2, 3]) / [2, 4, 8], [(0, 7), (0, 2), (0, 0)])
    np.testing.assert_allclose(prepared({"Preprocess": steps}), expected, atol=1e-5)


def test_options_replace_their_part_of_the_file(prepared):
    config = clas({"CropImage": {"size": 6}}, {"NormalizeImage": {"scale": 2, "mean": 1, "std": 1}})
    cropped = np.float32(PIXELS[3:9, 6:12])
    np.testing.assert_allclose(prepared(config), cropped * 2 - 1)
    np.testing.assert_allclose(prepared(config, "--bgr"), cropped[..., ::-1] * 2 - 1)
    np.testing.assert_allclose(prepared(config, "--size=12x18"), PIXELS * 2.0 - 1)
    np.testing.assert_allclose(prepared(config, "--mean=0"), cropped / 255, atol=1e-6)


def test_an_unknown_step_is_refused_unless_options_replace_the_file(prepared, refusal, tmp_path):
    result = prepared(clas({"Sharpen": None}), "--size=12x18", "--mean=0")
    np.testing.assert_allclose(result, PIXELS / 255, atol=1e-6)
    assert "'Sharpen'" in refusal("run", tmp_path / "echo.json", "--input", tmp_path / "x.png")


def test_a_detector_is_told_the_size_and_the_scale(skiff, echo, tmp_path):
    # One program is made of three, each of which returns its input.
    shapes = {"im_shape": [-1, 2], "image": [-1, 3, -1, -1], "scale_factor": [-1, 2]}
    ops = []
    for i, (name, shape) in enumerate(shapes.items()):
        program = json.loads(echo("f4", shape, name).read_text())
        block = program["program"]["regions"][0]["blocks"][0]
        data, fetch = block["ops"]
        data["O"][0]["%"] = fetch["I"][0]["%"] = 2 * i + 1
        fetch["O"][0]["%"] = 2 * i + 2
        fetch["A"][0]["AT"]["D"], fetch["A"][1]["AT"]["D"] = f"y{i}", i
        block["ops"] = ops = [*ops, data, fetch]
    (tmp_path / "echo.json").write_text(json.dumps(program))
    resize = {"type": "Resize", "target_size": [6, 36], "keep_ratio": False}
    (tmp_path / "infer_cfg.yml").write_text(json.dumps({"Preprocess": [resize]}))
    Image.fromarray(PIXELS).save(tmp_path / "x.png")

    def told(*options):
        arguments = [tmp_path / "echo.json", "--input", tmp_path / "x.png", *options]
        skiff("run", *arguments, "--outputs", tmp_path)
        return [np.load(tmp_path / f"{i}.npy").tolist() for i in (0, 2)]

    assert told() == [[[6, 36]], [[0.5, 2]]]
    assert told("--input", "scale_factor=1,1.5") == [[[6, 36]], [[1, 1.5]]]
    np.save(tmp_path / "im_shape.npy", np.float32([[7, 8]]))
    assert told("--inputs", tmp_path) == [[[7, 8]], [[0.5, 2]]]


@pytest.mark.parametrize(
    "dtype, shape, text, expected",
    [
        ("f4", [-1, 2], "1,-2.5,3e2,4", [[1, -2.5], [300, 4]]),
        ("i8", [-1, -1], "9007199254740993,2,3", [[9007199254740993, 2, 3]]),
        ("b1", [], "1", True),
    ],
)
def test_small_inputs_are_given_as_text(first_output, echo, dtype, shape, text, expected):
    assert first_output(echo(dtype, shape), "--input", f"x={text}").tolist() == expected


@pytest.mark.parametrize(
    "dtype, text, cause",
    [
        ("f4", "1,2,3", "3 numbers do not fill"),
        ("f4", "1,", "cannot hold ''"),
        ("i4", "1,0.5", "cannot hold '0.5'"),
        ("u1", "1,256", "cannot hold '256'"),
        ("b1", "1,2", "cannot hold '2'"),
        ("f2", "1,2", ".npy"),
    ],
)
def test_numbers_that_do_not_fit_are_refused(refusal, echo, dtype, text, cause):
    assert cause in refusal("run", echo(dtype, [-1, 2]), "--input", f"x={text}")
