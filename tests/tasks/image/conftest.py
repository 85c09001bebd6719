import io
import subprocess

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def decoder(build, tmp_path):
    """Runs decode.cc on the bytes of a file, whose extension is always wrong."""

    def run(contents, max_pixels=10**8, max_pages=2000, dpi=72, max_seconds=60, pdfium=None):
        path = tmp_path / "file.gif"
        path.write_bytes(contents)
        options = [max_pixels, max_pages, dpi, max_seconds, *([pdfium] if pdfium else [])]
        return subprocess.run([build / "bin/decode", path, *map(str, options)], capture_output=True)

    return run


@pytest.fixture
def pages_of(decoder):
    def run(contents, **options):
        result = decoder(contents, **options)
        assert (result.returncode, result.stderr) == (0, b"")
        stream, pages = io.BytesIO(result.stdout), []
        while stream.readline():
            width, height = map(int, stream.readline().split())
            stream.readline()
            pixels = np.frombuffer(stream.read(3 * width * height), np.uint8)
            pages.append(pixels.reshape(height, width, 3).astype(int))
        return pages

    return run


@pytest.fixture
def error_of(decoder):
    """The message for a file that must be refused, and of which no library may print anything."""

    def run(contents, **options):
        result = decoder(contents, **options)
        assert result.returncode == 1
        (message,) = result.stderr.decode(errors="replace").splitlines()
        assert "file.gif: " in message
        return message

    return run


@pytest.fixture
def saved():
    def save(image, format, **options):
        stream = io.BytesIO()
        image.save(stream, format, **options)
        return stream.getvalue()

    return save


@pytest.fixture
def picture():
    """Smooth colours and transparency, in a size that fills no block or byte evenly."""
    corners = np.random.default_rng(0).integers(0, 256, (4, 5, 4), np.uint8)
    return Image.fromarray(corners).resize((45, 37), Image.Resampling.BICUBIC)
