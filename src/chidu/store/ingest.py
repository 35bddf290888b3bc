"""Write spans and scores. They may arrive in any order, and more than once."""

import itertools
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from chidu.adapters.traces import TraceTree
from chidu.models.scrubbing import scrubbed_batch
from chidu.models.trace import (
    DEFAULT_PROJECT,
    MOST_SPANS,
    OF_FEEDBACK,
    ONLINE_METRICS,
    UNKNOWN_TRACE,
    Batch,
    Span,
    TraceScore,
)
from chidu.store.database import Database
from chidu.store.langsmith.feedback import add_details
from chidu.store.langsmith.otel_runs import corrections
from chidu.store.search import indexed_words
from chidu.store.tables import IS_A_RUN, langsmith_sessions, metric_names, spans, trace_scores, trace_tags, traces

SETTLING_SECONDS = 2
"""After a trace's root has ended, for steps that are still on their way."""
_ORPHAN_SECONDS = 60
"""For a root, or the end of a step, that may never come."""
_IDS_A_QUERY = 500
_PREVIEW, _LONGEST_LABEL, _MOST_TAGS, _MOST_TOKENS = 300, 255, 100, 2**31 - 1

_Traces = defaultdict[str, dict[str, Span]]


def ingest(database: Database, connection: sa.Connection, batch: Batch) -> None:
    _write(database, connection, batch := scrubbed_batch(batch))
    if (corrected := corrections(database, connection, batch)).spans or corrected.scores:
        _write(database, connection, corrected)


def _write(database: Database, connection: sa.Connection, batch: Batch) -> None:
    now, arrived = time.time(), _placed(connection, batch.spans)
    whole = _stored_spans(connection, arrived)
    changed: dict[tuple[str, str], Span] = {}
    for trace_id, new in arrived.items():
        trace = whole[trace_id]
        # A second root could be taken for the trace's own.
        is_closed = not batch.may_rewrite and any(map(_is_a_finished_root, trace.values()))
        for span in new.values():
            if known := trace.get(span.id):
                span = known.merged(span) if batch.may_rewrite or known.end is None else known.with_its_start(span)
            elif trace_id != UNKNOWN_TRACE and (len(trace) >= MOST_SPANS if span.parent_id else is_closed):
                continue
            if span != known:
                changed[trace_id, span.id] = trace[span.id] = span
    rows = [
        {"trace_id": trace_id, "id": it.id, "parent_id": it.parent_id, "received_at": now, "body": it.to_json()}
        for (trace_id, _), it in changed.items()
    ]
    if rows:
        connection.execute(database.insert_or_replace(spans), rows)
    touched = [TraceTree(whole[it].values()) for it in dict.fromkeys(key[0] for key in changed) if it != UNKNOWN_TRACE]
    projects = _summarise(database, connection, touched, now) if touched else set()
    projects |= _add_scores(database, connection, batch, changed, now)
    for names in _in_parts(projects):
        connection.execute(langsmith_sessions.update().where(langsmith_sessions.c.name.in_(names)), {"stale": True})


def _is_a_finished_root(span: Span) -> bool:
    return span.parent_id is None and span.end is not None and not (span.is_patch and span.id != span.trace_id)


def _in_parts(ids: Iterable[str]) -> Iterator[list[str]]:
    remaining = iter(ids)
    while part := list(itertools.islice(remaining, _IDS_A_QUERY)):
        yield part


def _placed(connection: sa.Connection, incoming: Sequence[Span]) -> _Traces:
    """By trace. One that does not name its trace takes that of its earlier report or its parent, once either is in."""
    arrived: _Traces = defaultdict(dict)

    def put(span: Span) -> None:
        earlier = arrived[span.trace_id].get(span.id)
        arrived[span.trace_id][span.id] = earlier.merged(span) if earlier else span

    homeless = [span for span in incoming if span.trace_id == UNKNOWN_TRACE]
    homes = _traces_of(connection, {it for span in homeless for it in (span.id, span.parent_id) if it})
    waiting = [span for span in incoming if span.trace_id != UNKNOWN_TRACE]
    in_limbo = spans.c.trace_id == UNKNOWN_TRACE
    any_in_limbo = bool(waiting or homeless) and connection.scalar(sa.select(sa.exists().where(in_limbo)))
    while True:
        for span in waiting:
            homes[span.id] = span.trace_id
            put(span)
        for ids in _in_parts(span.id for span in waiting) if any_in_limbo else ():
            adopted = spans.delete().where(in_limbo, spans.c.id.in_(ids) | spans.c.parent_id.in_(ids))
            homeless += map(Span.model_validate_json, connection.scalars(adopted.returning(spans.c.body)))
        found = [(span, homes.get(span.id) or homes.get(span.parent_id or "")) for span in homeless]
        waiting = [span.model_copy(update={"trace_id": home}) for span, home in found if home]
        homeless = [span for span, home in found if not home]
        if not waiting:
            break
    for span in homeless:
        put(span)
    return arrived


def _traces_of(connection: sa.Connection, span_ids: Iterable[str]) -> dict[str, str]:
    query = sa.select(spans.c.id, spans.c.trace_id).where(IS_A_RUN, spans.c.trace_id != UNKNOWN_TRACE)
    return {
        it: trace for ids in _in_parts(span_ids) for it, trace in connection.execute(query.where(spans.c.id.in_(ids)))
    }


def _stored_spans(connection: sa.Connection, arrived: _Traces) -> _Traces:
    whole: _Traces = defaultdict(dict)
    conditions = [spans.c.trace_id.in_(ids) for ids in _in_parts(arrived.keys() - {UNKNOWN_TRACE})]
    for ids in _in_parts(arrived.get(UNKNOWN_TRACE, ())):
        conditions.append(sa.and_(spans.c.trace_id == UNKNOWN_TRACE, spans.c.id.in_(ids)))  # type: ignore[arg-type]
    for condition in conditions:
        for span in map(Span.model_validate_json, connection.scalars(sa.select(spans.c.body).where(condition))):
            whole[span.trace_id][span.id] = span
    return whole


def _summarise(database: Database, connection: sa.Connection, trees: Sequence[TraceTree], now: float) -> set[str]:
    """Gives the projects."""
    rows = [_summary(tree, now) for tree in trees]
    upsert = database.insert_or_replace(traces, key="id").returning(traces.c.id, traces.c.seq)
    seqs: dict[str, int] = dict(connection.execute(upsert, rows).all())
    database.index_words(connection, {seqs[tree.root.trace_id]: indexed_words(tree.spans) for tree in trees})
    tags = [
        {"seq": seqs[tree.root.trace_id], "tag": tag[:_LONGEST_LABEL]}
        for tree in trees
        for tag in list(dict.fromkeys(tag for span in tree.spans for tag in span.tags or ()))[:_MOST_TAGS]
    ]
    if tags:
        connection.execute(database.insert_or_keep(trace_tags), tags)
    return {row["project"] for row in rows}


def _summary(tree: TraceTree, now: float) -> dict[str, Any]:
    root, usage = tree.root, tree.usage
    is_whole = (not root.parent_id or root.called_remotely) and all(span.end is not None for span in tree.spans)
    wait = SETTLING_SECONDS if is_whole else _ORPHAN_SECONDS
    return {
        "id": root.trace_id,
        "project": next((span.project for span in tree.spans if span.project), DEFAULT_PROJECT)[:_LONGEST_LABEL],
        "name": (root.name or "")[:_LONGEST_LABEL],
        "start": now if root.start is None else root.start,
        "latency": tree.latency,
        "error": any(span.error for span in tree.spans),
        "question": tree.asked[0][:_PREVIEW],
        "answer": (tree.returned.answer or "")[:_PREVIEW],
        "input_tokens": usage and max(min(usage.input_tokens, _MOST_TOKENS), 0),
        "output_tokens": usage and max(min(usage.output_tokens, _MOST_TOKENS), 0),
        "spans": len(tree.spans),
        "session": next((span.session[:_LONGEST_LABEL] for span in tree.spans if span.session), None),
        "example_id": root.example_id,
        "lot": lot_of(root.trace_id),
        "ready_at": None if root.end is None else now + wait,
    }


def lot_of(trace_id: str) -> float:
    """Map a trace's id to a number from 0 to 1, the same everywhere, so that sampling needs no state."""
    return zlib.crc32(trace_id.encode()) / 2**32


def _add_scores(
    database: Database, connection: sa.Connection, batch: Batch, new: Iterable[tuple[str, str]], now: float
) -> set[str]:
    """Also places earlier scores that were waiting for these spans. Gives the projects."""
    scores = batch.scores if batch.may_rewrite else _without_impostors(connection, batch.scores)
    homes = {span_id: trace_id for trace_id, span_id in new if trace_id != UNKNOWN_TRACE}
    waiting = sa.select(trace_scores.c.body).where(trace_scores.c.trace_id == UNKNOWN_TRACE)
    earlier = []
    if homes and connection.scalar(sa.select(waiting.exists())):
        found = (connection.scalars(waiting.where(trace_scores.c.span_id.in_(ids))) for ids in _in_parts(homes))
        earlier = [TraceScore.model_validate_json(body) for bodies in found for body in bodies]
    homes |= _traces_of(connection, {it.span_id for it in scores if it.span_id and it.trace_id == UNKNOWN_TRACE})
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
    projects: set[str] = set()
    for ids in _in_parts({score.trace_id for score in placed.values() if score.source == "feedback"}):
        # A rule may be waiting for just this feedback, so it has to see the trace again.
        again = sa.case((traces.c.ready_at < now + SETTLING_SECONDS, now + SETTLING_SECONDS), else_=traces.c.ready_at)
        update = traces.update().where(traces.c.id.in_(ids)).values(ready_at=again)
        projects.update(connection.scalars(update.returning(traces.c.project)))
    return projects


def _metric_names(connection: sa.Connection, scores: Iterable[TraceScore]) -> set[str]:
    """Of these scores' names, those that are a metric's. Feedback that had one first now gives way."""
    sources = {(it.name, it.source) for it in scores}
    query, names = sa.select(metric_names.c.name), {name for name, _ in sources}
    known = {it for part in _in_parts(names) for it in connection.scalars(query.where(metric_names.c.name.in_(part)))}
    for name in (new := {name for name, source in sources if source == "metric"} - known):
        connection.execute(metric_names.insert(), {"name": name})
        connection.execute(trace_scores.update().where(trace_scores.c.name == name), {"name": name + OF_FEEDBACK})
    return {*known, *new, *ONLINE_METRICS}


def _without_impostors(connection: sa.Connection, scores: Sequence[TraceScore]) -> list[TraceScore]:
    """Those that would neither overwrite a metric's score nor be taken for a newer one."""
    query = sa.select(trace_scores.c.body)
    conditions = [trace_scores.c.id.in_(ids) for ids in _in_parts(it.id for it in scores)]
    conditions += [
        trace_scores.c.trace_id.in_(ids) for ids in _in_parts({it.trace_id for it in scores if it.source == "metric"})
    ]
    stored = [TraceScore.model_validate_json(body) for it in conditions for body in connection.scalars(query.where(it))]
    ids = {it.id for it in stored if it.source == "metric"}
    places = {(it.trace_id, it.name) for it in stored if it.source == "metric"}
    return [
        it
        for it in scores
        if it.id not in ids and (it.source == "feedback" or (it.trace_id and (it.trace_id, it.name) not in places))
    ]
