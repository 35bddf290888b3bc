import pytest
from hypothesis import given
from hypothesis import strategies as st

from chidu.text.answers import claims, declines


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("退货期限是七天。", ["退货期限是七天"]),
        ("退货期限是七天", ["退货期限是七天"]),
        ("15 天", ["15 天"]),
        ("15.", ["15"]),
        ("没有", ["没有"]),
        ("no", ["no"]),
        ("您好！根据资料，保修一年，且可免费延保[1]。希望对您有帮助！", ["保修一年", "且可免费延保"]),
        ("自购买之日起，保修一年。", ["自购买之日起，保修一年"]),
        ("如果商品破损，可以退货。", ["如果商品破损，可以退货"]),
        ("步骤如下：\n1. 打开应用\n2. 点击退货", ["打开应用", "点击退货"]),
        (
            "Based on the provided context, it lasts a year and can be extended [2].",
            ["it lasts a year", "and can be extended"],
        ),
        ("We sell hats, coats, and gloves. Let me know if you need more!", ["We sell hats, coats, and gloves"]),
        ("Tom and Ann are in charge.", ["Tom and Ann are in charge"]),
        ("Tents ship in two days. Happy camping!", ["Tents ship in two days"]),
        ("门店九点开门。购物愉快～", ["门店九点开门"]),
        ("可以的，明天就能到。", ["可以的，明天就能到"]),
        ("### 金卡\n| 项目 | 内容 |\n|---|---|\n| 折扣 | 95折 |", ["| 折扣 | 95折 |"]),
        ("保修一年。电池能不能换，资料里没有写。", ["保修一年"]),
        ("Sale items are final. No refunds!", ["Sale items are final", "No refunds"]),
        ("你好！有什么可以帮您？", []),
        ("Hello! How can I help you today?", []),
        (" \n", []),
    ],
)
def test_claims(answer, expected):
    assert claims(answer) == expected


@pytest.mark.parametrize(
    "answer",
    [
        "抱歉，资料中没有相关信息。",
        "我不知道",
        "根据提供的资料，无法回答这个问题，建议您联系人工客服。",
        "文档中未提及保修期限。如有其他问题，请随时告诉我。",
        "很抱歉，我没有找到关于退货政策的信息。",
        "关于年假的问题，知识库里暂时没有相关内容。",
        "抱歉，我无法回答。",
        "I don't know",
        "I’m sorry, but I couldn’t find that in the documents.",
        "The provided context does not mention refunds, please contact support",
        "The context does not mention shipping, returns, and refunds.",
        "There is no information about parking in the handbook. You may want to ask HR.",
        "Unable to answer based on the given passages.",
        "Sorry, I can't help with that.",
        "Oops, that is beyond me. I'll pass you to a colleague. Take care!",
        "这个问题小助手暂时不清楚哦，这就为您转接人工。",
    ],
)
def test_refusals(answer):
    assert declines(answer)
    assert claims(answer) == []


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "你好",
        "没有",
        "不可以退货",
        "抱歉，特价商品不能退货。",
        "请联系客服办理退货。",
        "这就为您转接人工。",
        "Let me transfer you to billing.",
        "如果不知道密码，可以点击重置。",
        "资料中没有提到延保，但保修期是一年。",
        "No, refunds are not available",
        "Sorry, sale items cannot be returned",
        "We cannot accept opened items.",
        "If you cannot find the serial number, look under the lid.",
        "I'm not sure, but it is probably 15 days.",
        "The context does not mention fees. Refunds take 9 days.",
    ],
)
def test_answers_that_are_not_refusals(answer):
    assert not declines(answer)


@given(
    st.lists(
        st.sampled_from([*"。，.,!\n *:？", "抱歉", "我不知道", "保修一年", "但", "[1]", "1. ", " and it ", "no"])
    ).map("".join)
)
def test_claims_are_substrings_and_a_refusal_has_none(answer):
    found = claims(answer)
    assert all(claim and claim in answer for claim in found)
    assert not (found and declines(answer))


def test_naming_the_answer_is_no_refusal_but_saying_that_it_is_missing_is():
    assert [declines(f"The answer is {it}.") for it in ("B", "Paris", "not in the documents")] == [False, False, True]
