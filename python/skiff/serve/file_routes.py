"""OCR and the tasks, on the bytes of an image or a PDF."""

from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response

from .admission import Admission, Job
from .catalog import Catalog, Reader
from .documents import Order, Pixels, each_page, picture_text
from .openapi import BYTES, json_of, operation
from .refusal import Refusal, json_response


class PageAnswer(msgspec.Struct):
    """The result's own fields follow: `lines` and `rotation`, or `labels`, `boxes`, `mask`."""

    page: int
    width: int
    height: int
    image: str | msgspec.UnsetType = msgspec.UNSET


class FileAnswer(msgspec.Struct):
    pages: list[PageAnswer]


class Contents(msgspec.Struct):
    ocr: bool
    tasks: dict[str, str]
    models: list[str]


def add_file_routes(app: FastAPI, catalog: Catalog, admission: Admission) -> None:
    async def answer(request: Request, reader: Reader[Any]) -> Response:
        image = request.query_params.get("image", "false")
        if image not in ("true", "false"):
            raise Refusal(400, "the parameter 'image' must be true or false")

        async def handle(job: Job) -> Response:
            def work(number: int, pixels: Pixels) -> msgspec.Raw:
                page = {"page": number, "width": pixels.shape[1], "height": pixels.shape[0]}
                page |= reader.pipeline(pixels, stop=job.stop).to_dict()
                if image == "true":
                    page["image"] = picture_text(pixels)
                return msgspec.Raw(msgspec.json.encode(page))

            pages = await each_page(job, reader, lambda body: Order(body, work))
            return json_response({"pages": pages})

        return await admission.handle(request, reader.workers, handle)

    def file_operation(**in_path: Any) -> dict[str, Any]:
        arguments = operation(json_of(FileAnswer), {"application/octet-stream": BYTES}, **in_path)
        image = {"name": "image", "in": "query", "schema": {"type": "boolean"}}
        arguments["openapi_extra"].setdefault("parameters", []).append(image)
        return arguments

    @app.post("/v1/ocr", **file_operation())
    async def read_text(request: Request) -> Response:
        """Reads the text in a file. With `image`, each page comes back too, as a PNG in Base64."""
        return await answer(request, catalog.ocr_reader())

    @app.post("/v1/tasks/{name}", **file_operation(name=list(catalog.tasks)))
    async def run_task(request: Request) -> Response:
        """Classifies each page of a file, detects objects in it or segments it."""
        return await answer(request, catalog.task(request.path_params["name"]))

    @app.get("/v1", **operation(json_of(Contents)))
    async def contents(_request: Request) -> Response:
        """Tells what is served, and the kind of each task."""
        tasks: dict[str, str] = {name: task.pipeline.kind for name, task in catalog.tasks.items()}
        return json_response(Contents(catalog.ocr is not None, tasks, list(catalog.models)))
