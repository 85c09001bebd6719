"""Puts the routes together."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from .. import __version__
from .admission import Admission
from .catalog import Catalog
from .file_routes import add_file_routes
from .gate import Gate
from .inference_routes import add_inference_routes
from .metrics import Metrics
from .paddlex_route import add_paddlex_route
from .refusal import Refusal, response_for
from .settings import Access
from .status_routes import add_status_routes


class DirectRoute(APIRoute):
    """Every endpoint takes the request and gives a response, so none needs FastAPI's injection."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


def make_app(catalog: Catalog, access: Access, admission: Admission) -> FastAPI:
    # FastAPI's own pages of documentation load their scripts from another host.
    app = FastAPI(
        title="Skiff", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False
    )
    app.router.route_class = DirectRoute
    metrics = Metrics(catalog, admission)
    add_paddlex_route(app, catalog, admission)
    add_file_routes(app, catalog, admission)
    add_inference_routes(app, catalog, admission)
    add_status_routes(app, admission, metrics)
    app.add_middleware(Gate, access, admission, metrics)

    @app.exception_handler(HTTPException)
    async def refuse_route(request: Request, error: HTTPException) -> Response:
        response = response_for(Refusal(error.status_code, error.detail), request.scope["path"])
        response.headers.update(error.headers or {})
        return response

    return app
