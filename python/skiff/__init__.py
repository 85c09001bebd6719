"""Runs PaddlePaddle inference models.

model = skiff.load("ch_PP-OCRv4_det_infer")
[probabilities] = model(pixels)
"""

from . import _arrays, _native  # noqa: F401  # The extension module needs _arrays.
from ._model import Model, load
from ._native import Error, Sequences, TensorInfo, gpu_count

__version__: str = _native.version
__all__ = ["Error", "Model", "Sequences", "TensorInfo", "gpu_count", "load"]
