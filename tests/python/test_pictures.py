"""What the package takes as a picture. None of it needs a model."""

import io
import itertools
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import skiff

RGB = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)


def seen(picture, **options):
    """The pixels that Skiff makes of a picture, by way of Pillow's decoder."""
    return np.asarray(Image.open(io.BytesIO(skiff.encode_png(picture, **options))).convert("RGB"))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def tiff(*arrays):
    first, *others = map(Image.fromarray, arrays)
    return saved(first, "TIFF", save_all=True, append_images=others)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("bgr", [False, True])
def test_arrays_of_any_strides(channels, bgr):
    whole = np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)])[..., :channels].copy()
    cuts = [np.s_[:], np.s_[1:-1], np.s_[::-1], np.s_[::2], np.s_[:1]]
    arrays = [whole[rows, columns] for rows, columns in itertools.product(cuts, cuts)]
    arrays += [np.asfortranarray(whole), np.broadcast_to(whole[:1], whole.shape)]
    arrays += [whole[..., ::-1].copy()[..., ::-1], np.dstack([whole, whole])[..., :channels]]
    for array in arrays:
        expected = np.broadcast_to(array[..., :3], (*array.shape[:2], 3))
        assert np.array_equal(seen(array, bgr=bgr), expected[..., ::-1] if bgr else expected)


def test_grey_and_transparent_arrays():
    assert np.array_equal(seen(RGB[..., 1]), RGB[..., [1, 1, 1]])
    assert seen(np.uint8([[[1, 2, 3, 255], [1, 2, 3, 0]]])).tolist() == [[[1, 2, 3], [255] * 3]]


def test_files_go_by_path_or_by_their_bytes(tmp_path):
    data = saved(Image.fromarray(RGB), "PNG")
    file = tmp_path / "caf\udce9.png"
    file.write_bytes(data)
    for picture in file, str(file), data, bytearray(data), memoryview(data), skiff.Document(file):
        assert np.array_equal(seen(picture, bgr=True), RGB)  # A file says what its colours are.


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_a_pillow_image_is_seen_as_its_file_is(mode):
    image = Image.fromarray(np.dstack([RGB, RGB[..., 0] // 128 * 255])).convert("RGBA")
    image = Image.fromarray(RGB[..., 0] * np.uint16(257)) if mode == "I;16" else image.convert(mode)
    exif = Image.Exif()
    exif[274] = 6  # The picture lies on its side.
    data = saved(image, "PNG", exif=exif)
    assert seen(data).shape == (10, 6, 3)
    assert np.array_equal(seen(Image.open(io.BytesIO(data))), seen(data))


@pytest.mark.parametrize(
    "picture, cause",
    [
        (RGB / 255, "is float64, and must be uint8"),
        (RGB.transpose(2, 0, 1), r"shape \[3, 6, 10\]"),
        (RGB[None], r"shape \[1, 6, 10, 3\]"),
        (RGB[:0], "empty"),
        (None, "not NoneType"),
        (["page.png"], "not list"),
        (b"", "empty"),
        ("missing.png", "missing.png"),
        (Image.new("F", (2, 2)), "mode F"),
        (tiff(RGB, RGB), "has 2 pages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_one_picture_is_refused(picture, cause):
    with pytest.raises(skiff.Error, match=cause) as refusal:
        skiff.encode_png(picture)
    assert type(refusal.value) is skiff.Error


def test_a_document_decodes_each_page():
    pages = [RGB, RGB[:3], RGB[::-1]]
    document = skiff.Document(tiff(*pages))
    assert document.pages == len(document) == 3
    assert [page.tolist() for page in document] == [page.tolist() for page in pages]
    assert np.array_equal(document.decode(-1), pages[2])
    with pytest.raises(IndexError):
        document.decode(3)


def test_limits_have_an_error_of_their_own(tmp_path):
    (tmp_path / "two.tif").write_bytes(tiff(RGB, RGB))
    for file in tmp_path / "two.tif", tiff(RGB, RGB):
        assert skiff.Document(file, max_pages=2, max_pixels=60).decode().shape == RGB.shape
        for limit in {"max_pages": 1}, {"max_pixels": 59}:
            with pytest.raises(skiff.LimitError, match="limit"):
                skiff.Document(file, **limit).decode()
    for kind in "PNG", "JPEG", "BMP", "WEBP":
        with pytest.raises(skiff.LimitError, match="10x6 pixels"):
            skiff.Document(saved(Image.fromarray(RGB), kind), max_pixels=59).decode()
    with pytest.raises(skiff.Error, match="must all be positive"):
        skiff.Document(tiff(RGB), max_pages=0)


def test_results_that_the_caller_made_are_drawn_or_refused():
    page = np.full((40, 60, 3), 200, np.uint8)
    box = ((5, 5), (50, 5), (50, 20), (5, 20))
    result = skiff.OcrResult([skiff.TextLine("a", 1, box)])
    drawn = skiff.draw(page, result)
    assert (drawn[:40, :60] != 200).any() and (page == 200).all()
    assert np.array_equal(skiff.draw(page, result, bgr=True), drawn[..., ::-1])
    for bad in (
        skiff.OcrResult([skiff.TextLine("a", 1, box[:3])]),
        skiff.TaskResult("segmenter", mask=np.zeros((40, 60))),
        skiff.TaskResult("segmenter", mask=np.zeros((4, 6), np.int32)),
        skiff.TaskResult("painter"),
        "text",
    ):
        with pytest.raises(skiff.Error):
            skiff.draw(page, bad)


def test_the_task_library_loads_on_first_use():
    code = """import skiff
def is_loaded(): return "libskiff_tasks" in open("/proc/self/maps").read()
assert not is_loaded()
assert all(getattr(skiff, name) for name in skiff.__all__) and is_loaded()"""
    subprocess.run([sys.executable, "-c", code], check=True)
