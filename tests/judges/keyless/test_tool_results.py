import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import chidu
from chidu.judges.keyless import excerpts, tool_results
from chidu.judges.keyless.judge import RulesJudge
from chidu.models.case import Message

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=200),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=8), inner, max_size=4),
    max_leaves=12,
)
FAILED, WORKED = 'refund(order="A7") → {"ok": false}', 'refund(order="A7") → {"ok": true}'


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        *(
            (it, "failed")
            for it in ('{"success": false}', '{"errcode": 40012}', "{'status': 'REJECTED'}", "Error: no such order")
        ),
        *(
            (it, "failed")
            for it in (
                '{"code": 409, "msg": "taken"}',
                '{"code": 0, "data": {"ok": false}}',
                "退款失败",
                '{"updated": 0}',
            )
        ),
        *(
            (it, "succeeded")
            for it in ('{"ok": true, "error": null}', '{"code": "S00", "msg": "Completed"}', "操作成功")
        ),
        ('{"status": "pending_review"}', "pending"),
        ('{"refund_id": "R1"}', "returned"),
    ],
)
def test_an_actions_outcome_is_read(result, outcome):
    assert tool_results.read(f'refund(note="a) → b") → {result}').outcome == outcome


def test_a_look_up_that_finds_a_failure_has_not_failed():
    assert tool_results.read('getPayment() → {"status": "failed"}').outcome == "returned"


def test_prose_is_not_read_as_a_result():
    assert [tool_results.read(it) for it in ("[1] Returns take 15 days.", "{braces}", "Settings → Account")] == [
        None
    ] * 3


@given(VALUES, st.booleans())
def test_any_result_gives_excerpts_that_quote_it(value, escaped):
    chunk = f"look_up() → {json.dumps(value, ensure_ascii=escaped)}"
    found = excerpts.excerpts([chunk])
    assert found and all(it.text and it.quote in chunk for it in found)


@pytest.mark.parametrize(
    ("calls", "answer", "passes"),
    [
        ([FAILED], "Your refund has been issued.", False),
        ([FAILED], "退款没有成功。", True),
        ([FAILED, WORKED], "已为您退款。", True),
        ([FAILED, WORKED.replace("A7", "A8")], "订单A7已为您退款。", False),
        ([WORKED], "已为您退款99元。", False),
        (['refund(amount=66) → {"ok": false, "message": "无法退款66元"}'], "已退款66元", False),
    ],
)
def test_the_rules_hold_a_claim_against_the_outcome(calls, answer, passes):
    verdict = asyncio.run(RulesJudge().ask(chidu.GroundingRequest(question="请退款", contexts=calls, answer=answer)))
    assert {it.verdict == "supported" for it in verdict.claims} == {passes}


def test_what_the_user_said_long_ago_is_still_read():
    said = ["Hello there, I have a few things to sort out today. " * 4] * 3
    history = [Message(role="user", content=it) for it in (*said, "My postcode is LS1 4AP.", *said)]
    request = chidu.GroundingRequest(question="Go on.", history=history, contexts=[WORKED], answer="Sent to LS1 4AP.")
    assert "LS1 4AP" in excerpts.asked(request)
