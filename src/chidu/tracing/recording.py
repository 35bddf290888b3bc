"""Record spans on the app's own threads by copying and appending only. Validation and masking come later."""

import contextlib
import dataclasses
import datetime
import enum
import itertools
import math
import numbers
import os
import random
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider, id_generator, sampling
from pydantic import BaseModel

from chidu.adapters.json_values import fields_of
from chidu.adapters.outputs import UnreadableOutputError, read_contexts
from chidu.models.trace import MOST_SPANS, Span
from chidu.models.trial import Usage
from chidu.utils.system import storable
from chidu.utils.trace_scope import ActiveScope

LARGEST = 4_000_000
"""The most characters in one input or output."""
_DEEPEST, _LONGEST_LIST, _COST_OF_AN_ITEM = 20, 1000, 40
_CUT = "…"
_AS_TEXT = (datetime.date, datetime.time, datetime.timedelta, Decimal, UUID, PurePath)
_TELLING_ATTRIBUTES = ("answer", "contexts", "page_content", "text", "content", "id", "score", "role")

_random = random.Random()

_LARGEST_TRACE = 32_000_000
_COST_OF_A_SPAN = 500

RawSpan = dict[str, Any]
"""A `Span`'s fields, not yet checked or masked."""

Mask = Callable[[str], str]

_TEXTS = ("input", "output", "documents", "error", "metadata", "tags", "session")
_SHORTEST_PHONE_NUMBER = 10**6


class Snapshot:
    __slots__ = ("size", "value")

    def __init__(self, value: object) -> None:
        self.size = 0
        try:
            self.value = self._copy(value, 0)
        except Exception:  # Another thread changed it, or a property raised.
            self.value = f"<{type(value).__name__}>"

    def _copy(self, value: Any, depth: int) -> Any:
        kind, room = type(value), LARGEST - self.size
        self.size += _COST_OF_AN_ITEM
        if kind is str:
            self.size += min(len(value), max(room, 0))
            return value if len(value) <= room else value[: max(room, 0)] + _CUT
        if value is None or kind is bool or (kind is int and value.bit_length() < 200):
            return value
        if kind is float:
            return value if math.isfinite(value) else None
        if depth > _DEEPEST or room < 0:
            return _CUT
        if kind is dict:
            return self._members(fields_of(value), depth + 1)
        if kind is list or isinstance(value, list | tuple | set | frozenset):
            copied = [self._copy(item, depth + 1) for item in itertools.islice(value, _LONGEST_LIST)]
            return [*copied, _CUT] if len(value) > _LONGEST_LIST else copied
        return self._copy(_simplified(value), depth + 1)

    def _members(self, members: dict[Any, Any], depth: int) -> dict[str, Any]:
        copied = {}
        for key, value in members.items() if len(members) <= _LONGEST_LIST else [*members.items()][:_LONGEST_LIST]:
            name = str(key)
            if type(value) is str and (size := self.size + len(value) + _COST_OF_AN_ITEM) < LARGEST:
                copied[name], self.size = value, size  # Most members are short texts, which need no call.
            else:
                copied[name] = self._copy(value, depth)
        return copied


def _simplified(value: Any) -> object:
    if isinstance(value, BaseModel):
        return {name: it for name, it in value.__dict__.items() if it is not None and not _is_empty_dict(it)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, Mapping):
        return dict(itertools.islice(value.items(), _LONGEST_LIST))
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) and abs(value) < 2**64 else float(value)  # type: ignore[operator]
    if isinstance(value, _AS_TEXT):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    own = getattr(value, "__dict__", {})
    return {name: own[name] for name in _TELLING_ATTRIBUTES if name in own} or f"<{type(value).__name__}>"


def _is_empty_dict(value: object) -> bool:
    return type(value) is dict and not value


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


class _OwnIds(id_generator.IdGenerator):
    """Generates trace and span ids from a random generator of its own.

    The default uses the global one, so an app that seeds it would repeat its ids and have its sequence disturbed.
    """

    def generate_trace_id(self) -> int:
        return _random.getrandbits(128)

    def generate_span_id(self) -> int:
        return _random.getrandbits(64)


tracer = TracerProvider(sampling.ALWAYS_ON, Resource({}), shutdown_on_exit=False, id_generator=_OwnIds()).get_tracer(
    "chidu"
)


@dataclass(slots=True)
class RecordedSpans:
    spans: list[RawSpan]
    size: int
    """The approximate size, in characters."""
    is_whole: bool
    """False for a step that outlived its root."""
    dropped: int = 0


Sink = Callable[[RecordedSpans], None]


class Recording:
    """Collects the spans of one trace, and hands them to the sink together when the root ends."""

    def __init__(self, trace_id: str, sink: Sink, *, is_trial: bool = False) -> None:
        self.trace_id, self.is_trial, self.sink = trace_id, is_trial, sink
        self._spans: list[RawSpan] = []
        self._size = self._dropped = 0
        self._ended = False

    def add(self, span: RawSpan, size: int) -> None:
        span["trace_id"], size = self.trace_id, size + _COST_OF_A_SPAN
        is_root = span.get("parent_id") is None
        if self._ended:
            self.sink(RecordedSpans([span], size, is_whole=False))
        elif is_root or (len(self._spans) < MOST_SPANS - 1 and self._size < _LARGEST_TRACE):
            self._spans.append(span)
            self._size += size
        else:
            self._dropped += 1
        if is_root and not self._ended:
            if scope := ActiveScope.scope:
                own = span.get("tags") or []
                span["tags"] = [*(own if isinstance(own, list) else [own]), *scope.tags]
            self._ended, spans, self._spans = True, self._spans, []
            self.sink(RecordedSpans(spans, self._size, True, self._dropped))

    @property
    def size(self) -> int:
        return self._size

    @property
    def so_far(self) -> list[RawSpan]:
        return list(self._spans)


class SpanPosition(NamedTuple):
    """The span under which the next one starts."""

    recording: Recording
    span_id: str
    start: float


current: ContextVar[SpanPosition | None] = ContextVar("chidu_span", default=None)
is_judging: ContextVar[bool] = ContextVar("chidu_judging", default=False)
"""Set around metrics and judges, whose own calls are neither traced nor evaluated."""
other_places: list[Callable[[], SpanPosition | None]] = []
"""Frameworks that keep their own idea of the current step."""


class DefaultParent:
    """Holds the span that is the default parent in every thread and task, as while one test runs."""

    place: SpanPosition | None = None


def place_in_context() -> SpanPosition | None:
    return current.get() or (None if is_judging.get() else DefaultParent.place)


def place_now() -> SpanPosition | None:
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


class Masking:
    """Holds the process's masking hook. It lives here so that the traces of runs pass through it too."""

    hook: Mask | None = None


def masked(value: Any, mask: Mask | None) -> Any:
    """Apply the mask to every text in a value.

    Raise if the mask does, or if it returns no text, since what cannot be masked must not be kept.
    """
    if isinstance(value, str):
        if mask and not isinstance(value := mask(value), str):
            raise TypeError(f"the mask returned a {type(value).__name__}, not text")
        return value if value.isascii() else storable(value)
    if mask and type(value) is int and value >= _SHORTEST_PHONE_NUMBER:
        return value if (text := masked(str(value), mask)) == str(value) else text
    if isinstance(value, list):
        return [masked(item, mask) for item in value]
    if isinstance(value, dict):
        return {masked(key, None): masked(item, mask) for key, item in value.items()}
    return value


def finished(raw: RawSpan, project: str, mask: Mask | None) -> Span:
    fields = raw | {name: masked(raw[name], mask) for name in _TEXTS if name in raw}
    fields |= {name: storable(str(fields[name])) for name in ("name", "model", "session") if fields.get(name)}
    read, written = fields.pop("input_tokens", None), fields.pop("output_tokens", None)
    if isinstance(read or written, int | float):
        with contextlib.suppress(ValueError):
            fields["usage"] = Usage(input_tokens=read or 0, output_tokens=written or 0)
    if (documents := fields.pop("documents", None)) is not None:
        with contextlib.suppress(UnreadableOutputError, ValueError, TypeError):
            fields["documents"] = read_contexts(documents, None)
    tags = fields.get("tags")
    fields["tags"] = tuple(map(str, tags if isinstance(tags, list) else [tags])) if tags else None
    fields["metadata"] = fields["metadata"] if isinstance(fields.get("metadata"), dict) else None
    return Span(**{"project": project, **fields})
