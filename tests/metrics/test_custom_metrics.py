import numpy as np
import pytest

import chidu

ROWS = [{"question": "q1", "answer": "short"}, {"question": "q2", "answer": "a much longer answer"}]


def test_a_plain_function_is_a_metric():
    def concise(trial):
        return len(trial.answer) < 10

    async def share_of_vowels(trial):
        return sum(letter in "aeiou" for letter in trial.answer) / len(trial.answer), "counted"

    report = chidu.evaluate(ROWS, metrics=[concise, share_of_vowels])
    assert (report.metrics["concise"].mean, report.metrics["concise"].pass_rate) == (0.5, 0.5)
    assert report.cases[0].scores["share_of_vowels"] == chidu.Score.scored(0.2, "counted")


@pytest.mark.parametrize(
    ("returned", "status", "value"),
    [
        (np.float32(0.5), "scored", 0.5),
        (np.True_, "scored", 1),
        (chidu.Score.scored(0.25, "mine"), "scored", 0.25),
        (None, "skipped", None),
        (float("nan"), "failed", None),
        (7, "failed", None),
        (chidu.Score.scored(7), "failed", None),
        ("yes", "failed", None),
    ],
)
def test_what_a_metric_may_return(returned, status, value):
    def mine(trial):
        return returned

    score = chidu.evaluate(ROWS[:1], metrics=[mine]).cases[0].scores["mine"]
    assert (score.status, score.value) == (status, value)


def test_a_metric_that_raises_fails_alone_with_its_traceback():
    def fragile(trial):
        return 1 / (len(trial.answer) - 5)

    first, second = (result.scores["fragile"] for result in chidu.evaluate(ROWS, metrics=[fragile]))
    assert (first.kind, second.status) == ("metric_error", "scored")
    assert "in fragile" in first.raw


def test_unusable_functions_are_refused():
    def needs_two(answer, reference): ...

    for metric, message in [(needs_two, "one argument"), (lambda trial: 1, "def")]:
        with pytest.raises(chidu.ChiduError, match=message):
            chidu.evaluate(ROWS, metrics=[metric])


def test_a_function_may_take_a_built_in_name_but_is_never_taken_for_that_metric():
    def correctness(trial):
        return True

    rows = [{"question": "Why?", "reference": "a", "response": "b"}]
    own = chidu.evaluate(rows, metrics=[correctness], judge="rules")
    assert chidu.rescore(own).metrics["correctness"].mean == own.metrics["correctness"].mean == 1
    with pytest.raises(chidu.ChiduError, match="cannot be compared"):
        chidu.compare(own, chidu.evaluate(rows, metrics=["correctness"], judge="rules"))
    with pytest.raises(chidu.ChiduError, match="Two different metrics"):
        chidu.evaluate(rows, metrics=[correctness, "correctness"], judge="rules")


def test_a_function_with_a_built_in_name_is_diagnosed_and_compared_as_the_users_own():
    def tool_recall(trial):
        return trial.answer == "good"

    def mrr(trial):
        return trial.answer == "good"

    def run(answer, relevant, metric):
        rows = [{"id": "1", "question": "Why?", "response": answer, "relevant_ids": [relevant]}]
        return chidu.evaluate(rows, metrics=[metric], judge="rules")

    assert [it.diagnosis for it in run("bad", "a", tool_recall)] == ["failed_metric"]
    assert chidu.compare(run("good", "a", mrr), run("bad", "b", mrr)).metrics["mrr"].regressed == ["1"]


def test_a_version_stands_in_for_the_source():
    def run(version, limit):
        @chidu.metric(version=version, pass_mark=0.5)
        def brevity(trial):
            return min(limit / len(trial.answer), 1)

        return chidu.evaluate([{"question": "Why?", "response": "abcd"}], metrics=[brevity])

    first = run(1, 1)
    assert first.metrics["brevity"].pass_rate == 0
    assert chidu.compare(first, run(1, 3)).metrics["brevity"].delta == 0.5
    with pytest.raises(chidu.ChiduError, match="version"):
        chidu.compare(first, run(2, 1))
