"""The current schema for traces. Beside these, the migration makes `trace_text`, a full-text index by `traces.seq`."""

from sqlalchemy import BigInteger, Boolean, Column, Float, ForeignKey, Index, Integer, Table, Text, column, table, text

from chidu.store.tables import metadata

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
    Index("traces_by_id", "id", unique=True),
    Index("traces_by_start", "start"),
    Index("traces_over_time", "project", "start", "error", "input_tokens", "output_tokens", "lot", "latency"),
    Index("traces_by_readiness", "project", "ready_at"),
)

trace_text = table("trace_text", column("rowid"), column("words"))

trace_tags = Table(
    "trace_tags",
    metadata,
    Column("seq", ForeignKey("traces.seq", ondelete="CASCADE"), primary_key=True),
    Column("tag", Text, primary_key=True),
    Index("traces_by_tag", "tag", "seq"),
)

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
)

# Names that a metric has scored traces under. In `trace_scores.name`, feedback gives way to them.
metric_names = Table("metric_names", metadata, Column("name", Text, primary_key=True))

rules = Table(
    "rules",
    metadata,
    Column("name", Text, primary_key=True),
    Column("seen_until", Float, nullable=False),
    Column("seen_seq", _SEQ, nullable=False),
    Column("body", Text, nullable=False),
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
