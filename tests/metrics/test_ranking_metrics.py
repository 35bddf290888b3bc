import random

import ir_measures
import pytest
from ir_measures import RR, P, R, Success, nDCG
from support import LiteralJudge

import chidu

ORACLES = {"mrr": RR, "hit_rate": Success @ 1000} | {
    f"{name}@{k}": measure @ k
    for name, measure in (("ndcg", nDCG), ("recall", R), ("precision", P))
    for k in (1, 3, 10)
}


def test_id_based_metrics_equal_ir_measures():
    draw, ids = random.Random(7), [f"d{n}" for n in range(12)]
    rows = [
        {
            "id": str(n),
            "question": f"q{n}",
            "context_ids": draw.choices(ids, k=draw.randint(0, 9)),  # With repeats, and sometimes empty.
            "relevant_ids": draw.sample(ids, draw.randint(1, 5)),
        }
        for n in range(200)
    ]
    qrels = {row["id"]: dict.fromkeys(row["relevant_ids"], 1) for row in rows}
    ranked = {row["id"]: {doc: -row["context_ids"].index(doc) for doc in row["context_ids"]} for row in rows}
    expected = {(it.query_id, it.measure): it.value for it in ir_measures.iter_calc(ORACLES.values(), qrels, ranked)}

    judge = LiteralJudge()
    report = chidu.evaluate(rows, metrics=list(ORACLES), judge=judge)

    assert len(report.cases) == 200
    for result in report:
        for name, measure in ORACLES.items():
            assert result.scores[name].value == pytest.approx(expected[result.trial.case.id, measure]), name
    assert not judge.asked, "ids need no judge, so none is even opened"
    assert report.metrics["mrr"].pass_rate is None


def test_ids_that_never_match_are_warned_about():
    rows = [{"question": "q", "context_ids": ["chunk-1"], "relevant_ids": ["1"]}]
    assert "'chunk-1'" in chidu.evaluate(rows, metrics=["mrr"]).notes[0]
    rows.append({"question": "r", "context_ids": ["2"], "relevant_ids": ["2"]})
    assert not chidu.evaluate(rows, metrics=["mrr"]).notes


def test_chunks_without_ids_skip_the_id_metrics_and_fall_back_to_coverage_for_hit_rate():
    row = {"question": "q", "reference": "A", "relevant_ids": ["1"], "contexts": ["x", "A"]}
    scores = chidu.evaluate([row], metrics=["mrr", "hit_rate"], judge=LiteralJudge()).cases[0].scores
    assert (scores["mrr"].status, scores["hit_rate"].value) == ("skipped", 1)


def test_chunks_known_only_by_id_are_not_an_empty_retrieval():
    row = {"question": "q", "reference": "A", "answer": "A", "relevant_ids": ["1"], "context_ids": ["2", "1"]}
    names = ["faithfulness", "context_recall", "context_precision"]
    scores = chidu.evaluate([row], metrics=names, judge=LiteralJudge()).cases[0].scores
    assert [scores[name].value for name in names] == [None, None, 0.5]


def test_uuids_are_no_miss_against_names_and_the_judge_decides():
    chunk = {"id": "9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d", "text": "It takes 15 days."}
    other = "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed"
    row = {"question": "How long?", "reference": "15 days", "response": "15 days", "contexts": [chunk]}
    rows = [row | {"id": "named", "relevant_ids": ["refunds.md"]}, row | {"id": "missed", "relevant_ids": [other]}]
    named, missed = chidu.evaluate(rows, judge=LiteralJudge(), metrics=["correctness", "hit_rate", "mrr"])
    assert (named.scores["hit_rate"].value, named.scores["mrr"].status, named.diagnosis) == (1, "skipped", "ok")
    assert (missed.scores["hit_rate"].value, missed.scores["mrr"].value, missed.diagnosis) == (0, 0, "lucky_guess")
