"""Pictures decode as Pillow shows them. Kinds that Pillow cannot write are put together here."""

import io
import itertools
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps


def as_shown(contents):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(contents))).convert("RGBA")
    return np.int64(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image))[..., :3]


def assert_close(pages, expected, levels=0):
    assert [page.shape for page in pages] == [expected.shape]
    assert np.abs(pages[0] - expected).max() <= levels


KINDS = [
    *[("PNG", mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]],
    *[("JPEG", mode, {"progressive": p}) for mode in ["L", "RGB", "CMYK"] for p in [False, True]],
    *[("BMP", mode, {}) for mode in ["1", "L", "P", "RGB", "RGBA"]],
    *[("WEBP", mode, {"lossless": exact}) for mode in ["RGB", "RGBA"] for exact in [False, True]],
    *[("TIFF", mode, {}) for mode in ["1", "L", "LA", "RGB", "RGBA", "CMYK"]],
    *[("TIFF", "1", {"compression": name}) for name in ["group3", "group4"]],
    *[("TIFF", "RGB", {"compression": name}) for name in ["jpeg", "packbits", "tiff_deflate"]],
    ("TIFF", "P", {"compression": "tiff_lzw", "strip_size": 200}),
    ("TIFF", "RGB", {"big_tiff": True}),
]


@pytest.mark.parametrize(("format", "mode", "options"), KINDS, ids=str)
def test_each_kind_decodes_whole_or_not_at_all(
    pages_of, error_of, saved, picture, format, mode, options
):
    source = picture.convert("RGB") if (format, mode) in [("BMP", "P"), ("TIFF", "P")] else picture
    contents = saved(source.convert(mode), format, **options)
    # Blending and the conversion of inks may round either way.
    assert_close(pages_of(contents), as_shown(contents), mode in ["LA", "P", "RGBA", "CMYK"])
    for length in [20, len(contents) // 2, len(contents) * 3 // 4]:
        assert "cut short" in error_of(contents[:length])
    assert "45x37 pixels, and the limit is 1664" in error_of(contents, max_pixels=45 * 37 - 1)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_pictures_are_turned_upright(pages_of, saved, picture, format):
    picture = picture.convert("RGB").resize((70, 67))
    stored = Image.fromarray(np.uint8(pages_of(saved(picture, format))[0]))
    for orientation in range(1, 9):
        exif = stored.getexif()
        exif[0x112] = orientation
        upright = np.int64(ImageOps.exif_transpose(stored))
        assert_close(pages_of(saved(picture, format, exif=exif)), upright)


def png(header, rows, **others):
    chunks = [("IHDR", header), *others.items(), ("IDAT", zlib.compress(rows)), ("IEND", b"")]
    named = [name.encode() + data for name, data in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in named
    )


def filtered(samples, bits):
    """The rows of one pass, which use the five filters in turn."""
    flat = samples.reshape(len(samples), -1, 1) >> np.arange(bits)[::-1] & 1
    rows = np.int64(np.packbits(flat.reshape(len(samples), -1), axis=1))
    step = max(1, samples.shape[2] * bits // 8)
    padded = np.pad(rows, [(1, 0), (step, 0)])
    left, above, corner = near = np.stack(
        [padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]]
    )
    paeth = np.choose(np.abs(left + above - corner - near).argmin(0), near)
    guesses = [0 * rows, left, above, (left + above) // 2, paeth]
    kinds = zip(range(len(rows)), itertools.cycle([4, 3, 2, 1, 0]))
    return b"".join(bytes([kind, *((rows[y] - guesses[kind][y]) % 256)]) for y, kind in kinds)


ADAM7 = [
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
]


@pytest.mark.parametrize(
    ("channels", "bits"), [(1, 1), (1, 2), (1, 4), *itertools.product([1, 2, 3, 4], [8, 16])]
)
def test_png_of_each_depth_filter_and_interlacing(pages_of, channels, bits):
    random = np.random.default_rng(bits)
    for interlaced, (width, height), keyed in itertools.product(
        [0, 1], [(1, 1), (3, 2), (21, 19)], [0, 1]
    ):
        samples = random.integers(0, 2**bits, (height, width, channels))
        passes = [samples[y::dy, x::dx] for x, y, dx, dy in ADAM7] if interlaced else [samples]
        rows = b"".join(filtered(part, bits) for part in passes if part.size)
        header = struct.pack(
            ">II5B", width, height, bits, [0, 4, 2, 6][channels - 1], 0, 0, interlaced
        )
        levels, others = samples / (2**bits - 1), {}
        if channels % 2 == 0:
            levels = 1 - (1 - levels[..., :-1]) * levels[..., -1:]
        elif keyed:
            others["tRNS"] = samples[0, 0].astype(">u2").tobytes()
            levels[(samples == samples[0, 0]).all(2)] = 1
        expected = np.broadcast_to(255 * levels, (height, width, 3))
        # With alpha, a level, the opacity and their product are each rounded.
        assert_close(pages_of(png(header, rows, **others)), expected, 0.5 if channels % 2 else 1.5)


def test_damaged_png(error_of):
    header = struct.pack(">II5B", 2, 2, 8, 0, 0, 0, 0)
    assert "pixels are missing" in error_of(png(header, bytes(5)))
    assert "unknown filter" in error_of(png(header, bytes([5] * 6)))
    assert "checksum" in error_of(png(header, bytes(6)).replace(b"\x78\x9c", b"\x78\x9d"))
    assert "limit" in error_of(png(b"\xff" * 8 + header[8:], bytes(6)))


def test_ycck_jpeg(pages_of, saved, picture):
    contents = bytearray(saved(picture.convert("CMYK"), "JPEG"))
    contents[contents.index(b"Adobe") + 11] = 2
    assert_close(pages_of(contents), as_shown(contents), 1)


def test_a_jpeg_may_lack_only_its_end_marker(pages_of, error_of, saved, picture):
    contents = saved(picture.convert("RGB"), "JPEG")
    assert_close(pages_of(contents[:-2]), as_shown(contents))
    assert "damaged" in error_of(contents[:-50] + contents[-2:])
    progressive = saved(picture.convert("RGB"), "JPEG", progressive=True)
    assert "cut short" in error_of(progressive[: progressive.rindex(b"\xff\xda")])


def test_endless_scans_are_refused(error_of, saved):
    contents = saved(Image.new("L", (8, 8)), "JPEG", progressive=True)
    start = contents.index(b"\xff\xda")
    end = contents.index(b"\xff\xc4", start)
    scan = bytearray(contents[start:end])
    scan[9] = 0  # It now gives all bits, so that it may be repeated.
    assert "more scans than the limit" in error_of(contents[:start] + scan * 200 + b"\xff\xd9")


def test_an_animation_gives_its_first_frame(pages_of, saved, picture):
    first = picture.convert("RGB")
    others = {"save_all": True, "append_images": [first.rotate(180)], "lossless": True}
    for format in ["WEBP", "PNG"]:
        assert_close(pages_of(saved(first, format, **others)), np.int64(first))


def bmp(width, height, bits, compression, table, pixels):
    header = struct.pack("<IiiHHI20x", 40, width, height, 1, bits, compression) + table
    return b"BM" + struct.pack("<8xI", 14 + len(header)) + header + pixels


def test_bmp_with_runs_or_masks(pages_of, error_of):
    greys = b"".join(bytes([level] * 4) for level in range(16))
    expected = np.repeat([[[9], [9], [9], [9]], [[1], [2], [3], [7]]], 3, 2)
    runs8 = bytes([0, 3, 1, 2, 3, 0, 1, 7, 0, 0, 4, 9, 0, 1])
    runs4 = bytes([0, 3, 0x12, 0x30, 1, 0x70, 0, 0, 4, 0x99, 0, 1])
    assert_close(pages_of(bmp(4, 2, 8, 1, greys, runs8)), expected)
    assert_close(pages_of(bmp(4, 2, 4, 2, greys, runs4)), expected)
    assert "cut short" in error_of(bmp(4, 2, 8, 1, greys, runs8[:-4]))
    masks, pixels = struct.pack("<3I", 0xF800, 0x7E0, 0x1F), struct.pack("<2I", 0xF800, 0x7FF)
    assert_close(
        pages_of(bmp(1, -2, 16, 3, masks, pixels)), np.int64([[[255, 0, 0]], [[0, 255, 255]]])
    )


def test_tiff_pages_and_thumbnails(pages_of, error_of, saved):
    images = [Image.new("L", (width, 5), width) for width in [10, 20, 30]]
    images[1].encoderinfo = {"tiffinfo": {254: 1}}
    contents = saved(images[0], "TIFF", save_all=True, append_images=images[1:])
    assert [(page.shape[1], page.max()) for page in pages_of(contents)] == [(10, 10), (30, 30)]
    assert "more pages than the limit of 1" in error_of(contents, max_pages=1)
    assert "cut short" in error_of(contents[: len(contents) // 2])


def test_a_fax_gets_square_pixels(pages_of, saved):
    fax = Image.new("1", (40, 20), 1)
    fax.paste(0, (0, 0, 20, 10))
    for dpi, (height, width) in [((200, 100), (40, 40)), ((100, 200), (20, 80))]:
        (page,) = pages_of(saved(fax, "TIFF", compression="group3", dpi=dpi))
        expected = np.array(fax.resize((width, height), Image.Resampling.NEAREST))
        np.testing.assert_array_equal(page[..., 0] > 127, expected)


def test_tiled_tiff_of_16_bits(pages_of):
    levels = np.random.default_rng(0).integers(0, 256, (32, 16))
    tags = {256: 16, 257: 20, 258: 16, 262: 1, 322: 16, 323: 16, 324: (8, 520), 325: (512, 512)}
    entries = b"".join(
        struct.pack("<HHIHH", tag, 3, np.size(value), *np.resize(value, 2))
        for tag, value in tags.items()
    )
    contents = b"II*\0" + struct.pack("<I", 1032) + (257 * levels).astype("<u2").tobytes()
    contents += struct.pack("<H", len(tags)) + entries + bytes(4)
    assert_close(pages_of(contents), np.repeat(levels[:20, :, None], 3, 2))


def test_other_files_are_named(error_of, saved, picture):
    assert "the file is empty" in error_of(b"")
    assert "not a PNG, JPEG, BMP, WebP, TIFF or PDF file" in error_of(b"BMW")
    assert "GIF is not supported" in error_of(saved(picture, "GIF"))
    assert "not supported" in error_of(saved(picture.convert("F"), "TIFF"))
