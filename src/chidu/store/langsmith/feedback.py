"""Scores on traces as LangSmith's feedback, with the details that its SDKs send and ask for."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from pydantic import Field

from chidu.models.base import Record
from chidu.models.trace import LATEST_TIME, OF_FEEDBACK, UNKNOWN_TRACE, TraceScore
from chidu.store.database import Database
from chidu.store.langsmith.projects import DELETED
from chidu.store.tables import langsmith_feedback, langsmith_sessions, trace_scores, traces
from chidu.store.thumbs import count_once
from chidu.utils.secrets import Scrubber

Condition = sa.ColumnElement[bool]

_PROJECT = sa.func.coalesce(traces.c.project, langsmith_feedback.c.project, "")
# Inside a JSON string these quotes would be escaped.
_SOURCE = sa.func.coalesce(
    langsmith_feedback.c.source, sa.case((trace_scores.c.body.contains('"source":"metric"'), "model"), else_="api")
)


class FeedbackDetails(Record):
    """The ids are those that the sender knows, which in OpenTelemetry mode are not the stored spans'."""

    source: str = "api"
    source_metadata: Any = None
    run_id: str | None = None
    trace_id: str | None = None
    run_start: float | None = Field(default=None, ge=0, le=LATEST_TIME)
    project: str | None = None
    comparison_id: str | None = None
    """The comparative experiment in which this is one side's preference."""
    group_id: str | None = None
    extra: Any = None
    modified_at: float | None = None

    @property
    def start_hint(self) -> int | None:
        """The microsecond at which its run started, as given or as the run's id tells."""
        return start_in(self.run_id or "") if self.run_start is None else round(self.run_start * 1e6)


class Feedback(TraceScore):
    details: FeedbackDetails = Field(exclude=True)
    """Stored beside the score, which is then like any other."""


def start_in(run_id: str) -> int | None:
    """Return the microsecond in a version 7 UUID, which is precise to a millisecond. Other ids hold no time."""
    return int(run_id[:12], 16) * 1000 if len(run_id) == 32 and run_id[12] == "7" else None


def add_details(database: Database, connection: sa.Connection, scores: Sequence[TraceScore]) -> None:
    rows, scrubber = [], Scrubber()
    for score in scores:
        if isinstance(score, Feedback):
            free = {name: scrubber.value(getattr(score.details, name)) for name in ("source_metadata", "extra")}
            it = score.details.model_copy(update=free)
            columns = {"run_id": it.run_id, "run_start": it.start_hint, "project": it.project, "source": it.source}
            rows.append({"id": score.id, "body": it.to_json()} | columns)
    if rows:
        connection.execute(database.insert_or_replace(langsmith_feedback), rows)


def feedback_where(
    connection: sa.Connection, *conditions: Condition, offset: int = 0, limit: int | None = None
) -> list[Feedback]:
    """Read scores, oldest first. The conditions may be on them, on their details and on their traces."""
    query = sa.select(trace_scores.c.body, langsmith_feedback.c.body, _SOURCE, _PROJECT).select_from(trace_scores)
    query = query.outerjoin(langsmith_feedback).outerjoin(traces, traces.c.id == trace_scores.c.trace_id)
    query = query.where(*conditions).order_by(trace_scores.c.received_at, trace_scores.c.id)
    found = []
    for score, sent, source, project in connection.execute(query.offset(offset).limit(limit)):
        details = FeedbackDetails.model_validate_json(sent or "{}")
        details = details.model_copy(update={"source": source, "project": project or None})
        found.append(Feedback.model_construct(**dict(TraceScore.model_validate_json(score)), details=details))
    return found


class LangSmithFeedback:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, feedback_id: str) -> Feedback | None:
        return next(iter(self._where(trace_scores.c.id == feedback_id)), None)

    def of_runs(self, run_ids: Collection[str]) -> list[Feedback]:
        """The feedback that was sent for these ids, whether or not a run of that id has arrived."""
        return self._where(langsmith_feedback.c.run_id.in_(run_ids))

    def of_project_itself(self, project: str) -> list[Feedback]:
        """The feedback on no one run, such as a summary evaluator's."""
        on_no_run = langsmith_feedback.c.run_id.is_(None), trace_scores.c.trace_id == UNKNOWN_TRACE
        return self._where(*on_no_run, langsmith_feedback.c.project == project)

    def search(
        self, wanted: Mapping[str, Collection[str] | None], offset: int = 0, limit: int | None = None
    ) -> list[Feedback]:
        """Find feedback by its `id`, `key`, `source` and `project`. Each list that is given has to hold its value."""
        columns = {"id": trace_scores.c.id, "key": trace_scores.c.name, "source": _SOURCE, "project": _PROJECT}
        if keys := wanted.get("key"):
            wanted = {**wanted, "key": [*keys, *(key + OF_FEEDBACK for key in keys)]}
        conditions = [columns[name].in_(values) for name, values in wanted.items() if values is not None]
        return self._where(*conditions, offset=offset, limit=limit)

    def delete(self, feedback: Feedback) -> None:
        its_project = langsmith_sessions.c.name == feedback.details.project
        with self._database.writing() as connection:
            connection.execute(trace_scores.delete().where(trace_scores.c.id == feedback.id))
            count_once(connection, [feedback.trace_id])
            connection.execute(langsmith_sessions.update().where(its_project), {"stale": True})

    def _where(self, *conditions: Condition, offset: int = 0, limit: int | None = None) -> list[Feedback]:
        with self._database.reading() as connection:
            return feedback_where(connection, ~_PROJECT.endswith(DELETED), *conditions, offset=offset, limit=limit)
