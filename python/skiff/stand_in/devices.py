"""Answers what clients ask Paddle about devices."""

import ctypes
import re

from .. import gpu_count

_chosen: str | None = None


class Place:
    def __init__(self, gpu: int | None = None) -> None:
        self._gpu = gpu

    def is_cpu_place(self) -> bool:
        return self._gpu is None

    def is_gpu_place(self) -> bool:
        return self._gpu is not None

    def get_device_id(self) -> int:
        return self._gpu or 0

    gpu_device_id = get_device_id

    def __repr__(self) -> str:
        return "Place(cpu)" if self._gpu is None else f"Place(gpu:{self._gpu})"


class CPUPlace(Place):
    pass


class CUDAPlace(Place):
    pass


def is_compiled_with_cuda() -> bool:
    return gpu_count() > 0


def get_device() -> str:
    return _chosen or ("gpu:0" if is_compiled_with_cuda() else "cpu")


def set_device(device: str) -> Place:
    """Sets what get_device returns. As in Paddle, a predictor's device comes from its Config."""
    global _chosen
    if device.lower() == "cpu":
        _chosen = "cpu"
        return CPUPlace()
    match = re.fullmatch(r"(?:gpu|cuda)(?::(\d+))?", device.lower())
    if not match or int(match[1] or 0) >= gpu_count():
        raise ValueError(f"there is no device '{device}': Skiff finds {gpu_count()} NVIDIA GPUs")
    _chosen = f"gpu:{int(match[1] or 0)}"
    return CUDAPlace(int(match[1] or 0))


def cuda_version() -> str:
    """Returns the driver's version of CUDA, or Paddle's word for none."""
    if not is_compiled_with_cuda():
        return "False"
    version = ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return f"{version.value // 1000}.{version.value % 1000 // 10}"
