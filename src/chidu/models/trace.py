"""Spans, scores on traces, and trace searches."""

import operator
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from chidu.i18n import Phrase
from chidu.models.base import InvalidValueError, Record
from chidu.models.case import Context
from chidu.models.prices import Prices
from chidu.models.score import Score
from chidu.models.trial import Usage

Kind = Literal["chain", "retriever", "reranker", "llm", "tool"]

DEFAULT_PROJECT, EXPERIMENTS_PROJECT = "default", "experiments"
EVALUATORS_PROJECT = "evaluators"
"""Where LangSmith's SDKs trace the calls of evaluators."""
UNKNOWN_TRACE = ""
"""The trace of a span or score that came before whatever would place it."""
CUT_SHORT = "chidu.cut_short"
"""In the metadata of a stream that was closed before its end."""
USER, COST = "user.id", "llm.cost.total"
"""In a span's metadata, under OpenInference's names."""
LONGEST_LABEL = 255
"""A trace is listed and found by this many characters of its project, session and user."""
MOST_SPANS = 10_000
"""In one trace."""
DEEPEST = 100
"""Levels of nesting in a value."""
LATEST_TIME = 1e11
_KNOWN_AT_THE_START = (
    *("parent_id", "name", "kind", "start", "input", "model", "tags", "metadata", "project", "session", "example_id"),
)

_SCORE_CONDITION = re.compile(r"\s*(.+?)\s*(<=|>=|<|>|=)\s*(-?(?:\d+\.?\d*|\.\d+))\s*")
_OPERATORS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">": operator.gt}
ONLINE_METRICS = ("faithfulness", "answer_relevancy", "answer_rate")
"""Those that need no reference."""
OF_FEEDBACK = " (feedback)"
"""In lists, filters and charts, it follows the name of feedback that was sent under a metric's."""
NEVER_SCORED = (EXPERIMENTS_PROJECT, EVALUATORS_PROJECT)


class Span(Record):
    """One step of a trace. Times are Unix seconds, and a field that is None has not been reported yet."""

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

    def to_json(self) -> str:
        """Serialise without the fields that were not reported, since spans are many and sparse.

        Every default here means "not reported".
        """
        return self.model_dump_json(exclude_none=True)

    def merged(self, other: "Span") -> "Span":
        """Merge two reports of one span. Whichever came first, a finished one takes precedence, and then a patch."""
        lower, higher = sorted((self, other), key=lambda span: (span.end is not None, span.is_patch))
        known = {name: value for name, value in higher if value is not None}
        known["trace_id"] = higher.trace_id or lower.trace_id
        if lower.metadata and higher.metadata:
            known["metadata"] = lower.metadata | higher.metadata
        return lower.model_copy(update=known)

    def with_its_start(self, other: "Span") -> "Span":
        """Fill in a finished span's starting fields, if it is a patch that arrived before its first report.

        Any other finished span may not be rewritten, and is returned as it is.
        """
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
    prices: Prices = field(default_factory=Prices)


def plain_id(written: object) -> str:
    """Normalise an id, so that a UUID and its hex digits are equal."""
    return str(written).strip().lower().replace("-", "")


def _condition(text: str) -> str:
    if not _SCORE_CONDITION.fullmatch(text):
        raise InvalidValueError(
            Phrase(
                "write a score filter as NAME<NUMBER, with <, <=, =, >= or >, such as faithfulness<1",
                "评分筛选的格式是 名称<数字，可用 <、<=、=、>= 或 >，例如 faithfulness<1",
            )
        )
    return text


def read_condition(text: str) -> tuple[str, Callable[[Any, float], Any], float]:
    """Parse a validated score filter into the score's name, the comparison and the bound."""
    match = _SCORE_CONDITION.fullmatch(text)
    assert match
    return match[1], _OPERATORS[match[2]], float(match[3])


Text = Annotated[str, Field(max_length=500, pattern=r"^[^\x00]*$")]


class TraceFilter(Record):
    """Conditions on a trace. Every one that is given has to hold."""

    text: Text | None = None
    tags: tuple[Text, ...] = Field(default=(), max_length=20)
    error: bool | None = None
    scores: tuple[Annotated[Text, AfterValidator(_condition)], ...] = Field(default=(), max_length=20)


class TraceQuery(TraceFilter):
    project: Text | None = None
    session: Text | None = None
    user: Text | None = None
    disliked: bool = False
    slower_than: float | None = None
    dearer_than: float | None = None
    since: float | None = None
    until: float | None = None
    limit: int = Field(default=50, ge=1, le=1000)
    offset: int = Field(default=0, ge=0, le=10**9)
