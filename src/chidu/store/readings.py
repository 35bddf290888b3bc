"""Read the latest values of the figures that a rule watches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from chidu.models.rule import Rule
from chidu.store.activity import Activity
from chidu.store.database import Database
from chidu.store.tables import OF_ITS_TRACE, trace_scores, traces
from chidu.store.thumbs import IS_A_DISLIKE, IS_A_THUMB
from chidu.store.traces import Condition, conditions_of

MOST_READINGS = 7000
_FURTHEST_BACK = 100_000
"""Traces. A rare score is looked for no further."""

_CONVERSATION = sa.func.coalesce(traces.c.session, traces.c.user, traces.c.id)


class Reading(NamedTuple):
    start: float
    conversation: str
    """Traces that share this may be alike."""
    value: float
    currency: str | None


class Readings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, rule: Rule, figure: str, since: float, until: float) -> list[Reading]:
        """The figure in the latest of the rule's traces that have it, oldest first."""
        within = self._within(rule, since, until)
        value: sa.ColumnElement[Any]
        if figure in ("errors", "latency", "cost"):
            value = sa.cast(traces.c.error, sa.Integer) if figure == "errors" else traces.c[figure]
            return self._latest(value, *within, value.is_not(None))
        furthest = sa.select(traces.c.start).where(traces.c.project == rule.project, traces.c.start <= until)
        if start := self._database.scalar(furthest.order_by(traces.c.start.desc()).offset(_FURTHEST_BACK).limit(1)):
            within.append(traces.c.start > start)
        if figure != "dislikes":
            # Expressions keep SQLite from starting with all the scores of that name.
            named = sa.select(sa.func.min(trace_scores.c.value + 0)).where(trace_scores.c.name.concat("") == figure)
            value = named.where(OF_ITS_TRACE).scalar_subquery()
            return self._latest(value, *within, value.is_not(None))
        return self._dislikes(within)

    def failed_scores(self, rule: Rule, name: str, since: float, until: float, most: int) -> list[tuple[float, bool]]:
        """For a metric's latest scores, newest first: when each was given, and whether judging failed."""
        body = trace_scores.c.body
        query = sa.select(trace_scores.c.received_at, body.contains('"status":"failed"'))
        query = query.join_from(traces, trace_scores, OF_ITS_TRACE).where(*self._within(rule, since, until))
        query = query.where(trace_scores.c.name.concat("") == name, ~body.contains('"status":"skipped"'))
        return [(at, bool(it)) for at, it in self._database.rows(query.order_by(traces.c.start.desc()).limit(most), {})]

    def newest(self, rule: Rule, until: float) -> float | None:
        """When the latest of the rule's traces started."""
        query = sa.select(traces.c.start).where(*self._within(rule, 0, until))
        start: float | None = self._database.scalar(query.order_by(traces.c.start.desc()).limit(1))
        return start

    def count(self, rule: Rule, since: float, until: float) -> int:
        return int(self._database.scalar(sa.select(sa.func.count()).where(*self._within(rule, since, until))))

    def longest_pause(self, rule: Rule, since: float, until: float) -> float:
        """The most seconds between two of the rule's traces."""
        pause = (traces.c.start - sa.func.lag(traces.c.start).over(order_by=traces.c.start)).label("pause")
        pauses = sa.select(pause).where(*self._within(rule, since, until)).subquery()
        return float(self._database.scalar(sa.select(sa.func.max(pauses.c.pause))) or 0)

    def _dislikes(self, within: Sequence[Condition]) -> list[Reading]:
        """Their share of the rated traces, unless nearly all ratings are bad: then users have no way to praise."""
        names = Activity(self._database).feedback_names()
        given = trace_scores.c.name.in_(names), IS_A_THUMB, trace_scores.c.value.is_not(None)
        is_rated = traces.c.id.in_(sa.select(trace_scores.c.trace_id).where(*given))
        disliked = sa.case((sa.exists().where(OF_ITS_TRACE, IS_A_DISLIKE), 1), else_=0)
        rated = self._latest(disliked, *within, is_rated)
        return rated if 3 * sum(not it.value for it in rated) >= len(rated) else self._latest(disliked, *within)

    def _within(self, rule: Rule, since: float, until: float) -> list[Condition]:
        bounds = traces.c.project == rule.project, traces.c.start >= since, traces.c.start <= until
        return [*bounds, *conditions_of(self._database, rule.filter, one_by_one=True)]

    def _latest(self, value: sa.ColumnElement[Any], *conditions: Condition) -> list[Reading]:
        query = sa.select(traces.c.start, _CONVERSATION, value, traces.c.currency).where(*conditions)
        rows: Sequence[Any] = self._database.rows(query.order_by(traces.c.start.desc()).limit(MOST_READINGS), {})
        return [Reading(*it) for it in reversed(rows)]
