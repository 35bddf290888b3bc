"""Deliver traces in batches from a background thread, and count what has to be dropped."""

import asyncio
import gzip
import logging
import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from pydantic_core import to_json

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.trace import Batch

if TYPE_CHECKING:
    from chidu.store import Store


log = logging.getLogger("chidu")
_SECONDS_BETWEEN_WARNINGS = 30

_REPLY_SECONDS = 30
_NEVER_ACCEPTED = (400, 413, 415, 422)

MOST_QUEUED = 64_000_000
"""The most that may be queued, roughly in characters."""
_LARGEST_BATCH = 4_000_000
_LINGER_SECONDS, _FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 0.1, 5


class DropCounter:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._reported: Counter[str] = Counter()
        self._warned: dict[str, float] = {}

    @property
    def counts(self) -> dict[str, int]:
        with self._lock:
            return {what: self._counts[what] for what in ("spans", "scores", "evaluations")}

    def add(self, what: str, count: int, why: object) -> None:
        with self._lock:
            self._counts[what] += count
            total = self._counts[what]
        if count and self.warn(what, "dropped %s %s so far: %s", total, what, why):
            self._reported[what] = total

    def warn(self, topic: str, message: str, *values: object) -> bool:
        now = time.monotonic()
        if topic in self._warned and now - self._warned[topic] < _SECONDS_BETWEEN_WARNINGS:
            return False
        self._warned[topic] = now
        # A handler that keeps its records would keep an exception's frames, and the traces in them.
        log.warning(f"chidu {message}", *(str(it) if isinstance(it, Exception) else it for it in values))
        return True

    def report_the_rest(self) -> None:
        for what, total in self.counts.items():
            if total > self._reported[what]:
                self._reported[what] = total
                log.warning("chidu dropped %s %s in all", total, what)


drops = DropCounter()


class RefusedError(Exception):
    """Raised when the destination refuses a batch, so that sending it again would not help."""


class ServerStatusError(Exception):
    """A server answered with an error."""

    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"HTTP {status} {body}")
        self.status, self.body = status, body


class Destination(Protocol):
    def deliver(self, batch: Batch) -> None:
        """Send a batch. Raise `RefusedError` if it is refused, or any other error if it is worth trying again."""


@dataclass(frozen=True)
class LocalStore:
    location: str | None = field(repr=False)
    folder: Path = field(default_factory=Path.cwd)
    """A relative location is read from here, wherever the app has moved to since."""

    @cached_property
    def _store(self) -> "Store":
        from chidu.store import Store

        return Store(self.location, create=True, folder=self.folder)

    def deliver(self, batch: Batch) -> None:
        with self._store as store:
            store.traces.add(batch)


@dataclass(frozen=True)
class RemoteServer:
    url: str
    key: str | None = field(repr=False)

    INGEST: ClassVar = "/api/v1/ingest"

    @staticmethod
    def packed(batch: Batch) -> bytes:
        return to_json({"spans": batch.spans, "scores": batch.scores}, exclude_none=True)

    def deliver(self, batch: Batch) -> None:
        try:
            self.post(self.INGEST, self.packed(batch), _REPLY_SECONDS)
        except ServerStatusError as error:
            if error.status in _NEVER_ACCEPTED:
                raise RefusedError(str(error)) from None
            raise

    def post(self, path: str, content: bytes, timeout: float) -> None:
        """Post a body, gzipped, to the server. Raise `ServerStatusError`, or `OSError` if no answer comes."""
        from chidu.utils.http import post_and_wait

        headers = {"Content-Encoding": "gzip"} | self._authorization
        status, reply = post_and_wait(self.url + path, gzip.compress(content, compresslevel=1), headers, timeout)
        if not 200 <= status < 300:
            raise ServerStatusError(status, reply[:600].decode(errors="replace"))

    async def get(self, path: str, timeout: float, most_bytes: int) -> bytes:
        """Get a body from the server. It raises as `post` does, and follows no redirect, since it carries the key."""
        import aiohttp

        from chidu.utils.http import json_session

        body = bytearray()
        try:
            async with (
                asyncio.timeout(timeout),
                json_session(self.url, self._authorization) as session,
                session.get(self.url + path, allow_redirects=False) as reply,
            ):
                async for part in reply.content.iter_any():
                    body += part
                    if len(body) > most_bytes:
                        raise OSError(f"the reply is over {most_bytes >> 20} MiB")
        except TimeoutError:
            raise TimeoutError(f"no reply within {timeout:g} s") from None
        except aiohttp.ClientError as error:  # A response error's own text would show a proxy's password.
            raise OSError(error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)) from error
        if not 200 <= reply.status < 300:
            raise ServerStatusError(reply.status, body[:600].decode(errors="replace"))
        return bytes(body)

    @property
    def _authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}


@dataclass(frozen=True)
class OtelExporter:
    exporter: Any

    def deliver(self, batch: Batch) -> None:
        from chidu.tracing.forwarding import as_open_telemetry

        # An exporter has its own retries, and no place for scores.
        if batch.spans and self.exporter.export(list(map(as_open_telemetry, batch.spans))).name != "SUCCESS":
            raise RefusedError("the exporter reported a failure")


def destination_for(db: str | os.PathLike[str] | None, server: str | None) -> Destination:
    if db and server:
        raise ChiduError("Traces go to a store or to a server. Give db or server, not both.")
    if db or not (server := server or os.environ.get("CHIDU_SERVER")):
        return LocalStore(os.fspath(db) if db else os.environ.get("CHIDU_DB"))
    return server_at(server)


def server_at(server: str) -> RemoteServer:
    from chidu.utils.http import has_credentials, is_http_url

    key = os.environ.get("CHIDU_API_KEY", "").strip()
    if not is_http_url(server) or has_credentials(server) or "?" in server or "#" in server:
        raise ChiduError(
            Phrase(
                "A chidu server's address looks like http://HOST:PORT. Its key goes in CHIDU_API_KEY.",
                "chidu 服务器的地址形如 http://主机:端口，密钥请放在 CHIDU_API_KEY 中。",
            )
        )
    if not (key.isascii() and key.isprintable()):
        raise ChiduError(
            Phrase(
                "CHIDU_API_KEY has a line break or a character outside ASCII. Copy it again.",
                "CHIDU_API_KEY 中有换行或非 ASCII 字符。请重新复制。",
            )
        )
    return RemoteServer(server.strip().rstrip("/"), key or None)


class PendingBatch(NamedTuple):
    unpack: Callable[[], Batch]
    """Builds the batch. It is called on the outbox's thread, since checking and masking take time."""
    size: int
    spans: int = 0
    scores: int = 0

    def count_as_lost(self, why: object) -> None:
        drops.add("spans", self.spans, why)
        drops.add("scores", self.scores, why)


class BatchExporter:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self.reset()

    def reset(self) -> None:
        """Start with an empty queue. A forked child needs this too, as it has the parent's queue but not its thread."""
        self._changed = threading.Condition()
        self._hurry = threading.Event()
        self._batches: deque[PendingBatch] = deque()
        self._size = self._taken_in = self._dealt_with = self._failures = 0
        self._thread: threading.Thread | None = None

    def put(self, pending: PendingBatch) -> None:
        with self._changed:
            if fits := self._size + pending.size <= MOST_QUEUED:
                self._batches.append(pending)
                self._size, self._taken_in = self._size + pending.size, self._taken_in + 1
                if self._thread is None:
                    self._thread = threading.Thread(target=self._work, name="chidu-traces", daemon=True)
                    self._thread.start()
                elif len(self._batches) == 1:
                    self._changed.notify_all()
        if not fits:
            pending.count_as_lost("the queue is full")

    def flush(self, timeout: float | None, *, patient: bool = True) -> bool:
        """Wait until all that is queued so far has left the queue, and return whether it has.

        Unless `patient`, a second failure ends the wait.
        """
        with self._changed:
            due, hopeless = self._taken_in, self._failures + 2
            self._hurry.set()
            self._changed.wait_for(
                lambda: self._dealt_with >= due or (not patient and self._failures >= hopeless), timeout
            )
            return self._dealt_with >= due

    def abandon(self) -> None:
        with self._changed:
            for pending in self._batches:
                pending.count_as_lost("the process is ending")
            self._batches = deque(pending._replace(spans=0, scores=0) for pending in self._batches)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._batches)
            self._hurry.wait(_LINGER_SECONDS)
            self._hurry.clear()
            while batches := self._next_batches():
                self._send(batches)
                with self._changed:
                    for _ in batches:
                        self._size -= self._batches.popleft().size
                    self._dealt_with += len(batches)
                    self._changed.notify_all()

    def _next_batches(self) -> list[PendingBatch]:
        """Choose the batches to send next.

        They stay in the queue, and count against its limit, until they have left.
        """
        batches, size = list[PendingBatch](), 0
        with self._changed:
            for pending in self._batches:
                if (size := size + pending.size) > _LARGEST_BATCH and batches:
                    break
                batches.append(pending)
        return batches

    def _send(self, batches: list[PendingBatch]) -> None:
        batch, wait = Batch(), _FIRST_WAIT_SECONDS
        for pending in batches:
            try:
                unpacked = pending.unpack()
            except Exception as error:  # Its message could hold the very text that was to be masked.
                pending.count_as_lost(f"masking or reading raised {type(error).__name__}")
            else:
                batch.spans += unpacked.spans
                batch.scores += unpacked.scores
        while True:
            try:
                return self._destination.deliver(batch)
            except RefusedError as error:
                return PendingBatch(Batch, 0, len(batch.spans), len(batch.scores)).count_as_lost(error)
            except Exception as error:
                drops.warn("delivery", "cannot deliver traces, and will keep trying: %s", error)
            with self._changed:
                self._failures += 1
                self._changed.notify_all()
            if self._hurry.wait(wait):
                self._hurry.clear()
                time.sleep(wait := _FIRST_WAIT_SECONDS)
            wait = min(2 * wait, _LONGEST_WAIT_SECONDS)
