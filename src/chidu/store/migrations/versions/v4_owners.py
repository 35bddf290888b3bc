"""Whose each key is, and feedback told apart from the metrics of the same name."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("owner", sa.Text))
    names = op.create_table("metric_names", sa.Column("name", sa.Text, primary_key=True))
    scores = sa.table("trace_scores", sa.column("name", sa.Text), sa.column("body", sa.Text))
    # Inside a JSON string these quotes would be escaped, and the label comes after the score.
    is_feedback = scores.c.body.contains('"source":"feedback","score":{')
    op.execute(names.insert().from_select(["name"], sa.select(scores.c.name).where(~is_feedback).distinct()))
    online = ("faithfulness", "answer_relevancy", "answer_rate")
    clashes = scores.c.name.in_(sa.select(names.c.name)) | scores.c.name.in_(online)
    op.execute(scores.update().where(is_feedback, clashes).values(name=scores.c.name + " (feedback)"))
