"""A label belongs to an answer and not to a run. Comparisons have draws, and judges can be aligned."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

from chidu.models.case import Case
from chidu.models.label import JudgesView, Label, Subject, label_key
from chidu.models.run import RunInfo
from chidu.models.score import Score
from chidu.models.trial import AppError, Output, Trial

revision = "7"
down_revision = "6"

_TRIAL = ("experiment_id", "position", "repeat")
_OLD_LABELS = sa.text(
    'SELECT l.experiment_id, l.position, l."repeat", l.metric, l.draw, l.body, l.author, l.hand_picked, '
    "e.body AS run, c.body AS asked, t.output, t.error, s.body AS score FROM labels l "
    "JOIN experiments e ON e.id = l.experiment_id "
    "JOIN dataset_cases m ON m.version_id = e.version_id AND m.position = l.position "
    "JOIN cases c ON c.digest = m.digest "
    'JOIN trials t ON t.experiment_id = l.experiment_id AND t.position = l.position AND t."repeat" = l."repeat" '
    "LEFT JOIN scores s ON s.experiment_id = l.experiment_id AND s.position = l.position "
    'AND s."repeat" = l."repeat" AND s.metric = l.metric '
    'ORDER BY e.created_at, l.position, l."repeat"'
)


def upgrade() -> None:
    old = op.get_bind().execute(_OLD_LABELS).all()
    op.drop_table("labels")
    labels = op.create_table(
        "labels",
        sa.Column("metric", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("saved_at", sa.Float, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("subject", sa.Text),
        sa.Column("run_id", sa.Text),
    )
    samples = op.create_table(
        "samples",
        sa.Column("experiment_id", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("repeat", sa.Integer, primary_key=True),
        sa.Column("metric", sa.Text, primary_key=True),
        sa.Column("draw", sa.Integer, nullable=False),
        sa.Column("answered", sa.Boolean, nullable=False),
        sa.ForeignKeyConstraint(_TRIAL, [f"trials.{it}" for it in _TRIAL], ondelete="CASCADE"),
    )
    op.create_table(
        "comparison_draws",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("metric", sa.Text, nullable=False),
        sa.Column("saved_at", sa.Float, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "judges",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    kept: dict[tuple[str, str], tuple[Label, Subject]] = {}
    for label, subject in (_label(it) for it in old if it.body):
        earlier = kept.get((label.metric, label.key))
        kept[label.metric, label.key] = label.merged(earlier[0]) if earlier else label, subject
    rows = [
        {"metric": it.metric, "key": it.key, "saved_at": it.given_at, "body": it.to_json(), "subject": shown.to_json()}
        | {"run_id": shown.run}
        for it, shown in kept.values()
    ]
    op.bulk_insert(labels, rows)
    drawn = [
        {name: getattr(it, name) for name in (*_TRIAL, "metric", "draw")} | {"answered": _was_drawn(it)}
        for it in old
        if it.draw is not None
    ]
    op.bulk_insert(samples, drawn)


def _was_drawn(row: Any) -> bool:
    return bool(row.body) and row.draw is not None and not row.hand_picked


def _label(row: Any) -> tuple[Label, Subject]:
    """When a label was given was not kept, so it takes its run's time, and that of the latest run stands."""
    run, said = RunInfo.model_validate_json(row.run), Score.model_validate_json(row.body)
    output = Output.model_validate_json(row.output) if row.output else None
    error = AppError.model_validate_json(row.error) if row.error else None
    subject = Subject.of(Trial(run.as_scored(Case.model_validate_json(row.asked)), row.repeat, output, error), run.id)
    passed = Score.model_validate_json(row.score).passed if row.score else None
    judged = JudgesView(judge=run.judge.fingerprint, dataset=run.dataset.name, passed=bool(passed))
    label = Label(
        metric=row.metric,
        key=label_key(row.metric, subject.parts),
        passed=bool(said.passed),
        note=said.reason,
        author=row.author,
        origin="sample" if _was_drawn(row) else "chosen",
        given_at=datetime.timestamp(run.created_at),
        judged=None if passed is None else judged,
    )
    return label, subject
