"""Answers as support bots give them."""

import asyncio

import pytest

import chidu
from chidu.models.score import SURE_ENOUGH
from chidu.models.verdict import CoverageRequest, GradingRequest, GroundingRequest

RETURNS = ("退货有什么要求？", "签收后15天内可以退货。退货运费由买家承担。", "签收后15天内可以退货")
RETURNS_EN = (
    "What are the return rules?",
    "Returns are accepted within 15 days. The buyer pays the postage.",
    "Returns are accepted within 15 days",
)


def findings(judge, question, context, reference, answer):
    async def both():
        return await asyncio.gather(
            judge.grounding(GroundingRequest(question=question, contexts=[context], answer=answer)),
            judge.grading(GradingRequest(question=question, references=[reference], answer=answer)),
        )

    return asyncio.run(both())


def is_faithful(grounding):
    return {claim.verdict for claim in grounding.claims} == {"supported"}


@pytest.mark.parametrize("days", ["15", "30"])
@pytest.mark.parametrize(
    ("case", "manner"),
    [
        (RETURNS, "非常抱歉给您带来不好的体验！{}。{}。"),
        (RETURNS, "不好意思哦，{}[1]。{}【2】。还有其他问题吗？😊"),
        (RETURNS, "### 核心结论\n{}。\n\n### 补充说明\n{}。"),
        (RETURNS, "一、核心结论\n{}。\n\n二、补充说明\n{}。"),
        (RETURNS, "**一、核心结论**\n- **{}**\n\n**二、补充说明**\n- {}"),
        (RETURNS_EN, "No problem! {} [1]. {} [2]. Let me know if you need anything else."),
        (RETURNS_EN, "## Short version\n{}.\n\n**Further points**\n{}."),
    ],
)
def test_filler_and_markup_change_no_verdict_and_no_confidence(judge, case, manner, days):
    plain = case[1].replace("15", days)
    said = [it.strip() for it in plain.replace("。", ".").split(".") if it]

    def verdicts(answer):
        grounding, grading = findings(judge, *case, answer)
        return [(it.verdict, it.confidence) for it in grounding.claims], grading.correct, grading.confidence

    assert verdicts(manner.format(*said)) == verdicts(plain)
    claims, correct, _ = verdicts(plain)
    assert correct is (days == "15") and [verdict == "supported" for verdict, _ in claims] == [correct, True]


PAIRS = {
    "permission": (
        ("滤芯能洗吗？多久换一次？", "滤芯不可水洗，每6个月更换一次。", "不能水洗，每6个月更换一次。"),
        "不能洗，半年换一次。",
        "可以水洗，每6个月更换一次。",
    ),
    "year": (
        ("积分什么时候过期？", "积分于次年12月31日过期。", "次年12月31日过期。"),
        "到第二年的12月31日过期。",
        "当年12月31日过期。",
    ),
    "parties": (
        (
            "退货运费谁出？",
            "无理由退货的运费由买家承担；因质量问题退货的，运费由本公司承担。",
            "无理由退货由买家承担，质量问题退货由公司承担。",
        ),
        "无理由退货：运费由买家承担。质量问题退货：运费由本公司承担。",
        "无理由退货：运费由本公司承担。质量问题退货：运费由买家承担。",
    ),
    "list": (
        ("分12期免息吗？", "3期、6期免息，12期手续费率为7.5%。", "不免息。"),
        "12期不免息，手续费率是7.5%。",
        "3期、6期、12期均免息。",
    ),
    "row": (
        ("X1支持自动集尘吗？", "X1：不支持自动集尘。X2：支持自动集尘。", "不支持。"),
        "X1不支持自动集尘。",
        "X1支持自动集尘。",
    ),
    "table": (
        ("金卡打几折？", "金卡折扣95折。", "95折"),
        "| 项目 | 内容 |\n|---|---|\n| 金卡折扣 | 95折 |",
        "| 项目 | 内容 |\n|---|---|\n| 金卡折扣 | 85折 |",
    ),
    "condition": (
        (
            "Is delivery free?",
            "Delivery is free on orders over $50. Smaller orders pay $6.",
            "Only on orders over $50.",
        ),
        "It is free once your order is over $50.",
        "Yes, delivery is free on all orders.",
    ),
    "the customer's own case": (
        (
            "My order came to $72. Do I pay for delivery?",
            "Delivery is free on orders over $50. Smaller orders pay $6.",
            "No, it is free.",
        ),
        "No. Your $72 order is over $50, so delivery is free.",
        "Yes, you pay $6 for delivery on your $72 order.",
    ),
}


@pytest.mark.parametrize("kind", PAIRS)
def test_one_changed_fact_turns_both_verdicts(local, kind):
    case, good, bad = PAIRS[kind]
    found = [findings(local, *case, answer) for answer in (good, bad)]
    assert [(is_faithful(grounding), grading.correct) for grounding, grading in found] == [(True, True), (False, False)]


def test_a_missing_step_is_faithful_but_incorrect(local):
    steps = "放回充电座，长按电源键5秒，在App点击添加设备，选择2.4GHz网络并输入密码。"
    grounding, grading = findings(local, "怎么配网？", steps, steps, steps.replace("长按电源键5秒，", ""))
    assert (is_faithful(grounding), grading.correct) == (True, False)


def test_what_a_question_assumes_about_the_product_is_not_evidence(local):
    question, context = "Since the kettle has a lifetime warranty, how do I claim?", "Claims are made on the website."
    grounding, _ = findings(local, question, context, "", "The kettle has a lifetime warranty. Claim on the website.")
    assert [it.verdict == "supported" for it in grounding.claims] == [False, True]


@pytest.mark.parametrize(
    ("question", "answer", "relevancy"),
    [
        ("世界上最高的山是哪座？", "stub", 0),
        ("Which city is the warehouse in?", "Internal Server Error", 0),
        ("一号楼的高度是30米?", "一号楼的高度是30米。", 1),
        ("Which city is the warehouse in?", "I have no clue.", None),
    ],
)
def test_nonsense_is_off_topic_and_not_knowing_is_a_refusal(local, question, answer, relevancy):
    (case,) = chidu.evaluate([{"question": question, "response": answer}], metrics=["answer_relevancy", "answer_rate"])
    assert (case.scores["answer_relevancy"].value, case.scores["answer_rate"].value) == (
        relevancy,
        relevancy is not None,
    )


@pytest.mark.parametrize(
    ("context", "reference", "is_proof"),
    [
        ("Members save a tenth on every order.", "A discount of 10% with the loyalty card", False),
        ("会员下单可享九五折。", "有优惠，能便宜一点", False),
        ("The discount for members is 20%.", "The discount for members is 10%.", True),
    ],
)
def test_rules_is_sure_of_a_miss_only_with_proof(rules, context, reference, is_proof):
    found = asyncio.run(rules.coverage(CoverageRequest(question="", contexts=[context], references=[reference])))
    assert not any(it.chunks for it in found.statements)
    assert (found.confidence >= SURE_ENOUGH) is is_proof
