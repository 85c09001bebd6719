"""The steps of reading an input that run Python code. The extension module calls these."""

from typing import Any

CUDA_DEVICES = (2, 13)  # These are DLPack's numbers for device memory and managed memory.


def is_paddles(array: object) -> bool:
    return type(array).__module__.partition(".")[0] == "paddle"


def export(array: Any) -> object:
    """Returns the array's DLPack capsule, or the array itself if it gives none."""
    if not hasattr(array, "__dlpack__") and is_paddles(array):
        # These are Paddle 2's tensors, and the DenseTensor inside any of Paddle's.
        return (array.get_tensor() if hasattr(array, "get_tensor") else array)._to_dlpack()
    if hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in CUDA_DEVICES:
        # Stream 1 is CUDA's default stream. It then waits for whatever is still computing the
        # array, and a session waits for that stream.
        return array.__dlpack__(stream=1)
    try:
        return array.__dlpack__()
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError):
        return array


def plain(array: Any) -> object:
    """Converts lists, and what DLPack cannot describe: another byte order, or a record's fields."""
    import numpy as np

    array = np.asarray(array)
    return array.astype(array.dtype.newbyteorder("="), "C")
