"""Datasets, experiments and what is known about their trials."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "cases",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "dataset_versions",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("answers_may_be_references", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.Text, nullable=False),
        sa.UniqueConstraint("name", "number", name="one_version_a_number"),
    )
    op.create_table(
        "dataset_cases",
        sa.Column("version_id", sa.Integer, sa.ForeignKey("dataset_versions.id"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("digest", sa.Text, sa.ForeignKey("cases.digest"), nullable=False),
    )
    op.create_table(
        "experiments",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("version_id", sa.Integer, sa.ForeignKey("dataset_versions.id"), nullable=False),
        sa.Column("created_at", sa.Text, nullable=False),
        sa.Column("writer", sa.Text),
        sa.Column("saved_at", sa.Float),
        sa.Column("body", sa.Text, nullable=False),
        sa.UniqueConstraint("name", name="one_experiment_a_name"),
    )
    op.create_table(
        "trials",
        sa.Column("experiment_id", sa.Text, sa.ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("repeat", sa.Integer, primary_key=True),
        sa.Column("output", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("latency", sa.Float),
        sa.Column("trace_id", sa.Text),
        sa.Index("trials_by_trace", "trace_id"),
    )
    _create_child_of_trials(
        "findings",
        sa.Column("inquiry", sa.Text, primary_key=True),
        sa.Column("key", sa.Text),
        sa.Column("failed", sa.Boolean, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    _create_child_of_trials(
        "scores",
        sa.Column("metric", sa.Text, primary_key=True),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("value", sa.Float),
        sa.Column("body", sa.Text, nullable=False),
    )
    _create_child_of_trials(
        "labels",
        sa.Column("metric", sa.Text, primary_key=True),
        sa.Column("draw", sa.Integer),
        sa.Column("body", sa.Text),
    )
    op.create_table(
        "spending",
        sa.Column("experiment_id", sa.Text, sa.ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("writer", sa.Text, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "verdicts",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("judged_at", sa.Float, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )


def _create_child_of_trials(name: str, *columns: sa.schema.SchemaItem) -> None:
    key = ["experiment_id", "position", "repeat"]
    op.create_table(
        name,
        sa.Column("experiment_id", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("repeat", sa.Integer, primary_key=True),
        *columns,
        sa.ForeignKeyConstraint(key, [f"trials.{column}" for column in key], ondelete="CASCADE"),
    )
