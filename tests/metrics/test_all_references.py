"""References that are all needed, as the parts of one answer."""

import pytest

import chidu
from chidu.judges.llm.prompting import Prompts

CASE = chidu.Case(id="c", question="Which days is the shop closed?", references=("Monday", "Thursday"))
METRICS = "correctness,contains,context_recall"


class Literal(chidu.Judge):
    def grading(self, request):
        return {"correct": any(it in request.answer for it in request.references)}


def values(answer, match, judge="rules", metrics=METRICS):
    case = CASE.model_copy(update={"reference_match": match})
    contexts = ["The shop is closed on Monday."]
    report = chidu.evaluate([case], lambda question: (answer, contexts), judge=judge, metrics=metrics)
    return [it.value for it in report.cases[0].scores.values()]


def test_half_of_the_parts_is_wrong():
    assert values("It is closed on Monday.", "any") == [1, 1, 1]
    assert values("It is closed on Monday.", "all") == [0, 0, 0.5]
    assert values("It is closed on Thursday and on Monday.", "all") == [1, 1, 0.5]


@pytest.mark.parametrize(("answer", "value"), [("Monday", 0), ("Monday, Thursday", 1)])
def test_a_judge_of_the_users_own_is_asked_about_each_part(answer, value):
    assert values(answer, "all", Literal(), "correctness") == [value]


@pytest.mark.parametrize(
    ("answer", "value"), [("Mon and Thursday.", 1), ("Monday and Thu.", 1), ("Monday, or Mon.", 0), ("Thu.", 0)]
)
def test_each_part_may_come_in_any_of_its_wordings(answer, value):
    row = {"question": CASE.question, "answer": [["Monday", "Mon"], ["Thursday", "Thu"]]}
    contexts = ["The shop is closed on Mon and on Thu."]
    report = chidu.evaluate([row], lambda question: (answer, contexts), judge="rules", metrics=METRICS)
    assert [it.value for it in report.cases[0].scores.values()] == [value, value, 1]


def test_an_llm_is_told_that_every_part_is_needed():
    request = chidu.GradingRequest(question=CASE.question, answer="Monday", references=CASE.references)
    prompts = [str(Prompts(None).of(request.model_copy(update={"needs_all": it}))) for it in (False, True)]
    assert ["required part" in it for it in prompts] == [False, True]


@pytest.mark.parametrize(("answer", "value"), [("D", 0), ("A, D", 1)])
def test_a_part_that_is_the_letter_a_is_no_article(answer, value):
    rows = [{"question": "Which options apply?", "reference": ["A", "D"], "response": answer}]
    report = chidu.evaluate(rows, judge="rules", metrics="correctness,exact_match", reference_match="all")
    assert [it.value for it in report.cases[0].scores.values()] == [value, value]
