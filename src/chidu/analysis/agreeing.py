"""Whether cases that ask the same also expect the same."""

import re
from collections.abc import Sequence

from chidu.analysis.likeness import plain
from chidu.core.case import Case
from chidu.text.answers import PHRASE
from chidu.text.wording import Wording, wording
from chidu.text.words import narrow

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
