"""What every request passes through: the check of access, the answer to errors, and the count."""

import logging
import time
import traceback

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .access import check_access
from .admission import Admission
from .metrics import Metrics
from .refusal import Refusal, response_for
from .settings import Access

logger = logging.getLogger("skiff.serve")


class Gate:
    def __init__(
        self, app: ASGIApp, access: Access, admission: Admission, metrics: Metrics
    ) -> None:
        self._app = app
        self._access = access
        self._admission = admission
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()
        status = 0
        has_body_left = True

        async def receive_and_note() -> Message:
            nonlocal has_body_left
            message = await receive()
            has_body_left = message.get("more_body", False)
            return message

        async def send_and_note(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
                if self._admission.is_draining:
                    # Closing a socket with unread bytes resets it, and the answer would be lost.
                    while has_body_left and status != 408:
                        await receive_and_note()
                    message["headers"].append((b"connection", b"close"))
            await send(message)

        try:
            check_access(scope, self._access)
            await self._app(scope, receive_and_note, send_and_note)
        except Exception as error:
            refusal = error if isinstance(error, Refusal) else _report(error)
            response = response_for(refusal, scope["path"])
            _forget_frames(error)
            if not status:
                await response(scope, receive, send_and_note)
        self._metrics.count(scope, status, time.monotonic() - began)


def _report(error: Exception) -> Refusal:
    """Logs where a bug showed, but not the exception's message, which may quote the request."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("a request has failed with %s at\n%s", type(error).__name__, frames)
    return Refusal(500, "the server has failed, and its log says where")


def _forget_frames(error: BaseException | None) -> None:
    """Frames that refer to their exception would keep a body alive until the next collection."""
    while error is not None:
        error.__traceback__ = None
        error = error.__context__
