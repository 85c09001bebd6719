"""Stands in for `paddle.device`, which clients ask whether there is a GPU."""

from . import cuda


def is_compiled_with_cuda() -> bool:
    return cuda.device_count() > 0


def is_compiled_with_rocm() -> bool:
    return False


def is_compiled_with_xpu() -> bool:
    return False


def get_device() -> str:
    return "gpu:0" if is_compiled_with_cuda() else "cpu"
