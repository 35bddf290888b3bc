"""Where an app's traces go: the local store, a chidu server, or an OpenTelemetry exporter."""

import gzip
import os
import urllib.error
import urllib.request
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol
from urllib.parse import urlsplit

from pydantic_core import to_json

from chidu.core.errors import ChiduError
from chidu.core.span import Batch

if TYPE_CHECKING:
    from chidu.store import Store

_REPLY_SECONDS = 30
_NEVER_ACCEPTED = (400, 413, 415, 422)


class RefusedError(Exception):
    """Sending this batch again would not help."""


class StatusError(Exception):
    """A server answered with an error."""

    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"HTTP {status} {body}")
        self.status, self.body = status, body


class Destination(Protocol):
    def deliver(self, batch: Batch) -> None:
        """Raises `RefusedError`, or anything else if it is worth trying again."""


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
class Server:
    url: str
    key: str | None = field(repr=False)

    INGEST: ClassVar = "/api/v1/ingest"

    @staticmethod
    def packed(batch: Batch) -> bytes:
        return to_json({"spans": batch.spans, "scores": batch.scores}, exclude_none=True)

    def deliver(self, batch: Batch) -> None:
        try:
            self.post(self.INGEST, self.packed(batch), _REPLY_SECONDS)
        except StatusError as error:
            if error.status in _NEVER_ACCEPTED:
                raise RefusedError(str(error)) from None
            raise

    def post(self, path: str, content: bytes, timeout: float) -> None:
        """Raises `StatusError`, or `OSError` if no answer comes."""
        headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        request = urllib.request.Request(self.url + path, gzip.compress(content, compresslevel=1), headers)
        if self.key:
            request.add_unredirected_header("Authorization", f"Bearer {self.key}")
        try:
            urllib.request.urlopen(request, timeout=timeout).close()
        except urllib.error.HTTPError as error:
            with error:
                raise StatusError(error.code, error.read(600).decode(errors="replace")) from None


@dataclass(frozen=True)
class Exporter:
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


def server_at(server: str) -> Server:
    parts, key = urlsplit(server), os.environ.get("CHIDU_API_KEY", "").strip()
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        raise ChiduError("A chidu server's address looks like http://HOST:PORT. Its key goes in CHIDU_API_KEY.")
    if not (key.isascii() and key.isprintable()):
        raise ChiduError("CHIDU_API_KEY has a line break or a character outside ASCII. Copy it again.")
    return Server(server.rstrip("/"), key or None)
