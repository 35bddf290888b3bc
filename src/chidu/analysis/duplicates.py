"""Find questions that ask the same, and tell whether their references agree."""

import re
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

from chidu.models.case import Case
from chidu.text.answers import PHRASE
from chidu.text.numerals import NUMBER, value_of
from chidu.text.wording import Wording, wording
from chidu.text.words import FUNCTION_WORDS, TOKEN, fold, is_han, narrow, stem

# Without its symbols, C++ would be C#, and 2+3 would be 2*3.
_UNIT = re.compile(rf"{TOKEN.pattern}|[+#*/<>=%$¥€£^×÷]|(?<![A-Za-z])-(?= ?\d)|[\u2190-\u2bff\U0001f300-\U0001faff]")
_SPELT_NUMBER = re.compile(rf"(?!\d)(?<![A-Za-z\d])(?:{NUMBER})(?![A-Za-z])", re.IGNORECASE)
_ASKS = {
    "long": r"多久|多长时间|\bhow long\b",
    "when": r"什么时[候间]|何时|\bwhen\b",
    "why": r"为什么|为何|\bwhy\b",
    "amount": r"多少|几|\bhow (?:many|much)\b",
    "how": r"怎么样?|怎样|如何|\bhow\b",
    "where": r"在?哪[里儿]|\bwhere\b",
    "who": r"谁|\bwho(?:m|'s)?\b",
    "what": r"什么|哪[些个]|\b(?:what(?:'s)?|which)\b",
}
_ASKING = re.compile("|".join(f"(?P<{name}>{words})" for name, words in _ASKS.items()), re.IGNORECASE)
# Single Chinese function words also spell names, so only the safest go.
_PADDING = re.compile(
    r"请问|请告诉我|我想(?:知道|了解|问)|[你您]好|一下|到底|究竟|是否|能否|可以|[你我]们|[的了吗呢吧啊呀我你您]"
    r"|\b(?:(?:can|could) you )?(?:please )?tell me\b|\bI(?: want|'d like| would like) to know\b|\bexactly\b",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"\b(?:can't|cannot|won't)\b|n't\b", re.IGNORECASE)
_SILENT = frozenset(word for word in FUNCTION_WORDS if not is_han(word)) - {"from", "or"}
_LINKS = frozenset(["to", "into", "than", "by", "是"])
"""Often left out, but what stands on each side of them matters."""
_MOST_ORDERS = 20

_ASKS_QUANTITY = re.compile(
    r"多[少久长大高重远宽深厚快]|几(?![乎何])|何时|什么时[候间]|哪一?[年天月日]|频率|百分比"
    r"|(?:期限|时间|时长|价格|金额|费用|日期|电话|号码|额度|上限|比例)(?:是|为)?(?:什么)?[?\s]*$"
    r"|\bhow (?:many|much|long|often|old|far|fast|soon|big|tall|high|heavy|large|frequently|quickly)\b"
    r"|^\W*(?:by |since |until )?when\b(?![^,?]{0,80},)|\b(?:what|which) (?:year|date|day|time|month|age|percent\w*)\b"
    r"|\bwhat(?:'s| is| was| are) the (?:\w+ ){0,3}(?:price|cost"
    r"|fee|period|deadline|limit|window|number|weight|hours)\b",
    re.I,
)
_NAMES_THE_PERCENT = re.compile(r"[%％]|per ?cent|百分", re.IGNORECASE)
_COMPARED_WITH = 5
"""Each set of references is set against this many others, which bounds the work for a much-repeated question."""


class _QuestionWords(NamedTuple):
    words: tuple[str, ...]
    linked: tuple[str, ...]


def plain(text: str) -> str:
    """Normalise a text, ignoring case, width, spaces and punctuation."""
    return " ".join(_UNIT.findall(fold(text))) or text.strip()


class QuestionIndex:
    """Finds duplicate questions.

    Questions are alike if they have the same content words, names and numbers, and ask for the same thing.
    """

    def __init__(self) -> None:
        self._same: dict[Hashable, int] = {}
        self._orders: dict[Hashable, list[tuple[_QuestionWords, int]]] = {}

    def first_like(self, question: str, number: int, setting: Hashable = None) -> int:
        """The number of the first question like this one in the same setting; its own, if it is the first."""
        exact = setting, plain(question)
        if exact not in self._same:
            self._same[exact] = self._first_near(question, number, setting)
        return self._same[exact]

    def _first_near(self, question: str, number: int, setting: Hashable) -> int:
        text = _PADDING.sub(" ", narrow(question))
        asks = sorted(str(found.lastgroup) for found in _ASKING.finditer(text))
        text = _SPELT_NUMBER.sub(lambda found: _in_digits(found[0]), _NEGATION.sub(" not", _ASKING.sub(" ", text)))
        linked = tuple(filter(None, map(_content, _UNIT.findall(text[:1].lower() + text[1:]))))
        own = _QuestionWords(tuple(word for word in linked if word not in _LINKS), linked)
        if not own.words:
            return number
        figures = [word for word in own.words if word[0].isdigit()]
        orders = self._orders.setdefault((setting, " ".join([*asks, "|", *figures, "|", *sorted(own.words)])), [])
        for other, first in orders:
            if own.words == other.words or _one_phrase_moved(own.linked, other.linked):
                return first
        if len(orders) < _MOST_ORDERS:
            orders.append((own, number))
        return number


@lru_cache(maxsize=4096)
def _in_digits(numeral: str) -> str:
    # Counted digit by digit, as in 二〇二四, a long one would lose its last digits as a float.
    value = value_of(numeral) if len(numeral) < 15 or numeral.isascii() else None
    return numeral if value is None else f" {value:.15g} "


@lru_cache(maxsize=65_536)
def _content(word: str) -> str:
    """Blank for a function word. A capital marks a name, which is kept whole: Plan A, IT, Williams."""
    bare = fold(word).removesuffix("'s")
    if bare in _LINKS or not bare.isalpha() or (word[0].isupper() and word != "I"):
        return bare.replace(",", "")
    return "" if bare in _SILENT else stem(bare)


def _one_phrase_moved(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """As in "online orders" and "orders online". In "A to B" and "B to A", two have moved."""
    if len(one) != len(other):
        return False
    places = [at for at, (mine, theirs) in enumerate(zip(one, other, strict=True)) if mine != theirs]
    mine, theirs = (" ".join(words[places[0] : places[-1] + 1]) for words in (one, other))
    return f" {mine} " in f" {theirs} {theirs} "


def conflict(cases: Sequence[Case]) -> bool:
    if len({case.answerable for case in cases}) > 1:
        return True
    expected = list(dict.fromkeys(case.references for case in cases if case.references and case.answerable))
    return any(
        not any(_agree(mine, theirs, cases[0].question) for mine in references for theirs in earlier)
        for at, references in enumerate(expected)
        for earlier in expected[: min(at, _COMPARED_WITH)]
    )


def _agree(one: str, other: str, question: str) -> bool:
    """One says all that the other does. Amounts are compared by value, so 15 天 is 十五天."""
    if plain(one) == plain(other):
        return True
    first, second = wording(one), wording(other)
    if not _NAMES_THE_PERCENT.search(question) and (_drops_percent(first, second) or _drops_percent(second, first)):
        return False
    if first.stance is not None and second.stance is not None:
        return first.stance == second.stance and _same_amounts(first.after_stance, second.after_stance)
    if _denies(first) != _denies(second) or not _same_amounts(first, second):
        return False
    if first.quantities and second.quantities and _ASKS_QUANTITY.search(narrow(question)):
        return True
    if any(it.stance is not None and not it.after_stance.stems for it in (first, second)):
        return True
    return _covers(first, second, question) or _covers(second, first, question)


def _drops_percent(one: Wording, other: Wording) -> bool:
    """5 may be short for 5 days, but a fee of 5 is not one of 5%."""
    mine, theirs = ({it.number for it in its.quantities if it.kind == "percent"} for its in (one, other))
    return any(it.kind == "number" and it.number in theirs - mine for it in one.quantities)


def _denies(said: Wording) -> bool:
    if said.stance is not None:
        return not said.stance
    return any(wording(phrase).negates for phrase in PHRASE.findall(said.text)[:1])


def _same_amounts(one: Wording, other: Wording) -> bool:
    return all(map(one.states, other.quantities)) or all(map(other.states, one.quantities))


def _covers(longer: Wording, shorter: Wording, question: str) -> bool:
    says = shorter.terms - wording(question).terms or (frozenset() if shorter.quantities else shorter.terms)
    return bool(says or shorter.quantities) and says <= longer.terms and all(map(longer.states, shorter.quantities))
