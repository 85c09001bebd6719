"""The one exception that becomes an answer, and the JSON that says so."""

import uuid
from typing import Any

import msgspec
from starlette.responses import Response

from .. import Error, LimitError

PADDLEX_PATH = "/ocr"
CLIENT_HAS_LEFT = 499  # This is nginx's status. It is only ever counted.

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class Refusal(Exception):
    """Its message goes to the client, and never to the log."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.log_id: str | None = None


class Failure(msgspec.Struct):
    error: str


class PaddlexStatus(msgspec.Struct, rename="camel"):
    log_id: str
    error_code: int
    error_msg: str


def new_log_id() -> str:
    return str(uuid.uuid4())


def refusal_for(error: Error) -> Refusal:
    return Refusal(413 if isinstance(error, LimitError) else 400, str(error))


def json_response(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def response_for(refusal: Refusal, path: str) -> Response:
    # A message may quote a request at any length.
    message = str(refusal)[:1000].encode(errors="replace").decode()
    if path == PADDLEX_PATH:
        status = 422 if refusal.status == 400 else refusal.status
        body = PaddlexStatus(refusal.log_id or new_log_id(), status, message)
        response = json_response(body, status)
    else:
        response = json_response(Failure(message), refusal.status)
    response.headers.update(_HEADERS.get(refusal.status, {}))
    return response
