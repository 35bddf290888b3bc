import pytest
from hypothesis import given
from hypothesis import strategies as st

from chidu.text.segments import clauses, sentences, windows
from chidu.text.words import find_quote, language_of, tokens

PROSE = st.text('ab AZ.,;!?\n"”（）[]0159退货十五天，。！？ßﬁ①½\0', max_size=80) | st.text(max_size=40)


@pytest.mark.parametrize(
    ("texts", "language"),
    [
        (["iPhone 15 Pro Max 和 Galaxy S24 Ultra 哪个好"], "zh"),
        (["Microsoft Teams Rooms Pro 价格？"], "zh"),
        (["《Gone with the Wind》是谁写的"], "zh"),
        (["Who is 王小明?"], "en"),
        (["Where is 北京字节跳动科技有限公司 based?"], "en"),
        (["", "123", "十五天", "fifteen"], "zh"),
        ([], "en"),
    ],
)
def test_language(texts, language):
    assert language_of(*texts) == language


def test_tokens_are_normalised():
    assert tokens("７天内 Café’s ＡＢ, 1,200.50元") == ["7", "天", "内", "cafe's", "ab", "1200.50", "元"]


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. J. R. Smith paid $3.50, e.g. by card.", "He left."],
        ["She moved to the U.S. in May.", "It is No. 5.", "Why?"],
        ['He said "Stop."', "We did."],
        ["他说：“可以退货。”", "重1.5千克！", "好"],
        ["1. Open example.com.", "2. Log in."],
        ["The answer is no.", "Ask again."],
    ],
)
def test_sentences(expected):
    assert sentences(" ".join(expected)) == expected


@pytest.mark.parametrize(
    ("chunk", "quote", "found"),
    [
        ("Note: Refunds take  9 days.", "refunds take 9 days", "Refunds take  9 days"),
        ("保修 １２ 个月，免费。", "12个月,免费", "１２ 个月，免费"),
        ("重 1.5 千克", "15千克", None),
        ("重 15 千克", "1.5千克", None),
        ("15 days or 5 days", "5 days", "5 days"),
        ("15 days", "5 days", None),
        ("anything", "…", None),
    ],
)
def test_find_quote(chunk, quote, found):
    span = find_quote(chunk, quote)
    assert (span and chunk[slice(*span)]) == found


@given(PROSE)
def test_sentences_lose_nothing_and_clauses_are_substrings(text):
    found = sentences(text)
    assert "".join("".join(found).split()) == "".join(text.split())
    assert all(clause in text for sentence in found for clause in clauses(sentence))


@given(st.text("ab 天，", max_size=200), st.integers(8, 40))
def test_windows_are_narrow_and_lose_nothing(text, width):
    found = list(windows(text, width))
    assert all(len(window) <= width and window in text for window in found)
    assert all(sum(window.count(letter) for window in found) >= text.count(letter) for letter in "ab天")


@given(
    st.text("abc退货 ，", max_size=20), st.text("abc退货", min_size=1, max_size=9), st.text("abc退货 。", max_size=20)
)
def test_a_real_quote_is_found(before, quote, after):
    chunk = before + quote + after
    start, end = find_quote(chunk, quote.upper())
    assert "".join(tokens(chunk[start:end])) == quote
