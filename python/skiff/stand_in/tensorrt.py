"""Stands in for `paddle.tensorrt.export`. Skiff's GPU engine takes only the precision from it."""

import enum
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import Error
from ..inference import PlaceType, PrecisionType, convert_to_mixed_precision


class PrecisionMode(enum.Enum):
    FP32 = "FP32"
    FP16 = "FP16"
    BF16 = "BF16"
    INT8 = "INT8"


@dataclass
class Input:
    """Describes the shapes to build an engine for. Skiff runs any shape."""

    warmup_data: object = None
    min_input_shape: Sequence[int] | None = None
    max_input_shape: Sequence[int] | None = None
    optim_input_shape: Sequence[int] | None = None
    input_data_type: str | None = "float32"
    input_range: Sequence[float] | None = None
    name: str | None = None


@dataclass
class TensorRTConfig:
    inputs: Sequence[Input]
    min_subgraph_size: int | None = 3
    save_model_dir: str | None = None
    disable_ops: object = None
    precision_mode: PrecisionMode = PrecisionMode.FP32
    ops_run_float: object = None
    optimization_level: int | None = 3
    disable_passes: Sequence[str] = ()
    workspace_size: int | None = 1 << 30
    use_cuda_graph: bool | None = False
    refit_params_path: str | None = None
    disable_loggling: bool | None = True  # This is Paddle's spelling.


_PRECISIONS = {
    PrecisionMode.FP32: PrecisionType.Float32,
    PrecisionMode.FP16: PrecisionType.Half,
    PrecisionMode.BF16: PrecisionType.Bfloat16,
    PrecisionMode.INT8: PrecisionType.Half,
}


def convert(model_path: str | os.PathLike[str], config: TensorRTConfig) -> None:
    """Writes a model that runs in the precision. Both paths are prefixes of the files' names."""
    if not config.save_model_dir:
        raise Error("set save_model_dir: Skiff converts a model only into files")
    if Path(config.save_model_dir).resolve() == Path(model_path).resolve():
        raise ValueError("save_model_dir is the model's own path")
    convert_to_mixed_precision(
        model_path,
        "",
        f"{config.save_model_dir}.json",
        f"{config.save_model_dir}.pdiparams",
        _PRECISIONS[config.precision_mode],
        PlaceType.GPU,
    )
