"""A trace while it is being made. This runs on the app's own threads, so it only copies and appends."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from chidu.core.occasion import Process
from chidu.core.span import MOST_SPANS

_LARGEST_TRACE = 32_000_000
_COST_OF_A_SPAN = 500

RawSpan = dict[str, Any]
"""A `Span`'s fields, not yet checked or masked."""


@dataclass(slots=True)
class Recorded:
    spans: list[RawSpan]
    size: int
    """Roughly, in characters."""
    is_whole: bool
    """False for a step that outlived its root."""
    dropped: int = 0


Sink = Callable[[Recorded], None]


class Recording:
    """Hands its spans to the sink together, when the root ends."""

    def __init__(self, trace_id: str, sink: Sink, *, is_trial: bool = False) -> None:
        self.trace_id, self.is_trial, self.sink = trace_id, is_trial, sink
        self._spans: list[RawSpan] = []
        self._size = self._dropped = 0
        self._ended = False

    def add(self, span: RawSpan, size: int) -> None:
        span["trace_id"], size = self.trace_id, size + _COST_OF_A_SPAN
        is_root = span.get("parent_id") is None
        if self._ended:
            self.sink(Recorded([span], size, is_whole=False))
        elif is_root or (len(self._spans) < MOST_SPANS - 1 and self._size < _LARGEST_TRACE):
            self._spans.append(span)
            self._size += size
        else:
            self._dropped += 1
        if is_root and not self._ended:
            if occasion := Process.occasion:
                own = span.get("tags") or []
                span["tags"] = [*(own if isinstance(own, list) else [own]), *occasion.tags]
            self._ended, spans, self._spans = True, self._spans, []
            self.sink(Recorded(spans, self._size, True, self._dropped))

    @property
    def size(self) -> int:
        return self._size

    @property
    def so_far(self) -> list[RawSpan]:
        return list(self._spans)


class Place(NamedTuple):
    """The span under which the next one starts."""

    recording: Recording
    span_id: str
    start: float


current: ContextVar[Place | None] = ContextVar("chidu_span", default=None)
is_judging: ContextVar[bool] = ContextVar("chidu_judging", default=False)
"""Set around metrics and judges, whose own calls are neither traced nor evaluated."""
other_places: list[Callable[[], Place | None]] = []
"""Frameworks that keep their own idea of the current step."""


class Ambient:
    """A span that takes in the steps of every thread and task, as while one test runs."""

    place: Place | None = None


def place_in_context() -> Place | None:
    return current.get() or (None if is_judging.get() else Ambient.place)


def place_now() -> Place | None:
    place = place_in_context()
    for find in other_places:
        if (other := find()) and (place is None or other.start >= place.start):
            place = other
    return place


@contextlib.contextmanager
def judging() -> Iterator[None]:
    token, place = is_judging.set(True), current.set(None)
    try:
        yield
    finally:
        is_judging.reset(token)
        current.reset(place)
