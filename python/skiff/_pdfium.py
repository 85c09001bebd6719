"""Finds the PDFium library that the extra `pdf` installs."""

import importlib.util
import os
import sys

_FILE = "pdfium.dll" if sys.platform == "win32" else "libpdfium.so"


def find_pdfium() -> str | None:
    """Only pypdfium2's library is used, so its Python is never imported."""
    if named := os.environ.get("SKIFF_PDFIUM"):
        return named
    package = importlib.util.find_spec("pypdfium2_raw")
    folders = package.submodule_search_locations if package else None
    files = (os.path.join(folder, _FILE) for folder in folders or [])
    return next(filter(os.path.isfile, files), None)
