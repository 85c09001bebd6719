"""The Open Inference Protocol (KServe v2) over HTTP."""

from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response

from .. import TensorInfo, __version__
from .admission import Admission, Job
from .catalog import Catalog, TensorModel
from .openapi import BYTES, json_of, operation
from .refusal import json_response
from .tensors import DATATYPES, InferenceRequest, InferenceResponse, infer

JSON_SIZE = "inference-header-content-length"


class ServerMetadata(msgspec.Struct):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(msgspec.Struct):
    name: str
    datatype: str
    shape: list[int]


class ModelMetadata(msgspec.Struct):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


def add_inference_routes(app: FastAPI, catalog: Catalog, admission: Admission) -> None:
    def model_of(request: Request) -> TensorModel:
        return catalog.model(**request.path_params)

    async def run_model(request: Request) -> Response:
        model, json_size = model_of(request), request.headers.get(JSON_SIZE)

        async def handle(job: Job) -> Response:
            body, size = await job.start(lambda body: infer(model, body, json_size, job.stop))
            if size is None:
                return Response(body, media_type="application/json")
            return Response(body, 200, {JSON_SIZE: str(size)}, "application/octet-stream")

        return await admission.handle(request, model.workers, handle)

    async def model_metadata(request: Request) -> Response:
        def describe(tensors: list[TensorInfo]) -> list[TensorMetadata]:
            return [TensorMetadata(t.name, DATATYPES[t.dtype], list(t.shape)) for t in tensors]

        model = model_of(request)
        inputs, outputs = describe(model.inputs), describe(model.outputs)
        return json_response(ModelMetadata(model.name, ["1"], "skiff", inputs, outputs))

    async def model_config(request: Request) -> Response:
        """Triton's extension. Shapes have their batch axis, so `max_batch_size` is 0."""

        def describe(tensors: list[TensorInfo]) -> list[dict[str, Any]]:
            return [
                {"name": t.name, "data_type": f"TYPE_{DATATYPES[t.dtype]}", "dims": t.shape}
                for t in tensors
            ]

        model = model_of(request)
        config = {"name": model.name, "platform": "skiff", "max_batch_size": 0}
        tensors = {"input": describe(model.inputs), "output": describe(model.outputs)}
        return json_response(config | tensors)

    async def model_ready(request: Request) -> Response:
        model = model_of(request)
        admission.check_is_open()
        return json_response({"name": model.name, "ready": True})

    binary = {"application/octet-stream": BYTES}
    names = list(catalog.models)
    versions: dict[str, dict[str, Any]] = {
        "/v2/models/{name}": {"name": names},
        "/v2/models/{name}/versions/{version}": {"name": names, "version": ["1"]},
    }
    for path, values in versions.items():
        answer, body = json_of(InferenceResponse) | binary, json_of(InferenceRequest) | binary
        app.post(f"{path}/infer", **operation(answer, body, **values))(run_model)
        app.get(path, **operation(json_of(ModelMetadata), **values))(model_metadata)
        app.get(f"{path}/config", **operation(json_of(dict), **values))(model_config)
        app.get(f"{path}/ready", **operation(json_of(dict), **values))(model_ready)

    @app.get("/v2", **operation(json_of(ServerMetadata)))
    async def server_metadata(_request: Request) -> Response:
        extensions = ["binary_tensor_data", "model_configuration"]
        return json_response(ServerMetadata("skiff", __version__, extensions))
