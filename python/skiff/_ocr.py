"""Reads the text in pictures with PP-OCR's models."""

from __future__ import annotations

import os
from collections.abc import Sequence

from . import _tasks
from ._hub import download_defaults
from ._model import Cores, Device, Precision
from ._pictures import DPI, MAX_PAGES, MAX_PIXELS, MAX_SECONDS, Decoding
from ._pipeline import Pipeline, locate
from ._results import OcrResult


class Ocr(Pipeline[OcrResult]):
    """Call it with one picture, or give `pages` any number of files and folders.

    `det` and `rec` are the detector and the recogniser: each a folder, a program file or
    "hf://OWNER/NAME[@REVISION][/PATH]". One that is not named is Paddle's own, from the hub.
    `cls` tells whether a line is upside down, and `page_cls` how a page lies. For either, True
    means Paddle's own, which is `cls`'s default if neither `det` nor `rec` is named. `keys` lists
    the recogniser's characters, if its folder does not.

    `max_side`, the thresholds and `unclip_ratio` replace the detector's own. Lines that score under
    `min_score` are dropped, and `words` adds the box of each word.

    `device` and what follows it are as in `skiff.load`, and `max_pixels` to `max_seconds` as
    in `Document`. `time_limit` is in seconds for each decoded page, and zero is no limit.
    """

    _make = staticmethod(_tasks.Pipeline.ocr)

    def __init__(
        self,
        det: str | os.PathLike[str] | None = None,
        rec: str | os.PathLike[str] | None = None,
        cls: str | os.PathLike[str] | bool | None = None,
        keys: str | os.PathLike[str] | None = None,
        *,
        page_cls: str | os.PathLike[str] | bool | None = None,
        max_side: int | None = None,
        pixel_threshold: float | None = None,
        box_threshold: float | None = None,
        unclip_ratio: float | None = None,
        min_score: float = 0,
        words: bool = False,
        device: Device | Sequence[Device] = "cpu",
        precision: Precision = "fp32",
        threads: int = 0,
        optimize: bool = True,
        gpu: int = 0,
        cores: Cores = "any",
        cache_folder: str | os.PathLike[str] = "",
        max_pixels: int = MAX_PIXELS,
        max_pages: int = MAX_PAGES,
        dpi: float = DPI,
        max_seconds: float = MAX_SECONDS,
        time_limit: float = 0,
    ) -> None:
        decoding = Decoding.checked(max_pixels, max_pages, dpi, max_seconds)
        if det is None and rec is None and cls is None:
            cls = True
        named = {
            "det": True if det is None else det,
            "rec": True if rec is None else rec,
            "cls": cls,
            "page_cls": page_cls,
            "keys": keys,
        }
        named |= download_defaults([role for role, model in named.items() if model is True])
        paths = {
            role: "" if model is None or isinstance(model, bool) else locate(model)
            for role, model in named.items()
        }
        options = {
            "max_side": max_side,
            "pixel_threshold": pixel_threshold,
            "box_threshold": box_threshold,
            "unclip_ratio": unclip_ratio,
            "min_score": min_score,
            "words": bool(words),
        }
        settings = (device, precision, threads, optimize, gpu, cores, os.fspath(cache_folder))
        super().__init__(paths, options, settings, decoding, time_limit)

    def _empty_result(self) -> OcrResult:
        return OcrResult([])

    def __repr__(self) -> str:
        return f"<skiff.Ocr {', '.join(f'{k}={v!r}' for k, v in self._paths.items() if v)}>"
