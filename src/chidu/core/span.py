"""A step in answering a request, and a score on the whole of it. Every source of traces is read into these."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field

from chidu.core.case import Context
from chidu.core.record import Record
from chidu.core.score import Score
from chidu.core.trial import Usage

Kind = Literal["chain", "retriever", "reranker", "llm", "tool"]

DEFAULT_PROJECT, EXPERIMENTS_PROJECT = "default", "experiments"
UNKNOWN_TRACE = ""
"""The trace of a span or score that came before whatever would place it."""
CUT_SHORT = "chidu.cut_short"
"""In the metadata of a stream that was closed before its end."""
MOST_SPANS = 10_000
"""In one trace."""
DEEPEST = 100
"""Levels of nesting in a value."""
LATEST_TIME = 1e11
_KNOWN_AT_THE_START = (
    *("parent_id", "name", "kind", "start", "input", "model", "tags", "metadata", "project", "session", "example_id"),
)


class Span(Record):
    """Times are Unix seconds. A field that is None has not been reported, or not yet."""

    trace_id: str = Field(max_length=64)
    id: str = Field(min_length=1, max_length=64)
    parent_id: str | None = Field(default=None, max_length=64)
    name: str | None = None
    kind: Kind | None = None
    start: float | None = Field(default=None, ge=0, le=LATEST_TIME)
    end: float | None = Field(default=None, ge=0, le=LATEST_TIME)
    input: Any = None
    output: Any = None
    documents: tuple[Context, ...] | None = None
    usage: Usage | None = None
    model: str | None = None
    error: str | None = None
    tags: tuple[str, ...] | None = None
    metadata: dict[str, Any] | None = None
    project: str | None = None
    session: str | None = None
    example_id: str | None = None
    """The LangSmith example that the run answers."""
    called_remotely: bool | None = None
    """Its parent is in another process, whose spans may never come here."""
    is_patch: bool = False

    def merged(self, other: "Span") -> "Span":
        """Two reports of one span. Whichever came first, a finished one outranks the other, and then a patch."""
        lower, higher = sorted((self, other), key=lambda span: (span.end is not None, span.is_patch))
        known = {name: value for name, value in higher if value is not None}
        known["trace_id"] = higher.trace_id or lower.trace_id
        if lower.metadata and higher.metadata:
            known["metadata"] = lower.metadata | higher.metadata
        return lower.model_copy(update=known)

    def with_its_start(self, other: "Span") -> "Span":
        """A finished span that may not be rewritten. Only a patch that overtook its run's first report takes more."""
        if not self.is_patch or other.is_patch:
            return self
        return self.model_copy(
            update={it: getattr(other, it) for it in _KNOWN_AT_THE_START if getattr(self, it) is None}
        )


class TraceScore(Record):
    """A metric's score or a user's feedback. Feedback may be on any scale, or only a label or a comment."""

    id: str = Field(min_length=1, max_length=400)
    trace_id: str = Field(max_length=64)
    span_id: str | None = Field(default=None, max_length=64)
    name: str = Field(min_length=1, max_length=255)
    source: Literal["metric", "feedback"]
    score: Score
    label: Any = None
    created_at: float = Field(default_factory=time.time, ge=0, le=LATEST_TIME)


@dataclass
class Batch:
    spans: list[Span] = field(default_factory=list)
    scores: list[TraceScore] = field(default_factory=list)
    may_rewrite: bool = True
    """False for a sender who may only add: finished spans and the metrics' scores then stay as they are."""


def plain_id(written: object) -> str:
    """A UUID and its hex digits are one id."""
    return str(written).strip().lower().replace("-", "")
