"""Makes the tensors that clients pass to `Predictor.run`, with Paddle's default types."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import Error
from ..inference import Array

_NAMES = "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"
DTYPES = {name: np.dtype(name) for name in _NAMES.split()}

_default = DTYPES["float32"]


def get_default_dtype() -> str:
    return _default.name


def set_default_dtype(d: DTypeLike) -> None:
    global _default
    if np.dtype(d).kind != "f":
        raise TypeError(f"the default type must be float16, float32 or float64, not {d}")
    _default = np.dtype(d)


def _type_of_numbers(found: np.dtype[Any]) -> np.dtype[Any]:
    if found.kind == "c":
        return np.result_type(_default, np.complex64)
    return _default if found.kind == "f" else found


def to_tensor(
    data: ArrayLike,
    dtype: DTypeLike | None = None,
    place: object = None,
    stop_gradient: bool = True,
) -> Array:
    """NumPy's arrays and scalars keep their type. Other floats get the default one."""
    if dtype is not None and "bfloat16" in str(dtype):
        raise Error("Skiff's stand-in makes no bfloat16 tensors: pass their bits as uint16")
    array = np.array(data)
    if array.dtype.kind not in "biufc":
        raise ValueError(f"a tensor holds numbers, not {array.dtype}")
    if dtype is None and not isinstance(data, np.ndarray | np.generic):
        dtype = _type_of_numbers(array.dtype)
    return array.astype(array.dtype if dtype is None else dtype, copy=False).view(Array)
