"""Accounts, who made each edit and label, and what lets pages open quickly."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("dataset_versions", sa.Column("author", sa.Text))
    op.add_column("labels", sa.Column("author", sa.Text))
    op.add_column("labels", sa.Column("hand_picked", sa.Boolean))
    op.create_index(
        "traces_over_time", "traces", ["project", "start", "error", "input_tokens", "output_tokens", "lot", "latency"]
    )
    op.drop_index("traces_by_project", "traces")
    op.create_table(
        "outlines",
        sa.Column("experiment_id", sa.Text, sa.ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("stamp", sa.Text, nullable=False),
        sa.Column("summary", sa.LargeBinary, nullable=False),
        sa.Column("rows", sa.LargeBinary, nullable=False),
        sa.Column("texts", sa.LargeBinary, nullable=False),
    )
    for name, secret in (("users", "password_hash"), ("api_keys", "key_hash")):
        op.create_table(
            name,
            sa.Column("name", sa.Text, primary_key=True),
            sa.Column("role", sa.Text, nullable=False),
            sa.Column(secret, sa.Text, nullable=False),
            sa.Column("created_at", sa.Float, nullable=False),
        )
    op.create_table(
        "logins",
        sa.Column("token_hash", sa.Text, primary_key=True),
        sa.Column("user_name", sa.Text, sa.ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
        sa.Column("expires_at", sa.Float, nullable=False),
    )
    op.create_table(
        "login_attempts",
        sa.Column("counter", sa.Text, primary_key=True),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("expires_at", sa.Float, nullable=False),
    )
