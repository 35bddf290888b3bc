"""Read request bodies within the limits, and queue incoming traces for the one thread that commits them."""

import asyncio
import contextlib
import dataclasses
import gzip
import io
import itertools
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, NamedTuple

import zstandard
from fastapi import Depends, HTTPException, Request
from pydantic import ValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chidu.adapters.json_values import MOST_VALUES, parse_json, tidied
from chidu.errors import StoreError
from chidu.models.base import first_error
from chidu.models.prices import Prices
from chidu.models.trace import Batch
from chidu.server.access import Principal
from chidu.server.prometheus import Counters
from chidu.store import Store

LARGEST_BODY = 32 * 2**20
LARGEST_UNPACKED = 64 * 2**20
_MARKS_OF_A_VALUE = bytes(range(32)) + b",[{"
"""JSON has one of the last three for each value, and protobuf one of the rest as each short field's length."""
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError)

MOST_REQUESTS, _MOST_BYTES = 128, 8 * LARGEST_BODY
_SPANS_A_COMMIT, _BYTES_A_COMMIT = 2000, 8 * 2**20

Parse = Callable[[bytes], Batch]


class BodyLimit:
    """Middleware that limits a body's size. It raises inside the route, so the error has that route's format."""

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
    """Read a request's body without decompressing it, since that is work for a thread."""
    return await request.body()


def unpacked(body: bytes, encoding: str | None, most: int = LARGEST_UNPACKED, values: int = MOST_VALUES) -> bytes:
    """Decompress a body, within limits on its size and on its number of values.

    Values are limited too because, once parsed, one takes about a hundred times its smallest size as text.
    """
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
    """Parse JSON and clean it so that it is safe to store."""
    return tidied(json_of(content))


@contextlib.contextmanager
def malformed_as_400() -> Iterator[None]:
    """Turn the errors of a malformed body into a 400, since a client would retry a 500 forever."""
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


class _Arrival(NamedTuple):
    body: bytes
    encoding: str | None
    parse: Parse
    may_rewrite: bool


class IngestQueue:
    def __init__(self, store: Store, prices: Prices, counters: Counters, after_commit: Callable[[], None]) -> None:
        self._store, self._prices, self._counters, self._after_commit = store, prices, counters, after_commit
        counters.waiting.set_function(lambda: self._requests)
        self._thread = ThreadPoolExecutor(1, "chidu-intake")
        self._jobs: list[tuple[_Arrival, asyncio.Future[None]]] = []
        self._worker: asyncio.Task[None] | None = None
        self._requests = self._bytes = 0
        self.failed_at: float | None = None
        """When the last commit failed for the store's sake, if it did."""

    async def take(self, request: Request, parse: Parse) -> None:
        """Queue a request's traces and wait until they are committed. Answer 503 if the queue is full."""
        size = min(int(request.headers.get("content-length", LARGEST_BODY // 8)), LARGEST_BODY)
        if self._requests >= MOST_REQUESTS or self._bytes + size > _MOST_BYTES:
            self._counters.refused.labels(503).inc()
            raise HTTPException(503, "The server is behind. Send this again shortly.", {"Retry-After": "1"})
        self._requests, self._bytes = self._requests + 1, self._bytes + size
        try:
            body, encoding = await read_body(request), request.headers.get("content-encoding")
            arrival = _Arrival(body, encoding, parse, request.state.caller.may("edit"))
            self._jobs.append((arrival, done := asyncio.Future[None]()))
            if self._worker is None or self._worker.done():
                self._worker = asyncio.create_task(self._work())
            await done
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - size

    async def _work(self) -> None:
        while self._jobs:
            arrivals = [arrival for arrival, _ in self._jobs]
            errors = await asyncio.get_running_loop().run_in_executor(self._thread, self._commit_some, arrivals)
            jobs, self._jobs = self._jobs[: len(errors)], self._jobs[len(errors) :]
            for (_, done), error in zip(jobs, errors, strict=True):
                if error:
                    status = 503 if isinstance(error, StoreError) else getattr(error, "status_code", 400)
                    self._counters.refused.labels(status).inc()
                if not done.done():
                    done.set_exception(error) if error else done.set_result(None)
            self._after_commit()

    def _commit_some(self, arrivals: list[_Arrival]) -> list[Exception | None]:
        """Commit waiting requests together, and return the error or None for each one that was taken.

        Requests that came during the last commit share this one.
        """
        parsed: list[Batch | Exception] = []
        together, size = Batch(may_rewrite=arrivals[0].may_rewrite), 0
        for it in itertools.takewhile(lambda it: it.may_rewrite == together.may_rewrite, arrivals):
            try:
                with malformed_as_400():
                    size += len(content := unpacked(it.body, it.encoding))
                    parsed.append(batch := dataclasses.replace(it.parse(content), may_rewrite=it.may_rewrite))
                together.spans += batch.spans
                together.scores += batch.scores
            except Exception as error:
                parsed.append(_without_frames(error))
            if len(together.spans) >= _SPANS_A_COMMIT or size >= _BYTES_A_COMMIT:
                break
        failure = self._commit(together)
        self.failed_at = time.monotonic() if isinstance(failure, StoreError) else None
        one_by_one = failure is not None and not isinstance(failure, StoreError) and len(parsed) > 1
        return [it if isinstance(it, Exception) else self._commit(it) if one_by_one else failure for it in parsed]

    def _commit(self, batch: Batch) -> Exception | None:
        try:
            if batch.spans or batch.scores:
                with malformed_as_400():
                    self._store.traces.add(dataclasses.replace(batch, prices=self._prices))
                self._counters.spans.inc(len(batch.spans))
        except Exception as error:
            return error
        return None


def _without_frames(error: Exception) -> Exception:
    """Copy an HTTP error without its traceback, whose frames would hold the unpacked body until it is sent."""
    return HTTPException(error.status_code, error.detail) if isinstance(error, HTTPException) else error
