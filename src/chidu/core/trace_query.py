"""Which traces: for a search, and for an online rule."""

import operator
import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from chidu.core.record import Record, digest
from chidu.core.span import DEFAULT_PROJECT, EXPERIMENTS_PROJECT

_SCORE_CONDITION = re.compile(r"\s*(.+?)\s*(<=|>=|<|>|=)\s*(-?(?:\d+\.?\d*|\.\d+))\s*")
_OPERATORS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">": operator.gt}
ONLINE_METRICS = ("faithfulness", "answer_relevancy", "answer_rate")
"""Those that need no reference."""
OF_FEEDBACK = " (feedback)"
"""In lists, filters and charts, it follows the name of feedback that was sent under a metric's."""
NEVER_SCORED = (EXPERIMENTS_PROJECT, "evaluators")


def _condition(text: str) -> str:
    if not _SCORE_CONDITION.fullmatch(text):
        raise ValueError("write a score filter as NAME<NUMBER, with <, <=, =, >= or >, such as faithfulness<1")
    return text


def read_condition(text: str) -> tuple[str, Callable[[Any, float], Any], float]:
    """A checked score filter as its score's name, its test and its bound."""
    match = _SCORE_CONDITION.fullmatch(text)
    assert match
    return match[1], _OPERATORS[match[2]], float(match[3])


def _scorable(project: str) -> str:
    if project in NEVER_SCORED:
        raise ValueError(f"the project {project} holds evaluation's own calls, which are never scored online")
    return project


Text = Annotated[str, Field(max_length=500, pattern=r"^[^\x00]*$")]


class TraceFilter(Record):
    """Every part that is given has to hold."""

    text: Text | None = None
    tags: tuple[Text, ...] = Field(default=(), max_length=20)
    error: bool | None = None
    scores: tuple[Annotated[Text, AfterValidator(_condition)], ...] = Field(default=(), max_length=20)


class TraceQuery(TraceFilter):
    project: Text | None = None
    session: Text | None = None
    since: float | None = None
    until: float | None = None
    limit: int = Field(default=50, ge=1, le=1000)
    offset: int = Field(default=0, ge=0, le=10**9)


class Rule(Record):
    """Scores a project's finished traces as they arrive. Days are UTC days."""

    name: Text = Field(min_length=1, max_length=100)
    project: Annotated[Text, AfterValidator(_scorable)] = DEFAULT_PROJECT
    filter: TraceFilter = Field(default_factory=TraceFilter)
    sample_rate: float = Field(default=1, gt=0, le=1)
    metrics: tuple[Text, ...] = Field(default=ONLINE_METRICS, min_length=1)
    daily_traces: int = Field(default=1000, ge=0, le=10**9)
    daily_budget: float | None = Field(default=None, ge=0)
    """Money, at the prices that the server was given."""

    @property
    def stamp(self) -> str:
        """What a form that shows it is based on."""
        return digest(self.to_json())
