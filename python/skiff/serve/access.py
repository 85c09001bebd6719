"""Decides who may ask: a holder of the token, and no page from another site."""

import hmac
import ipaddress
import re
from functools import lru_cache

from starlette.types import Scope

from .refusal import Refusal
from .settings import Access

# Probes and the page itself need no token. None of them tells what is served.
OPEN_PATHS = {"/", "/page.css", "/page.js", "/health", "/v2/health/live", "/v2/health/ready"}


def check_access(scope: Scope, access: Access) -> None:
    headers = dict(scope["headers"])
    host, origin = headers.get(b"host", b"localhost").lower(), headers.get(b"origin")
    site = headers.get(b"sec-fetch-site")
    # Another site can point its own name at this address, and its pages then count as ours. Where
    # the server has names that it cannot know, only browsers are held to the known ones.
    if (access.is_loopback or origin or site) and not _is_own_name(host, access.hosts):
        raise Refusal(403, "the Host header is no name of this server: see --allow-host")
    is_link_to_page = scope["path"] == "/" and scope["method"] == "GET"
    is_foreign = origin is not None and origin.lower().partition(b"://")[2] != host
    if is_foreign or (site not in (None, b"same-origin", b"none") and not is_link_to_page):
        raise Refusal(403, "requests from other sites are refused")
    if access.token is not None and scope["path"] not in OPEN_PATHS:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        is_right = hmac.compare_digest(token.strip(), access.token.encode())
        # Clients of PaddleX's hosted service say "token".
        if not is_right or scheme.lower() not in (b"bearer", b"token"):
            raise Refusal(401, "the request needs the header 'Authorization: Bearer TOKEN'")


@lru_cache(maxsize=16)
def _is_own_name(host: bytes, names: frozenset[str]) -> bool:
    parts = re.fullmatch(r"(?:\[(.*)\]|([^:]*))(?::\d*)?", host.decode("latin-1"))
    if parts is None:
        return False
    name = parts[1] or parts[2] or ""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name in names
    return True
