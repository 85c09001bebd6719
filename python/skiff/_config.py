"""`paddle.inference.Config`, and the objects that hold parts of its settings."""

from __future__ import annotations

import copy
import os
from dataclasses import dataclass, field
from typing import Any, SupportsInt

from . import _native
from ._native import Error, PrecisionType

_Path = str | os.PathLike[str]
Buffer = bytes | bytearray | memoryview | str


def no_effect(self: object, *args: object, **kwargs: object) -> None:
    """This setting only tunes Paddle."""


def first_bytes(buffer: Buffer, size: SupportsInt) -> bytes:
    data = buffer.encode() if isinstance(buffer, str) else bytes(memoryview(buffer))
    if not 0 <= int(size) <= len(data):
        raise Error(f"the size {size} does not fit a buffer of {len(data)} bytes")
    return data[: int(size)]


def stream_address(stream: Any) -> int:
    """Takes a stream of Paddle or PyTorch, or a cudaStream_t as a number."""
    stream = getattr(stream, "stream_base", stream)
    return int(getattr(stream, "cuda_stream", stream) or 0)


@dataclass
class XpuConfig:
    device_id: int = 0
    l3_size: int = 0
    l3_ptr: object = None
    l3_autotune_size: int = 0
    context_gm_size: int = -1
    context: object = None
    stream: object = None
    conv_autotune_level: int = 0
    conv_autotune_file: str = ""
    conv_autotune_file_writeback: bool = False
    fc_autotune_level: int = 0
    fc_autotune_file: str = ""
    fc_autotune_file_writeback: bool = False
    gemm_compute_precision: int = 1
    transformer_softmax_optimize_level: int = 0
    transformer_encoder_adaptive_seqlen: bool = True
    quant_post_static_gelu_out_threshold: float = 10.0
    quant_post_dynamic_activation_method: int = 0
    quant_post_dynamic_weight_precision: int = 1
    quant_post_dynamic_op_types: list[str] = field(default_factory=list)


@dataclass
class NativeConfig:
    model_dir: str
    prog_file: str
    param_file: str
    use_gpu: bool
    use_xpu: bool
    device: int
    specify_input_name: bool
    _threads: int
    fraction_of_gpu_memory: float = 0.0

    def cpu_math_library_num_threads(self) -> int:
        return self._threads

    def set_cpu_math_library_num_threads(self, threads: int, /) -> None:
        self._threads = threads


class DistConfig:
    """Skiff runs a model in one process, and refuses a Config in which this is enabled."""

    _enabled = False

    def enable_dist_model(self, on: bool, /) -> None:
        self._enabled = bool(on)

    def use_dist_model(self) -> bool:
        return self._enabled

    set_carrier_id = set_comm_init_config = set_endpoints = set_ranks = no_effect


class QuantizerConfig:
    """These have no effect: `skiff.quantize` makes an int8 model for any device."""

    set_quant_data = set_quant_batch_size = set_enabled_op_types = no_effect


class Config(_native.Config):
    Precision = PrecisionType
    Float32 = PrecisionType.Float32
    Int8 = PrecisionType.Int8
    Half = PrecisionType.Half
    Bfloat16 = PrecisionType.Bfloat16

    def __init__(self, *model: _Path | Config) -> None:
        """Takes nothing, a folder, two files, a folder and a prefix, or a Config to copy."""
        super().__init__(*model)  # type: ignore[arg-type]
        # C++ has all the other settings. The stream is kept alive, and given to a pool's clones.
        self._stream: object = None
        self._dist, self._xpu = DistConfig(), XpuConfig()
        if model and isinstance(source := model[0], Config):
            self._stream = source._stream
            self._dist, self._xpu = copy.copy(source._dist), copy.copy(source._xpu)
        else:
            self.enable_mkldnn()

    # Paddle takes anything with a truth value as a flag, and any integer of NumPy as a number.

    def set_model_buffer(
        self, program: Buffer, program_size: int, weights: Buffer, weights_size: int, /
    ) -> None:
        program, weights = first_bytes(program, program_size), first_bytes(weights, weights_size)
        super().set_model_buffer(program, len(program), weights, len(weights))

    def set_params_file(self, file: _Path, /) -> None:
        if self.model_dir():
            self.set_prog_file(os.path.join(self.model_dir(), "__model__"))
        super().set_params_file(file)

    def switch_ir_optim(self, x: object = True) -> None:
        super().switch_ir_optim(bool(x))

    def enable_new_ir(self, x: object = True) -> None:
        super().enable_new_ir(bool(x))

    def set_cpu_math_library_num_threads(self, threads: SupportsInt, /) -> None:
        super().set_cpu_math_library_num_threads(int(threads))

    def enable_use_gpu(
        self,
        memory_pool_init_size_mb: SupportsInt,
        device_id: SupportsInt = 0,
        precision_mode: PrecisionType = PrecisionType.Float32,
    ) -> None:
        super().enable_use_gpu(int(memory_pool_init_size_mb), int(device_id), precision_mode)

    def enable_tensorrt_engine(
        self,
        workspace_size: object = 1 << 30,
        max_batch_size: object = 1,
        min_subgraph_size: object = 3,
        precision_mode: PrecisionType = PrecisionType.Float32,
        use_static: object = False,
        use_calib_mode: object = True,
        use_cuda_graph: object = False,
    ) -> None:
        super().enable_tensorrt_engine(
            precision_mode=precision_mode, use_calib_mode=bool(use_calib_mode)
        )

    def set_optim_cache_dir(self, folder: _Path, /) -> None:
        super().set_optim_cache_dir(os.fspath(folder))

    def set_exec_stream(self, stream: object, /) -> None:
        self._stream = stream
        super().set_exec_stream(stream_address(stream))

    def enable_custom_device(
        self,
        device_type: str,
        device_id: SupportsInt = 0,
        precision: PrecisionType = PrecisionType.Float32,
    ) -> None:
        super().enable_custom_device(device_type, int(device_id), precision)

    def enable_xpu(self, *args: object, **kwargs: object) -> None:
        self.enable_custom_device("xpu")

    def enable_npu(self, *args: object, **kwargs: object) -> None:
        self.enable_custom_device("npu")

    def enable_opencl(self) -> None:
        self.enable_custom_device("opencl")

    def enable_ipu(self, *args: object, **kwargs: object) -> None:
        self.enable_custom_device("ipu")

    def dist_config(self) -> DistConfig:
        return self._dist

    def set_dist_config(self, config: DistConfig, /) -> None:
        self._dist = config

    def to_native_config(self) -> NativeConfig:
        return NativeConfig(
            self.model_dir(),
            self.prog_file(),
            self.params_file(),
            self.use_gpu(),
            self.use_xpu(),
            self.gpu_device_id(),
            self.specify_input_name(),
            self.cpu_math_library_num_threads(),
        )

    enable_onednn = _native.Config.enable_mkldnn
    disable_onednn = _native.Config.disable_mkldnn
    onednn_enabled = _native.Config.mkldnn_enabled
    enable_onednn_bfloat16 = _native.Config.enable_mkldnn_bfloat16
    enable_onednn_int8 = _native.Config.enable_mkldnn_int8
    onednn_int8_enabled = _native.Config.mkldnn_int8_enabled

    # The remaining settings have no effect. Those in this group can be read back.

    def switch_specify_input_names(self, x: object = True) -> None:
        super().switch_specify_input_names(bool(x))

    def set_tensorrt_optimization_level(self, level: SupportsInt, /) -> None:
        super().set_tensorrt_optimization_level(int(level))

    def enable_tuned_tensorrt_dynamic_shape(
        self, shape_range_info_path: _Path = "", allow_build_at_runtime: object = True
    ) -> None:
        builds_in_run = bool(allow_build_at_runtime)
        super().enable_tuned_tensorrt_dynamic_shape(shape_range_info_path, builds_in_run)

    def xpu_config(self) -> XpuConfig:
        return self._xpu

    def set_xpu_config(self, config: XpuConfig, /) -> None:
        self._xpu = copy.copy(config)

    def xpu_device_id(self) -> int:
        return self.xpu_config().device_id

    def set_xpu_device_id(self, device_id: SupportsInt = 0) -> None:
        self.xpu_config().device_id = int(device_id)

    def quantizer_config(self) -> QuantizerConfig:
        return QuantizerConfig()

    enable_memory_optim = switch_use_feed_fetch_ops = switch_ir_debug = enable_profile = no_effect
    enable_new_executor = set_optimization_level = enable_cinn = enable_custom_passes = no_effect
    enable_save_optim_model = use_optimized_model = no_effect

    set_mkldnn_cache_capacity = set_mkldnn_op = disable_mkldnn_fc_passes = no_effect
    set_onednn_cache_capacity = set_onednn_op = disable_onednn_fc_passes = no_effect
    set_bfloat16_op = enable_quantizer = enable_ort_optimization = enable_dlnne = no_effect

    exp_disable_mixed_precision_ops = exp_enable_mixed_precision_ops = no_effect
    enable_low_precision_io = exp_enable_use_cutlass = exp_sparse_conv_using_buffer = no_effect
    exp_disable_tensorrt_ops = exp_disable_tensorrt_subgraph = mark_trt_engine_outputs = no_effect
    exp_disable_tensorrt_dynamic_shape_ops = exp_specify_tensorrt_subgraph_precision = no_effect
    enable_tensorrt_memory_optim = no_effect
    set_ipu_config = set_ipu_custom_info = load_ipu_config = no_effect


class InternalUtils:
    """These only tune TensorRT."""

    disable_tensorrt_half_ops = staticmethod(no_effect)
    set_transformer_maskid = set_transformer_posid = staticmethod(no_effect)
