"""Write spans, and summarise their traces. They may arrive in any order, and more than once."""

import dataclasses
import time
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from chidu.adapters.costs import Cost, cost_of
from chidu.adapters.traces import TraceTree
from chidu.models.prices import Prices
from chidu.models.scrubbing import scrubbed_batch
from chidu.models.trace import (
    DEFAULT_PROJECT,
    LONGEST_LABEL,
    MOST_SPANS,
    UNKNOWN_TRACE,
    Batch,
    Span,
)
from chidu.store.database import Database, in_parts
from chidu.store.langsmith.otel_runs import corrections
from chidu.store.search import indexed_words
from chidu.store.tables import (
    erased_traces,
    langsmith_sessions,
    spans,
    trace_costs,
    trace_tags,
    traces,
)
from chidu.store.trace_scores import SETTLING_SECONDS, add_scores, traces_of_spans

_ORPHAN_SECONDS = 60
"""For a root, or the end of a step, that may never come."""
_PREVIEW, _MOST_TAGS, _MOST_TOKENS = 300, 100, 2**31 - 1

_Traces = defaultdict[str, dict[str, Span]]


def ingest(database: Database, connection: sa.Connection, batch: Batch) -> None:
    _write(database, connection, batch := _without_the_erased(connection, scrubbed_batch(batch)))
    if (corrected := corrections(database, connection, batch)).spans or corrected.scores:
        _write(database, connection, dataclasses.replace(corrected, prices=batch.prices))


def _without_the_erased(connection: sa.Connection, batch: Batch) -> Batch:
    """A LangSmith root has its trace's id, and its feedback or its patch may name nothing else."""
    known = sa.select(erased_traces.c.id)
    if not connection.scalar(sa.select(known.exists())):
        return batch
    named = {it.trace_id or it.id for it in batch.spans} | {it.trace_id or it.span_id or "" for it in batch.scores}
    erased = {it for ids in in_parts(named) for it in connection.scalars(known.where(erased_traces.c.id.in_(ids)))}
    return dataclasses.replace(
        batch,
        spans=[it for it in batch.spans if (it.trace_id or it.id) not in erased],
        scores=[it for it in batch.scores if (it.trace_id or it.span_id) not in erased],
    )


def _write(database: Database, connection: sa.Connection, batch: Batch) -> None:
    now, arrived = time.time(), _placed(connection, batch.spans)
    whole = _stored_spans(connection, arrived)
    stored_before = set(whole)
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
    projects = _summarise(database, connection, touched, stored_before, batch.prices, now) if touched else set()
    projects |= add_scores(database, connection, batch, changed, now)
    for names in in_parts(projects):
        connection.execute(langsmith_sessions.update().where(langsmith_sessions.c.name.in_(names)), {"stale": True})


def _is_a_finished_root(span: Span) -> bool:
    return span.parent_id is None and span.end is not None and not (span.is_patch and span.id != span.trace_id)


def _placed(connection: sa.Connection, incoming: Sequence[Span]) -> _Traces:
    """By trace. One that does not name its trace takes that of its earlier report or its parent, once either is in."""
    arrived: _Traces = defaultdict(dict)

    def put(span: Span) -> None:
        earlier = arrived[span.trace_id].get(span.id)
        arrived[span.trace_id][span.id] = earlier.merged(span) if earlier else span

    homeless = [span for span in incoming if span.trace_id == UNKNOWN_TRACE]
    homes = traces_of_spans(connection, {it for span in homeless for it in (span.id, span.parent_id) if it})
    waiting = [span for span in incoming if span.trace_id != UNKNOWN_TRACE]
    in_limbo = spans.c.trace_id == UNKNOWN_TRACE
    any_in_limbo = bool(waiting or homeless) and connection.scalar(sa.select(sa.exists().where(in_limbo)))
    while True:
        for span in waiting:
            homes[span.id] = span.trace_id
            put(span)
        for ids in in_parts(span.id for span in waiting) if any_in_limbo else ():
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


def _stored_spans(connection: sa.Connection, arrived: _Traces) -> _Traces:
    whole: _Traces = defaultdict(dict)
    conditions = [spans.c.trace_id.in_(ids) for ids in in_parts(arrived.keys() - {UNKNOWN_TRACE})]
    for ids in in_parts(arrived.get(UNKNOWN_TRACE, ())):
        conditions.append(sa.and_(spans.c.trace_id == UNKNOWN_TRACE, spans.c.id.in_(ids)))  # type: ignore[arg-type]
    for condition in conditions:
        for span in map(Span.model_validate_json, connection.scalars(sa.select(spans.c.body).where(condition))):
            whole[span.trace_id][span.id] = span
    return whole


def _summarise(
    database: Database,
    connection: sa.Connection,
    trees: Sequence[TraceTree],
    known: set[str],
    prices: Prices,
    now: float,
) -> set[str]:
    """Gives the projects. `known` has the ids of the traces that were stored before."""
    costs = [cost_of(tree, prices) for tree in trees]
    rows = [_summary(tree, now) | user_and_cost(tree, cost) for tree, cost in zip(trees, costs, strict=True)]
    upsert = database.insert_or_replace(traces, key="id").returning(traces.c.id, traces.c.seq)
    seqs: dict[str, int] = dict(connection.execute(upsert, rows).all())
    database.index_words(connection, {seqs[tree.root.trace_id]: indexed_words(tree.spans) for tree in trees})
    for part in in_parts(seqs[it] for it in seqs.keys() & known):
        connection.execute(trace_costs.delete().where(trace_costs.c.seq.in_(part)))
    by_model = [it for row, cost in zip(rows, costs, strict=True) for it in cost_rows(row, seqs[row["id"]], cost)]
    database.upsert(connection, trace_costs, by_model)
    tags = [
        {"seq": seqs[tree.root.trace_id], "tag": tag[:LONGEST_LABEL]}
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
        "project": next((span.project for span in tree.spans if span.project), DEFAULT_PROJECT)[:LONGEST_LABEL],
        "name": (root.name or "")[:LONGEST_LABEL],
        "start": now if root.start is None else root.start,
        "latency": tree.latency,
        "error": any(span.error for span in tree.spans),
        "question": tree.asked[0][:_PREVIEW],
        "answer": (tree.returned.answer or "")[:_PREVIEW],
        "input_tokens": usage and max(min(usage.input_tokens, _MOST_TOKENS), 0),
        "output_tokens": usage and max(min(usage.output_tokens, _MOST_TOKENS), 0),
        "spans": len(tree.spans),
        "session": next((span.session[:LONGEST_LABEL] for span in tree.spans if span.session), None),
        "example_id": root.example_id,
        "lot": lot_of(root.trace_id),
        "ready_at": None if root.end is None else now + wait,
    }


def user_and_cost(tree: TraceTree, cost: Cost | None) -> dict[str, Any]:
    user = tree.user
    return {"user": user and user[:LONGEST_LABEL], "cost": cost and cost.total, "currency": cost and cost.currency}


def cost_rows(trace: Mapping[str, Any], seq: int, cost: Cost | None) -> list[dict[str, Any]]:
    if cost is None:
        return []
    common = {"seq": seq, "project": trace["project"], "start": trace["start"], "currency": cost.currency}
    return [common | {"model": model, "cost": amount} for model, amount in cost.by_model.items()]


def lot_of(trace_id: str) -> float:
    """Map a trace's id to a number from 0 to 1, the same everywhere, so that sampling needs no state."""
    return zlib.crc32(trace_id.encode()) / 2**32
