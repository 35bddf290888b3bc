"""What a migration does to rows that are already there."""

import contextlib

import sqlalchemy as sa

import chidu
from chidu.models.score import given_score
from chidu.models.trace import Span, TraceScore
from chidu.models.trial import Usage
from chidu.store import Store
from chidu.store.store import database_at
from chidu.store.tables import rule_days, spans, trace_scores, traces, verdicts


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


def test_older_traces_get_their_user_and_cost_and_can_be_erased_whole(engine):
    trace = {
        "project": "p",
        "name": "",
        "start": 1.78e9,
        "error": False,
        "question": "",
        "answer": "",
        "spans": 1,
        "lot": 0,
    }
    used = {"kind": "llm", "model": "gpt-4o-mini", "usage": Usage(input_tokens=1000), "start": 1.78e9}
    steps = [
        Span(trace_id="a", id="1", metadata={"user.id": "alice"}, **used),
        Span(trace_id="b", id="1", metadata={"user_id": "bob", "llm.cost.total": 2}),
        Span(trace_id="c", id="1"),
    ]
    thumbs = [
        TraceScore(id=str(it), trace_id="b", name="ok", source="feedback", score=given_score(it)) for it in (0, 1)
    ]
    cached = {"online": '{"claims":[{"text":"zanzibar"}]}', "embedding": '{"values":"AAAA"}'}
    location = "old.db" if engine == "sqlite" else None
    with contextlib.closing(database_at(location)) as database, database.migrating("7") as connection:
        connection.execute(traces.insert(), [trace | {"id": it.trace_id} for it in steps])
        connection.execute(
            spans.insert(),
            [{"trace_id": it.trace_id, "id": "1", "received_at": 1, "body": it.to_json()} for it in steps],
        )
        given = {"trace_id": "b", "name": "ok", "received_at": 1}
        connection.execute(
            trace_scores.insert(),
            [given | {"id": it.id, "value": it.score.value, "body": it.to_json()} for it in thumbs],
        )
        connection.execute(rule_days.insert(), {"rule": "r", "day": "", "scored": 1, "over_budget": 0, "money": 0})
        connection.execute(verdicts.insert(), [{"key": key, "judged_at": 1, "body": it} for key, it in cached.items()])
    assert {it.id: (it.user, it.cost) for it in chidu.search_traces(db=location).items} == {
        "a": ("alice", 0.00015),
        "b": ("bob", 2),
        "c": (None, None),
    }
    assert [chidu.search_traces(scores=[it], db=location).total for it in ("ok<1", "ok=1")] == [0, 1]
    with Store(location) as store:
        assert store.activity.periods("p", [0, 2e9])[0].costs == {("USD", "gpt-4o-mini"): 0.00015, ("USD", ""): 2}
        assert store.verdicts.look_up(list(cached)).keys() == cached.keys()
        assert chidu.delete_traces(user="alice", confirm=True, db=location).traces == 1
        assert list(store.verdicts.look_up(list(cached))) == ["embedding"]
