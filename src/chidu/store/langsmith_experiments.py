"""Build a chidu run from what LangSmith's `evaluate()` sends."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from chidu.adapters.traces import TraceTree
from chidu.i18n import Phrase
from chidu.models.case import Case, CaseSet, example_id
from chidu.models.run import LANGSMITH, JudgeIdentity, MetricIdentity, RunInfo, TargetIdentity
from chidu.models.score import Score
from chidu.models.trace import Span
from chidu.store.database import Database
from chidu.store.datasets import add_version, all_cases
from chidu.store.langsmith.feedback import feedback_where
from chidu.store.langsmith.projects import LangSmithProject
from chidu.store.runs import run_row, run_where, take_over
from chidu.store.tables import experiments, langsmith_sessions, scores, spans, traces, trials
from chidu.store.writer import score_values, trial_values

A_PART = " (a part)"
"""Ends the name of the dataset that holds the cases of an experiment on some of the examples."""

_OFF_SCALE = Phrase(
    "Feedback on {names} is not all numbers from 0 to 1, so it stays on the traces and is no metric here.",
    "{names} 的反馈不全是 0 到 1 之间的数值，因此只保留在链路上，不作为指标。",
)


class _ExampleRun(NamedTuple):
    tree: TraceTree
    feedback: dict[str, Score]


def rebuild(database: Database, session: LangSmithProject) -> None:
    assert session.dataset
    with database.writing() as connection:
        connection.execute(langsmith_sessions.update().where(langsmith_sessions.c.id == session.id), {"stale": False})
        attempts = _attempts(connection, session)
        version, cases = session.dataset, all_cases(connection, session.dataset)
        tried = [case for case in cases if example_id(case.id, version.name).hex in attempts]
        earlier = run_where(connection, experiments.c.name == session.name)
        if not tried or (earlier and earlier.judge.name != LANGSMITH):
            return
        name = version.name
        if len(tried) < len(cases) and len(tried) >= (session.examples or 0):  # It was meant to run only these.
            part = CaseSet(cases := tried, version.answers_may_be_references)
            version = add_version(database, connection, f"{name:.240}{A_PART}", part)[0]
        by_position = [attempts.get(example_id(case.id, name).hex, []) for case in cases]
        info = _run_info(session.model_copy(update={"dataset": version}), by_position)
        info = info.model_copy(update={"note": earlier.note, "archived": earlier.archived}) if earlier else info
        heard = sa.select(sa.func.max(traces.c.ready_at)).where(traces.c.project == session.name)
        heard_at = connection.scalar(heard)
        draft = {"name": info.id} if earlier else {}
        connection.execute(experiments.insert(), run_row(info) | draft | {"saved_at": heard_at})
        _add_rows(connection, info, cases, by_position)
        if earlier:
            take_over(connection, info, earlier)


def _attempts(connection: sa.Connection, session: LangSmithProject) -> dict[str, list[_ExampleRun]]:
    """By example, in the order made."""
    finished = sa.and_(
        traces.c.project == session.name, traces.c.example_id.is_not(None), traces.c.latency.is_not(None)
    )
    steps: defaultdict[str, list[Span]] = defaultdict(list)
    for body in connection.scalars(
        sa.select(spans.c.body).join(traces, traces.c.id == spans.c.trace_id).where(finished)
    ):
        steps[(span := Span.model_validate_json(body)).trace_id].append(span)
    feedback: defaultdict[str, dict[str, Score]] = defaultdict(dict)
    for it in feedback_where(connection, finished):
        if not it.details.comparison_id:  # A preference between two experiments is no measure of either.
            feedback[it.trace_id][it.name] = it.score
    attempts = defaultdict(list)
    for tree in sorted(map(TraceTree, steps.values()), key=lambda tree: tree.root.start or 0):
        attempts[str(tree.root.example_id)].append(_ExampleRun(tree, feedback[tree.root.trace_id]))
    return attempts


def _run_info(session: LangSmithProject, by_position: Sequence[Sequence[_ExampleRun]]) -> RunInfo:
    assert session.dataset
    given: defaultdict[str, list[float | None]] = defaultdict(list)
    for attempt in (attempt for attempts in by_position for attempt in attempts):
        for name, score in attempt.feedback.items():
            given[name] += [score.value] if score.status == "scored" else []
    off_scale = [name for name, values in given.items() if values and not _on_scale(values)]
    root = next(attempts for attempts in by_position if attempts)[0].tree.root
    return RunInfo(
        id=uuid.uuid4().hex,
        name=session.name,
        created_at=datetime.fromtimestamp(session.started_at, UTC),
        dataset=session.dataset,
        target=TargetIdentity(name=root.name or "target", code=None),
        judge=JudgeIdentity(name=LANGSMITH, fingerprint=LANGSMITH),
        metrics=tuple(
            MetricIdentity(name=name, pass_mark=None, definition=LANGSMITH) for name in sorted(given.keys() - off_scale)
        ),
        repeats=max(session.repetitions or 1, *map(len, by_position)),
        answers_are_references=session.dataset.answers_may_be_references,
        notes=(_OFF_SCALE.fill(names=", ".join(off_scale)),) if off_scale else (),
    )


def _on_scale(values: Sequence[float | None]) -> bool:
    numbers = [value for value in values if value is not None]
    return bool(numbers) and all(0 <= value <= 1 for value in numbers)


def _add_rows(
    connection: sa.Connection, info: RunInfo, cases: Sequence[Case], by_position: Sequence[Sequence[_ExampleRun]]
) -> None:
    made, scored = [], []
    for position, (case, attempts) in enumerate(zip(cases, by_position, strict=True)):
        for repeat, (tree, feedback) in enumerate(attempts):
            key = {"experiment_id": info.id, "position": position, "repeat": repeat}
            made.append(key | trial_values(tree.as_trial(case, repeat)))
            for metric in info.metrics:
                score = feedback.get(metric.name)
                if score is None or (score.status == "scored" and score.value is None):
                    score = Score.skipped(score.reason if score else "The evaluator gave no feedback.")
                scored.append(key | score_values(metric.name, score))
    for table, rows in ((trials, made), (scores, scored)):
        if rows:
            connection.execute(table.insert(), rows)
