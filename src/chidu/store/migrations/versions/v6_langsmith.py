"""What LangSmith's SDKs say about datasets and feedback, and the runs that they send by OpenTelemetry."""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"


def upgrade() -> None:
    op.create_table(
        "langsmith_datasets", sa.Column("name", sa.Text, primary_key=True), sa.Column("body", sa.Text, nullable=False)
    )
    feedback = op.create_table(
        "langsmith_feedback",
        sa.Column("id", sa.Text, sa.ForeignKey("trace_scores.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("run_id", sa.Text),
        sa.Column("run_start", sa.BigInteger),
        sa.Column("project", sa.Text),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_index("feedback_by_run", "langsmith_feedback", ["run_id"])
    op.create_index("feedback_by_run_start", "langsmith_feedback", ["run_start"])
    seq = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "langsmith_otel_runs",
        sa.Column("seq", seq, sa.ForeignKey("traces.seq", ondelete="CASCADE"), primary_key=True),
        sa.Column("span_id", sa.Text, primary_key=True),
        sa.Column("start", sa.BigInteger, nullable=False),
        sa.Column("id_lead", sa.Integer, nullable=False),
        sa.Column("is_root", sa.Boolean, nullable=False),
        sa.Column("evaluated_run_id", sa.Text),
        sa.Column("evaluated_example_id", sa.Text),
    )
    op.create_index("otel_runs_by_span", "langsmith_otel_runs", ["span_id"])
    op.create_index("otel_runs_by_start", "langsmith_otel_runs", ["start"])
    op.create_index("otel_runs_by_evaluated_run", "langsmith_otel_runs", ["evaluated_run_id"])

    # The source of feedback was not kept. On an experiment's runs, it is taken to be the evaluators.
    scores = sa.table("trace_scores", *(sa.column(it, sa.Text) for it in ("id", "trace_id", "span_id", "body")))
    traces = sa.table("traces", sa.column("id"), sa.column("example_id"))
    evaluated = sa.select(scores.c.id, scores.c.span_id, sa.literal("model"), sa.literal('{"source":"model"}')).where(
        scores.c.trace_id.in_(sa.select(traces.c.id).where(traces.c.example_id.is_not(None))),
        scores.c.body.contains('"source":"feedback"'),
    )
    op.execute(feedback.insert().from_select(["id", "run_id", "source", "body"], evaluated))
