"""Find the traces that went badly: those that failed a metric, were declined or disliked, or had an error."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from chidu.models.trace import TraceQuery
from chidu.store.database import Database, in_parts
from chidu.store.tables import IS_LOW, OF_ITS_TRACE, trace_scores, traces
from chidu.store.thumbs import IS_A_DISLIKE, IS_FEEDBACK
from chidu.store.traces import bounds_of, conditions_of

HAS_FAILED = sa.and_(IS_LOW, trace_scores.c.body.contains('"passed":false'), ~IS_FEEDBACK)


@dataclass(frozen=True)
class Failure:
    trace_id: str
    start: float
    question: str
    conversation: str
    error: bool
    lot: float
    failed: frozenset[str]
    """Names of metrics."""
    disliked: bool


@dataclass(frozen=True)
class FailureSample:
    items: list[Failure]
    """Oldest first."""
    total: int
    """With those that were not drawn."""


class Failures:
    def __init__(self, database: Database) -> None:
        self._database = database

    def sample(self, query: TraceQuery, most: int) -> FailureSample:
        """The matching traces that went badly and have a question. Of more than `most`, a fixed random sample."""
        within = *bounds_of(query), *conditions_of(self._database, query, one_by_one=False)
        is_bad = sa.and_(IS_LOW, HAS_FAILED | IS_A_DISLIKE)
        went_badly = traces.c.error | sa.exists().where(OF_ITS_TRACE, is_bad)
        conversation = sa.func.coalesce(traces.c.session, traces.c.id)
        found = sa.select(
            *traces.c["id", "start", "question"], conversation, *traces.c["error", "lot"], sa.func.count().over()
        )
        found = found.where(*within, traces.c.question != "", went_badly).order_by(traces.c.lot).limit(most)
        reasons = sa.select(*trace_scores.c["trace_id", "name"], IS_FEEDBACK.label("is_feedback")).where(is_bad)
        failed, disliked = defaultdict[str, set[str]](set), set[str]()
        with self._database.reading() as connection:
            rows = sorted(connection.execute(found), key=lambda it: (it.start, it.id))
            for ids in in_parts(it.id for it in rows):
                for it in connection.execute(reasons.where(trace_scores.c.trace_id.in_(ids))):
                    disliked.add(it.trace_id) if it.is_feedback else failed[it.trace_id].add(it.name)
        items = [Failure(*it[:6], frozenset(failed[it.id]), it.id in disliked) for it in rows]
        return FailureSample(items, rows[0][-1] if rows else 0)

    def first_start(self, project: str) -> float | None:
        start: float | None = self._database.scalar(
            sa.select(sa.func.min(traces.c.start)).where(traces.c.project == project)
        )
        return start

    def traffic(self, project: str, edges: Sequence[float]) -> list[int]:
        """Count the traces between each two of these times, whether or not they went badly."""
        count = sa.select(sa.func.count()).where(traces.c.project == project)
        with self._database.reading() as connection:
            return [
                connection.scalar(count.where(traces.c.start >= start, traces.c.start < end)) or 0
                for start, end in itertools.pairwise(edges)
            ]
