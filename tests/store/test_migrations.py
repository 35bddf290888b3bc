"""What a migration does to rows that are already there."""

import contextlib

import sqlalchemy as sa

from chidu.models.score import given_score
from chidu.models.trace import TraceScore
from chidu.store import Store
from chidu.store.store import database_at
from chidu.store.tables import trace_scores, traces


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


def test_feedback_on_an_experiment_is_taken_to_be_its_evaluators(engine):
    trace = {"project": "p", "name": "", "start": 1, "error": False, "question": "", "answer": "", "spans": 1, "lot": 0}
    scores = [TraceScore(id=it, trace_id=it, name="ok", source="feedback", score=given_score(1)) for it in "ab"]
    rows = [{"id": it.id, "trace_id": it.id, "name": "ok", "received_at": 1, "body": it.to_json()} for it in scores]
    location = "old.db" if engine == "sqlite" else None
    with contextlib.closing(database_at(location)) as database, database.migrating("5") as connection:
        connection.execute(
            traces.insert(), [trace | {"id": "a", "example_id": "e"}, trace | {"id": "b", "example_id": None}]
        )
        connection.execute(trace_scores.insert(), rows)
    with Store(location) as store:
        assert [[it.id for it in store.feedback.search({"source": [it]})] for it in ("model", "api")] == [["a"], ["b"]]
        assert (store.traces.scores_of("a"), store.feedback.of_project_itself("p")) == (scores[:1], [])
