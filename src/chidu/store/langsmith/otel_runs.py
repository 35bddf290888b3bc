"""Join feedback to the runs that LangSmith's SDKs send as OpenTelemetry spans.

Such a span lacks the id by which the SDK knows its run. The npm package makes a root's id from the span's, but
otherwise all that the two share is the time at which the run started. A match by time counts only while just one trace
fits, so it is worked out again whenever another span of that time arrives.
"""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from chidu.models.trace import UNKNOWN_TRACE, Batch, Span, plain_id
from chidu.store.database import Database, in_parts
from chidu.store.langsmith.feedback import Feedback, FeedbackDetails, feedback_where
from chidu.store.tables import IS_A_RUN, langsmith_feedback, spans, traces
from chidu.store.tables import langsmith_otel_runs as runs

RUN_TYPE = "langsmith.span.kind"
"""In a span's metadata: LangSmith's type of run. Every run that came by OpenTelemetry has it."""
PADDING = "0" * 16
"""Before a span's id, it makes the id of a run."""

# How many microseconds the time in a run's id may be before its start. `traceable` makes the one from the other, to
# the millisecond and through a float, while LangChain makes the id a moment sooner.
_TRACEABLE_LEAD, _OTHER_LEAD = 1002, 50_000
_ROUNDING = 1


class Place(NamedTuple):
    trace_id: str
    span_id: str


def place_of(connection: sa.Connection, run: FeedbackDetails) -> Place | None:
    """Find the span of the run that the SDK describes, unless none fits or several traces do."""
    run_id, start = run.run_id or "", run.start_hint
    if trace_id := connection.scalar(sa.select(spans.c.trace_id).where(IS_A_RUN, spans.c.id == run_id)):
        return Place(trace_id, run_id)
    query = sa.select(traces.c.id, runs.c.span_id, runs.c.is_root).join_from(runs, traces).order_by(runs.c.start)
    if run_id.startswith(PADDING):
        query = query.where(runs.c.span_id == run_id.removeprefix(PADDING))
    elif start is None:
        return None
    elif run.run_start is None:
        query = query.where(runs.c.start.between(start, start + _OTHER_LEAD), runs.c.start - runs.c.id_lead < start)
    else:
        query = query.where(runs.c.start.between(start - _ROUNDING, start + _ROUNDING))
    found = connection.execute(query.where(traces.c.project == run.project) if run.project else query).all()
    if run.trace_id:
        found = [it for it in found if it.is_root == (run.trace_id == run_id)] or found
    return Place(*found[0][:2]) if len({it.id for it in found}) == 1 else None


def corrections(database: Database, connection: sa.Connection, batch: Batch) -> Batch:
    """Note the runs of a batch that was just stored, and return the feedback and spans that they put right."""
    arrived = [it for it in batch.spans if len(it.id) == len(PADDING) and RUN_TYPE in (it.metadata or ())]
    named = [it.id for it in batch.spans if len(it.id) == 2 * len(PADDING)]
    named += [it.details.run_id for it in batch.scores if isinstance(it, Feedback) and it.details.run_id]
    if not arrived and not (named and connection.scalar(sa.select(sa.exists().select_from(runs)))):
        return Batch()
    rows = _note(database, connection, arrived)
    named += [it for row in rows for it in (PADDING + row.span_id, row.evaluated_run_id) if it]
    given = langsmith_feedback.c
    conditions = [given.run_id.in_(ids) for ids in in_parts(named)]
    if starts := [row.start for row in rows]:
        conditions.append(given.run_start.between(min(starts) - _OTHER_LEAD, max(starts) + _ROUNDING))
    corrected = Batch()
    for feedback in {it.id: it for each in conditions for it in feedback_where(connection, each)}.values():
        _correct(connection, feedback, corrected)
    return corrected


class _Row(NamedTuple):
    span_id: str
    start: int
    id_lead: int
    is_root: bool
    evaluated_run_id: str | None
    evaluated_example_id: str | None


def _note(database: Database, connection: sa.Connection, arrived: Sequence[Span]) -> list[_Row]:
    rows = []
    for span in arrived:
        metadata = span.metadata or {}
        lead = _TRACEABLE_LEAD if metadata.get("ls_method") == "traceable" else _OTHER_LEAD
        # An evaluator's trace is the one place where the Python SDK says which example a run answered.
        ids = [plain_id(metadata.get(key, ""))[:32] or None for key in ("reference_run_id", "reference_example_id")]
        rows.append(_Row(span.id, round((span.start or 0) * 1e6), lead, span.parent_id is None, *ids))
    if rows:
        seq = sa.select(traces.c.seq).where(traces.c.id == sa.bindparam("trace")).scalar_subquery()
        values = [row._asdict() | {"trace": span.trace_id} for row, span in zip(rows, arrived, strict=True)]
        connection.execute(database.insert_or_keep(runs).values(seq=seq), values)
    return rows


def _correct(connection: sa.Connection, feedback: Feedback, corrected: Batch) -> None:
    body = connection.scalar(sa.select(langsmith_feedback.c.body).where(langsmith_feedback.c.id == feedback.id))
    sent = FeedbackDetails.model_validate_json(body or "{}")  # Its project is as sent, not that of an earlier match.
    if not sent.run_id:
        return
    place = place_of(connection, sent) or Place(sent.trace_id or UNKNOWN_TRACE, sent.run_id)
    if place != (feedback.trace_id, feedback.span_id):
        corrected.scores.append(feedback.model_copy(update=place._asdict() | {"details": sent}))
    example = connection.scalar(sa.select(runs.c.evaluated_example_id).where(runs.c.evaluated_run_id == sent.run_id))
    its_span = sa.select(spans.c.body).where(spans.c.trace_id == place.trace_id, spans.c.id == place.span_id)
    if example and sent.run_start is not None and (body := connection.scalar(its_span)):
        span = Span.model_validate_json(body)
        corrected.spans += [] if span.example_id else [span.model_copy(update={"example_id": example})]
