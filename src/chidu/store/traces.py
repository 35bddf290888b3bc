"""Stored traces: adding, searching and opening them."""

import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from chidu.errors import NotFoundError
from chidu.i18n import Phrase
from chidu.models.trace import (
    LONGEST_LABEL,
    Batch,
    Span,
    TraceFilter,
    TraceQuery,
    TraceScore,
    plain_id,
    read_condition,
)
from chidu.store.database import Database
from chidu.store.ingest import ingest
from chidu.store.search import terms_of
from chidu.store.tables import (
    spans,
    trace_scores,
    trace_tags,
    trace_text,
    traces,
)
from chidu.store.thumbs import IS_A_DISLIKE, as_they_stand

Condition = sa.ColumnElement[bool]

SHORTEST_PREFIX = 6
_MANY_MATCHES = 20_000
"""With this many, walking back from the newest trace fills a page sooner than sorting them all."""


def conditions_of(database: Database, wanted: TraceFilter, *, one_by_one: bool) -> list[Condition]:
    """Turn a trace filter into SQL conditions.

    `one_by_one` tests each trace as it is reached, for a query that soon stops. Else all matches are looked up.
    """

    def has(key: sa.Column[Any], own_key: sa.Column[Any], *tests: Condition) -> Condition:
        return sa.exists().where(key == own_key, *tests) if one_by_one else own_key.in_(sa.select(key).where(*tests))

    conditions = [has(trace_tags.c.seq, traces.c.seq, trace_tags.c.tag == tag) for tag in wanted.tags]
    if wanted.text and wanted.text.strip():
        conditions.append(_has_text(database, wanted.text, one_by_one))
    if wanted.error is not None:
        conditions.append(traces.c.error == wanted.error)
    for name, test, bound in map(read_condition, wanted.scores):
        # An expression in a column's place keeps SQLite from using its index, here the one of all scores by value.
        named = trace_scores.c.name.concat("") if one_by_one else trace_scores.c.name
        conditions.append(has(trace_scores.c.trace_id, traces.c.id, named == name, test(trace_scores.c.value, bound)))
    return conditions


def bounds_of(query: TraceQuery) -> list[Condition]:
    """The conditions that a query has beyond those of a filter."""
    user, session = (it and it[:LONGEST_LABEL] for it in (query.user and query.user.strip(), query.session))
    bounds = [
        (operator.eq, traces.c.project, query.project),
        (operator.eq, traces.c.session, session),
        (operator.eq, traces.c.user, user),
        (operator.ge, traces.c.start, query.since),
        (operator.lt, traces.c.start, query.until),
        (operator.gt, traces.c.latency, query.slower_than),
        (operator.gt, traces.c.cost, query.dearer_than),
    ]
    disliked = traces.c.id.in_(sa.select(trace_scores.c.trace_id).where(IS_A_DISLIKE))
    return [holds(column, it) for holds, column, it in bounds if it is not None] + [disliked] * query.disliked


def _has_text(database: Database, text: str, one_by_one: bool) -> Condition:
    if not (terms := terms_of(text)):
        return sa.false()
    by_id = sa.select(traces.c.seq).where(traces.c.id == plain_id(text)).correlate(None)
    by_words = sa.select(trace_text.c.rowid).where(database.has_terms(terms))
    return (traces.c.seq + 0 if one_by_one else traces.c.seq).in_(sa.union_all(by_id, by_words))


@dataclass(frozen=True)
class TraceSummary:
    id: str
    project: str
    name: str
    start: datetime
    latency: float | None
    """Seconds; None until its root has ended."""
    error: bool
    """Whether any step failed."""
    question: str
    answer: str
    """The first 300 characters of each."""
    input_tokens: int | None
    output_tokens: int | None
    spans: int
    session: str | None
    user: str | None
    cost: float | None
    """None is unknown, not zero."""
    currency: str | None
    tags: list[str]
    scores: dict[str, float | None]
    """The latest value of each name."""


@dataclass(frozen=True)
class TracePage:
    items: list[TraceSummary]
    total: int


class Traces:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, batch: Batch) -> None:
        with self._database.writing() as connection:
            ingest(self._database, connection, batch)

    def search(self, query: TraceQuery) -> TracePage:
        """Return a page of the matching traces, newest first."""
        within = bounds_of(query)
        count = sa.select(sa.func.count()).select_from(traces).where(*within)
        page = sa.select(traces).where(*within).order_by(traces.c.start.desc()).limit(query.limit).offset(query.offset)
        with self._database.reading() as connection:
            total = connection.scalar(count.where(*conditions_of(self._database, query, one_by_one=False))) or 0
            page = page.where(*conditions_of(self._database, query, one_by_one=total >= _MANY_MATCHES))
            return TracePage(summaries(connection, connection.execute(page).all()), total)

    def summary(self, written: str) -> TraceSummary:
        """Look up a trace's summary by its id, or by a prefix that only one id has."""
        wanted = plain_id(written)
        rest = "z" * 64 if len(wanted) >= SHORTEST_PREFIX else ""
        query = sa.select(traces).where(traces.c.id.between(wanted, wanted + rest)).order_by(traces.c.id).limit(2)
        with self._database.reading() as connection:
            rows = connection.execute(query).all() if wanted.isalnum() else []
            if not rows or (len(rows) > 1 and rows[0].id != wanted):
                en, zh = (
                    ("Several traces start with", "有多条链路的 id 开头是")
                    if rows
                    else ("There is no trace", "没有链路")
                )
                raise NotFoundError(
                    Phrase(
                        f"{en} {written!r:.80}. `chidu trace list` shows what is stored.",
                        f"{zh} {written!r:.80}。`chidu trace list` 可列出已保存的链路。",
                    )
                )
            return summaries(connection, rows[:1])[0]

    def with_ids(self, ids: Sequence[str]) -> list[TraceSummary]:
        """Those that are stored, in the order given."""
        with self._database.reading() as connection:
            rows = connection.execute(sa.select(traces).where(traces.c.id.in_(ids))).all()
            return sorted(summaries(connection, rows), key=lambda it: ids.index(it.id))

    def spans_of(self, trace_id: str) -> list[Span]:
        return self._spans(spans.c.trace_id == trace_id)

    def has(self, trace_id: str) -> bool:
        return bool(self._database.scalar(sa.select(sa.exists().where(traces.c.id == trace_id))))

    def scores_of(self, trace_id: str) -> list[TraceScore]:
        query = sa.select(trace_scores.c.body).where(trace_scores.c.trace_id == trace_id)
        with self._database.reading() as connection:
            bodies = connection.scalars(query.order_by(trace_scores.c.received_at))
            return as_they_stand(list(map(TraceScore.model_validate_json, bodies)))

    def _spans(self, condition: sa.ColumnElement[bool]) -> list[Span]:
        with self._database.reading() as connection:
            return list(map(Span.model_validate_json, connection.scalars(sa.select(spans.c.body).where(condition))))


def summaries(connection: sa.Connection, rows: Sequence[sa.Row]) -> list[TraceSummary]:  # type: ignore[type-arg]
    tags: defaultdict[int, list[str]] = defaultdict(list)
    for seq, tag in connection.execute(sa.select(trace_tags).where(trace_tags.c.seq.in_([it.seq for it in rows]))):
        tags[seq].append(tag)
    scores: defaultdict[str, dict[str, float | None]] = defaultdict(dict)
    of_these = sa.select(*trace_scores.c["trace_id", "name", "value"]).order_by(trace_scores.c.received_at)
    for trace_id, name, value in connection.execute(
        of_these.where(trace_scores.c.trace_id.in_([it.id for it in rows]))
    ):
        scores[trace_id][name] = scores[trace_id].get(name) if value is None else value
    shown = TraceSummary.__dataclass_fields__.keys() - {"start", "tags", "scores"}
    return [
        TraceSummary(
            start=datetime.fromtimestamp(row.start, UTC),
            tags=tags[row.seq],
            scores=scores[row.id],
            **{name: getattr(row, name) for name in shown},
        )
        for row in rows
    ]
