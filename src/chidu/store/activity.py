"""A project's figures over time."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa

from chidu.models.trace import NEVER_SCORED
from chidu.store.database import Database
from chidu.store.tables import OF_ITS_TRACE, metric_names, trace_costs, trace_scores, traces

SAMPLE = 300
"""Traces of one period."""
_FEW_SCORES, _MOST_NAMES, _MOST_PROJECTS, _MOST_SERIES = 3000, 12, 200, 500


class ScoreTotal(NamedTuple):
    project: str
    name: str
    scores: int
    mean: float


@dataclass
class Period:
    start: float
    end: float
    traces: int
    errors: int
    tokens: int | None
    latencies: Sequence[float]
    unpriced: int
    """Traces whose cost is not known."""
    costs: dict[tuple[str | None, str], float] = field(default_factory=dict)
    """By currency and model."""
    scores: defaultdict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    """By name, then by trace: the latest."""


class Activity:
    def __init__(self, database: Database) -> None:
        self._database = database

    def projects(self) -> list[str]:
        return self._distinct(traces.c.project, _MOST_PROJECTS)

    def app_projects(self) -> list[str]:
        """Without those that hold evaluation's own calls."""
        return [it for it in self.projects() if it not in NEVER_SCORED]

    def score_names(self) -> list[str]:
        return self._distinct(trace_scores.c.name, _MOST_PROJECTS)

    def feedback_names(self) -> list[str]:
        of_metrics = {it for (it,) in self._database.rows(sa.select(metric_names.c.name), {})}
        return [it for it in self.score_names() if it not in of_metrics]

    def has_project(self, name: str) -> bool:
        return self._has(traces.c.project, name)

    def has_score(self, name: str) -> bool:
        return self._has(trace_scores.c.name, name)

    def periods(self, project: str, edges: Sequence[float]) -> list[Period]:
        """The figures between each two of these times."""
        with self._database.reading() as connection:
            # Sampling would miss most of a rare score, such as users' feedback, so those are read in full.
            rare = [name for name in self.score_names() if _is_rare(connection, name)][:_MOST_NAMES]
            periods = [_period(connection, project, *it, rare) for it in itertools.pairwise(edges)]
            of_rare = sa.select(*trace_scores.c["trace_id", "name", "value"]).where(trace_scores.c.name.in_(rare))
            found = of_rare.add_columns(*traces.c["project", "start"]).outerjoin(traces, OF_ITS_TRACE)
            for it in connection.execute(found.order_by(trace_scores.c.received_at)):
                if it.project == project and it.value is not None and edges[0] <= it.start < edges[-1]:
                    periods[bisect.bisect(edges, it.start) - 1].scores[it.name][it.trace_id] = it.value
            _add_costs(connection, project, periods)
        return periods

    def score_totals(self, since: float) -> list[ScoreTotal]:
        """Each score of each project, over the traces that started since then."""
        by = traces.c.project, trace_scores.c.name
        totals = sa.select(*by, sa.func.count(), sa.func.avg(trace_scores.c.value))
        query = totals.join_from(traces, trace_scores, OF_ITS_TRACE).where(traces.c.start >= since, _IS_MODEST)
        return [ScoreTotal(*it) for it in self._database.rows(query.group_by(*by).limit(_MOST_SERIES), {})]

    def _has(self, column: sa.Column[str], value: str) -> bool:
        with self._database.reading() as connection:
            return bool(connection.scalar(sa.select(sa.exists().where(column == value))))

    def _distinct(self, column: sa.Column[str], most: int) -> list[str]:
        """By stepping through the index from one value to the next, where DISTINCT would read all of it."""
        found: list[str] = []
        with self._database.reading() as connection:
            first = sa.select(sa.func.min(column))
            while len(found) < most:
                if (value := connection.scalar(first.where(column > found[-1]) if found else first)) is None:
                    break
                found.append(value)
        return found


_IS_MODEST = sa.func.abs(trace_scores.c.value) < 1e100
"""Feedback may be any number, and PostgreSQL refuses a sum that overflows."""


def _add_costs(connection: sa.Connection, project: str, periods: Sequence[Period]) -> None:
    """A model at a time, since each sum is then one stretch of the index, where GROUP BY would sort."""
    it, start, end = trace_costs.c, sa.bindparam("start", type_=sa.Float), sa.bindparam("end", type_=sa.Float)
    used = sa.select(it.model, it.currency).where(it.project == project, it.start >= periods[0].start).distinct()
    for model, currency in connection.execute(used).all():
        total = sa.select(sa.func.sum(it.cost)).where(it.project == project, it.model == model, it.currency == currency)
        total = total.where(it.start >= start, it.start < end)
        for period in periods:
            if (cost := connection.scalar(total, {"start": period.start, "end": period.end})) is not None:
                period.costs[currency, model] = cost


def _is_rare(connection: sa.Connection, name: str) -> bool:
    later = sa.select(trace_scores.c.name).where(trace_scores.c.name == name).offset(_FEW_SCORES).limit(1)
    return connection.scalar(later) is None


def _period(connection: sa.Connection, project: str, start: float, end: float, rare: Sequence[str]) -> Period:
    within = traces.c.project == project, traces.c.start >= start, traces.c.start < end
    tokens = sa.cast(traces.c.input_tokens, sa.BigInteger) + traces.c.output_tokens
    totals = sa.select(
        sa.func.count(), sa.func.count().filter(traces.c.error), sa.func.sum(tokens), sa.func.count(traces.c.cost)
    )
    count, errors, used, priced = connection.execute(totals.where(*within)).one()
    sampled = *within, traces.c.lot < SAMPLE / max(count, 1)
    scored = sa.select(traces.c.id, traces.c.latency, *trace_scores.c["name", "value", "received_at"])
    rows = connection.execute(scored.outerjoin_from(traces, trace_scores, OF_ITS_TRACE).where(*sampled)).all()
    latencies = {it[0]: it[1] for it in rows if it[1] is not None}
    period = Period(start, end, count, errors, used and int(used), list(latencies.values()), count - priced)
    for trace_id, _, name, value, _ in sorted(rows, key=lambda it: it[4] or 0):
        if value is not None and name not in rare:
            period.scores[name][trace_id] = value
    return period
