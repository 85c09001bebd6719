"""Starts `skiff serve` and puts it under load, with a client that costs little beside it."""

import asyncio
import base64
import contextlib
import itertools
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Server(NamedTuple):
    process: subprocess.Popen[str]
    port: int

    def megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmRSS:")[2].split()[0]) / 1024


class Answer(NamedTuple):
    status: int
    body: bytes


@contextlib.contextmanager
def serving(
    *arguments: object, env: Mapping[str, str] | None = None, log: int | None = None
) -> Iterator[Server]:
    command = [sys.executable, "-m", "skiff", "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=env, text=True) as child:
        try:
            line = child.stdout.readline() if child.stdout else ""
            if not line.startswith("Serving on "):
                raise RuntimeError(f"{command} has not started")
            yield Server(child, int(line.rpartition(":")[2]))
        finally:
            child.kill()


def post(path: str, body: bytes, content_type: str = "application/octet-stream") -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: {content_type}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def paddlex_post(file: bytes, **fields: object) -> bytes:
    body = {"file": base64.b64encode(file).decode(), "fileType": 1, "visualize": False, **fields}
    return post("/ocr", json.dumps(body).encode(), "application/json")


class Client:
    """It keeps its connections open, and has as many as it has requests in flight."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._idle: list[Connection] = []

    async def send(self, request: bytes) -> Answer:
        while self._idle and self._idle[-1][0].at_eof():
            self._idle.pop()[1].close()
        if self._idle:
            reader, writer = self._idle.pop()
        else:
            reader, writer = await asyncio.open_connection("127.0.0.1", self._port, limit=1 << 20)
        try:
            writer.write(request)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        except BaseException:
            writer.close()
            raise
        if b"connection: close" in head:
            writer.close()
        else:
            self._idle.append((reader, writer))
        return Answer(int(head.split()[1]), body)

    async def expect_success(self, request: bytes) -> bytes:
        status, body = await self.send(request)
        if status != 200:
            raise RuntimeError(f"the server answers {status}: {body[:500]!r}")
        return body

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        for _reader, writer in self._idle:
            writer.close()


def requests_a_second(port: int, requests: Sequence[bytes], clients: int, count: int) -> float:
    """Sends `count` requests in all. Each client sends its next once it has an answer."""
    pending = itertools.islice(itertools.cycle(requests), count)

    async def keep_asking() -> None:
        async with Client(port) as client:
            for request in pending:
                await client.expect_success(request)

    async def run() -> float:
        start = time.perf_counter()
        await asyncio.gather(*(keep_asking() for _ in range(clients)))
        return count / (time.perf_counter() - start)

    return asyncio.run(run())
