"""The steps of reading an input that run Python code. The extension module calls these."""

from typing import Any

CUDA_DEVICES = (2, 13)  # These are DLPack's numbers for device memory and managed memory.


def export(array: Any) -> object:
    """Returns the array's DLPack capsule, or the array itself if it gives none."""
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
