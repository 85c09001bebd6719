"""Runs PaddlePaddle inference models, on tensors or from a picture to an answer.

model = skiff.load("ch_PP-OCRv4_det_infer")
[probabilities] = model(pixels)

print(skiff.Ocr()("page.png").text)
"""

import importlib
from typing import TYPE_CHECKING

from . import _arrays, _host, _native  # noqa: F401  # The extension module needs the other two.
from ._custom import CustomOp
from ._model import Model, load
from ._native import Error, Sequences, TensorInfo, gpu_count

if TYPE_CHECKING:
    from ._ocr import Ocr
    from ._pictures import Document, draw, encode_png
    from ._quantize import Comparison, QuantizeReport, compare, quantize
    from ._results import Box, Label, OcrResult, Page, TaskResult, TextLine, Word
    from ._task import Task
    from ._tasks import LimitError, Stop, Stopped

__version__: str = _native.version
__all__ = [
    "Box",
    "Comparison",
    "CustomOp",
    "Document",
    "Error",
    "Label",
    "LimitError",
    "Model",
    "Ocr",
    "OcrResult",
    "Page",
    "QuantizeReport",
    "Sequences",
    "Stop",
    "Stopped",
    "Task",
    "TaskResult",
    "TensorInfo",
    "TextLine",
    "Word",
    "compare",
    "draw",
    "encode_png",
    "gpu_count",
    "load",
    "quantize",
]

# The task library and its decoders load on first use, so that importing the package stays quick.
_LAZY = {
    "._ocr": ["Ocr"],
    "._pictures": ["Document", "draw", "encode_png"],
    "._quantize": ["Comparison", "QuantizeReport", "compare", "quantize"],
    "._results": ["Box", "Label", "OcrResult", "Page", "TaskResult", "TextLine", "Word"],
    "._task": ["Task"],
    "._tasks": ["LimitError", "Stop", "Stopped"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(module, __name__), name)
                return globals()[name]
        raise AttributeError(f"module 'skiff' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
