import io

import numpy as np
import pytest
from PIL import Image, ImageOps

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (6, 10, 3), np.uint8)


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "b1", ">f4", ">i8"]
)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(), (5,), (2, 3, 4), (2, 0)])
def test_arrays_come_back_unchanged(first_output, echo, tmp_path, dtype, order, shape):
    array = np.array(RANDOM.integers(0, 100, shape), dtype, order=order)
    np.save(tmp_path / "x.npy", array)
    result = first_output(echo(dtype, [-1] * len(shape)), "--inputs", tmp_path)
    assert result.dtype.name == array.dtype.name
    assert result.shape == shape and result.tolist() == array.tolist()


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_npy_version_is_read(first_output, echo, tmp_path, version):
    file = tmp_path / "a=b.npy"
    file.write_bytes(npy_bytes(np.float32([1, 2]), (version, 0)))
    assert first_output(echo("f4", [2]), "--input", file).tolist() == [1, 2]


GOOD = npy_bytes(np.float32([1, 2]))


@pytest.mark.parametrize(
    "contents, cause",
    [
        (b"", "empty"),
        (b"1,2\n", "not a .npy"),
        (b"PK\3\4", "archive"),
        (GOOD[:40], "header is cut short"),
        (GOOD[:-1], "cut short"),
        (GOOD + GOOD, "takes 8 bytes"),
        (GOOD.replace(b"(2,), }" + b" " * 16, b"(99999999999999999,), }"), "cut short"),
        (GOOD.replace(b"(2,), }" + b" " * 20, b"(9999999999,99999999999), }"), "too large"),
        (GOOD.replace(b"(2,), }", b"(-2,),}"), "bad shape"),
        (npy_bytes(np.array(["a"])), "element type 'U1'"),
        (b"\x89PNG\r\n\x1a\n", "rank 4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_arrays_are_refused(refusal, echo, tmp_path, contents, cause):
    (tmp_path / "x.npy").write_bytes(contents)
    message = refusal("run", echo("f4", [2]), "--inputs", tmp_path)
    assert "x.npy" in message and cause in message


@pytest.fixture
def decoded(first_output, echo, tmp_path):
    """What a model gets from a picture, as [height, width, channel] from 0 to 255."""

    def run(picture, *options, name="x.png", shape=(-1, 3, -1, -1), **how_to_save):
        picture.save(tmp_path / name, **how_to_save)
        batch = first_output(echo("f4", shape), "--input", f"x={tmp_path / name}", *options)
        return batch[0].transpose(1, 2, 0) * 255

    return run


def test_every_kind_of_png_gives_the_same_pixels(decoded):
    grey = Image.fromarray(PIXELS[..., 0])
    pictures = [grey.convert(mode) for mode in ("L", "LA", "P", "RGB", "RGBA")]
    for picture in [*pictures, Image.fromarray(np.uint16(PIXELS[..., 0]) * 257)]:
        np.testing.assert_allclose(decoded(picture), PIXELS[..., [0, 0, 0]], atol=1e-3)
        np.testing.assert_allclose(
            decoded(picture, shape=(1, 1, 6, 10)), PIXELS[..., :1], atol=1e-3
        )


def test_transparent_pixels_are_white(decoded):
    ink = np.zeros((6, 10, 4), np.uint8)
    ink[..., 3] = PIXELS[..., 0]
    np.testing.assert_allclose(decoded(Image.fromarray(ink))[..., 0], 255 - ink[..., 3], atol=1e-3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photographs_are_turned_upright(decoded, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    result = decoded(Image.fromarray(PIXELS), name="x.jpg", exif=exif, subsampling=0)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "x.jpg"))
    np.testing.assert_allclose(result, np.asarray(upright), atol=3)  # Decoders round differently.


def test_images_are_resized_and_normalised(decoded):
    picture = Image.fromarray(PIXELS)
    halved = PIXELS.reshape(3, 2, 5, 2, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(decoded(picture, shape=(1, 3, 3, 5)), halved, atol=1e-3)
    result = decoded(picture, "--size=3x5", "--bgr", "--mean=0,0.5,1", "--deviation=0.5")
    np.testing.assert_allclose(result, (halved[..., ::-1] - [0, 127.5, 255]) * 2, atol=1e-3)


def test_channels_come_last_if_the_model_says_so(first_output, echo, tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "x.png")
    result = first_output(echo("f4", [-1, -1, -1, 3]), "--input", tmp_path / "x.png")
    np.testing.assert_allclose(result[0] * 255, PIXELS, atol=1e-3)


@pytest.mark.parametrize("name", ["x.png", "x.jpg"])
def test_half_an_image_is_refused(refusal, echo, tmp_path, name):
    file = tmp_path / name
    Image.fromarray(RANDOM.integers(0, 256, (64, 64, 3), np.uint8)).save(file)
    file.write_bytes(file.read_bytes()[:1500])
    assert "cut short" in refusal("run", echo("f4", [1, 3, -1, -1]), "--input", file)
