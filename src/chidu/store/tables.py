"""The current schema. A change here needs a migration; a test compares the two."""

from sqlalchemy import (
    BigInteger,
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
    column,
    table,
    text,
)
from sqlalchemy.schema import SchemaItem

metadata = MetaData()


def _sparse_index(name: str, *columns: str) -> Index:
    """An index of the rows that have a value in its first column."""
    has_a_value = text(f'"{columns[0]}" IS NOT NULL')
    return Index(name, *columns, sqlite_where=has_a_value, postgresql_where=has_a_value)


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

# Traces, or LangSmith's runs, that some case came from. When one is deleted, its project and digests of its user and
# session are noted here, so that its cases can still be found and erased.
linked_traces = Table(
    "linked_traces",
    metadata,
    Column("trace_id", Text, primary_key=True),
    Column("user_digest", Text),
    Column("session_digest", Text),
    Column("project", Text),
)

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


IS_A_RUN = text("length(spans.id) = 32")
"""Only LangSmith names a span without its trace, and its ids are UUIDs. Indexing the rest would slow ingest."""
_SEQ = BigInteger().with_variant(Integer, "sqlite")

spans = Table(
    "spans",
    metadata,
    Column("trace_id", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("parent_id", Text),
    Column("received_at", Float, nullable=False),
    Column("body", Text, nullable=False),
    Index("runs_by_id", "id", sqlite_where=IS_A_RUN, postgresql_where=IS_A_RUN),
)

# Worked out from the spans whenever one arrives, so that lists and searches need not read them.
traces = Table(
    "traces",
    metadata,
    Column("seq", _SEQ, primary_key=True),
    Column("id", Text, nullable=False),
    Column("project", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("start", Float, nullable=False),
    Column("latency", Float),
    Column("error", Boolean, nullable=False),
    Column("question", Text, nullable=False),
    Column("answer", Text, nullable=False),
    Column("input_tokens", Integer),
    Column("output_tokens", Integer),
    Column("spans", Integer, nullable=False),
    Column("session", Text),
    Column("example_id", Text),
    Column("lot", Float, nullable=False),
    Column("ready_at", Float),
    Column("user", Text),
    Column("cost", Float),
    Column("currency", Text),
    _sparse_index("traces_by_user", "user", "start"),
    _sparse_index("traces_by_session", "session", "project", "start"),
    Index("traces_by_id", "id", unique=True),
    Index("traces_by_start", "start"),
    Index("traces_over_time", "project", "start", "error", "input_tokens", "output_tokens", "lot", "latency", "cost"),
    Index("traces_by_readiness", "project", "ready_at"),
)

# With the trace's project and start, so that a chart reads one index.
trace_costs = Table(
    "trace_costs",
    metadata,
    Column("seq", ForeignKey("traces.seq", ondelete="CASCADE"), primary_key=True),
    Column("model", Text, primary_key=True),
    Column("project", Text, nullable=False),
    Column("start", Float, nullable=False),
    Column("currency", Text),
    Column("cost", Float, nullable=False),
    Index("costs_over_time", "project", "model", "currency", "start", "cost"),
)

# So that a sender's retry, or late feedback, does not bring back what was erased.
erased_traces = Table(
    "erased_traces", metadata, Column("id", Text, primary_key=True), Column("erased_at", Float, nullable=False)
)

trace_text = table("trace_text", column("rowid"), column("words"))

trace_tags = Table(
    "trace_tags",
    metadata,
    Column("seq", ForeignKey("traces.seq", ondelete="CASCADE"), primary_key=True),
    Column("tag", Text, primary_key=True),
    Index("traces_by_tag", "tag", "seq"),
)

IS_LOW = text("value < 1")
"""Failures and dislikes are few, so only they are indexed. SQLite needs the same words in a query."""

# `value` is what counts in lists, filters and charts. It is null for feedback that later feedback has replaced.
trace_scores = Table(
    "trace_scores",
    metadata,
    Column("id", Text, primary_key=True),
    Column("trace_id", Text, nullable=False),
    Column("span_id", Text),
    Column("name", Text, nullable=False),
    Column("value", Float),
    Column("received_at", Float, nullable=False),
    Column("body", Text, nullable=False),
    Index("scores_by_trace", "trace_id"),
    Index("scores_by_value", "name", "value", "trace_id"),
    Index("low_scores", "trace_id", "value", sqlite_where=IS_LOW, postgresql_where=IS_LOW),
)

OF_ITS_TRACE = trace_scores.c.trace_id == traces.c.id

# Names that a metric has scored traces under. In `trace_scores.name`, feedback gives way to them.
metric_names = Table("metric_names", metadata, Column("name", Text, primary_key=True))

rules = Table(
    "rules",
    metadata,
    Column("name", Text, primary_key=True),
    Column("seen_until", Float, nullable=False),
    Column("seen_seq", _SEQ, nullable=False),
    Column("body", Text, nullable=False),
    Column("failing_since", Float),
)

settings = Table("settings", metadata, Column("name", Text, primary_key=True), Column("body", Text, nullable=False))

alerts = Table(
    "alerts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("rule", Text, nullable=False),
    Column("opened_at", Float, nullable=False),
    Column("ended_at", Float),
    Column("body", Text, nullable=False),
)

# One row for each message to each destination. `due_at` is null once it is sent or given up.
deliveries = Table(
    "deliveries",
    metadata,
    Column("alert_id", ForeignKey("alerts.id", ondelete="CASCADE"), primary_key=True),
    Column("destination", Text, primary_key=True),
    Column("is_ending", Boolean, primary_key=True),
    Column("attempts", Integer, nullable=False),
    Column("due_at", Float),
    Column("sent_at", Float),
)

rule_claims = Table(
    "rule_claims",
    metadata,
    Column("seq", ForeignKey("traces.seq", ondelete="CASCADE"), primary_key=True),
    Column("rule", ForeignKey("rules.name", ondelete="CASCADE"), primary_key=True),
    Column("done", Boolean, nullable=False),
    Index("claims_by_rule", "rule", "done"),
)

# Kept when a rule is removed, so that adding it again is no way round its budget.
rule_days = Table(
    "rule_days",
    metadata,
    Column("rule", Text, primary_key=True),
    Column("day", Text, primary_key=True),
    Column("scored", Integer, nullable=False),
    Column("over_budget", Integer, nullable=False),
    Column("money", Float, nullable=False),
)

langsmith_sessions = Table(
    "langsmith_sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("dataset", Text),
    Column("stale", Boolean, nullable=False),
    Column("body", Text, nullable=False),
    Index("sessions_by_name", "name", unique=True),
)

langsmith_datasets = Table(
    "langsmith_datasets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("body", Text, nullable=False),
)

# In these two tables, starts are Unix microseconds.
langsmith_feedback = Table(
    "langsmith_feedback",
    metadata,
    Column("id", ForeignKey("trace_scores.id", ondelete="CASCADE"), primary_key=True),
    Column("run_id", Text),
    Column("run_start", BigInteger),
    Column("project", Text),
    Column("source", Text, nullable=False),
    Column("body", Text, nullable=False),
    Index("feedback_by_run", "run_id"),
    Index("feedback_by_run_start", "run_start"),
)

langsmith_otel_runs = Table(
    "langsmith_otel_runs",
    metadata,
    Column("seq", ForeignKey("traces.seq", ondelete="CASCADE"), primary_key=True),
    Column("span_id", Text, primary_key=True),
    Column("start", BigInteger, nullable=False),
    Column("id_lead", Integer, nullable=False),
    Column("is_root", Boolean, nullable=False),
    Column("evaluated_run_id", Text),
    Column("evaluated_example_id", Text),
    Index("otel_runs_by_span", "span_id"),
    Index("otel_runs_by_start", "start"),
    Index("otel_runs_by_evaluated_run", "evaluated_run_id"),
)

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("password_hash", Text, nullable=False),
    Column("created_at", Float, nullable=False),
)

logins = Table(
    "logins",
    metadata,
    Column("token_hash", Text, primary_key=True),
    Column("user_name", ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
    Column("expires_at", Float, nullable=False),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("key_hash", Text, nullable=False),
    Column("created_at", Float, nullable=False),
    Column("owner", Text),
)

login_attempts = Table(
    "login_attempts",
    metadata,
    Column("counter", Text, primary_key=True),
    Column("attempts", Integer, nullable=False),
    Column("expires_at", Float, nullable=False),
)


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

# One that an online rule asked for is deleted with its trace. Those from before revision 8 have an unknown trace.
verdicts = Table(
    "verdicts",
    metadata,
    Column("key", Text, primary_key=True),
    Column("judged_at", Float, nullable=False),
    Column("body", Text, nullable=False),
    Column("trace_id", Text),
    _sparse_index("verdicts_by_trace", "trace_id"),
)

# A label is about an answer, so it is in no run, and outlives them all.
labels = Table(
    "labels",
    metadata,
    Column("metric", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("saved_at", Float, nullable=False),
    Column("body", Text, nullable=False),
    Column("subject", Text),
    Column("run_id", Text),
)

samples = Table(
    "samples",
    metadata,
    *_of_a_trial(),
    Column("metric", Text, primary_key=True),
    Column("draw", Integer, nullable=False),
    Column("answered", Boolean, nullable=False),
)

comparison_draws = Table(
    "comparison_draws",
    metadata,
    Column("key", Text, primary_key=True),
    Column("metric", Text, nullable=False),
    Column("saved_at", Float, nullable=False),
    Column("body", Text, nullable=False),
)

judges = Table(
    "judges",
    metadata,
    Column("name", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("body", Text, nullable=False),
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
