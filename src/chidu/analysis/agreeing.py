"""Whether cases that ask the same also expect the same."""

import re
from collections.abc import Sequence

from chidu.analysis.likeness import plain
from chidu.core.case import Case
from chidu.text.questions import asks_quantity, stance
from chidu.text.reading import Reading, read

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
    first, second = read(one), read(other)
    if not _NAMES_THE_PERCENT.search(question) and (_drops_percent(first, second) or _drops_percent(second, first)):
        return False
    (side, rest), (other_side, other_rest) = stance(one), stance(other)
    if side is not None and other_side is not None:
        return side == other_side and _same_amounts(read(rest), read(other_rest))
    if _denies(first, side) != _denies(second, other_side) or not _same_amounts(first, second):
        return False
    if first.quantities and second.quantities and asks_quantity(question):
        return True
    if (side is not None and not rest) or (other_side is not None and not other_rest):
        return True
    return _covers(first, second, question) or _covers(second, first, question)


def _drops_percent(one: Reading, other: Reading) -> bool:
    """5 may be short for 5 days, but a fee of 5 is not one of 5%."""
    mine, theirs = ({it.number for it in its.quantities if it.kind == "percent"} for its in (one, other))
    return any(it.kind == "number" and it.number in theirs - mine for it in one.quantities)


def _denies(reading: Reading, side: bool | None) -> bool:
    return not side if side is not None else any(part.negator for part in reading.parts[:1])


def _same_amounts(one: Reading, other: Reading) -> bool:
    return all(map(one.states, other.quantities)) or all(map(other.states, one.quantities))


def _covers(longer: Reading, shorter: Reading, question: str) -> bool:
    says = shorter.terms - read(question).terms or (frozenset() if shorter.quantities else shorter.terms)
    return bool(says or shorter.quantities) and says <= longer.terms and all(map(longer.states, shorter.quantities))
