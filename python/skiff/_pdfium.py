"""Finds the PDFium library that the extra `pdf` installs."""

import importlib.util
import os


def find_pdfium() -> str | None:
    """Only pypdfium2's library is used, so its Python is never imported."""
    if named := os.environ.get("SKIFF_PDFIUM"):
        return named
    package = importlib.util.find_spec("pypdfium2_raw")
    folders = package.submodule_search_locations if package else None
    files = (os.path.join(folder, "libpdfium.so") for folder in folders or [])
    return next(filter(os.path.isfile, files), None)
