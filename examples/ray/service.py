"""Serve OCR with Ray Serve. A request's body is a picture or a PDF, and the answer lists its pages.

serve run service:application [det=MODEL rec=MODEL]
curl --data-binary @../ocr/page.png localhost:8000
"""

import asyncio
from typing import Any

from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

import skiff


@serve.deployment(num_replicas=2, max_ongoing_requests=8)
class Reader:
    def __init__(self, ocr: skiff.Ocr) -> None:
        self.ocr = ocr

    def read(self, file: bytes, stop: skiff.Stop) -> list[dict[str, Any]]:
        pages = []
        for page in self.ocr.pages(file, stop=stop):
            if page.error:
                raise page.error
            pages.append({"page": page.number} | page.result.to_dict())
        return pages

    async def __call__(self, request: Request) -> JSONResponse:
        # Skiff shares its threads among the calls in flight, and on a GPU joins them into batches.
        stop = skiff.Stop()
        try:
            return JSONResponse(await asyncio.to_thread(self.read, await request.body(), stop))
        except skiff.Error as error:
            status = 413 if isinstance(error, skiff.LimitError) else 400
            return JSONResponse({"error": str(error)}, status)
        finally:
            stop.set()  # If the client has gone, this ends the work on its pages.


def application(arguments: dict[str, str]) -> serve.Application:
    models = arguments.get("det"), arguments.get("rec")
    ocr = skiff.Ocr(*models, threads=1, max_pixels=25_000_000, max_pages=100, time_limit=60)
    return Reader.bind(ocr)  # type: ignore[attr-defined]
