"""A filter on traces, as SQL."""

from typing import Any

import sqlalchemy as sa

from chidu.core.span import plain_id
from chidu.core.trace_query import TraceFilter, read_condition
from chidu.store.database import Database
from chidu.store.trace_tables import trace_scores, trace_tags, trace_text, traces
from chidu.store.trace_text import terms_of

Condition = sa.ColumnElement[bool]


def conditions_of(database: Database, wanted: TraceFilter, *, one_by_one: bool) -> list[Condition]:
    """`one_by_one` tests each trace as it is reached, for a query that soon stops. Else all matches are looked up."""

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
