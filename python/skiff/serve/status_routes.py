"""Health, metrics, and the page to try the models on."""

from importlib import resources

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from .admission import Admission
from .metrics import Metrics
from .openapi import json_of, operation
from .refusal import PaddlexStatus, json_response, new_log_id

PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)


def add_status_routes(app: FastAPI, admission: Admission, metrics: Metrics) -> None:
    @app.get("/v2/health/live", **operation(json_of(dict)))
    async def live(_request: Request) -> Response:
        return json_response({"live": True})

    @app.get("/v2/health/ready", **operation(json_of(dict)))
    async def ready(_request: Request) -> Response:
        admission.check_is_open()
        return json_response({"ready": True})

    @app.get("/health", **operation(json_of(PaddlexStatus)))
    async def paddlex_health(_request: Request) -> Response:
        return json_response(PaddlexStatus(new_log_id(), 0, "Healthy"))

    @app.get("/metrics", **operation({"text/plain": {}}))
    async def prometheus_metrics(_request: Request) -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    for path, (name, media_type) in PAGE_FILES.items():
        _add_file(app, path, name, media_type)


def _add_file(app: FastAPI, path: str, name: str, media_type: str) -> None:
    content = (resources.files("skiff.serve") / "page" / name).read_bytes()
    headers = {"Content-Security-Policy": PAGE_POLICY, "Cache-Control": "no-cache"}

    @app.get(path, include_in_schema=False)
    async def send_file(_request: Request) -> Response:
        return Response(content, 200, headers, media_type)
