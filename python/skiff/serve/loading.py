"""Loads what the command line names."""

import argparse
import logging
from pathlib import Path

from .. import Error, Ocr, Task
from .._model import Settings, make_options
from .._pipeline import locate
from .._tasks import BatchedModel
from .catalog import Catalog, Reader, TensorModel

DESCRIPTIONS = ("inference.yml", "infer_cfg.yml", "deploy.yaml")
OCR_OPTIONS = (
    *("det", "rec", "cls", "page_cls", "keys", "max_side"),
    *("pixel_threshold", "box_threshold", "unclip_ratio", "min_score", "words"),
)

logger = logging.getLogger("skiff.serve")


def load_catalog(options: argparse.Namespace) -> Catalog:
    devices = options.device.split(",")
    settings: Settings = (devices, options.precision, options.threads, True, options.gpu, "any", "")
    shared = {
        name: getattr(options, name) for name in ("precision", "threads", "gpu", "max_pixels")
    }
    catalog = Catalog(visualize=not options.no_visualize)
    for name, model in options.models:
        path = Path(locate(model))
        batched = BatchedModel(path, make_options(settings, (options.memory_limit, 0)))
        catalog.models[name] = TensorModel(name, batched)
        folder = path if path.is_dir() else path.parent
        if any((folder / description).exists() for description in DESCRIPTIONS):
            try:
                catalog.tasks[name] = Reader(f"tasks/{name}", Task(path, device=devices, **shared))
            except Error as error:
                logger.warning("%s takes only tensors, and no pictures: %s", name, error)
    if options.ocr:
        chosen = {name: getattr(options, name) for name in OCR_OPTIONS}
        catalog.ocr = Reader("/ocr", Ocr(**chosen, device=devices, **shared))
    return catalog
