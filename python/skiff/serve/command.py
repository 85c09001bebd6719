"""The entry point of `skiff serve`."""

import argparse
import dataclasses
import importlib.util
import ipaddress
import logging
import os
import socket
import sys

from .. import Error
from .options import parse
from .settings import Access, Limits

EXTRA = ("fastapi", "httptools", "msgspec", "prometheus_client", "pybase64", "uvicorn")
OF_THIS_SYSTEM = "psutil" if sys.platform == "win32" else "uvloop"

logger = logging.getLogger("skiff.serve")


def main(arguments: list[str]) -> None:
    options = parse(arguments)
    if missing := [name for name in (*EXTRA, OF_THIS_SYSTEM) if not importlib.util.find_spec(name)]:
        sys.exit(f"skiff: serve needs {', '.join(missing)}, which skiff-infer[serve] installs")
    from .loading import load_catalog
    from .server import serve

    logging.basicConfig(format="skiff: %(message)s")
    limits = Limits(**{f.name: getattr(options, f.name) for f in dataclasses.fields(Limits)})
    try:
        token = _token(options)
        listener = _bind(options.host, options.port)  # A port in use shows before a long load.
        catalog = load_catalog(options)
    except (Error, OSError) as error:
        sys.exit(f"skiff: {error}")
    is_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
    if not is_loopback and token is None:
        logger.warning("anyone who reaches %s may use the models: see --token-file", options.host)
    hosts = frozenset(name.lower() for name in [options.host, *options.allow_host])
    serve(listener, catalog, Access(is_loopback, token, hosts), limits)


def _token(options: argparse.Namespace) -> str | None:
    """No option takes the token itself, since every user can read a command line."""
    file = options.token_file
    token = file.read_text("latin-1") if file else os.environ.get("SKIFF_TOKEN")
    if token is None:
        return None
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise Error("the token must be one line of ASCII, and not empty")
    return token


def _bind(host: str, port: int) -> socket.socket:
    try:
        choices = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = choices[0]
        listener = socket.socket(family, kind, protocol)
        # On Windows, SO_REUSEADDR would let two servers share the port.
        option = getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR)
        listener.setsockopt(socket.SOL_SOCKET, option, 1)
        listener.bind(address)
    except OSError as error:
        raise Error(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    return listener
