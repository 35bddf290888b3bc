"""A user's own judge, written with public names only."""

import time

import pytest
from support import answered_cases, chidu_json, write, write_rows

import chidu

ROWS = answered_cases(3)


class Contains(chidu.Judge):
    def __init__(self, strict=True):
        self.strict, self.calls = strict, []

    def grading(self, request):
        self.calls.append(time.monotonic())
        return {"correct": not self.strict or request.references[0] in request.answer}


def test_one_sync_method_gives_the_metrics_that_it_can_and_is_cached():
    first = chidu.evaluate(ROWS, judge=Contains())
    assert list(first.metrics) == ["correctness", "answer_relevancy", "answer_rate"]
    assert (first.metrics["correctness"].mean, chidu.evaluate(ROWS, judge=Contains()).cost.reused) == (2 / 3, 3)
    with pytest.raises(chidu.ChiduError, match=r"faithfulness needs .* a grounding method, and Contains"):
        chidu.evaluate(ROWS, judge=Contains(), metrics=["faithfulness"])


def test_other_settings_or_other_code_are_another_judge_unless_it_has_a_version():
    source = "import chidu\nclass Mine(chidu.Judge):\n    %s\n    def grading(self, request): return {'correct': %s}\n"

    def mean(version, correct):
        judge = write("mine.py", source % (version, correct)) + ":Mine"
        return chidu_json("run", write_rows("a.jsonl", ROWS), "--judge", judge)["metrics"]["correctness"]["mean"]

    means = [chidu.evaluate(ROWS, judge=Contains(strict)).metrics["correctness"].mean for strict in (True, False)]
    assert means == [2 / 3, 1]
    assert [mean("pass", True), mean("pass", False)] == [1, 0]
    assert [mean("version = '1'", True), mean("version = '1'", False), mean("version = '2'", False)] == [1, 1, 0]


@pytest.mark.parametrize(
    ("metric", "kind", "reply", "cause"),
    [
        ("correctness", "grading", True, "valid dictionary"),
        ("correctness", "grading", {"correct": None}, "true or false"),
        ("context_recall", "coverage", {"statements": []}, "at least 1"),
        ("faithfulness", "grounding", {"claims": [{"text": "a", "verdict": "supported", "chunk": 0}]}, "from 1 to 2"),
        (chidu.rubric("tone", "Polite?"), "rubric", {"choice": "maybe"}, "not one of the choices"),
    ],
)
def test_an_unusable_verdict_fails_its_score(metric, kind, reply, cause):
    judge = type("Odd", (chidu.Judge,), {kind: lambda self, request: reply})()
    (result,) = chidu.evaluate(ROWS[:1], judge=judge, metrics=[metric])
    assert [(it.status, cause in it.reason) for it in result.scores.values()] == [("failed", True)]


def test_rate_limits_apply_to_it():
    chidu.evaluate(ROWS, judge=(judge := Contains()), requests_per_minute=600)
    assert max(judge.calls) - min(judge.calls) > 0.1


def test_a_budget_applies_to_it_and_the_run_resumes():
    class Paid(Contains):
        version = "1"

        @property
        def spend(self):
            return chidu.Spend(requests=len(self.calls), money=len(self.calls), currency="USD")

        def estimate(self, request):
            return chidu.Spend(requests=1, money=1, currency="USD")

    assert chidu.estimate(ROWS, judge=Paid()).cost.money == 3
    with pytest.raises(chidu.ChiduError, match=r"2 of 2\.5 USD"):
        chidu.evaluate(ROWS, judge=Paid(), budget=2.5, name="paid")
    assert chidu.evaluate(ROWS, judge=Paid(), budget=3, name="paid").cost.money == 3
