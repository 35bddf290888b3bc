"""The public functions on stored traces."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from chidu.api.trace_cases import add_trace, stored_name
from chidu.core.case import Context
from chidu.core.errors import ChiduError
from chidu.core.experiment import DatasetVersion
from chidu.core.span import Span, TraceScore
from chidu.core.trace_query import TraceQuery
from chidu.core.validation import checked
from chidu.online import pipeline
from chidu.shapes.traces import TraceTree
from chidu.store import Store
from chidu.store.location import Db
from chidu.store.traces import TracePage, TraceSummary

Moment = str | float | datetime | None

_AGO = re.compile(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_OWN_TRACES_SECONDS = 10


@dataclass(frozen=True)
class Trace:
    id: str
    summary: TraceSummary
    question: str
    answer: str | None
    contexts: tuple[Context, ...] | None
    spans: list[Span]
    """Each after its parent."""
    scores: list[TraceScore]


def search_traces(
    text: str | None = None,
    *,
    project: str | None = None,
    tags: Iterable[str] = (),
    error: bool | None = None,
    scores: Iterable[str] = (),
    session: str | None = None,
    since: Moment = None,
    until: Moment = None,
    limit: int = 50,
    offset: int = 0,
    db: Db = None,
) -> TracePage:
    """The newest `items` that match, and their `total`. A score filter is like "faithfulness<1"; a time, like "24h"."""
    filters = {"text": text, "project": project, "error": error, "session": session, "limit": limit, "offset": offset}
    query = trace_query(tags=tags, scores=scores, since=since, until=until, **filters)
    with _opened(db) as store:
        return store.traces.search(query)


def get_trace(trace_id: object, *, db: Db = None) -> Trace:
    with _opened(db) as store:
        return open_trace(store, str(trace_id))


def add_to_dataset(
    trace_id: object,
    dataset: str,
    *,
    reference: str | None = None,
    question: str | None = None,
    replace: bool = False,
    db: Db = None,
) -> DatasetVersion:
    """Make the trace's question a case in the dataset's next version, linked back to the trace.

    `reference` is the right answer. If the dataset has the question already, the trace is linked to that case,
    whose reference is overwritten only with `replace`.
    """
    with _opened(db) as store:
        return add_trace(store, str(trace_id), stored_name(store, dataset), reference, question, replace=replace)[0]


def trace_query(*, tags: Iterable[str], scores: Iterable[str], since: Moment, until: Moment, **rest: Any) -> TraceQuery:
    listed = {name: [it] if isinstance(it, str) else list(it) for name, it in (("tags", tags), ("scores", scores))}
    return checked(TraceQuery, since=_moment(since), until=_moment(until), **listed, **rest)


def open_trace(store: Store, trace_id: str) -> Trace:
    summary = store.traces.summary(trace_id)
    tree = TraceTree(store.traces.spans_of(summary.id))
    said, scores = tree.output, store.traces.scores_of(summary.id)
    return Trace(summary.id, summary, tree.asked[0], said.answer, said.contexts, tree.spans, scores)


def _opened(db: Db) -> Store:
    pipeline.flush(_OWN_TRACES_SECONDS, [], patient=False)  # What this process has just traced counts too.
    return Store(db)


def _moment(written: Moment) -> float | None:
    if not isinstance(written, str):
        return written.timestamp() if isinstance(written, datetime) else written
    if ago := _AGO.fullmatch(written.strip()):
        return time.time() - float(ago[1]) * _SECONDS[ago[2]]
    try:
        return datetime.fromisoformat(written.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise ChiduError(
            f"A time is like 2026-03-01T09:00+08:00, or 30m, 24h or 7d ago, not {written!r:.40}."
        ) from None
