"""The bodies of the Open Inference Protocol, with Triton's extension for binary tensors."""

import math
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from .. import Stop, TensorInfo, _tasks
from .bodies import decode_json
from .catalog import TensorModel
from .refusal import Refusal

DATATYPES = {
    "bool": "BOOL",
    "uint8": "UINT8",
    "int8": "INT8",
    "int16": "INT16",
    "int32": "INT32",
    "int64": "INT64",
    "float16": "FP16",
    "bfloat16": "BF16",
    "float32": "FP32",
    "float64": "FP64",
}

Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
Lod = list[list[Count]]
Array = NDArray[Any]


class TensorParameters(msgspec.Struct, omit_defaults=True):
    binary_data_size: Annotated[int, msgspec.Meta(ge=0)] | None = None
    lod: Lod | None = None
    # Ignoring these would give the client something other than what it asked for.
    shared_memory_region: None = None


class Input(msgspec.Struct):
    name: str
    shape: Annotated[list[Count], msgspec.Meta(max_length=12)]
    datatype: str
    # The numbers stay text until native code reads them.
    data: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)
    parameters: TensorParameters | None = None


class OutputParameters(msgspec.Struct):
    binary_data: bool | None = None
    classification: Literal[0] = 0
    shared_memory_region: None = None


class WantedOutput(msgspec.Struct):
    name: str
    parameters: OutputParameters | None = None


class RequestParameters(msgspec.Struct):
    binary_data_output: bool = False


class InferenceRequest(msgspec.Struct):
    inputs: list[Input]
    id: str | None = None
    outputs: list[WantedOutput] | None = None
    parameters: RequestParameters | None = None


class Output(msgspec.Struct, omit_defaults=True):
    name: str
    shape: list[int]
    datatype: str
    data: Any = None
    parameters: TensorParameters | None = None


class InferenceResponse(msgspec.Struct, omit_defaults=True):
    model_name: str
    model_version: str
    outputs: list[Output]
    id: str | None = None


_decoder = msgspec.json.Decoder(InferenceRequest)


def infer(
    model: TensorModel, body: bytes, json_size: str | None, stop: Stop
) -> tuple[bytes, int | None]:
    """Returns the answer's body, and the size of its JSON if binary tensors follow that."""
    if json_size is not None and not (
        json_size.isdecimal() and len(json_size) < 19 and int(json_size) <= len(body)
    ):
        raise Refusal(400, "Inference-Header-Content-Length is no length within the body")
    split = len(body) if json_size is None else int(json_size)
    request = decode_json(_decoder, memoryview(body)[:split])
    wanted = _wanted_outputs(request, model.outputs)
    inputs = _read_inputs(request.inputs, memoryview(body)[split:], model.inputs)
    results = model.batched.run(inputs, stop)

    outputs, blobs = [], []
    for index, is_binary in wanted:
        (array, lod), info = results[index], model.outputs[index]
        output = Output(info.name, list(array.shape), DATATYPES[info.dtype])
        if is_binary or lod:
            output.parameters = TensorParameters(array.nbytes if is_binary else None, lod or None)
        if is_binary:
            blobs.append(array.reshape(-1).data)
        else:
            output.data = msgspec.Raw(_tasks.numbers_to_json(_widened(array, info.dtype)))
        outputs.append(output)
    text = msgspec.json.encode(InferenceResponse(model.name, "1", outputs, request.id))
    return b"".join([text, *blobs]), len(text) if blobs else None


def _wanted_outputs(
    request: InferenceRequest, declared: list[TensorInfo]
) -> list[tuple[int, bool]]:
    """Returns the index of each output to send, and whether to send it as bytes."""
    by_default = request.parameters is not None and request.parameters.binary_data_output
    if not request.outputs:
        return [(index, by_default) for index in range(len(declared))]
    names = [info.name for info in declared]
    wanted = {}
    for output in request.outputs:
        if output.name not in names:
            raise Refusal(400, f"there is no output '{output.name}' among {names}")
        is_binary = output.parameters.binary_data if output.parameters else None
        wanted[names.index(output.name)] = by_default if is_binary is None else is_binary
    return list(wanted.items())


def _read_inputs(
    given: list[Input], binary: memoryview, declared: list[TensorInfo]
) -> list[tuple[Array, Lod]]:
    types = {info.name: info.dtype for info in declared}
    if len(given) != len(types) or {each.name for each in given} != types.keys():
        names = [each.name for each in given[:20]]
        raise Refusal(400, f"the model takes the inputs {list(types)}, not {names}")
    inputs = {}
    for each in given:
        parameters = each.parameters or TensorParameters()
        size = parameters.binary_data_size
        data = None if size is None else binary[:size]
        if size is not None and size > len(binary):
            raise Refusal(400, f"the body ends within the bytes of the input '{each.name}'")
        binary = binary[size or 0 :]
        inputs[each.name] = _read_array(each, types[each.name], data), parameters.lod or []
    if binary:
        raise Refusal(400, f"the body has {len(binary)} bytes that belong to no input")
    return [inputs[name] for name in types]


def _read_array(given: Input, dtype: str, binary: memoryview | None) -> Array:
    subject = f"the input '{given.name}'"
    if given.datatype != DATATYPES[dtype]:
        raise Refusal(400, f"{subject} is {given.datatype}, but the model takes {DATATYPES[dtype]}")
    if (binary is None) == (not given.data):
        raise Refusal(400, f"{subject} needs either data or the parameter binary_data_size")
    # An empty tensor needs no bytes, so the body's limit does not bound its other extents.
    if math.prod(extent or 1 for extent in given.shape) >= 2**40:
        raise Refusal(400, f"{subject} has the shape {given.shape}, which is too large")
    count = math.prod(given.shape)
    if binary is None:
        if dtype in ("float16", "bfloat16"):
            raise Refusal(400, f"{subject} is {given.datatype}, which must be sent as binary data")
        array = _tasks.numbers_from_json(bytes(given.data), dtype, count, subject)
        return array.reshape(given.shape)
    stored = np.dtype({"bfloat16": "uint16", "bool": "uint8"}.get(dtype, dtype))
    if len(binary) != count * stored.itemsize:
        needed = count * stored.itemsize
        raise Refusal(400, f"{subject} has {len(binary)} bytes, but its shape needs {needed}")
    array = np.frombuffer(binary, stored).reshape(given.shape)
    if dtype == "bool":
        return np.asarray(array != 0)
    return array if array.flags.aligned else array.copy()


def _widened(array: Array, dtype: str) -> Array:
    """Turns 16-bit floats into float32, which holds them exactly."""
    if dtype == "bfloat16":
        return (array.reshape(-1).astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float32) if dtype == "float16" else array
