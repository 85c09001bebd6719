"""Decodes a request's body, which no byte of it may turn into anything but a refusal."""

import zlib
from typing import TypeVar

import msgspec

from .refusal import Refusal

T = TypeVar("T")


def decode_json(decoder: msgspec.json.Decoder[T], text: bytes | memoryview) -> T:
    try:
        return decoder.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(400, f"the request's JSON is not valid: {error}") from None


def decompress(body: bytes, encoding: str, limit: int) -> bytes:
    if encoding not in ("gzip", "deflate"):
        raise Refusal(415, f"the encoding '{encoding}' is neither gzip nor deflate")
    stream = zlib.decompressobj(32 + zlib.MAX_WBITS)  # This takes either header.
    try:
        plain = stream.decompress(body, limit + 1)
    except zlib.error as error:
        raise Refusal(400, f"the body is not valid {encoding}: {error}") from None
    if len(plain) > limit:
        raise Refusal(413, f"the body unpacks to more than {limit} bytes")
    if not stream.eof or stream.unused_data:
        raise Refusal(400, f"the body is not exactly one {encoding} stream")
    return plain
