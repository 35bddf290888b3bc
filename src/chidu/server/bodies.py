"""Reading a request's body within stated limits, and refusing one that is malformed."""

import contextlib
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Any

import zstandard
from fastapi import HTTPException, Request
from pydantic import ValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chidu.core.validation import first_fault
from chidu.shapes.json_values import parse_json, tidied

LARGEST_BODY = 32 * 2**20
LARGEST_UNPACKED = 64 * 2**20
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


class BodyLimit:
    """Refuses from inside the route, so that the refusal has that route's form."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        declared, size = int(dict(scope.get("headers", ())).get(b"content-length", 0)), 0

        async def within_limit() -> Message:
            nonlocal size
            if declared <= LARGEST_BODY:
                size += len((message := await receive()).get("body", b""))
                if size <= LARGEST_BODY:
                    return message
            raise HTTPException(413, f"A request may hold {LARGEST_BODY >> 20} MiB. Send smaller batches.")

        await self._app(scope, within_limit, send)


async def read_body(request: Request) -> bytes:
    """Still packed, since unpacking is work for a thread."""
    return await request.body()


def unpacked(body: bytes, encoding: str | None, most: int = LARGEST_UNPACKED) -> bytes:
    try:
        match (encoding or "identity").strip().lower():
            case "identity":
                return body
            case "gzip":
                content = gzip.GzipFile(fileobj=io.BytesIO(body)).read(most + 1)
            case "zstd":
                reader = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
                content = reader.read(most + 1)
            case _:
                raise HTTPException(415, "The Content-Encoding must be gzip or zstd, or be left out.")
    except (OSError, EOFError, zlib.error, zstandard.ZstdError) as error:
        raise HTTPException(400, f"The body cannot be unpacked: {error}.") from None
    if len(content) > most:
        raise HTTPException(413, f"A request may unpack to {most >> 20} MiB. Send smaller batches.")
    return content


def json_of(content: bytes) -> Any:
    try:
        return parse_json(content)
    except ValueError as error:
        problem = "it is not in UTF-8" if isinstance(error, UnicodeDecodeError) else error
        raise HTTPException(400, f"The body is not valid JSON: {problem}.") from None


def tidy_json_of(content: bytes) -> Any:
    """Safe to store."""
    return tidied(json_of(content))


@contextlib.contextmanager
def malformed_as_400() -> Iterator[None]:
    """A client would send a 500 again, for ever."""
    try:
        yield
    except ValidationError as error:
        fault = first_fault(error)
        raise HTTPException(400, f"Bad {fault.path or 'body'}: {fault.rule}.") from None
    except _MALFORMED as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise HTTPException(400, f"The body does not have the form that this route takes: {problem}.") from None
