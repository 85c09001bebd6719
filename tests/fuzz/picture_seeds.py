"""Writes small pictures of many kinds, as seeds for pictures.cc. Usage: picture_seeds.py DIR"""

import itertools
import struct
import sys
from pathlib import Path

from PIL import Image

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
picture = Image.radial_gradient("L").resize((11, 9))
exif = Image.Exif()
exif[0x112] = 6

MODES = {
    "png": ["P", "RGB"],
    "jpg": ["L", "RGB", "CMYK"],
    "bmp": ["1", "P", "RGB", "RGBA"],
    "webp": ["RGB", "RGBA"],
    "tif": ["1", "LA", "P", "RGB", "CMYK"],
}
for extension, modes in MODES.items():
    for mode, other in itertools.product(modes, [False, True]):
        options = {"progressive": other, "lossless": other, "dpi": (200, 100), "exif": exif}
        if extension == "tif" and other:
            options["compression"] = "group4" if mode == "1" else "tiff_lzw"
        picture.convert(mode).save(folder / f"{mode}-{other}.{extension}", **options)

for kind, bits, interlaced in itertools.product([0, 2, 3, 4, 6], [2, 8, 16], [0, 1]):
    channels = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[kind]
    header = struct.pack(">II5B", 8, 3, bits, kind, 0, 0, interlaced)
    rows = bytes(i % 5 for i in range(4 * (channels * bits + 1)))
    chunks = [b"IHDR" + header, b"PLTE" + bytes(6), b"tRNS" + bytes(2), b"ROWS" + rows, b"IEND"]
    body = b"".join(struct.pack(">I", len(chunk) - 4) + chunk + bytes(4) for chunk in chunks)
    (folder / f"rows-{kind}-{bits}-{interlaced}").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
