"""`paddlelite.lite`, on Skiff."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._config import no_effect
from ._lite_config import (
    CLPrecisionType,
    CLTuneMode,
    CxxConfig,
    DataLayoutType,
    MobileConfig,
    Place,
    PowerMode,
    PrecisionType,
    TargetType,
    _Path,
)
from ._native import Error

__all__ = [
    "CLPrecisionType",
    "CLTuneMode",
    "CxxConfig",
    "CxxPredictor",
    "DataLayoutType",
    "LightPredictor",
    "MobileConfig",
    "Opt",
    "Place",
    "PowerMode",
    "PrecisionType",
    "TargetType",
    "Tensor",
    "create_paddle_predictor",
]


class Tensor:
    """A live view of a predictor's input or output. Its elements are always on the host."""

    def __init__(self, native: _native.LiteTensor) -> None:
        self._native = native

    def resize(self, shape: Sequence[int], /) -> None:
        self._native.resize(shape)

    def shape(self) -> list[int]:
        return self._native.shape()

    def precision(self) -> PrecisionType:
        return PrecisionType(self._native.precision())

    def target(self) -> TargetType:
        return TargetType.Host

    def lod(self) -> list[list[int]]:
        return self._native.lod()

    def set_lod(self, offsets: Sequence[Sequence[int]], /) -> None:
        self._native.set_lod(offsets)

    def from_numpy(self, array: ArrayLike, place: TargetType = TargetType.Host) -> None:
        self._native.fill(array)

    def numpy(self) -> NDArray[Any]:
        """Returns a copy, which later runs leave alone."""
        return self._native.read()

    def _set(self, data: ArrayLike, dtype: DTypeLike) -> None:
        elements, shape = np.asarray(data, dtype).ravel(), self.shape()
        if min(shape) < 0 or elements.size < math.prod(shape):
            raise Error(f"{elements.size} elements do not fill the shape {shape}: call resize")
        self.from_numpy(elements[: math.prod(shape)].reshape(shape))

    def _get(self, dtype: DTypeLike) -> list[Any]:
        array = self.numpy()
        if array.dtype != dtype:
            raise Error(f"the tensor holds {array.dtype}, not {np.dtype(dtype)}")
        return array.ravel().tolist()

    def set_float_data(self, data: ArrayLike, type: TargetType = TargetType.Host) -> None:
        self._set(data, np.float32)

    def set_int32_data(self, data: ArrayLike, type: TargetType = TargetType.Host) -> None:
        self._set(data, np.int32)

    def set_int8_data(self, data: ArrayLike, type: TargetType = TargetType.Host) -> None:
        self._set(data, np.int8)

    def set_uint8_data(self, data: ArrayLike, type: TargetType = TargetType.Host) -> None:
        self._set(data, np.uint8)

    def float_data(self) -> list[float]:
        return self._get(np.float32)

    def int32_data(self) -> list[int]:
        return self._get(np.int32)

    def int8_data(self) -> list[int]:
        return self._get(np.int8)

    def uint8_data(self) -> list[int]:
        return self._get(np.uint8)


class _Predictor:
    """Serves one thread at a time."""

    def __init__(self, config: CxxConfig | MobileConfig) -> None:
        self._native = _native.LitePredictor.create(config._resolved())

    def get_input_names(self) -> list[str]:
        return self._native.input_names()

    def get_output_names(self) -> list[str]:
        return self._native.output_names()

    def get_input(self, index: int, /) -> Tensor:
        return Tensor(self._native.input(index))

    def get_output(self, index: int, /) -> Tensor:
        return Tensor(self._native.output(index))

    def get_input_by_name(self, name: str, /) -> Tensor:
        return self.get_input(_position(name, self.get_input_names()))

    def get_output_by_name(self, name: str, /) -> Tensor:
        return self.get_output(_position(name, self.get_output_names()))

    def run(self) -> None:
        self._native.run()

    def get_version(self) -> str:
        return self._native.version()


def _position(name: str, names: list[str]) -> int:
    if name not in names:
        raise Error(f"'{name}' is not among {names}")
    return names.index(name)


class LightPredictor(_Predictor):
    pass


class CxxPredictor(_Predictor):
    def save_optimized_model(self, path: _Path, /) -> None:
        """Writes PATH.nb."""
        self._native.save(path, True)

    def save_optimized_pb_model(self, folder: _Path, /) -> None:
        """Writes FOLDER/model and FOLDER/params."""
        self._native.save(folder, False)


def create_paddle_predictor(config: CxxConfig | MobileConfig, /) -> CxxPredictor | LightPredictor:
    return CxxPredictor(config) if isinstance(config, CxxConfig) else LightPredictor(config)


class Opt:
    """Saves a model in Lite's formats. One file serves all of Skiff's devices."""

    def __init__(self) -> None:
        self._config = CxxConfig()
        self._models: _Path = ""
        self._target: _Path = ""
        self._as_nb = True

    def set_model_dir(self, folder: _Path, /) -> None:
        self._config.set_model_dir(folder)

    def set_model_file(self, file: _Path, /) -> None:
        self._config.set_model_file(file)

    def set_param_file(self, file: _Path, /) -> None:
        self._config.set_param_file(file)

    def set_modelset_dir(self, folder: _Path, /) -> None:
        """Each folder in this one is a model, and is saved under its name in the output folder."""
        self._models = folder

    def set_optimize_out(self, path: _Path, /) -> None:
        self._target = path

    def set_model_type(self, name: str, /) -> None:
        if name not in ("naive_buffer", "protobuf"):
            raise Error(f"the model type is '{name}', but must be naive_buffer or protobuf")
        self._as_nb = name == "naive_buffer"

    def set_quant_model(self, on: bool, /) -> None:
        if on:
            warnings.warn("Skiff saves the weights as they are, and no smaller", stacklevel=2)

    set_sparse_model = set_quant_model
    set_valid_places = enable_fp16 = set_quant_type = set_sparse_threshold = no_effect
    set_passes_internal = record_model_info = no_effect

    def check_if_model_supported(self, print_ops_info: bool = True, /) -> None:
        """Raises an error that lists the operators that Skiff lacks, if there are any."""
        CxxPredictor(self._config)

    def run(self) -> None:
        if not self._target:
            raise Error("call set_optimize_out first")
        if not self._models:
            return CxxPredictor(self._config)._native.save(self._target, self._as_nb)
        for folder in filter(Path.is_dir, sorted(Path(self._models).iterdir())):
            config = CxxConfig()
            config.set_model_dir(folder)
            CxxPredictor(config)._native.save(Path(self._target, folder.name), self._as_nb)

    def run_optimize(
        self, folder: _Path, program: _Path, weights: _Path, kind: str, places: str, out: _Path, /
    ) -> None:
        self.set_model_dir(folder)
        self.set_model_file(program)
        self.set_param_file(weights)
        self.set_model_type(kind)
        self.set_optimize_out(out)
        self.run()

    def version(self) -> str:
        return f"skiff-{_native.version}"

    def help(self) -> None:
        help(Opt)

    executablebin_help = help

    def _no_report(self, *args: object) -> NoReturn:
        raise Error("Skiff has no reports on Lite's kernels: run `skiff inspect MODEL`")

    print_all_ops = print_all_ops_in_md_dormat = print_supported_ops = _no_report
    display_kernels_info = visualize_optimized_nb_model = _no_report
