"""Wrapping functions, coroutines and generators in a span."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from chidu.core.span import CUT_SHORT
from chidu.tracing.live_span import LiveSpan
from chidu.tracing.recording import current

_MOST_PIECES = 100_000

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
        with _Stream(start(args, kwargs)) as stream:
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
        with _Stream(start(args, kwargs)) as stream:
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


class _Step:
    """A generator's span is current only while the generator runs, never while its consumer does."""

    def __init__(self, span: LiveSpan) -> None:
        self._inside = span.place

    def __enter__(self) -> None:
        self._outside = current.get()
        current.set(self._inside)

    def __exit__(self, *exception: object) -> None:
        self._inside = current.get()  # It may have yielded from within a span of its own.
        current.set(self._outside)


class _Stream:
    def __init__(self, span: LiveSpan) -> None:
        span.begin()
        self._span, self.step = span, _Step(span)
        self._pieces: list[object] = []

    def keep(self, piece: object) -> object:
        if len(self._pieces) < _MOST_PIECES:
            self._pieces.append(piece)
        return piece

    def __enter__(self) -> "_Stream":
        return self

    def __exit__(self, kind: object, error: BaseException | None, stack: object) -> None:
        self._span.record("output", _joined(self._pieces))
        if isinstance(error, GeneratorExit):
            self._span.set(metadata={CUT_SHORT: True})
        self._span.end(error)


def _joined(pieces: list[Any]) -> object:
    """Text, messages or {"answer": ...} dicts as one. Other pieces stay a list."""
    texts = [it if isinstance(it, str) else getattr(it, "__dict__", {}).get("content") for it in pieces]
    if texts and all(isinstance(text, str) for text in texts):
        return "".join(map(str, texts))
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
