"""Classifies pictures, detects objects in them or segments them."""

from __future__ import annotations

import os
from collections.abc import Sequence

from . import _tasks
from ._model import Cores, Device, Precision
from ._pictures import DPI, MAX_PAGES, MAX_PIXELS, MAX_SECONDS, Decoding
from ._pipeline import Pipeline, locate
from ._results import TaskKind, TaskResult


class Task(Pipeline[TaskResult]):
    """Call it with one picture, or give `pages` any number of files and folders.

    `model` is a folder, a program file or "hf://OWNER/NAME[@REVISION][/PATH]". The `inference.yml`,
    `infer_cfg.yml` or `deploy.yaml` beside it says what to do. At most `top_k` labels or boxes are
    kept, and only those that score above `threshold`; by default, both come from that file.

    `device` and what follows it are as in `skiff.load`, and `max_pixels` to `max_seconds` as
    in `Document`. `time_limit` is in seconds for each decoded page, and zero is no limit.
    """

    _make = staticmethod(_tasks.Pipeline.task)

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        top_k: int | None = None,
        threshold: float | None = None,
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
        options = {"top_k": top_k, "threshold": threshold}
        settings = (device, precision, threads, optimize, gpu, cores, os.fspath(cache_folder))
        super().__init__({"model": locate(model)}, options, settings, decoding, time_limit)

    @property
    def kind(self) -> TaskKind:
        return self._native.kind

    @property
    def labels(self) -> list[str]:
        """The names of the classes, by id. It is empty if the model's file has none."""
        return self._native.labels

    def _empty_result(self) -> TaskResult:
        return TaskResult(self.kind)

    def __repr__(self) -> str:
        return f"<skiff.Task: the {self.kind} {self._paths['model']!r}>"
