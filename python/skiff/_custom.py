"""Operators that the caller supplies: `CustomOp`, and libraries of them."""

from __future__ import annotations

import inspect
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._native import Options, add_custom_library, add_custom_op

Function = Callable[..., Any]


@dataclass(frozen=True)
class CustomOp:
    """An operator in Python, for `skiff.load(..., custom_ops=[...])`.

    `cpu` takes a NumPy array for each input, and returns an array or a sequence of them. An absent
    input is None, and a list of inputs is a list. Each keyword-only parameter gets the attribute of
    its name. `cuda` is the same for a model on a GPU, with DLPack arrays, and `stream` as one more
    keyword.

    `inputs` and `outputs` order the slots of a protobuf program. A name that ends in "@VECTOR" is a
    list even if it has one item. `in_place` maps an input to the result that replaces it.
    """

    name: str
    cpu: Function | None = None
    cuda: Function | None = None
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    in_place: Mapping[str, str] = field(default_factory=dict)


Source = CustomOp | str | os.PathLike[str]


def add_to(options: Options, source: Source) -> None:
    if not isinstance(source, CustomOp):
        add_custom_library(options, source)
        return
    cpu, cuda = (f and _adapted(f, source.inputs) for f in (source.cpu, source.cuda))
    slots = list(source.inputs), list(source.outputs), dict(source.in_place)
    add_custom_op(options, source.name, *slots, cpu, cuda)


def _adapted(function: Function, slots: Sequence[str]) -> Function:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Functions that are written in C may have no signature.
        parameters = []
    named = {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)

    def call(arrays: list[Any], counts: list[int], attributes: dict[str, Any], stream: int) -> Any:
        left = iter(arrays)
        arguments: list[Any] = []
        for count, slot in itertools.zip_longest(counts, slots, fillvalue=""):
            items = list(itertools.islice(left, int(count)))
            is_list = len(items) > 1 or "@VECTOR" in str(slot)
            arguments.append(None if not items else items if is_list else items[0])
        if stream:
            attributes["stream"] = stream
        keywords = {key: value for key, value in attributes.items() if takes_all or key in named}
        results = function(*arguments, **keywords)
        return results if isinstance(results, list | tuple) else [results]

    return call
