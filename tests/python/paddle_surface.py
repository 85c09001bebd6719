"""Print, as JSON, the names, keywords and defaults that `import paddle` gives."""

import inspect
import json
import re

import numpy as np
import paddle
from paddle import inference


def public(owner):
    return [name for name in dir(owner) if not name.startswith("_")]


def keywords(function):
    """A function from C++ has its signature only in its docstring."""
    try:
        parameters = inspect.signature(function).parameters.values()
        names = ["**" if p.kind == p.VAR_KEYWORD else p.name for p in parameters]
    except (TypeError, ValueError):
        text = getattr(function, "__doc__", None) or ""
        names = re.findall(r"[(,] ?(\w+): ", text) + re.findall(r"\*\*(?=kwargs)", text)
    return [name for name in names if not re.fullmatch(r"self|arg\d+", name)]


def names():
    found = {}
    for name in public(inference):
        value = getattr(inference, name)
        if callable(value) and not inspect.isclass(value):
            found[name] = keywords(value)
        elif inspect.isclass(value):
            example = next(iter(value.__members__.values())) if is_enum(value) else value
            members = public(value()) if name == "XpuConfig" else public(value) + public(example)
            found[name] = []
            for member in members:
                routine = getattr(value, member, None)
                found[f"{name}.{member}"] = keywords(routine) if inspect.isroutine(routine) else []
    return found | {f"passes.{name}": [] for name in public(inference.Config().pass_builder())}


def is_enum(value):
    return hasattr(value, "__members__")


def values():
    found = {}
    for name in "DataType", "PlaceType", "PrecisionType":
        for key, member in getattr(inference, name).__members__.items():
            found[f"{name}.{key}"] = [int(member), bool(member), member == int(member)]
    for owner in inference.Config(), inference.XpuConfig():
        for name in public(owner):
            value = getattr(owner, name)
            if re.search(r"_enabled$|^use_.pu$|_id$|ir_optim$|^cpu_|^tuned|^trt_|_mb$", name):
                value = value() if callable(value) and not re.match("set_|switch_", name) else value
            if isinstance(value, bool | int | float | str):
                found[name] = value
    samples = {"1.5": 1.5, "[1.5]": [1.5], "[1]": [1], "True": True, "[ones]": [np.ones(2)]}
    samples |= {"ones": np.ones((2, 1)), "int32": np.int32(1), "1j": 1j}
    for name, sample in samples.items():
        tensor = paddle.to_tensor(sample)
        dtype = tensor.numpy().dtype.name
        found[name] = [dtype, tensor.dtype == getattr(paddle, dtype), list(tensor.shape)]
    found["shape"] = paddle.to_tensor([[1, 2]], paddle.float32).shape == [1, 2]
    found["device"] = [repr(paddle.set_device("cpu")), paddle.get_device()]
    found["state"] = [paddle.get_default_dtype(), paddle.in_dynamic_mode()]
    found["version"] = paddle.version.full_version == paddle.__version__
    return found


print(json.dumps({"names": names(), "values": values()}))
