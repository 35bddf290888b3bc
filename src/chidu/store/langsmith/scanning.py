"""Read whole traces in the order of their start, for the queries of LangSmith's SDKs."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from chidu.models.trace import Span
from chidu.store.database import Database
from chidu.store.langsmith.feedback import Feedback, FeedbackDetails, feedback_where
from chidu.store.langsmith.otel_runs import Place, place_of
from chidu.store.langsmith.projects import DELETED
from chidu.store.tables import IS_A_RUN, spans, trace_scores, traces

_AT_ONCE = 100
_DAY = 86_400


@dataclass(frozen=True)
class Scan:
    """Which traces to read. None puts no limit on them."""

    projects: Collection[str] | None = None
    trace_ids: Collection[str] | None = None
    example_ids: Collection[str] | None = None
    active_since: float | None = None
    """Leaves out traces in which no span can have started this late."""
    started_by: float | None = None
    oldest_first: bool = False


class WholeTrace(NamedTuple):
    position: tuple[float, int]
    project: str
    spans: list[Span]
    feedback: list[Feedback]


class TraceScanner:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, scan: Scan, position: tuple[float, int] | None = None) -> Iterator[WholeTrace]:
        """Yield the traces from a position on. One that arrives meanwhile cannot make another repeat."""
        key, is_resumed = traces.c["start", "seq"], False
        query = sa.select(*traces.c["id", "project", "start", "seq"]).where(*_conditions(scan)).limit(_AT_ONCE)
        query = query.order_by(*(it.asc() if scan.oldest_first else it.desc() for it in key))
        while True:
            page = query
            if position:
                here = sa.tuple_(*key)
                page = query.where(here >= position if scan.oldest_first else here <= position)
            with self._database.reading() as connection:
                rows = connection.execute(page).all()
                found = _whole(connection, {it.id: ((it.start, it.seq), it.project) for it in rows})
            yield from (it for it in found if not is_resumed or it.position != position)
            if len(rows) < _AT_ONCE:
                return
            position, is_resumed = found[-1].position, True

    def places(self, run_ids: Collection[str]) -> dict[str, Place]:
        """Find runs by their ids. A trace's id stands for its root, whose span is then left empty."""
        with self._database.reading() as connection:
            roots = connection.scalars(sa.select(traces.c.id).where(traces.c.id.in_(run_ids)))
            found = {it: Place(it, "") for it in roots}
            named = sa.select(spans.c.trace_id, spans.c.id).where(IS_A_RUN, spans.c.id.in_(run_ids))
            found |= {row.id: Place(*row) for row in connection.execute(named)}
            rest = ((it, place_of(connection, FeedbackDetails(run_id=it))) for it in run_ids if it not in found)
            return found | {run_id: place for run_id, place in rest if place}

    def examples_tried(self, projects: Collection[str]) -> set[str]:
        query = sa.select(traces.c.example_id).where(traces.c.project.in_(projects)).distinct()
        with self._database.reading() as connection:
            return set(filter(None, connection.scalars(query)))


def _conditions(scan: Scan) -> list[sa.ColumnElement[bool]]:
    lists = (traces.c.project, scan.projects), (traces.c.id, scan.trace_ids), (traces.c.example_id, scan.example_ids)
    conditions: list[sa.ColumnElement[bool]] = [column.in_(it) for column, it in lists if it is not None]
    if (since := scan.active_since) is not None:
        # A trace is ready only after its last span has arrived. The day allows for a sender's wrong clock.
        conditions.append((traces.c.start >= since - _DAY) | traces.c.ready_at.is_(None) | (traces.c.ready_at >= since))
    if scan.started_by is not None:
        conditions.append(traces.c.start <= scan.started_by)
    return [*conditions, ~traces.c.project.endswith(DELETED)]


def _whole(connection: sa.Connection, heads: dict[str, tuple[tuple[float, int], str]]) -> list[WholeTrace]:
    steps, feedback = defaultdict(list), defaultdict(list)
    for body in connection.scalars(sa.select(spans.c.body).where(spans.c.trace_id.in_(heads))):
        span = Span.model_validate_json(body)
        steps[span.trace_id].append(span)
    for it in feedback_where(connection, trace_scores.c.trace_id.in_(heads)):
        feedback[it.trace_id].append(it)
    return [WholeTrace(*head, steps[trace_id], feedback[trace_id]) for trace_id, head in heads.items()]
