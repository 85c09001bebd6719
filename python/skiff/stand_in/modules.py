"""The contents of each module that Skiff provides under Paddle's names."""

import contextlib
import importlib
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from .. import Error, gpu_count, inference, lite
from . import devices, tensorrt, tensors
from .placeholders import placeholder

Names = dict[str, Any]

_VERSION, _COMMIT = (line.split(": ")[1] for line in inference.get_version().splitlines()[:2])
_flags: Names = {"FLAGS_enable_pir_api": True}


def _returning(value: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def _pick(module: ModuleType, names: str | Iterable[str]) -> Names:
    listed = names.split() if isinstance(names, str) else names
    return {name: getattr(module, name) for name in listed}


def _get_flags(flags: str | Iterable[str]) -> Names:
    names = [flags] if isinstance(flags, str) else list(flags)
    if unknown := [name for name in names if name not in _flags]:
        raise Error(f"Skiff has none of Paddle's flags, and nothing has set {unknown}")
    return {name: _flags[name] for name in names}


def _try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(err_msg or f"this needs {module_name}: install it with pip") from error


class _NoGrad(contextlib.nullcontext[None], contextlib.ContextDecorator):
    pass


def _no_grad(func: Callable[..., Any] | None = None) -> object:
    return func or _NoGrad()


def _unchanged(function: object = None, *args: object, **kwargs: object) -> object:
    """A decorator, with or without arguments, that has nothing to do outside of an export."""
    return _unchanged if function is None else function


_NO_EFFECT = _returning(None)
_ABSENT = "rocm xpu npu mlu ipu cinn custom_device distribute"
_BUILD = {
    "is_compiled_with_cuda": devices.is_compiled_with_cuda,
    **{f"is_compiled_with_{part}": _returning(False) for part in _ABSENT.split()},
}
_PLACES = _pick(devices, "CPUPlace CUDAPlace")
_DEVICE = _BUILD | _PLACES | _pick(devices, "get_device set_device")
_FLAGS = {"get_flags": _get_flags, "set_flags": _flags.update}
_MODE = {"in_dynamic_mode": _returning(True), "use_pir_api": _returning(True)}
_INFERENCE = _pick(inference, inference.__all__)
_TENSORRT = _pick(tensorrt, "Input PrecisionMode TensorRTConfig convert")

# These have no other names, so a client that looks for a feature gets a true answer.
_COMPLETE: dict[str, Names] = {
    "paddle.inference": _INFERENCE,
    "paddle.inference.wrapper": _INFERENCE,
    "paddle.tensorrt": _TENSORRT,
    "paddle.tensorrt.export": _TENSORRT,
    "paddlelite": {},
    "paddlelite.lite": _pick(lite, lite.__all__),
}

# In these, and in all modules below them but the first, any other name is a placeholder.
_PARTIAL: dict[str, Names] = {
    "paddle": {
        **_DEVICE,
        **_FLAGS,
        **tensors.DTYPES,
        **_pick(tensors, "to_tensor get_default_dtype set_default_dtype"),
        **dict.fromkeys(["enable_static", "disable_static", "disable_signal_handler"], _NO_EFFECT),
        "Tensor": inference.Array,
        "in_dynamic_mode": _MODE["in_dynamic_mode"],
        "is_tensor": lambda x: isinstance(x, inference.Array),
        "no_grad": _no_grad,
        "seed": _NO_EFFECT,
        "__git_commit__": _COMMIT,
        "__version__": _VERSION,
    },
    "paddle.base": _BUILD | _PLACES,
    "paddle.base.core": _BUILD | _PLACES,
    "paddle.base.framework": _FLAGS | _MODE,
    # A run has ended on its device when it returns, so there is never anything to wait for.
    "paddle.device": {
        **_DEVICE,
        "get_all_custom_device_type": list,
        "get_available_custom_device": list,
        "synchronize": _NO_EFFECT,
    },
    "paddle.device.cuda": {
        "device_count": gpu_count,
        "empty_cache": _NO_EFFECT,
        "synchronize": _NO_EFFECT,
    },
    "paddle.distributed": {"get_rank": _returning(0), "get_world_size": _returning(1)},
    "paddle.framework": _MODE | _PLACES,
    "paddle.jit": {"not_to_static": _unchanged, "to_static": _unchanged},
    "paddle.utils": {"try_import": _try_import},
    "paddle.version": {
        **dict(zip(["major", "minor", "patch"], _VERSION.split("."), strict=True)),
        "commit": _COMMIT,
        "cuda": devices.cuda_version,
        "cudnn": _returning("False"),
        "full_version": _VERSION,
        "rc": "0",
    },
}
_TRAINING = """_C_ops _legacy_C_ops amp audio autograd callbacks common_ops_import dataset
    distribution fft geometric hapi hub incubate io linalg metric nn onnx optimizer pir profiler
    quantization reader regularizer signal sparse static sysconfig tensor text vision"""
_PARTIAL |= {f"paddle.{name}": {} for name in _TRAINING.split()}


def exists(name: str) -> bool:
    return name in _COMPLETE or ".".join(name.split(".")[:2]) in _PARTIAL


def fill(module: ModuleType) -> None:
    own = module.__name__

    def find(name: str) -> object:
        full = f"{own}.{name}"
        if full in _COMPLETE or full in _PARTIAL:
            return importlib.import_module(full)
        # Clients tell Paddle's releases apart by `fluid`, which is gone since 2.6.
        if own in _COMPLETE or name.startswith("__") or full == "paddle.fluid":
            raise AttributeError(f"Skiff's {own} has no attribute '{name}'")
        return placeholder(full)

    vars(module).update(_COMPLETE.get(own) or _PARTIAL.get(own, {}), __getattr__=find)
