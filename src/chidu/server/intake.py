"""The one way in for traces: a bounded line to a single thread, which parses and commits."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from fastapi import HTTPException, Request

from chidu.core.errors import StoreError
from chidu.core.span import Batch
from chidu.server.bodies import LARGEST_BODY, malformed_as_400, read_body, unpacked
from chidu.store import Store

MOST_REQUESTS, _MOST_BYTES = 128, 8 * LARGEST_BODY
_SPANS_A_COMMIT = 2000

Parse = Callable[[bytes], Batch]
_Job = tuple[Callable[[], Batch], "asyncio.Future[None]"]


class Intake:
    def __init__(self, store: Store, after_commit: Callable[[], None]) -> None:
        self._store, self._after_commit = store, after_commit
        self._thread = ThreadPoolExecutor(1, "chidu-intake")
        self._jobs: list[_Job] = []
        self._worker: asyncio.Task[None] | None = None
        self._requests = self._bytes = 0

    async def take(self, request: Request, parse: Parse) -> None:
        """Returns once the data is committed."""
        size = min(int(request.headers.get("content-length", LARGEST_BODY // 8)), LARGEST_BODY)
        if self._requests >= MOST_REQUESTS or self._bytes + size > _MOST_BYTES:
            raise HTTPException(503, "The server is behind. Send this again shortly.", {"Retry-After": "1"})
        self._requests, self._bytes = self._requests + 1, self._bytes + size
        try:
            body, encoding = await read_body(request), request.headers.get("content-encoding")
            self._jobs.append((lambda: parse(unpacked(body, encoding)), done := asyncio.Future[None]()))
            if self._worker is None or self._worker.done():
                self._worker = asyncio.create_task(self._work())
            await done
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - size

    async def _work(self) -> None:
        while self._jobs:
            parsers = [parse for parse, _ in self._jobs]
            errors = await asyncio.get_running_loop().run_in_executor(self._thread, self._commit_some, parsers)
            jobs, self._jobs = self._jobs[: len(errors)], self._jobs[len(errors) :]
            for (_, done), error in zip(jobs, errors, strict=True):
                if not done.done():
                    done.set_exception(error) if error else done.set_result(None)
            self._after_commit()

    def _commit_some(self, parsers: list[Callable[[], Batch]]) -> list[Exception | None]:
        """Requests that came during the last commit share this one. Gives an outcome for each that was taken."""
        parsed: list[Batch | Exception] = []
        together = Batch()
        for parse in parsers:
            try:
                with malformed_as_400():
                    parsed.append(batch := parse())
                together.spans += batch.spans
                together.scores += batch.scores
            except Exception as error:
                parsed.append(error)
            if len(together.spans) >= _SPANS_A_COMMIT:
                break
        failure = self._commit(together)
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
