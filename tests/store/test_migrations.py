"""What a migration does to rows that are already there."""

import contextlib

import sqlalchemy as sa

from chidu.models.score import given_score
from chidu.models.trace import TraceScore
from chidu.store import Store
from chidu.store.store import database_at
from chidu.store.tables import trace_scores


def test_feedback_under_a_metrics_name_is_set_apart_and_keeps_its_body(engine):
    sent = [("tone", "metric"), ("tone", "feedback"), ("faithfulness", "feedback"), ("stars", "feedback")]
    scores = [
        TraceScore(
            id=str(n), trace_id="t", name=name, source=source, score=given_score(1, '"source":"feedback","score":{')
        )
        for n, (name, source) in enumerate(sent)
    ]
    rows = [
        {"id": it.id, "trace_id": "t", "name": it.name, "received_at": int(it.id), "body": it.to_json()}
        for it in scores
    ]
    location = "old.db" if engine == "sqlite" else None
    with contextlib.closing(database_at(location)) as database, database.migrating("3") as connection:
        connection.execute(trace_scores.insert(), rows)
    with Store(location) as store, store.database.reading() as connection:
        names = list(connection.scalars(sa.select(trace_scores.c.name).order_by(trace_scores.c.id)))
        assert names == ["tone", "tone (feedback)", "faithfulness (feedback)", "stars"]
        assert store.traces.scores_of("t") == scores
