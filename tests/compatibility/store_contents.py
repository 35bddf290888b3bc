"""All that a store holds, read as chidu reads it, so that the schema may change.

A release recorded this in its contents.json. Where a field is later renamed, give it its old name here.
"""

import contextlib
import itertools
from typing import Any
from unittest import mock

import sqlalchemy as sa
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from chidu.analysis.run import StoredRun
from chidu.judges.aligned.record import Alignment
from chidu.models.trace import TraceQuery
from chidu.models.verdict import REPLY_TYPES
from chidu.store import Store, tables

PASSWORD = TOKEN = "not-a-secret"
"""Of every user, login and key in a released store."""
_WITHOUT_RECORDS = (
    *(tables.linked_traces, tables.erased_traces, tables.trace_costs),
    *(tables.metric_names, tables.langsmith_otel_runs),
)
"""Tables that only queries read."""


def contents_of(location: object, day: str) -> dict[str, Any]:
    """`day` is the UTC day on which its rules worked."""
    with Store(location) as store, mock.patch("chidu.store.rules.today", return_value=day):
        contents = {
            "datasets": {
                str(version): {"version": version, "cases": list(store.datasets.cases(version).cases)}
                for version in store.datasets.versions()
            },
            "runs": {info.name: _run(store, info) for info in store.runs.all()},
            "traces": {it.id: _trace(store, it) for it in store.traces.search(TraceQuery(limit=1000)).items},
            "cached verdicts": _verdicts(store),
            "rules": {rule.name: {"rule": rule, "day": done} for rule, done in store.rules.all()},
            "langsmith projects": {session.name: session for session in store.sessions.all()},
            "users": {
                user.name: {"user": user, "password": store.accounts.password_hash(user.name)}
                for user in store.accounts.users()
            },
            "server settings": store.rules.server_settings(),
            "alerts": store.alerts.latest(),
            "langsmith datasets": {it.latest.name: it.details for it in store.langsmith_datasets.all()},
            "langsmith feedback": {
                it: store.feedback.find(it).details for it in _column(store, tables.langsmith_feedback.c.id)
            },
            "aligned judges": {
                name: {number: Alignment.model_validate_json(it) for number, it in store.judges.versions(name).items()}
                for name in _column(store, tables.judges.c.name)
            },
            "comparison draws": {it: store.labels.draw(it) for it in _column(store, tables.comparison_draws.c.key)},
            "labels": {
                f"{label.metric}/{label.key}": {"label": label, "subject": subject, "run": subject.run}
                for metric in _column(store, tables.labels.c.metric)
                for label, subject in store.labels.with_subjects(metric)
            },
            "rows": {it.name: _rows(store, it) for it in _WITHOUT_RECORDS},
            "keys": {key.name: key for key in store.accounts.keys()},  # noqa: SIM118 - not a dict
        }
    return to_jsonable_python(contents)


def _rows(store: Store, table: sa.Table) -> list[dict[str, Any]]:
    with store.database.reading() as connection:
        return sorted(map(dict, connection.execute(table.select()).mappings()), key=repr)


def _column(store: Store, column: sa.Column[str]) -> list[str]:
    return [row[column.name] for row in _rows(store, column.table)]


def _run(store: Store, info: Any) -> dict[str, Any]:
    return {
        "experiment": info,
        "last saved": store.runs.last_saved(info),
        "spend": store.runs.spend(info),
        "slots": [_record(it) for it in to_jsonable_python(list(store.runs.trial_records(info)))],
        "sample": store.labels.sample(info),
        "labelled": {f"{at}/{repeat}": it.labels for (at, repeat), it in StoredRun(store, info).labelled.items()},
    }


def _record(record: dict[str, Any]) -> dict[str, Any]:
    return record | {"findings": record["verdicts"]}


def _trace(store: Store, summary: Any) -> dict[str, Any]:
    spans, scores = store.traces.spans_of(summary.id), store.traces.scores_of(summary.id)
    return {"summary": summary, "spans": {it.id: it for it in spans}, "scores": {it.id: it for it in scores}}


def _verdicts(store: Store) -> dict[str, Any]:
    """A key does not tell its kind, so each is tried."""
    keys = _column(store, tables.verdicts.c.key)
    found: dict[str, Any] = {key: {} for key in keys}
    for key, kind in itertools.product(keys, REPLY_TYPES):
        with contextlib.suppress(ValidationError):
            found[key][kind] = store.verdicts.recall(REPLY_TYPES[kind], key)
    return found
