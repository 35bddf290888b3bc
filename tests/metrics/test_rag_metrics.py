import pytest
from support import LiteralJudge

import chidu
from chidu.models.verdict import Coverage, Statement

SEVEN = [
    "correctness",
    "faithfulness",
    "answer_relevancy",
    "answer_rate",
    "context_recall",
    "context_precision",
    "hit_rate",
]
SKIP = None
REFUSAL = "I don't know."


def judged(target=None, judge=None, metrics=SEVEN, **row):
    row = {"question": "Which?", "reference": "A"} | row
    return chidu.evaluate([row], target, metrics=metrics, judge=judge or LiteralJudge()).cases[0]


def crash(question):
    raise RuntimeError("boom")


@pytest.mark.parametrize(
    ("row", "values", "diagnosis"),
    [
        ({"answer": "A", "contexts": ["A"]}, [1, 1, 1, 1, 1, 1, 1], "ok"),
        ({"answer": "A; Z", "contexts": ["A"]}, [1, 0.5, 1, 1, 1, 1, 1], "hallucination"),
        ({"answer": "A", "contexts": ["x"]}, [1, 0, 1, 1, 0, 0, 0], "lucky_guess"),
        ({"answer": "B", "contexts": ["B"]}, [0, 1, 1, 1, 0, 0, 0], "retrieval_miss"),
        ({"answer": "B", "contexts": ["B"], "reference": "B; C"}, [0, 1, 1, 1, 0.5, 1, 1], "retrieval_miss"),
        ({"answer": "B", "contexts": ["A", "B"]}, [0, 1, 1, 1, 1, 1, 1], "generation_error"),
        ({"answer": "B", "contexts": ["B", "A"]}, [0, 1, 1, 1, 1, 0.5, 1], "generation_error"),
        ({"answer": "B", "contexts": ["B", "x", "A"]}, [0, 1, 1, 1, 1, 1 / 3, 1], "poor_ranking"),
        ({"answer": "A", "contexts": ["A", "x", "A"]}, [1, 1, 1, 1, 1, 5 / 6, 1], "ok"),
        ({"answer": "weather", "contexts": ["A"]}, [0, 0, 0, 1, 1, 1, 1], "off_topic"),
        ({"answer": "A weather", "contexts": ["A weather"]}, [1, 1, 1, 1, 1, 1, 1], "ok"),
        ({"answer": "roughly B"}, [0, SKIP, 0.5, 1, SKIP, SKIP, SKIP], "wrong_answer"),
        ({"answer": REFUSAL, "contexts": ["A"]}, [0, SKIP, SKIP, 0, 1, 1, 1], "needless_refusal"),
        ({"answer": REFUSAL, "contexts": []}, [0, SKIP, SKIP, 0, 0, 0, 0], "retrieval_miss"),
        ({"answer": REFUSAL}, [0, SKIP, SKIP, 0, SKIP, SKIP, SKIP], "declined"),
        ({"answer": " ", "contexts": ["A"]}, [0, SKIP, SKIP, 0, 1, 1, 1], "needless_refusal"),
        ({"answer": REFUSAL, "contexts": ["x"], "answerable": False}, [1, *[SKIP] * 6], "ok"),
        ({"answer": "", "contexts": ["x"], "answerable": False}, [0, *[SKIP] * 6], "should_decline"),
        ({"answer": "A", "contexts": ["x"], "answerable": False}, [0, 0, 1, *[SKIP] * 4], "should_decline"),
        ({"answer": "B", "contexts": ["B"], "reference": ""}, [SKIP, 1, 1, 1, SKIP, SKIP, SKIP], "not_assessed"),
        ({"answer": "B", "contexts": ["x"], "reference": ""}, [SKIP, 0, 1, 1, SKIP, SKIP, SKIP], "hallucination"),
        ({"answer": "B", "reference": ["A", "B"]}, [1, SKIP, 1, 1, SKIP, SKIP, SKIP], "ok"),
        ({"answer": "B", "contexts": ["B"], "question": "", "reference": ""}, [SKIP, 1, *[SKIP] * 5], "not_assessed"),
        ({"target": crash}, [0, SKIP, SKIP, 0, SKIP, SKIP, SKIP], "app_error"),
        ({"target": crash, "reference": ""}, [SKIP, SKIP, SKIP, 0, SKIP, SKIP, SKIP], "app_error"),
    ],
)
def test_values_and_diagnosis(row, values, diagnosis):
    result = judged(**row)
    assert [result.scores[name].value for name in SEVEN] == values
    assert all(score.status != "failed" and score.reason for score in result.scores.values())
    assert result.diagnosis == diagnosis


def test_seven_metrics_cost_three_inquiries_and_one_costs_one():
    judged(judge=(all_seven := LiteralJudge()), answer="B", contexts=["A"])
    judged(judge=(one := LiteralJudge()), answer="C", contexts=["A"], metrics=["correctness"])
    assert all_seven.asked == {"open": 1, "grounding": 1, "coverage": 1, "grading": 1}
    assert one.asked == {"open": 1, "grading": 1}


@pytest.mark.parametrize("contexts", [[], [""]])
def test_an_empty_retrieval_scores_zero_without_the_judge(contexts):
    judge, metrics = LiteralJudge(), ["faithfulness", "context_recall"]
    result = judged(judge=judge, metrics=metrics, answer="Refunds take 90 days.", contexts=contexts)
    assert [score.value for score in result.scores.values()] == [0, 0]
    assert set(judge.asked) == {"open"}


@pytest.mark.parametrize(("answerable", "correctness"), [(True, 0), (False, 1)])
def test_a_chinese_refusal_under_the_rules_judge(answerable, correctness):
    row = {"question": "退货期限是多久？", "reference": "15 天", "contexts": ["签收后 15 天内可退货。"]}
    scores = judged(judge="rules", answer="抱歉，资料中没有相关信息。", answerable=answerable, **row).scores
    assert (scores["correctness"].value, scores["faithfulness"].status) == (correctness, "skipped")
    assert "拒" in scores["correctness"].reason


def test_a_judge_failure_stays_out_of_the_mean_and_is_counted():
    rows = [{"question": f"q{n}", "reference": "A", "answer": "A"} for n in range(10)]
    report = chidu.evaluate(rows, judge=LiteralJudge(fails_on=lambda kind, request: request.question != "q0"))
    summary = report.metrics["correctness"]
    assert (summary.mean, summary.scored, summary.failed, report.finished) == (1, 1, 9, False)
    assert report.diagnoses == {"unknown": 9, "ok": 1}
    assert report.cases[1].scores["correctness"].raw == "Sorry!"
    assert "1 scored, 9 failed" in repr(report)


def test_a_judge_that_crashes_fails_its_scores_only():
    result = judged(
        judge=LiteralJudge(fails_on=lambda kind, _: kind == "coverage" and 1 / 0), answer="A", contexts=["A"]
    )
    assert (result.scores["correctness"].value, result.scores["context_recall"].kind) == (1, "judge_crash")


def test_the_cases_own_contexts_feed_only_faithfulness_when_the_app_reports_none():
    report = chidu.evaluate(
        [{"question": "q", "reference": "A", "contexts": ["A"]}], lambda q: "A", judge=LiteralJudge()
    )
    scores = report.cases[0].scores
    assert (scores["faithfulness"].value, scores["context_recall"].status) == (1, "skipped")
    assert any("expected evidence" in note for note in report.notes)


def test_ids_outrank_coverage_in_the_diagnosis():
    row = {"answer": "B", "contexts": ["A elsewhere"], "context_ids": ["7"]}
    assert judged(relevant_ids=["1"], **row).diagnosis == "retrieval_miss"
    assert judged(relevant_ids=["1", "7"], **row).diagnosis == "generation_error"
    assert judged(relevant_ids=["1", "7"], metrics=["correctness"], **row).diagnosis == "retrieval_miss"


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"question": "q", "answer": "A"}, ["answer_relevancy", "answer_rate"]),
        ({"answer": "A", "contexts": ["A"]}, ["faithfulness"]),
        ({"question": "q", "answer": "A", "reference": "A", "contexts": ["A"]}, SEVEN),
        ({"question": "q", "context_ids": ["1"], "relevant_ids": ["1"]}, ["context_precision", "hit_rate", "mrr"]),
    ],
)
def test_default_metrics_are_those_the_data_allows(row, expected):
    assert list(chidu.evaluate([row], judge=LiteralJudge()).metrics) == expected


def test_pass_marks_can_be_changed():
    rows = [{"question": "q", "answer": "A; Z", "contexts": ["A"]}]
    assert chidu.evaluate(rows, judge=LiteralJudge()).metrics["faithfulness"].pass_rate == 0
    relaxed = chidu.evaluate(rows, judge=LiteralJudge(), pass_marks={"faithfulness": 0.5})
    assert relaxed.metrics["faithfulness"].pass_rate == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["faithfullness"]}, "Did you mean faithfulness"),
        ({"metrics": ["ndcg@0"]}, "no metric 'ndcg@0'"),
        ({"metrics": []}, "No metric was named"),
        ({"pass_marks": {"correctness": 80}}, "from 0 to 1"),
        ({"pass_marks": {"mrr": 0.5}}, "not among the metrics"),
    ],
)
def test_bad_choices_are_refused(options, message):
    with pytest.raises(chidu.ChiduError, match=message):
        chidu.evaluate([{"question": "q", "answer": "A", "reference": "A"}], **options)


def test_a_right_answer_that_the_chunks_back_is_no_lucky_guess_where_a_keyless_judge_misses_the_reference():
    class MissesTheReference(LiteralJudge):
        async def coverage(self, request):
            return Coverage(statements=[Statement(text="A", confidence=0.8)])

    assert judged(judge=MissesTheReference(), answer="A", contexts=["A"]).diagnosis == "failed_metric"
    assert judged(judge=MissesTheReference(), answer="A; Z", contexts=["A"]).diagnosis == "lucky_guess"
