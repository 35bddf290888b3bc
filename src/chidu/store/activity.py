"""A project's traces over time. Counts are exact; in a busy period, latency and scores come from a random sample."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from chidu.store.database import Database
from chidu.store.tables import trace_scores, traces

SAMPLE = 300
"""Traces of one period."""
_FEW_SCORES, _MOST_NAMES, _MOST_PROJECTS = 3000, 12, 200


@dataclass
class Period:
    start: float
    traces: int
    errors: int
    tokens: int | None
    latencies: Sequence[float]
    scores: defaultdict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    """By name, then by trace: the latest."""


class Activity:
    def __init__(self, database: Database) -> None:
        self._database = database

    def projects(self) -> list[str]:
        return self._distinct(traces.c.project, _MOST_PROJECTS)

    def score_names(self) -> list[str]:
        return self._distinct(trace_scores.c.name, _MOST_PROJECTS)

    def has_project(self, name: str) -> bool:
        return self._has(traces.c.project, name)

    def has_score(self, name: str) -> bool:
        return self._has(trace_scores.c.name, name)

    def periods(self, project: str, start: float, seconds: float, count: int) -> list[Period]:
        with self._database.reading() as connection:
            # Sampling would miss most of a rare score, such as users' feedback, so those are read in full.
            rare = [name for name in self.score_names() if _is_rare(connection, name)][:_MOST_NAMES]
            periods = [_period(connection, project, start + n * seconds, seconds, rare) for n in range(count)]
            of_rare = sa.select(*trace_scores.c["trace_id", "name", "value"]).where(trace_scores.c.name.in_(rare))
            found = of_rare.add_columns(*traces.c["project", "start"]).outerjoin(traces, _OF_A_TRACE)
            for it in connection.execute(found.order_by(trace_scores.c.received_at)):
                if it.project == project and it.value is not None and 0 <= (n := (it.start - start) // seconds) < count:
                    periods[int(n)].scores[it.name][it.trace_id] = it.value
        return periods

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


_OF_A_TRACE = trace_scores.c.trace_id == traces.c.id


def _is_rare(connection: sa.Connection, name: str) -> bool:
    later = sa.select(trace_scores.c.name).where(trace_scores.c.name == name).offset(_FEW_SCORES).limit(1)
    return connection.scalar(later) is None


def _period(connection: sa.Connection, project: str, start: float, seconds: float, rare: Sequence[str]) -> Period:
    within = traces.c.project == project, traces.c.start >= start, traces.c.start < start + seconds
    tokens = sa.cast(traces.c.input_tokens, sa.BigInteger) + traces.c.output_tokens
    totals = sa.select(sa.func.count(), sa.func.count().filter(traces.c.error), sa.func.sum(tokens))
    count, errors, used = connection.execute(totals.where(*within)).one()
    sampled = *within, traces.c.lot < SAMPLE / max(count, 1)
    latencies = connection.scalars(sa.select(traces.c.latency).where(*sampled))
    period = Period(start, count, errors, used and int(used), [it for it in latencies if it is not None])
    scores = sa.select(*trace_scores.c["trace_id", "name", "value", "received_at"])
    of_sample = scores.where(trace_scores.c.trace_id.in_(sa.select(traces.c.id).where(*sampled)))
    for trace_id, name, value, _ in sorted(connection.execute(of_sample), key=lambda it: it[3]):
        if value is not None and name not in rare:
            period.scores[name][trace_id] = value
    return period
