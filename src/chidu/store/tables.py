"""The current schema. A change here needs a migration; a test compares the two."""

from sqlalchemy import (
    Boolean,
    Column,
    Float,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)
from sqlalchemy.schema import SchemaItem

metadata = MetaData()

# Stored once by content, so a version that edits one case adds one body.
cases = Table(
    "cases",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("body", Text, nullable=False),
)

dataset_versions = Table(
    "dataset_versions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("number", Integer, nullable=False),
    Column("digest", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("answers_may_be_references", Boolean, nullable=False),
    Column("created_at", Text, nullable=False),
    Column("author", Text),
    UniqueConstraint("name", "number", name="one_version_a_number"),
)

dataset_cases = Table(
    "dataset_cases",
    metadata,
    Column("version_id", ForeignKey("dataset_versions.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("digest", ForeignKey("cases.digest"), nullable=False),
)

# Traces that some case came from. Versions are never deleted, so neither are these.
linked_traces = Table("linked_traces", metadata, Column("trace_id", Text, primary_key=True))

experiments = Table(
    "experiments",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("version_id", ForeignKey("dataset_versions.id"), nullable=False),
    Column("created_at", Text, nullable=False),
    Column("writer", Text),
    Column("saved_at", Float),
    Column("body", Text, nullable=False),
    UniqueConstraint("name", name="one_experiment_a_name"),
)

trials = Table(
    "trials",
    metadata,
    Column("experiment_id", ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("repeat", Integer, primary_key=True),
    Column("output", Text),
    Column("error", Text),
    Column("latency", Float),
    Column("trace_id", Text),
    Index("trials_by_trace", "trace_id"),
)

TRIAL_KEY = ("experiment_id", "position", "repeat")


def _of_a_trial() -> list[SchemaItem]:
    return [
        Column("experiment_id", Text, primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("repeat", Integer, primary_key=True),
        ForeignKeyConstraint(TRIAL_KEY, [trials.c[name] for name in TRIAL_KEY], ondelete="CASCADE"),
    ]


findings = Table(
    "findings",
    metadata,
    *_of_a_trial(),
    Column("inquiry", Text, primary_key=True),
    Column("key", Text),
    Column("failed", Boolean, nullable=False),
    Column("body", Text, nullable=False),
)

scores = Table(
    "scores",
    metadata,
    *_of_a_trial(),
    Column("metric", Text, primary_key=True),
    Column("status", Text, nullable=False),
    Column("value", Float),
    Column("body", Text, nullable=False),
)

# One row for each process that has worked on the run.
spending = Table(
    "spending",
    metadata,
    Column("experiment_id", ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
    Column("writer", Text, primary_key=True),
    Column("body", Text, nullable=False),
)

verdicts = Table(
    "verdicts",
    metadata,
    Column("key", Text, primary_key=True),
    Column("judged_at", Float, nullable=False),
    Column("body", Text, nullable=False),
)

labels = Table(
    "labels",
    metadata,
    *_of_a_trial(),
    Column("metric", Text, primary_key=True),
    Column("draw", Integer),
    Column("body", Text),
    Column("author", Text),
    Column("hand_picked", Boolean),
)

outlines = Table(
    "outlines",
    metadata,
    Column("experiment_id", ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
    Column("stamp", Text, nullable=False),
    Column("summary", LargeBinary, nullable=False),
    Column("rows", LargeBinary, nullable=False),
    Column("texts", LargeBinary, nullable=False),
)
