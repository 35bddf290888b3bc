"""A bounded queue to the one thread that parses and commits incoming traces."""

import asyncio
import dataclasses
import itertools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from fastapi import HTTPException, Request

from chidu.errors import StoreError
from chidu.models.trace import Batch
from chidu.server.requests import LARGEST_BODY, malformed_as_400, read_body, unpacked
from chidu.store import Store

MOST_REQUESTS, _MOST_BYTES = 128, 8 * LARGEST_BODY
_SPANS_A_COMMIT, _BYTES_A_COMMIT = 2000, 8 * 2**20

Parse = Callable[[bytes], Batch]


class _Arrival(NamedTuple):
    body: bytes
    encoding: str | None
    parse: Parse
    may_rewrite: bool


class IngestQueue:
    def __init__(self, store: Store, after_commit: Callable[[], None]) -> None:
        self._store, self._after_commit = store, after_commit
        self._thread = ThreadPoolExecutor(1, "chidu-intake")
        self._jobs: list[tuple[_Arrival, asyncio.Future[None]]] = []
        self._worker: asyncio.Task[None] | None = None
        self._requests = self._bytes = 0
        self.failed_at: float | None = None
        """When the last commit failed for the store's sake, if it did."""

    async def take(self, request: Request, parse: Parse) -> None:
        """Returns once the data is committed."""
        size = min(int(request.headers.get("content-length", LARGEST_BODY // 8)), LARGEST_BODY)
        if self._requests >= MOST_REQUESTS or self._bytes + size > _MOST_BYTES:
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
                if not done.done():
                    done.set_exception(error) if error else done.set_result(None)
            self._after_commit()

    def _commit_some(self, arrivals: list[_Arrival]) -> list[Exception | None]:
        """Requests that came during the last commit share this one. Gives an outcome for each that was taken."""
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
                    self._store.traces.add(batch)
        except Exception as error:
            return error
        return None


def _without_frames(error: Exception) -> Exception:
    """A refusal's frames hold the unpacked body, for as long as the refusal waits to be sent."""
    return HTTPException(error.status_code, error.detail) if isinstance(error, HTTPException) else error
