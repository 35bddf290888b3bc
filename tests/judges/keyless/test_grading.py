import asyncio

import pytest

from chidu.judges.keyless import rules
from chidu.models.score import SURE_ENOUGH
from chidu.models.verdict import GradingRequest
from chidu.text.wording import wording


def grade(judge, question, answer, *references):
    return asyncio.run(judge.grading(GradingRequest(question=question, answer=answer, references=references)))


@pytest.mark.parametrize("with_reference", [True, False])
@pytest.mark.parametrize(
    ("question", "reference", "answer", "level"),
    [
        ("保修多久？", "一年", "我们的产品质量很好、深受好评", "none"),
        ("这款产品保修多久？", "一年", "我们的产品质量很好，深受好评。", "none"),
        ("保修多久？", "一年", "我们公司成立于2010年", "none"),
        ("怎么退货？", "在订单页申请", "今天天气很不错", "none"),
        ("How long is the warranty?", "1 year", "Our products are high quality and well reviewed.", "none"),
        ("How do I reset my password?", "Use the link", "Our cafeteria serves great noodles.", "none"),
        ("保修多久？", "一年", "我们的保修政策非常完善", "partial"),
        ("How long is the warranty?", "1 year", "Our warranty is excellent.", "partial"),
        ("保修多久？", "一年", "5 天", "full"),
        ("保修多久？", "一年", "终身", "full"),
        ("谁是创始人？", "王芳", "李明", "full"),
        ("Who founded the firm?", "Maria Lopez", "John Carter", "full"),
        ("怎么退货？", "在订单页申请", "请拨打客服热线办理", "full"),
        ("为什么机器不启动？", "门没关好", "可能是电池没电了", "full"),
    ],
)
def test_relevance(local, question, reference, answer, level, with_reference):
    assert grade(local, question, answer, *[reference] * with_reference).relevance == level


@pytest.mark.parametrize("refusal", ["抱歉，资料中没有相关信息。", "这个我答不上来，建议咨询门店。"])
def test_a_refusal_is_declined_and_wrong(judge, refusal):
    found = grade(judge, "保修多久？", refusal, "一年")
    assert (found.declined, found.correct) == (True, False)


def test_an_empty_answer_is_wrong_but_no_refusal(rules):
    found = grade(rules, "How long?", "", "a year")
    assert (found.declined, found.correct) == (False, False)


def test_any_reference_may_match_and_none_leaves_it_open(rules):
    assert grade(rules, "", "NYC", "New York", "NYC").correct is True
    assert grade(rules, "", "NYC").correct is None


def test_reasons_name_the_difference_in_the_language_of_the_question(judge):
    assert grade(judge, "退货期限？", "5 天", "15 天").reason == "回答是“5 天”，而参考答案是“15 天”。"
    assert (
        grade(judge, "How long?", "5 days", "15 days").reason == "It says “5 days” where the reference says “15 days”."
    )
    assert "禁止" in grade(judge, "退货政策？", "7天内禁止退货", "7天内可以退货").reason


@pytest.mark.parametrize(
    ("question", "reference", "answer", "correct"),
    [
        ("When did it open?", "March 5, 2015", "It opened in 2015.", True),
        ("On what date did it open?", "March 5, 2015", "It opened in 2015.", False),
        ("When did it open?", "March 5, 2015", "It opened in 2016.", False),
        ("How many days?", "30 days", "It used to be 30 days, but now it is 14 days.", False),
        ("How many days was it formerly?", "30 days", "It was formerly 30 days, and is now 14 days.", True),
        ("When was it hosted?", "1994", "It was hosted in 1994⁶.", True),
        ("判断：鲸是鱼类。", "错", "×", True),
    ],
)
def test_what_was_asked_decides_how_exact_and_how_current_an_answer_must_be(
    local, question, reference, answer, correct
):
    assert grade(local, question, answer, reference).correct is correct


@pytest.mark.parametrize(
    ("question", "reference", "same", "other", "named"),
    [
        (
            "How long is the trial?",
            "14 days from activation",
            "Two weeks from activation.",
            "14 days from signup.",
            "signup",
        ),
        ("多久能开发票？", "付款后30天内", "付款之后30天内可以开票。", "发货后30天内可以开票。", "发货"),
    ],
)
def test_a_period_that_counts_from_another_event_is_wrong(local, rules, question, reference, same, other, named):
    plain, wrong = grade(local, question, same, reference), grade(local, question, other, reference)
    assert plain.correct and plain.confidence > SURE_ENOUGH
    assert not wrong.correct and named in wrong.reason
    assert grade(rules, question, other, reference).confidence < SURE_ENOUGH


def test_a_title_that_looks_like_a_courtesy_is_still_graded(judge):
    assert grade(judge, "Which film won?", "Happy Feet!", "The film Happy Feet").correct


def test_a_courtesy_is_on_topic_only_in_reply_to_one(judge):
    assert (
        grade(judge, "好的，谢谢", "不客气！").relevance
        == grade(judge, "Thanks!", "You're welcome.").relevance
        == "full"
    )
    assert grade(judge, "谢谢，保修多久？", "不客气！").relevance == grade(judge, "Thanks!", "").relevance == "none"


@pytest.mark.parametrize(
    ("reference", "answer", "passes"),
    [
        ("2FA", "Not 2FA.", False),
        ("2FA", "Do not use 2FA.", False),
        ("30天", "不是30天。", False),
        ("30 days", "It isn't 30 days.", False),
        ("2FA", "Use 2FA, not a password.", True),
        ("30 days", "You cannot return it after 30 days.", True),
    ],
)
def test_a_figure_that_is_only_denied_is_not_given(reference, answer, passes):
    assert (rules.correctness(wording(answer), wording(reference), wording("Which one?")).log_odds > 0) is passes
