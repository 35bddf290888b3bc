import pytest
from hypothesis import given
from hypothesis import strategies as st

from chidu.text.segments import plain_sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("保修**一年**[1]。可以延保【2】。", ["保修一年。", "可以延保。"]),
        (
            "It lasts *a year* [^1] (source: FAQ). See [the page](https://a.example/b).",
            ["It lasts a year.", "See the page."],
        ),
        ("保修一年 [ID:3]。运费8元##0$$。", ["保修一年。", "运费8元。"]),
        ("1. 打开应用\n2. 点击`退货`\n- 等待审核", ["打开应用", "点击退货", "等待审核"]),
        ("来得及😊 7天内都行哦～快申请", ["来得及", "7天内都行哦", "快申请"]),
        ("需要3～5天，共2*3=6元，-5℃也可以", ["需要3～5天，共2*3=6元，-5℃也可以"]),
        ("15.", ["15."]),
        (
            "| 型号 | 集尘 |\n|:--|--:|\n| X1 | ❌ |\n| **X2** | ✅ |\n以上。",
            ["型号: X1, 集尘: no", "型号: X2, 集尘: yes", "以上。"],
        ),
        ("Plan | Price\r\n---|---\r\nPro | $9\r\n", ["Plan: Pro, Price: $9"]),
    ],
)
def test_markup_goes_and_a_row_gets_its_headers(text, expected):
    assert [it.text for it in plain_sentences(text)] == expected


def test_headings_and_labels_are_told_from_prose():
    text = "## 结论\n一、运费\n**说明**\n步骤如下：\n**可以退**，运费自理。"
    assert [it.kind for it in plain_sentences(text)] == ["heading", "heading", "label", "label", "prose"]


@given(
    st.lists(st.sampled_from([*"|*#-`[]()\n。: ✅😊～", "|---|\n", "保修", "a year", "1. ", "[1]"]), max_size=20).map(
        "".join
    )
)
def test_each_character_keeps_a_place_in_the_original_in_order(text):
    offsets = []
    for sentence in plain_sentences(text):
        assert len(sentence.offsets) == len(sentence.text)
        offsets += sentence.offsets
    assert offsets == sorted(offsets) and all(0 <= it < len(text) for it in offsets)
