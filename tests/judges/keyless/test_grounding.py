import asyncio

import pytest

from chidu.models.verdict import CoverageRequest, GroundingRequest


def ground(judge, question, answer, *contexts):
    return asyncio.run(judge.grounding(GroundingRequest(question=question, answer=answer, contexts=contexts))).claims


def cover(judge, question, references, *contexts):
    request = CoverageRequest(question=question, references=references, contexts=contexts)
    return asyncio.run(judge.coverage(request)).statements


def assert_faithful(claims, faithful):
    assert claims
    assert all(claim.verdict == "supported" for claim in claims) is faithful, claims


def test_the_made_up_clause_is_named_and_blank_chunks_keep_their_number(judge):
    kept, made_up = ground(judge, "保修多久？", "保修一年，且可免费延保", "", "欢迎选购。保修一年。")
    assert (kept.verdict, kept.chunk, kept.quote) == ("supported", 2, "保修一年。")
    assert (made_up.text, made_up.verdict) == ("且可免费延保", "unsupported")
    assert "保修一年。" in made_up.reason


def test_another_quantity_contradicts(judge):
    (claim,) = ground(judge, "", "Refunds take 90 days.", "Refunds take 9 days.")
    assert (claim.verdict, claim.reason) == ("contradicted", "It says “90 days” where the context says “9 days”.")


def test_a_copied_sentence_is_faithful_though_it_is_beside_the_point(judge):
    (claim,) = ground(judge, "小杯多少钱？", "大杯售价18元。", "大杯售价18元。", "小杯售价12元，可以加冰。")
    assert (claim.verdict, claim.chunk) == ("supported", 1)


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
        ("Do points expire?", "Never", ["Coupons expire in May.", "Points do not expire."], (2,)),
        ("Can I change seats?", "Only before boarding", ["Seats can be changed before boarding."], (1,)),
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
