"""Paddle's training-side names, which clients import and derive from, but need not call."""

import functools
from typing import NoReturn

from .. import Error


class _Placeholder(type):
    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        name = cls.__name__ if _is_own(cls) else f"{cls.__name__}, a {cls._paddle_name},"
        raise Error(
            f"{name} is not part of inference, which is all that Skiff stands in for. Install "
            "Paddle beside Skiff (pip install paddlepaddle): models then still run on Skiff"
        )

    def __getattr__(cls, name: str) -> type:
        if name.startswith("_") or not _is_own(cls):
            raise AttributeError(f"type object '{cls.__name__}' has no attribute '{name}'")
        return placeholder(f"{cls.__name__}.{name}")

    def __getitem__(cls, parameters: object) -> type:
        return cls


def _is_own(cls: type) -> bool:
    """Tells a placeholder from a client's class that derives from one."""
    return "_paddle_name" in vars(cls)


@functools.cache
def placeholder(name: str) -> type:
    """Returns a class that raises when it is called, and whose attributes are such classes."""
    return _Placeholder(name, (), {"_paddle_name": name})
