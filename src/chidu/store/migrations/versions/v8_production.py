"""Each trace's user and cost, feedback that counts once, erasure, and alerts."""

import itertools
import json

import sqlalchemy as sa
from alembic import op

from chidu.adapters.costs import cost_of
from chidu.adapters.traces import TraceTree
from chidu.datasets.merging import sources_of
from chidu.models.prices import Prices
from chidu.models.trace import Span
from chidu.store.ingest import cost_rows, user_and_cost
from chidu.store.thumbs import count_once

revision = "8"
down_revision = "7"

_TRACES_AT_ONCE = 200


def upgrade() -> None:
    for table, name, kind in (
        *(("traces", "user", sa.Text), ("traces", "cost", sa.Float), ("traces", "currency", sa.Text)),
        *(("linked_traces", "user_digest", sa.Text), ("linked_traces", "session_digest", sa.Text)),
        ("linked_traces", "project", sa.Text),
        *(("rules", "failing_since", sa.Float), ("verdicts", "trace_id", sa.Text)),
    ):
        op.add_column(table, sa.Column(name, kind))
    costs = _create_tables()
    _read_users_and_costs(costs)
    op.create_index("costs_over_time", "trace_costs", ["project", "model", "currency", "start", "cost"])
    op.drop_index("traces_over_time")
    figures = ["error", "input_tokens", "output_tokens", "lot", "latency", "cost"]
    op.create_index("traces_over_time", "traces", ["project", "start", *figures])
    is_low = sa.text("value < 1")
    op.create_index("low_scores", "trace_scores", ["trace_id", "value"], sqlite_where=is_low, postgresql_where=is_low)
    for name, table, columns in (
        ("traces_by_user", "traces", ["user", "start"]),
        ("traces_by_session", "traces", ["session", "project", "start"]),
        ("verdicts_by_trace", "verdicts", ["trace_id"]),
    ):
        has_a_value = sa.text(f'"{columns[0]}" IS NOT NULL')
        op.create_index(name, table, columns, sqlite_where=has_a_value, postgresql_where=has_a_value)

    _link_examples()
    repeated = "SELECT trace_id FROM trace_scores GROUP BY trace_id, name HAVING count(*) > 1"
    count_once(op.get_bind(), op.get_bind().scalars(sa.text(repeated)).all())

    # Which trace a cached verdict was for was not kept. If rules have run, it may be for any, unless a run has it.
    verdicts, findings = (
        sa.table(it, sa.column("body", sa.Text), sa.column("trace_id")) for it in ("verdicts", "findings")
    )
    op.execute(
        verdicts.update()
        .values(trace_id="")
        .where(
            sa.exists().select_from(sa.table("rule_days")),
            verdicts.c.body.contains('"claims":') | verdicts.c.body.contains('"declined":'),
            verdicts.c.body.in_(sa.except_(sa.select(verdicts.alias().c.body), sa.select(findings.c.body))),
        )
    )


def _link_examples() -> None:
    """A LangSmith example names the run that it was made from."""
    connection, links = op.get_bind(), sa.table("linked_traces", sa.column("trace_id"))
    bodies = connection.scalars(sa.text("SELECT body FROM cases WHERE body LIKE :word"), {"word": "%source_run_id%"})
    named = {it for body in bodies for it in sources_of(json.loads(body).get("metadata", {}))}
    for it in named - set(connection.scalars(sa.select(links.c.trace_id))):
        connection.execute(links.insert(), {"trace_id": it})


def _create_tables() -> sa.Table:
    op.create_table(
        "erased_traces", sa.Column("id", sa.Text, primary_key=True), sa.Column("erased_at", sa.Float, nullable=False)
    )
    op.create_table(
        "settings", sa.Column("name", sa.Text, primary_key=True), sa.Column("body", sa.Text, nullable=False)
    )
    op.create_table(
        "alerts",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("rule", sa.Text, nullable=False),
        sa.Column("opened_at", sa.Float, nullable=False),
        sa.Column("ended_at", sa.Float),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "deliveries",
        sa.Column("alert_id", sa.Text, sa.ForeignKey("alerts.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("destination", sa.Text, primary_key=True),
        sa.Column("is_ending", sa.Boolean, primary_key=True),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due_at", sa.Float),
        sa.Column("sent_at", sa.Float),
    )
    seq = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    return op.create_table(
        "trace_costs",
        sa.Column("seq", seq, sa.ForeignKey("traces.seq", ondelete="CASCADE"), primary_key=True),
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("start", sa.Float, nullable=False),
        sa.Column("currency", sa.Text),
        sa.Column("cost", sa.Float, nullable=False),
    )


def _read_users_and_costs(costs: sa.Table) -> None:
    """Both were kept in the spans' metadata. Without the user, a stored trace could not be erased for them."""
    connection, last = op.get_bind(), -1
    traces = sa.table("traces", *map(sa.column, ("seq", "id", "project", "start", "user", "cost", "currency")))
    spans = sa.table("spans", sa.column("trace_id"), sa.column("body"))
    page = sa.select(*traces.c["seq", "id", "project", "start"]).order_by(traces.c.seq).limit(_TRACES_AT_ONCE)
    while found := {it["id"]: dict(it) for it in connection.execute(page.where(traces.c.seq > last)).mappings()}:
        bodies = connection.execute(sa.select(spans).where(spans.c.trace_id.in_(found)).order_by(spans.c.trace_id))
        changes, by_model = [], []
        for trace_id, its in itertools.groupby(bodies.all(), key=lambda it: it.trace_id):
            tree, trace = TraceTree(Span.model_validate_json(it.body) for it in its), found[trace_id]
            cost = cost_of(tree, Prices())
            changes += [user_and_cost(tree, cost) | {"number": trace["seq"]}] * bool(cost or tree.user)
            by_model += cost_rows(trace, trace["seq"], cost)
        if changes:
            connection.execute(traces.update().where(traces.c.seq == sa.bindparam("number")), changes)
        if by_model:
            connection.execute(costs.insert(), by_model)
        last = max(it["seq"] for it in found.values())
