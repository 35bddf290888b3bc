"""Read a request's body within the limits, and give routes the store."""

import contextlib
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Annotated, Any

import zstandard
from fastapi import Depends, HTTPException, Request
from pydantic import ValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chidu.adapters.json_values import MOST_VALUES, parse_json, tidied
from chidu.models.base import first_error
from chidu.server.access import Principal
from chidu.store import Store

LARGEST_BODY = 32 * 2**20
LARGEST_UNPACKED = 64 * 2**20
_MARKS_OF_A_VALUE = bytes(range(32)) + b",[{"
"""JSON has one of the last three for each value, and protobuf one of the rest as each short field's length."""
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


def unpacked(body: bytes, encoding: str | None, most: int = LARGEST_UNPACKED, values: int = MOST_VALUES) -> bytes:
    """Parsed, a value takes about a hundred times its least size, so their number has a limit too."""
    content = _decompressed(body, encoding, most)
    if len(content) > values and len(content) - len(content.translate(None, _MARKS_OF_A_VALUE)) > values:
        raise HTTPException(413, f"A request may hold about {values:,} values. Send smaller batches.")
    return content


def _decompressed(body: bytes, encoding: str | None, most: int) -> bytes:
    try:
        match (encoding or "identity").strip().lower():
            case "identity":
                return body
            case "gzip":
                content = gzip.GzipFile(fileobj=io.BytesIO(body)).read(most + 1)
            case "zstd":
                reader = zstandard.ZstdDecompressor(max_window_size=LARGEST_UNPACKED).stream_reader(
                    body, read_across_frames=True
                )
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
        fault = first_error(error)
        raise HTTPException(400, f"Bad {fault.path or 'body'}: {fault.rule}.") from None
    except _MALFORMED as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise HTTPException(400, f"The body does not have the form that this route takes: {problem}.") from None


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


async def _caller(request: Request) -> Principal:
    caller: Principal = request.state.caller
    return caller


Stored = Annotated[Store, Depends(_store)]
Calling = Annotated[Principal, Depends(_caller)]
Body = Annotated[bytes, Depends(read_body)]
