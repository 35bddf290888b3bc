import pytest

import chidu

TONE = {"warm": 1, "curt": 0.5, "rude": 0}
CASES = [
    {"id": word, "question": "Hello?", "response": f"A {word} reply.", "contexts": ["CONTEXT"]} for word in TONE
] + [{"id": "silent", "question": "Hello?", "response": ""}]


def test_the_label_becomes_its_number(stand_in):
    report = chidu.evaluate(CASES, judge=stand_in.judge(), metrics=[chidu.rubric("tone", "Is it {kind}?", TONE)])
    scores = [result.scores["tone"] for result in report]
    assert [(it.value, it.passed) for it in scores] == [(1, True), (0.5, False), (0, False), (None, None)]
    assert scores[1].reason.startswith("[curt]")
    body = stand_in.log[0]["body"]
    assert body["response_format"]["json_schema"]["schema"]["properties"]["choice"]["enum"] == list(TONE)
    assert "Is it {kind}?" in body["messages"][1]["content"]


def test_new_values_reuse_the_verdicts_and_new_criteria_do_not(stand_in):
    def requests(*rubric, **options):
        metrics = [chidu.rubric("tone", *rubric, **options)]
        return chidu.evaluate(CASES, judge=stand_in.judge(), metrics=metrics).cost.requests

    assert [requests("Kind?", TONE), requests("Kind?", TONE | {"curt": 0}), requests("Gentle?", TONE)] == [3, 0, 3]
    assert "CONTEXT" in str(stand_in.log[-1])
    assert requests("Kind?", TONE, sees=["question"]) == 3
    assert "CONTEXT" not in str(stand_in.log[-1])


def test_an_unknown_label_fails_that_metric_alone(stand_in):
    stand_in.set(faults={"misspelt": 1}, only="Criteria:")
    metrics = ["answer_rate", chidu.rubric("tone", "Kind?", TONE)]
    (result,) = chidu.evaluate(CASES[:1], judge=stand_in.judge(), metrics=metrics)
    assert (result.scores["tone"].kind, result.scores["answer_rate"].value) == ("bad_reply", 1)
    assert result.diagnosis != "unknown"


def test_a_keyless_judge_is_refused_before_the_app_is_called():
    with pytest.raises(chidu.ChiduError, match="needs an LLM"):
        chidu.evaluate(CASES, pytest.fail, judge="rules", metrics=[chidu.rubric("tone", "Kind?")])


@pytest.mark.parametrize(
    ("criteria", "choices", "message"),
    [
        (" ", TONE, "needs criteria"),
        ("Kind?", ["good", "bad"], "map each label"),
        ("Kind?", {"good": 5, "bad": 1}, "from 0 to 1"),
        ("Kind?", {"Good": 1, "good ": 0}, "distinct"),
        ("Kind?", {"good": float("nan"), "bad": 0}, "bad choices"),
    ],
)
def test_a_bad_rubric_is_explained(criteria, choices, message):
    with pytest.raises(chidu.ChiduError, match=message):
        chidu.rubric("tone", criteria, choices)
