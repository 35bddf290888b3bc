"""Write scores and feedback, which may arrive before their traces."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from chidu.models.trace import OF_FEEDBACK, ONLINE_METRICS, UNKNOWN_TRACE, Batch, TraceScore
from chidu.store.database import Database, in_parts
from chidu.store.langsmith.feedback import add_details
from chidu.store.tables import IS_A_RUN, metric_names, spans, trace_scores, traces
from chidu.store.thumbs import count_once

SETTLING_SECONDS = 2
"""After a trace's root has ended, for steps that are still on their way."""


def traces_of_spans(connection: sa.Connection, span_ids: Iterable[str]) -> dict[str, str]:
    query = sa.select(spans.c.id, spans.c.trace_id).where(IS_A_RUN, spans.c.trace_id != UNKNOWN_TRACE)
    return {
        it: trace for ids in in_parts(span_ids) for it, trace in connection.execute(query.where(spans.c.id.in_(ids)))
    }


def add_scores(
    database: Database, connection: sa.Connection, batch: Batch, new: Iterable[tuple[str, str]], now: float
) -> set[str]:
    """Also places earlier scores that were waiting for these spans. Gives the projects."""
    scores = batch.scores if batch.may_rewrite else _without_impostors(connection, batch.scores)
    homes = {span_id: trace_id for trace_id, span_id in new if trace_id != UNKNOWN_TRACE}
    waiting = sa.select(trace_scores.c.body).where(trace_scores.c.trace_id == UNKNOWN_TRACE)
    earlier = []
    if homes and connection.scalar(sa.select(waiting.exists())):
        found = (connection.scalars(waiting.where(trace_scores.c.span_id.in_(ids))) for ids in in_parts(homes))
        earlier = [TraceScore.model_validate_json(body) for bodies in found for body in bodies]
    homes |= traces_of_spans(connection, {it.span_id for it in scores if it.span_id and it.trace_id == UNKNOWN_TRACE})
    placed = {
        it.id: it.model_copy(update={"trace_id": it.trace_id or homes.get(it.span_id or "", UNKNOWN_TRACE)})
        for it in (*earlier, *scores)
    }
    if not placed:
        return set()
    taken = _metric_names(connection, placed.values())
    rows = [
        {"id": it.id, "trace_id": it.trace_id, "span_id": it.span_id, "value": it.score.value}
        | {"name": it.name + OF_FEEDBACK * (it.source == "feedback" and it.name in taken)}
        | {"received_at": now, "body": it.to_json()}
        for it in placed.values()
    ]
    connection.execute(database.insert_or_replace(trace_scores), rows)
    add_details(database, connection, scores)
    count_once(connection, {it.trace_id for it in placed.values() if it.source == "feedback"})
    projects: set[str] = set()
    for ids in in_parts({score.trace_id for score in placed.values() if score.source == "feedback"}):
        # A rule may be waiting for just this feedback, so it has to see the trace again.
        again = sa.case((traces.c.ready_at < now + SETTLING_SECONDS, now + SETTLING_SECONDS), else_=traces.c.ready_at)
        update = traces.update().where(traces.c.id.in_(ids)).values(ready_at=again)
        projects.update(connection.scalars(update.returning(traces.c.project)))
    return projects


def _metric_names(connection: sa.Connection, scores: Iterable[TraceScore]) -> set[str]:
    """Of these scores' names, those that are a metric's. Feedback that had one first now gives way."""
    sources = {(it.name, it.source) for it in scores}
    query, names = sa.select(metric_names.c.name), {name for name, _ in sources}
    known = {it for part in in_parts(names) for it in connection.scalars(query.where(metric_names.c.name.in_(part)))}
    for name in (new := {name for name, source in sources if source == "metric"} - known):
        connection.execute(metric_names.insert(), {"name": name})
        connection.execute(trace_scores.update().where(trace_scores.c.name == name), {"name": name + OF_FEEDBACK})
    return {*known, *new, *ONLINE_METRICS}


def _without_impostors(connection: sa.Connection, scores: Sequence[TraceScore]) -> list[TraceScore]:
    """Those that would neither overwrite a metric's score nor be taken for a newer one."""
    query = sa.select(trace_scores.c.body)
    conditions = [trace_scores.c.id.in_(ids) for ids in in_parts(it.id for it in scores)]
    conditions += [
        trace_scores.c.trace_id.in_(ids) for ids in in_parts({it.trace_id for it in scores if it.source == "metric"})
    ]
    stored = [TraceScore.model_validate_json(body) for it in conditions for body in connection.scalars(query.where(it))]
    ids = {it.id for it in stored if it.source == "metric"}
    places = {(it.trace_id, it.name) for it in stored if it.source == "metric"}
    return [
        it
        for it in scores
        if it.id not in ids and (it.source == "feedback" or (it.trace_id and (it.trace_id, it.name) not in places))
    ]
