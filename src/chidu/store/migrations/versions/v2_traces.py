"""Traces, their scores and search index, online rules, and LangSmith's projects."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

_SEQ = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_IS_A_RUN = sa.text("length(spans.id) = 32")


def upgrade() -> None:
    op.create_table("linked_traces", sa.Column("trace_id", sa.Text, primary_key=True))
    op.create_table(
        "spans",
        sa.Column("trace_id", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("parent_id", sa.Text),
        sa.Column("received_at", sa.Float, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("runs_by_id", "id", sqlite_where=_IS_A_RUN, postgresql_where=_IS_A_RUN),
    )
    op.create_table(
        "traces",
        sa.Column("seq", _SEQ, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("start", sa.Float, nullable=False),
        sa.Column("latency", sa.Float),
        sa.Column("error", sa.Boolean, nullable=False),
        sa.Column("question", sa.Text, nullable=False),
        sa.Column("answer", sa.Text, nullable=False),
        sa.Column("input_tokens", sa.Integer),
        sa.Column("output_tokens", sa.Integer),
        sa.Column("spans", sa.Integer, nullable=False),
        sa.Column("session", sa.Text),
        sa.Column("example_id", sa.Text),
        sa.Column("lot", sa.Float, nullable=False),
        sa.Column("ready_at", sa.Float),
        sa.Index("traces_by_id", "id", unique=True),
        sa.Index("traces_by_start", "start"),
        sa.Index("traces_by_project", "project", "start"),
        sa.Index("traces_by_readiness", "project", "ready_at"),
    )
    op.create_table(
        "trace_tags",
        sa.Column("seq", _SEQ, sa.ForeignKey("traces.seq", ondelete="CASCADE"), primary_key=True),
        sa.Column("tag", sa.Text, primary_key=True),
        sa.Index("traces_by_tag", "tag", "seq"),
    )
    op.create_table(
        "trace_scores",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("trace_id", sa.Text, nullable=False),
        sa.Column("span_id", sa.Text),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.Float),
        sa.Column("received_at", sa.Float, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("scores_by_trace", "trace_id"),
        sa.Index("scores_by_value", "name", "value", "trace_id"),
    )
    op.create_table(
        "rules",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("seen_until", sa.Float, nullable=False),
        sa.Column("seen_seq", _SEQ, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "rule_claims",
        sa.Column("seq", _SEQ, sa.ForeignKey("traces.seq", ondelete="CASCADE"), primary_key=True),
        sa.Column("rule", sa.Text, sa.ForeignKey("rules.name", ondelete="CASCADE"), primary_key=True),
        sa.Column("done", sa.Boolean, nullable=False),
        sa.Index("claims_by_rule", "rule", "done"),
    )
    op.create_table(
        "rule_days",
        sa.Column("rule", sa.Text, primary_key=True),
        sa.Column("day", sa.Text, primary_key=True),
        sa.Column("scored", sa.Integer, nullable=False),
        sa.Column("over_budget", sa.Integer, nullable=False),
        sa.Column("money", sa.Float, nullable=False),
    )
    op.create_table(
        "langsmith_sessions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("dataset", sa.Text),
        sa.Column("stale", sa.Boolean, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("sessions_by_name", "name", unique=True),
    )
    if op.get_bind().dialect.name == "sqlite":
        op.execute("CREATE VIRTUAL TABLE trace_text USING fts5(words, columnsize=0)")
    else:
        op.execute("CREATE TABLE trace_text (rowid BIGINT PRIMARY KEY, words TEXT NOT NULL)")
        op.execute(
            "CREATE INDEX trace_text_words ON trace_text USING gin (array_to_tsvector(string_to_array(words, ' ')))"
        )
