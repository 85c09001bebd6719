"""What inference clients use of `paddle`, on Skiff. Only `skiff.as_paddle` puts it on the path."""

from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from skiff.inference import Array as Tensor

from . import device, inference
from .device import (
    get_device,
    is_compiled_with_cuda,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)

__all__ = [
    "Tensor",
    "device",
    "get_device",
    "inference",
    "is_compiled_with_cuda",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "set_flags",
    "to_tensor",
]
__version__ = inference.get_version().split()[1]


def to_tensor(data: ArrayLike, dtype: DTypeLike | None = None, place: object = None) -> Tensor:
    return np.array(data, dtype).view(Tensor)


def set_flags(flags: dict[str, object]) -> None:
    """Does nothing, since the flags only tune Paddle."""


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"Skiff stands in for Paddle's inference only, and has no paddle.{name}")
