"""`paddle.inference`, on Skiff."""

import enum
from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._native import (
    DataType,
    Error,
    PrecisionType,
    Tensor,
    get_num_bytes_of_data_type,
    get_version,
)
from ._turns import Turns

__all__ = [
    "Config",
    "DataType",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "create_predictor",
    "get_num_bytes_of_data_type",
    "get_trt_compile_version",
    "get_trt_runtime_version",
    "get_version",
]


class PlaceType(enum.Enum):
    UNK = -1
    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM = 5


class Config(_native.Config):
    Precision = PrecisionType
    Float32 = PrecisionType.Float32
    Int8 = PrecisionType.Int8
    Half = PrecisionType.Half
    Bfloat16 = PrecisionType.Bfloat16

    enable_onednn = _native.Config.enable_mkldnn
    disable_onednn = _native.Config.disable_mkldnn
    onednn_enabled = _native.Config.mkldnn_enabled
    enable_onednn_bfloat16 = _native.Config.enable_mkldnn_bfloat16

    def enable_xpu(self, *args: object, **kwargs: object) -> None:
        self.enable_custom_device("xpu")

    def enable_npu(self, *args: object, **kwargs: object) -> None:
        self.enable_custom_device("npu")

    def enable_opencl(self) -> None:
        self.enable_custom_device("opencl")

    def enable_ipu(self, *args: object, **kwargs: object) -> None:
        self.enable_custom_device("ipu")

    def _no_effect(self, *args: object, **kwargs: object) -> None:
        """This setting only tunes Paddle."""

    enable_memory_optim = switch_use_feed_fetch_ops = switch_specify_input_names = _no_effect
    enable_new_executor = set_optimization_level = enable_cinn = enable_custom_passes = _no_effect
    set_optim_cache_dir = enable_save_optim_model = use_optimized_model = _no_effect
    switch_ir_debug = enable_profile = _no_effect

    set_mkldnn_cache_capacity = set_mkldnn_op = enable_mkldnn_int8 = set_bfloat16_op = _no_effect
    set_onednn_cache_capacity = set_onednn_op = enable_onednn_int8 = _no_effect
    disable_mkldnn_fc_passes = disable_onednn_fc_passes = enable_openvino_engine = _no_effect
    enable_onnxruntime = disable_onnxruntime = enable_ort_optimization = _no_effect

    exp_disable_mixed_precision_ops = exp_enable_mixed_precision_ops = _no_effect
    enable_low_precision_io = exp_enable_use_cutlass = _no_effect
    set_trt_dynamic_shape_info = enable_tuned_tensorrt_dynamic_shape = _no_effect
    exp_disable_tensorrt_ops = exp_disable_tensorrt_subgraph = mark_trt_engine_outputs = _no_effect
    exp_disable_tensorrt_dynamic_shape_ops = exp_specify_tensorrt_subgraph_precision = _no_effect
    enable_tensorrt_memory_optim = enable_tensorrt_inspector = enable_tensorrt_dla = _no_effect
    enable_tensorrt_varseqlen = enable_tensorrt_explicit_quantization = _no_effect
    set_tensorrt_optimization_level = set_xpu_device_id = _no_effect


class Array(np.ndarray[Any, Any]):
    """An array with the one method of `paddle.Tensor` that callers of `run(inputs)` use."""

    def numpy(self) -> np.ndarray[Any, Any]:
        return np.asarray(self)


class Predictor:
    """Serves one thread at a time. Give each thread a clone, so that they run in parallel."""

    def __init__(self, native: _native.Predictor) -> None:
        self._native = native
        # Each name keeps one handle, so that a shared array lives as long as the predictor.
        self._inputs = {name: native.input_handle(name) for name in native.input_names()}
        self._outputs = {name: native.output_handle(name) for name in native.output_names()}
        self._output_names = native.output_names()  # A name can occur twice.
        self._turns = Turns()

    def get_input_names(self) -> list[str]:
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        return self._output_names.copy()

    def get_input_handle(self, name: str) -> Tensor:
        return self._inputs.get(name) or self._native.input_handle(name)

    def get_output_handle(self, name: str) -> Tensor:
        return self._outputs.get(name) or self._native.output_handle(name)

    @overload
    def run(self) -> bool: ...
    @overload
    def run(self, inputs: Sequence[ArrayLike]) -> list[Array]: ...
    def run(self, inputs: Sequence[ArrayLike] | None = None) -> bool | list[Array]:
        """Runs on what the handles hold; or on `inputs`, in order, and returns the outputs.

        The second form is one step, and threads that share the predictor take turns at it.
        """
        if inputs is None:
            return self._native.run()
        if len(inputs) != len(self._inputs):
            raise Error(f"the model takes {len(self._inputs)} inputs, not {len(inputs)}")
        outputs = [self._outputs[name] for name in self._output_names]
        with self._turns.lock():
            results = self._native.run_on(list(self._inputs.values()), tuple(inputs), outputs)
        return [result.view(Array) for result in results]

    def reset_buffers(self) -> None:
        """Gives the model's buffers their stored values again. Paddle lacks this."""
        self._native.reset_buffers()

    def clone(self) -> "Predictor":
        return Predictor(self._native.clone())

    def try_shrink_memory(self) -> int:
        return self._native.try_shrink_memory()

    def clear_intermediate_tensor(self) -> None:
        self._native.clear_intermediate_tensor()


def create_predictor(config: Config) -> Predictor:
    return Predictor(_native.Predictor.create(config))


class PredictorPool:
    def __init__(self, config: Config, size: int = 1) -> None:
        if size < 1:
            raise Error("a PredictorPool needs at least one predictor")
        first = create_predictor(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int) -> Predictor:
        return self._predictors[index]

    retrive = retrieve  # This is Paddle 2's spelling.


def get_trt_compile_version() -> tuple[int, int, int]:
    """Returns zeros, since there is no TensorRT."""
    return 0, 0, 0


get_trt_runtime_version = get_trt_compile_version
