"""A span that is still open."""

import contextlib
import os
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextvars import Token
from typing import Any, Self, get_args

from opentelemetry.context import Context

from chidu.core.errors import ChiduError
from chidu.core.span import Kind
from chidu.tracing.provider import tracer
from chidu.tracing.recording import Place, RawSpan, Recording, Sink, current, is_judging, place_now
from chidu.tracing.snapshot import Snapshot

KINDS = get_args(Kind)
_PACKAGE = os.path.dirname(__file__)  # noqa: PTH120
_MOST_FRAMES = 30
_NO_PARENT = Context()

FindSink = Callable[[], Sink | None]


def check_kind(kind: object) -> None:
    if kind not in KINDS:
        raise ChiduError(f"A span's kind is one of {', '.join(KINDS)}, not {kind!r:.40}.")


class LiveSpan:
    """A context manager, sync or async. Where tracing is off it does nothing, and `trace_id` is None."""

    __slots__ = ("_fields", "_find_sink", "_is_trial", "_otel", "_size", "_token", "place")

    def __init__(self, name: str, kind: str, find_sink: FindSink, *, is_trial: bool = False) -> None:
        self._fields: RawSpan = {"name": name, "kind": kind}
        self._find_sink, self._is_trial, self._size = find_sink, is_trial, 0
        self.place: Place | None = None
        self._token: Token[Place | None] | None = None

    @property
    def trace_id(self) -> str | None:
        return self.place.recording.trace_id if self.place else None

    def set(
        self,
        *,
        input: object = None,
        output: object = None,
        documents: Iterable[object] | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        model: str | None = None,
        tags: Iterable[str] | None = None,
        metadata: Mapping[str, object] | None = None,
        session: str | None = None,
    ) -> None:
        """Record what is given, as it is now. `documents` are chunks in any form that a target may return."""
        given = {"input": input, "output": output, "documents": documents, "model": model, "tags": tags}
        given |= {"input_tokens": input_tokens, "output_tokens": output_tokens, "session": session}
        for name, value in given.items():
            if value is not None:
                self.record(name, value)
        if isinstance(metadata, Mapping):
            self.record("metadata", {**self._fields.get("metadata", {}), **metadata})

    def record(self, name: str, value: object) -> None:
        copy = Snapshot(value)
        self._fields[name] = copy.value
        self._size += copy.size

    def begin(self) -> None:
        parent = None if self._is_trial else place_now()
        sink = None if parent or (is_judging.get() and not self._is_trial) else self._find_sink()
        if not parent and not sink:
            return
        self._otel = tracer.start_span(self._fields["name"], _NO_PARENT)
        ids, start = self._otel.get_span_context(), time.time()
        if not ids.is_valid:  # OTEL_SDK_DISABLED is set.
            return
        self._fields |= {"id": f"{ids.span_id:016x}", "parent_id": parent and parent.span_id, "start": start}
        recording = parent.recording if parent else Recording(f"{ids.trace_id:032x}", sink, is_trial=self._is_trial)  # type: ignore[arg-type]
        self.place = Place(recording, self._fields["id"], start)

    def end(self, error: BaseException | str | None = None) -> None:
        if self.place is None or "end" in self._fields:
            return
        self._otel.end()
        self._fields["end"] = time.time()
        if error is not None and not isinstance(error, GeneratorExit):
            self.record("error", error if isinstance(error, str) else _described(error))
        self.place.recording.add(self._fields, self._size)

    def __enter__(self) -> Self:
        self.begin()
        self._token = current.set(self.place) if self.place else None
        return self

    def __exit__(self, kind: object, error: BaseException | None, stack: object) -> None:
        if self._token:
            with contextlib.suppress(ValueError):  # A generator was finished from another task.
                current.reset(self._token)
        self.end(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: Any) -> None:
        self.__exit__(*exception)


def _described(error: BaseException) -> str:
    """The message first, then the frames. Reading source lines would be too slow here."""
    frames = [
        f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}'
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith(_PACKAGE)
    ]
    try:
        message = f"{type(error).__name__}: {error}"
    except Exception:
        message = type(error).__name__
    return "\n".join([message, *frames[-_MOST_FRAMES:]])
