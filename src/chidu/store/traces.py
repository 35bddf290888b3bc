"""Stored traces: adding, searching, opening and pruning them, and a project's figures over time."""

import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from chidu.errors import NotFoundError
from chidu.i18n import Phrase
from chidu.models.trace import UNKNOWN_TRACE, Batch, Span, TraceFilter, TraceQuery, TraceScore, plain_id, read_condition
from chidu.store.database import Database
from chidu.store.ingest import ingest
from chidu.store.search import terms_of
from chidu.store.tables import (
    langsmith_feedback,
    linked_traces,
    spans,
    trace_scores,
    trace_tags,
    trace_text,
    traces,
    trials,
)

Condition = sa.ColumnElement[bool]

_SHORTEST_PREFIX, _DELETED_AT_ONCE = 6, 500
_MANY_MATCHES = 20_000
"""With this many, walking back from the newest trace fills a page sooner than sorting them all."""

_OF_A_WHOLE_PROJECT = sa.select(langsmith_feedback.c.id).where(langsmith_feedback.c.run_id.is_(None))
"""A summary evaluator's feedback, which never has a trace."""

SAMPLE = 300
"""Traces of one period."""
_FEW_SCORES, _MOST_NAMES, _MOST_PROJECTS = 3000, 12, 200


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
    tags: list[str]
    scores: dict[str, float | None]
    """The latest of each name."""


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
        bounds = [
            (operator.eq, traces.c.project, query.project),
            (operator.eq, traces.c.session, query.session),
            (operator.ge, traces.c.start, query.since),
            (operator.lt, traces.c.start, query.until),
        ]
        within = [holds(column, it) for holds, column, it in bounds if it is not None]
        count = sa.select(sa.func.count()).select_from(traces).where(*within)
        page = sa.select(traces).where(*within).order_by(traces.c.start.desc()).limit(query.limit).offset(query.offset)
        with self._database.reading() as connection:
            total = connection.scalar(count.where(*conditions_of(self._database, query, one_by_one=False))) or 0
            page = page.where(*conditions_of(self._database, query, one_by_one=total >= _MANY_MATCHES))
            return TracePage(_summaries(connection, connection.execute(page).all()), total)

    def summary(self, written: str) -> TraceSummary:
        """Look up a trace's summary by its id, or by a prefix that only one id has."""
        wanted = plain_id(written)
        rest = "z" * 64 if len(wanted) >= _SHORTEST_PREFIX else ""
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
            return _summaries(connection, rows[:1])[0]

    def spans_of(self, trace_id: str) -> list[Span]:
        return self._spans(spans.c.trace_id == trace_id)

    def has(self, trace_id: str) -> bool:
        return bool(self._database.scalar(sa.select(sa.exists().where(traces.c.id == trace_id))))

    def scores_of(self, trace_id: str) -> list[TraceScore]:
        query = sa.select(trace_scores.c.body).where(trace_scores.c.trace_id == trace_id)
        with self._database.reading() as connection:
            return list(
                map(TraceScore.model_validate_json, connection.scalars(query.order_by(trace_scores.c.received_at)))
            )

    def prune(self, before: float) -> int:
        """Delete the traces that started earlier, unless a dataset or a run refers to them."""
        unused = (~sa.exists().where(it.c.trace_id == traces.c.id) for it in (trials, linked_traces))
        old = sa.select(traces.c.seq, traces.c.id).where(
            traces.c.start < before, traces.c.example_id.is_(None), *unused
        )
        pruned = 0
        while True:
            with self._database.writing() as connection:  # A little at a time, so that ingest goes on.
                if not (rows := connection.execute(old.limit(_DELETED_AT_ONCE)).all()):
                    for table in (spans, trace_scores):
                        never_placed = (table.c.trace_id == UNKNOWN_TRACE) & (table.c.received_at < before)
                        if table is trace_scores:
                            never_placed &= table.c.id.not_in(_OF_A_WHOLE_PROJECT)
                        connection.execute(table.delete().where(never_placed))
                    return pruned
                delete_traces(connection, rows)
            pruned += len(rows)

    def _spans(self, condition: sa.ColumnElement[bool]) -> list[Span]:
        with self._database.reading() as connection:
            return list(map(Span.model_validate_json, connection.scalars(sa.select(spans.c.body).where(condition))))


def delete_traces(connection: sa.Connection, found: Sequence[Sequence[Any]]) -> None:
    """Delete traces, each given by its number and its id, with their spans, scores and search entries."""
    for start in range(0, len(found), _DELETED_AT_ONCE):
        seqs, ids = zip(*found[start : start + _DELETED_AT_ONCE], strict=True)
        for table in (spans, trace_scores):
            connection.execute(table.delete().where(table.c.trace_id.in_(ids)))
        connection.execute(trace_text.delete().where(trace_text.c.rowid.in_(seqs)))
        connection.execute(traces.delete().where(traces.c.seq.in_(seqs)))


def _summaries(connection: sa.Connection, rows: Sequence[sa.Row]) -> list[TraceSummary]:  # type: ignore[type-arg]
    tags: defaultdict[int, list[str]] = defaultdict(list)
    for seq, tag in connection.execute(sa.select(trace_tags).where(trace_tags.c.seq.in_([it.seq for it in rows]))):
        tags[seq].append(tag)
    scores: defaultdict[str, dict[str, float | None]] = defaultdict(dict)
    of_these = sa.select(*trace_scores.c["trace_id", "name", "value"]).order_by(trace_scores.c.received_at)
    for trace_id, name, value in connection.execute(
        of_these.where(trace_scores.c.trace_id.in_([it.id for it in rows]))
    ):
        scores[trace_id][name] = value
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
    scored = sa.select(traces.c.id, traces.c.latency, *trace_scores.c["name", "value", "received_at"])
    rows = connection.execute(scored.outerjoin_from(traces, trace_scores, _OF_A_TRACE).where(*sampled)).all()
    latencies = {it[0]: it[1] for it in rows if it[1] is not None}
    period = Period(start, count, errors, used and int(used), list(latencies.values()))
    for trace_id, _, name, value, _ in sorted(rows, key=lambda it: it[4] or 0):
        if value is not None and name not in rare:
            period.scores[name][trace_id] = value
    return period
