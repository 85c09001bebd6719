"""The configs and enumerations of `paddlelite.lite`. The numbers are those of Lite's C++ API."""

import enum
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from . import _native
from ._config import Buffer, first_bytes, no_effect

_Path = str | os.PathLike[str]


class TargetType(enum.IntEnum):
    Unk, Host, X86, CUDA, ARM, OpenCL, Any, FPGA, NPU, XPU, BM, MLU, RKNPU, APU = range(14)
    HUAWEI_ASCEND_NPU, IMAGINATION_NNA, INTEL_FPGA, Metal, NNAdapter = range(14, 19)


class PrecisionType(enum.IntEnum):
    Unk, FP32, INT8, INT32, Any, FP16, BOOL, INT64, INT16, UINT8, FP64 = range(11)


class DataLayoutType(enum.IntEnum):
    Unk, NCHW, Any, NHWC, ImageDefault, ImageFolder, ImageNW = range(7)
    MetalTexture2DArray, MetalTexture2D = range(7, 9)


class PowerMode(enum.IntEnum):
    LITE_POWER_HIGH, LITE_POWER_LOW, LITE_POWER_FULL, LITE_POWER_NO_BIND = range(4)
    LITE_POWER_RAND_HIGH, LITE_POWER_RAND_LOW = range(4, 6)


class CLTuneMode(enum.IntEnum):
    CL_TUNE_NONE, CL_TUNE_RAPID, CL_TUNE_NORMAL, CL_TUNE_EXHAUSTIVE = range(4)


class CLPrecisionType(enum.IntEnum):
    CL_PRECISION_AUTO, CL_PRECISION_FP32, CL_PRECISION_FP16 = range(3)


@dataclass
class Place:
    target: TargetType
    percision: PrecisionType = PrecisionType.FP32  # This is the spelling of Lite's keyword.
    layout: DataLayoutType = DataLayoutType.NCHW
    device: int = 0

    def is_valid(self) -> bool:
        return all([self.target, self.percision, self.layout])


def _setting(name: str, default: Callable[[], object] = str) -> tuple[Any, Any]:
    """Makes the setter and the getter of a setting that has no effect."""
    return (
        lambda self, value: self._settings.update({name: value}),
        lambda self: self._settings.get(name, default()),
    )


class _Config:
    def __init__(self) -> None:
        self._folder = self._program = self._weights = self._opencl_folder = ""
        self._buffers: tuple[bytes, bytes] | None = None
        self._places: list[Place] = []
        self._threads = 1
        self._power_mode = PowerMode.LITE_POWER_NO_BIND
        self._opencl_precision = CLPrecisionType.CL_PRECISION_AUTO
        self._settings: dict[str, object] = {}

    def _resolved(self) -> _native.LiteConfig:
        config = _native.LiteConfig()
        if self._buffers:
            config.set_buffers(*self._buffers)
        else:
            config.set_files(self._folder, self._program, self._weights)
        config.set_devices(
            [(int(p.target), int(p.percision), int(p.device)) for p in self._places],
            self._threads,
            int(self._power_mode),
            int(self._opencl_precision),
            self._opencl_folder,
        )
        return config

    def set_model_dir(self, folder: _Path, /) -> None:
        self._folder = os.fsdecode(folder)

    def model_dir(self) -> str:
        return self._folder

    def set_model_buffer(
        self, program: Buffer, program_size: int, weights: Buffer, weights_size: int, /
    ) -> None:
        self._buffers = first_bytes(program, program_size), first_bytes(weights, weights_size)

    def is_model_from_memory(self) -> bool:
        return self._buffers is not None

    def set_valid_places(self, places: Sequence[Place], /) -> None:
        """Takes an order of preference. In Lite only CxxConfig has this."""
        self._places = list(places)

    def set_threads(self, threads: int, /) -> None:
        self._threads = int(threads)

    def threads(self) -> int:
        return self._threads

    def set_power_mode(self, mode: PowerMode, /) -> None:
        self._power_mode = PowerMode(mode)

    def power_mode(self) -> PowerMode:
        return self._power_mode

    def set_opencl_precision(self, precision: CLPrecisionType, /) -> None:
        self._opencl_precision = CLPrecisionType(precision)

    def set_opencl_binary_path_name(self, folder: _Path, name: str, /) -> None:
        self._opencl_folder = os.fsdecode(folder)

    set_nnadapter_device_names, nnadapter_device_names = _setting("devices", list)
    set_nnadapter_context_properties, nnadapter_context_properties = _setting("context")
    set_nnadapter_model_cache_dir, nnadapter_model_cache_dir = _setting("cache")
    (
        set_nnadapter_subgraph_partition_config_path,
        nnadapter_subgraph_partition_config_path,
    ) = _setting("partition")
    (
        set_nnadapter_mixed_precision_quantization_config_path,
        nnadapter_mixed_precision_quantization_config_path,
    ) = _setting("quantization")
    set_nnadapter_dynamic_shape_info = set_nnadapter_model_cache_buffers = no_effect
    set_metal_lib_path = set_metal_use_memory_reuse = set_metal_use_mps = no_effect
    set_opencl_tune = no_effect


class CxxConfig(_Config):
    def set_model_file(self, file: _Path, /) -> None:
        self._program = os.fsdecode(file)

    def model_file(self) -> str:
        return self._program

    def set_param_file(self, file: _Path, /) -> None:
        self._weights = os.fsdecode(file)

    def param_file(self) -> str:
        return self._weights

    add_discarded_pass = set_passes_internal = no_effect


class MobileConfig(_Config):
    def set_model_from_file(self, file: _Path, /) -> None:
        self._program, self._buffers = os.fsdecode(file), None

    def set_model_from_buffer(self, model: bytes | bytearray | memoryview, /) -> None:
        self._buffers = bytes(memoryview(model)), b""
