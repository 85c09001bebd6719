import numpy as np
import pytest


@pytest.fixture
def layouts():
    """Arrays of rank 3 that lie in memory in every way that NumPy allows."""

    def make(dtype):
        array = (np.arange(24).reshape(2, 3, 4) % 7).astype(dtype)
        records = np.zeros(array.shape, [("pad", "u1"), ("value", dtype)])
        records["value"] = array
        misaligned_and_read_only = np.frombuffer(b"\0" + array.tobytes(), dtype, offset=1)
        return [
            array,
            np.asfortranarray(array),
            array.transpose(2, 0, 1),
            array[:, ::-1, 1::2],
            array[:, :0],
            np.broadcast_to(array[:1, :1], array.shape),
            array.astype(array.dtype.newbyteorder(">")),
            records["value"],
            misaligned_and_read_only.reshape(array.shape),
        ]

    return make
