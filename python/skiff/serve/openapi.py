"""Describes to FastAPI the bodies that the routes decode and encode for themselves."""

from typing import Any

import msgspec
from starlette.responses import Response

from .refusal import Failure

BYTES = {"schema": {"type": "string", "format": "binary"}}
REFUSALS = {
    400: "The request is not valid.",
    401: "The token is missing or wrong.",
    403: "The request comes from another site.",
    404: "There is no such model.",
    408: "The body did not arrive in time.",
    413: "The body has too many bytes, pixels or pages.",
    415: "The body's encoding is not known.",
    429: "The queue is full.",
    503: "The server is shutting down.",
    504: "The request has passed its time limit.",
}


def json_of(kind: type) -> dict[str, Any]:
    """Returns the content of a JSON body, with the types that it refers to written in place."""
    schema = msgspec.json.schema(kind)
    definitions = schema.pop("$defs", {})

    def expand(node: Any) -> Any:
        if isinstance(node, list):
            return [expand(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return expand(definitions[node["$ref"].rpartition("/")[2]])
        return {key: expand(value) for key, value in node.items()}

    return {"application/json": {"schema": expand(schema)}}


def operation(
    answer: dict[str, Any] | None = None,
    body: dict[str, Any] | None = None,
    failure: type = Failure,
    invalid: int = 400,
    **in_path: list[str],
) -> dict[str, Any]:
    """Returns the arguments of a route's decorator. `in_path` has the values of each parameter."""
    statuses = REFUSALS if body else [401, 403, 404, 503]
    responses = {
        str(invalid if status == 400 else status): {
            "description": REFUSALS[status],
            "content": json_of(failure),
        }
        for status in statuses
    }
    extra: dict[str, Any] = {"responses": responses | {"200": {"content": answer or {}}}}
    if body:
        extra["requestBody"] = {"required": True, "content": body}
    if in_path:
        extra["parameters"] = [
            {
                "name": name,
                "in": "path",
                "required": True,
                "schema": {"type": "string", "examples": values},
            }
            for name, values in in_path.items()
        ]
    return {"openapi_extra": extra, "response_class": Response}
