"""`paddle.inference`, on Skiff."""

import enum
import os
import sys
from collections.abc import Callable, Collection, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import is_paddles
from ._config import Config, InternalUtils, XpuConfig, stream_address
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
    "InternalUtils",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "XpuConfig",
    "convert_to_mixed_precision",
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
    CUSTOM = 4


def _behave_as_in_paddle(numbered: Sequence[Any], compared: Any) -> None:
    """Members convert to their numbers and are never false. Only `compared`'s also equal them."""
    for enumeration in numbered:
        enumeration.__int__ = enumeration.__index__ = lambda member: member.value
    compared.__eq__ = lambda member, other: member.value == other
    compared.__hash__ = compared.__int__


_behave_as_in_paddle([DataType, PlaceType, PrecisionType], DataType)


class _Shape(tuple[int, ...]):
    """A tuple for NumPy that also serves where Paddle's clients expect a list."""

    def __eq__(self, other: object) -> bool:
        return tuple(self) == (tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: Any) -> "_Shape":  # type: ignore[override]
        return _Shape([*self, *other])

    def __radd__(self, other: Any) -> Any:
        return other + type(other)(self)

    __hash__ = tuple.__hash__


class Array(np.ndarray[Any, Any]):
    """An array with what callers of `run(inputs)` use of `paddle.Tensor`."""

    name = ""
    stop_gradient = True

    @property  # type: ignore[override]
    def shape(self) -> _Shape:
        return _Shape(super().shape)

    @shape.setter
    def shape(self, shape: Any) -> None:
        np.ndarray.shape.__set__(self, shape)  # type: ignore[attr-defined]

    def numpy(self) -> np.ndarray[Any, Any]:
        return np.asarray(self)

    def cpu(self) -> "Array":
        return self

    detach = cpu


Hook = Callable[[str, str, Any], object]


def _to_tensor(name: str, array: np.ndarray[Any, Any]) -> Array:
    tensor = array.view(Array)
    tensor.name = name
    return tensor


def _to_paddles_tensor(name: str, array: np.ndarray[Any, Any]) -> Any:
    tensor = sys.modules["paddle"].to_tensor(array)
    tensor.name = name
    return tensor


class Predictor:
    """Serves one thread at a time. Give each thread a clone, so that they run in parallel."""

    def __init__(self, source: Config | _native.Predictor) -> None:
        if isinstance(source, Config) and source.dist_config().use_dist_model():
            raise Error("Skiff does not run a model across processes: leave dist_config off")
        native = _native.Predictor.create(source) if isinstance(source, Config) else source
        self._native = native
        # Each name keeps one handle, so that a shared array lives as long as the predictor.
        self._inputs = {name: native.input_handle(name) for name in native.input_names()}
        self._outputs = {name: native.output_handle(name) for name in native.output_names()}
        self._output_names = native.output_names()  # A name can occur twice.
        self._turns = Turns()
        self._input_hooks: list[Hook] = []
        self._output_hooks: list[Hook] = []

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

        The second form is one step, and threads that share the predictor take turns at it. It
        returns tensors of the real Paddle if it is given those.
        """
        if inputs is None:
            self._call(self._input_hooks, "feed", self._inputs)
            self._native.run()
            self._call(self._output_hooks, "fetch", self._outputs)
            return True
        if len(inputs) != len(self._inputs):
            raise Error(f"the model takes {len(self._inputs)} inputs, not {len(inputs)}")
        outputs = [self._outputs[name] for name in self._output_names]
        inputs = self._in_order(inputs)
        with self._turns.lock():
            results = self._native.run_on(list(self._inputs.values()), tuple(inputs), outputs)
            self._call(self._input_hooks, "feed", self._inputs)
            self._call(self._output_hooks, "fetch", self._outputs)
        wrap = _to_paddles_tensor if any(map(is_paddles, inputs)) else _to_tensor
        return list(map(wrap, self._output_names, results))

    def _in_order(self, inputs: Sequence[ArrayLike]) -> Sequence[ArrayLike]:
        """As in Paddle, tensors go by name if they have the inputs' names."""
        if len(inputs) < 2:
            return inputs
        named = {getattr(tensor, "name", None): tensor for tensor in inputs}
        return (
            [named[name] for name in self._inputs]
            if named.keys() == self._inputs.keys()
            else inputs
        )

    def register_input_hook(self, hook: Hook, /) -> None:
        """Operators are fused, so hooks see only the model's inputs ("feed")."""
        self._input_hooks.append(hook)

    def register_output_hook(self, hook: Hook, /) -> None:
        """Operators are fused, so hooks see only the model's outputs ("fetch")."""
        self._output_hooks.append(hook)

    @staticmethod
    def _call(hooks: list[Hook], op: str, handles: dict[str, Tensor]) -> None:
        for hook in hooks:
            for name, handle in handles.items():
                hook(op, name, _to_tensor(name, handle.copy_to_cpu()))

    def reset_buffers(self) -> None:
        """Gives the model's buffers their stored values again. Paddle lacks this."""
        self._native.reset_buffers()

    def clone(self, stream: object = None) -> "Predictor":
        return Predictor(self._native.clone(stream_address(stream)))

    def try_shrink_memory(self) -> int:
        return self._native.try_shrink_memory()

    def clear_intermediate_tensor(self) -> None:
        self._native.clear_intermediate_tensor()


def create_predictor(config: Config) -> Predictor:
    return Predictor(config)


class PredictorPool:
    def __init__(self, config: Config, size: int = 1) -> None:
        if size < 1:
            raise Error("a PredictorPool needs at least one predictor")
        first = create_predictor(config)
        self._predictors = [first, *(first.clone(config._stream) for _ in range(size - 1))]

    def retrieve(self, index: int) -> Predictor:
        return self._predictors[index]

    retrive = retrieve  # This is Paddle 2's spelling.


def convert_to_mixed_precision(
    model_file: str | os.PathLike[str],
    params_file: str | os.PathLike[str],
    mixed_model_file: str | os.PathLike[str],
    mixed_params_file: str | os.PathLike[str],
    mixed_precision: PrecisionType,
    backend: PlaceType,
    keep_io_types: bool = True,
    black_list: Collection[str] = (),
    white_list: Collection[str] = (),
) -> None:
    """Writes a copy of the model that runs in the lower precision, on any of Skiff's devices.

    Skiff itself chooses which steps stay in fp32, so the lists have no effect, and a black list
    prints a warning.
    """
    _native.convert_to_mixed_precision(
        model_file,
        params_file,
        mixed_model_file,
        mixed_params_file,
        mixed_precision,
        bool(keep_io_types),
        list(black_list),
    )


def get_trt_compile_version() -> tuple[int, int, int]:
    """Returns zeros, since there is no TensorRT."""
    return 0, 0, 0


get_trt_runtime_version = get_trt_compile_version
