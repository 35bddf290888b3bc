"""Open spans, and wrap functions, coroutines and generators in them."""

import contextlib
import functools
import inspect
import os
import time
import traceback
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from contextvars import Token
from typing import Any, Self, get_args

from opentelemetry.context import Context

from chidu.adapters.messages import reasoning_of
from chidu.adapters.openai import FailedReplyError, is_an_event
from chidu.adapters.streams import deltas, join_stream
from chidu.errors import ChiduError
from chidu.models.trace import COST, CUT_SHORT, USER, Kind
from chidu.tracing.recording import (
    RawSpan,
    Recording,
    Sink,
    Snapshot,
    SpanPosition,
    current,
    is_judging,
    place_now,
    tracer,
)

KINDS = get_args(Kind)
_PACKAGE = os.path.dirname(__file__)  # noqa: PTH120
_MOST_FRAMES = 30
_NO_PARENT = Context()

FindSink = Callable[[], Sink | None]

_MOST_PIECES = 100_000


def check_kind(kind: object) -> None:
    if kind not in KINDS:
        raise ChiduError(f"A span's kind is one of {', '.join(KINDS)}, not {kind!r:.40}.")


class LiveSpan:
    """A span being recorded, used as a sync or async context manager.

    Where tracing is off it does nothing, and `trace_id` is None.
    """

    __slots__ = ("_fields", "_find_sink", "_is_trial", "_otel", "_size", "_token", "place")

    def __init__(self, name: str, kind: str, find_sink: FindSink, *, is_trial: bool = False) -> None:
        self._fields: RawSpan = {"name": name, "kind": kind}
        self._find_sink, self._is_trial, self._size = find_sink, is_trial, 0
        self.place: SpanPosition | None = None
        self._token: Token[SpanPosition | None] | None = None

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
        user: object = None,
        cost: float | None = None,
    ) -> None:
        """Record what is given, as it is now.

        `documents` are chunks in any form that a target may return. `user` is the id of who asked, and `cost` is in
        US dollars.
        """
        given = {"input": input, "output": output, "documents": documents, "model": model, "tags": tags}
        given |= {"input_tokens": input_tokens, "output_tokens": output_tokens, "session": session}
        for name, value in given.items():
            if value is not None:
                self.record(name, value)
        more = {key: it for key, it in ((USER, None if user is None else str(user)), (COST, cost)) if it is not None}
        if (own := metadata if isinstance(metadata, Mapping) else {}) or more:
            self.record("metadata", {**self._fields.get("metadata", {}), **own, **more})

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
        self.place = SpanPosition(recording, self._fields["id"], start)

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
    """Format an error as its message and then its frames, without source lines, which are too slow to read here."""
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


NewSpan = Callable[[], LiveSpan]


def traced(function: Callable[..., Any], new_span: NewSpan) -> Callable[..., Any]:
    inputs_of = _input_reader(function)

    def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> LiveSpan:
        span = new_span()
        span.record("input", inputs_of(args, kwargs))
        return span

    def plain(*args: Any, **kwargs: Any) -> Any:
        with start(args, kwargs) as span:
            span.record("output", result := function(*args, **kwargs))
            return result

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        with start(args, kwargs) as span:
            span.record("output", result := await function(*args, **kwargs))
            return result

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with _TracedStream(start(args, kwargs)) as stream:
            inner = function(*args, **kwargs)
            step, given = inner.send, None
            while True:
                try:
                    with stream.step:
                        piece = step(given)
                except StopIteration as stop:
                    return stop.value
                try:
                    step, given = inner.send, (yield stream.keep(piece))
                except GeneratorExit:
                    with stream.step:
                        inner.close()
                    raise
                except BaseException as thrown:
                    step, given = inner.throw, thrown

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with _TracedStream(start(args, kwargs)) as stream:
            inner = function(*args, **kwargs)
            step, given = inner.asend, None
            while True:
                try:
                    with stream.step:
                        piece = await step(given)
                except StopAsyncIteration:
                    return
                try:
                    step, given = inner.asend, (yield stream.keep(piece))
                except GeneratorExit:
                    with stream.step:
                        await inner.aclose()
                    raise
                except BaseException as thrown:
                    step, given = inner.athrow, thrown

    wrapper: Callable[..., Any] = plain
    if inspect.isasyncgenfunction(function):
        wrapper = async_generator
    elif inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.iscoroutinefunction(function):
        wrapper = awaited
    return functools.wraps(function)(wrapper)


class _GeneratorStep:
    """Makes a generator's span current only while the generator runs, never while its consumer does."""

    def __init__(self, span: LiveSpan) -> None:
        self._inside = span.place

    def __enter__(self) -> None:
        self._outside = current.get()
        current.set(self._inside)

    def __exit__(self, *exception: object) -> None:
        self._inside = current.get()  # It may have yielded from within a span of its own.
        current.set(self._outside)


class _TracedStream:
    def __init__(self, span: LiveSpan) -> None:
        span.begin()
        self._span, self.step = span, _GeneratorStep(span)
        self._pieces: list[object] = []

    def keep(self, piece: object) -> object:
        if len(self._pieces) < _MOST_PIECES:
            self._pieces.append(piece)
        return piece

    def __enter__(self) -> "_TracedStream":
        return self

    def __exit__(self, kind: object, error: BaseException | None, stack: object) -> None:
        self._span.record("output", _joined(self._pieces))
        if isinstance(error, GeneratorExit):
            self._span.set(metadata={CUT_SHORT: True})
        self._span.end(error)


def _joined(pieces: list[Any]) -> object:
    """Join streamed texts, messages, events or {"answer": ...} dicts into one output. Other pieces stay a list."""
    if any(not isinstance(it, str) and (is_an_event(it) or reasoning_of(it)) for it in pieces):
        try:
            return join_stream(pieces).model_dump(exclude_defaults=True)
        except FailedReplyError as error:
            return {"object": "response", "status": "failed", "error": {"message": str(error)}}
        except Exception:  # Tracing must never break the app.
            return pieces
    texts = [it if isinstance(it, str) else getattr(it, "__dict__", {}).get("content") for it in pieces]
    if texts and all(isinstance(text, str) for text in texts):
        return "".join(deltas(list(map(str, texts))))
    if all(isinstance(it, dict) for it in pieces):
        answers = [it["answer"] for it in pieces if "answer" in it]
        if answers and all(isinstance(text, str) for text in answers):
            return {key: value for it in pieces for key, value in it.items()} | {"answer": "".join(answers)}
    return pieces


def _input_reader(function: Callable[..., Any]) -> Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any]]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # A built-in.
        parameters = []
    names = [it.name for it in parameters if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD)]

    def read(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in zip(names, args, strict=False) if name not in ("self", "cls")}
        return given | kwargs | ({"args": args[len(names) :]} if len(args) > len(names) else {})

    return read
