import subprocess
import sys

import cn2an
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chidu.text.wording import in_the_units_of, wording


def same(one, other):
    one, other = wording(one), wording(other)
    assert one.quantities
    assert other.quantities
    return all(map(other.states, one.quantities)) and all(map(one.states, other.quantities))


@pytest.mark.parametrize(
    ("text", "equal", "unequal"),
    [
        ("十五天", "15 days", "5 天"),
        ("一年半", "18 months", "一年"),
        ("一年零三个月", "15个月", "13个月"),
        ("半小时", "half an hour", "一个半小时"),
        ("一个月", "30 days", "4 weeks"),
        ("两周", "14天", "两天"),
        ("每天两次", "every 12 hours", "daily"),
        ("每季度", "every three months", "monthly"),
        ("两千五百元", "¥2,500", "$2,500"),
        ("1.5万", "fifteen thousand", "1500"),
        ("two hundred and five", "二百零五", "250"),
        ("5千克", "5000 g", "5克"),
        ("10 miles", "16 km", "10 km"),
        ("1 TB", "1024GB", "1 GB"),
        ("零下5度", "-5°C", "5°C"),
        ("100°C", "212°F", "100°F"),
        ("百分之十五", "15%", "1.5%"),
        ("八折", "20% off", "80% off"),
        ("八折", "原价的80%", "七折"),
        ("3到5天", "3-5 days", "3-6 days"),
        ("二〇二四年三月五日", "March 5th, 2024", "2024-05-03"),
        ("下午三点半", "3:30 p.m.", "3:30 am"),
        ("第三", "third", "4th"),
        ("星期日", "Sunday", "周六"),
        ("X-200", "x200", "X2000"),
        ("202601010000000123", "No. 202601010000000123", "202601010000000124"),
    ],
)
def test_equal_and_unequal(text, equal, unequal):
    assert same(text, equal)
    assert not same(text, unequal)


@pytest.mark.parametrize(
    "text", ["一般十分方便", "四川的三星手机", "千万不要", "便宜一点", "someone often attends", "You may go"]
)
def test_words_that_only_look_like_numbers(text):
    assert wording(text).quantities_not_in() == []


@given(st.integers(1, 10**9))
def test_a_number_reads_the_same_in_any_script(number):
    for written in (str(number), f"{number:,}", cn2an.an2cn(number)):
        assert [quantity.value for quantity in wording(f"共{written}元").quantities] == [number]


PIECES = [
    *"0159.,-/: %一两十百千万点半个月年日天折第每¥٣",
    "分之",
    "half ",
    "an hour",
    "May ",
    "one ",
    "hundred ",
    "to ",
    "pm",
    "İ",
    "ſ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=30))
def test_any_text_can_be_read_and_agrees_with_itself(text):
    reading = wording(text)
    for quantity in reading.quantities:
        assert reading.text[quantity.start : quantity.end] == quantity.text
        assert quantity.equals(quantity)


def test_heavy_libraries_wait_until_they_are_needed():
    heavy = {"cn2an", "numpy", "onnxruntime", "tokenizers", "huggingface_hub"}
    code = f"import sys, chidu.judges.keyless.judge as k; k.LocalJudge().fingerprint; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


@pytest.mark.parametrize("text", ["Pay at once.", "Once you sign in, it opens.", "更换零件"])
def test_an_idiom_holds_no_quantity_at_all(text):
    assert wording(text).quantities == []


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        ("保修12个月。", "保修一年。", "保修12个月。"),
        ("It takes 90 minutes.", "An hour and a half, or 2 hours.", "90 minutes, or 2 hours."),
        ("保修12个月。", "保修两年，运费8元。", "保修两年，运费8元。"),
        ("7天内可退。", "一周后可退。", "一周后可退。"),
        ("每6个月更换一次。", "半年换一次。", "每6个月换一次。"),
        ("每6个月更换一次。", "一年换两次。", "一年换两次。"),
    ],
)
def test_only_an_equal_measure_is_put_in_the_sources_words(source, text, expected):
    assert in_the_units_of(wording(source), text) == expected
