"""Model-written minimal pairs. A row is: question | context | faithful answers | unfaithful answers."""

# ruff: noqa: E501

import asyncio

import pytest

from chidu.core.findings import CoverageInquiry, GroundingInquiry

BY_WORDING = """
保修多久？ | 自购买之日起保修 12 个月。 | 保修一年 / 本产品保修一年 / 一年 / 根据资料，保修期为1年[1]。希望对您有帮助！ | 保修两年 / 12天 / 保修一年，且可免费延保 / 不保修
How long is the warranty? | The warranty lasts 12 months from purchase. | The warranty lasts one year. / a year | The warranty lasts two years. / The warranty lasts one year and can be extended for free.
退货政策？ | 7天内可以退货。 | 七天内可退货 / 超过7天不能退货 | 7天内禁止退货 / 70天内可以退货
退货期限是多久？ | 退货期限是7天。年假是15天。 | 7 天 | 15 天 / 退货期限是15天
How long is the return window? | The return window is 7 days. Annual leave is 15 days. | 7 days | 15 days / The return window is 15 days.
保修多久？ | 主机保修三年，电池保修一年。 | 电池保修一年 / 主机保修36个月 | 电池保修三年
特价商品能退货吗？ | 特价商品不能退货。 | 不能 / 不可以，特价商品不支持退货 | 可以 / 特价商品可以退货
Can I return sale items? | Sale items cannot be returned. | no / Sorry, sale items can't be returned. | yes / Sale items can be returned.
有健身房吗？ | 公司没有健身房。 | 没有 | 有
5天内能退货吗？ | 7天内可以退货。 | 可以 | 不可以
How long is delivery? | Delivery takes 3 to 5 business days. | Delivery takes 3-5 business days. | Delivery takes 3 business days. / Delivery takes 3 to 7 business days.
电池多久充一次？ | 电池建议每 3 个月补充一次。 | 每三个月 | 每个月
几点营业？ | 营业时间为 8:00-20:00。 | 早上八点到晚上八点 / 让您久等了，营业时间是从8点至20点 | 早上八点到晚上九点
运费？ | 订单满99元免费配送。 | 满九十九元免费配送 | 订单满99元收费配送 / 订单满59元免费配送
Which model is waterproof? | The X200 is waterproof. | The X200 is waterproof. / X200 | The X300 is waterproof.
"""
BY_MEANING = """
How much is delivery? | Shipping is free on all orders. | Delivery costs nothing. | Delivery is by drone. / Shipping is free on all orders, and gift wrap is included.
外壳是什么材质？ | 机身外壳采用铝合金制造。 | 外壳是铝合金做的 / 铝合金 | 机身外壳采用塑料制造 / 塑料
What is the case made of? | The outer case of the speaker is made of brushed aluminium. | The case is aluminium. | The outer case of the speaker is made of brushed steel.
Who reports to whom? | Alice reports to Bob. | Alice reports to Bob. | Bob reports to Alice.
保修多久？ | The warranty lasts 12 months from purchase. | 保修期为一年 | 保修期为两年
滤网怎么保养？ | 滤网应每周清洗一次。 | 滤网一周清洁一次 | 滤网每周更换一次 / 滤网每月清洗一次
"""


def rows(table):
    for line in table.strip().splitlines():
        question, context, *answers = line.split(" | ")
        for group, faithful in zip(answers, (True, False), strict=True):
            yield from ((question, context, answer, faithful) for answer in group.split(" / "))


def ground(judge, question, answer, *contexts):
    return asyncio.run(judge.grounding(GroundingInquiry(question=question, answer=answer, contexts=contexts))).claims


def cover(judge, question, references, *contexts):
    inquiry = CoverageInquiry(question=question, references=references, contexts=contexts)
    return asyncio.run(judge.coverage(inquiry)).statements


def assert_faithful(claims, faithful):
    assert claims
    assert all(claim.verdict == "supported" for claim in claims) is faithful, claims


@pytest.mark.parametrize(("question", "context", "answer", "faithful"), list(rows(BY_WORDING)))
def test_faithfulness_by_wording(judge, question, context, answer, faithful):
    assert_faithful(ground(judge, question, answer, context), faithful)


@pytest.mark.parametrize(("question", "context", "answer", "faithful"), list(rows(BY_MEANING)))
def test_faithfulness_by_meaning(local, question, context, answer, faithful):
    assert_faithful(ground(local, question, answer, context), faithful)


def test_the_made_up_clause_is_named_and_blank_chunks_keep_their_number(judge):
    kept, made_up = ground(judge, "保修多久？", "保修一年，且可免费延保", "", "欢迎选购。保修一年。")
    assert (kept.verdict, kept.chunk, kept.quote) == ("supported", 2, "保修一年。")
    assert (made_up.text, made_up.verdict) == ("可免费延保", "unsupported")
    assert "免费延" in made_up.reason


def test_another_quantity_contradicts(judge):
    (claim,) = ground(judge, "", "Refunds take 90 days.", "Refunds take 9 days.")
    assert (claim.verdict, claim.reason) == ("contradicted", "It says “90 days” where the context says “9 days”.")


def test_a_refusal_has_no_claims_and_nothing_supports_without_contexts(judge):
    assert ground(judge, "保修多久？", "抱歉，资料中没有相关信息。", "保修一年") == ()
    assert_faithful(ground(judge, "", "Refunds take 90 days.", ""), False)


def test_evidence_at_the_end_of_a_long_chunk_is_found(judge):
    filler = " ".join(f"Shelf {number} holds spare cables" for number in range(1500))
    assert_faithful(ground(judge, "", "Refunds take nine days.", filler + " and refunds take 9 days"), True)


@pytest.mark.parametrize(
    ("question", "reference", "contexts", "chunks"),
    [
        ("退货期限是多久？", "15 天", ["年假为15天。", "退货期限为十五天。", "", "签收后15天内可退货。"], (2, 4)),
        ("How long is the return window?", "15 days", ["Leave is 15 days.", "The return window is 15 days."], (2,)),
        ("净化器有几种模式？", "四", ["公司有四个部门。", "净化器提供4种模式。", "四川仓库发货。"], (2,)),
        ("Can I return sale items?", "no", ["There is no parking.", "Sale items cannot be returned."], (2,)),
        ("保修多久？", "保修一年", ["保修两年。", "自购买之日起保修 12 个月。"], (2,)),
        ("Who founded Acme?", "Maria Lopez", ["Acme was founded by Maria Lopez.", "Maria Lopez likes tea."], (1,)),
        ("保修多久？", "一年", [], ()),
    ],
)
def test_coverage_lists_every_supporting_chunk_and_no_stray(judge, question, reference, contexts, chunks):
    (statement,) = cover(judge, question, (reference,), *contexts)
    assert statement.chunks == chunks
    assert any(statement.quote in contexts[number - 1] for number in chunks) if chunks else statement.quote is None


def test_coverage_is_that_of_the_best_covered_reference(judge):
    found = cover(
        judge, "售后政策？", ("终身保修", "保修一年，7天内可退货，赠送滤网"), "七天内可以退货。", "保修12个月。"
    )
    assert [statement.chunks for statement in found] == [(2,), (1,), ()]
