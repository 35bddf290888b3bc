"""Metrics that hold the answer's words against a reference's. Each Chinese character is a token."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence

from chidu.core.language import Phrase
from chidu.core.metric import Ask, Measure
from chidu.core.score import Score
from chidu.core.trial import Trial
from chidu.metrics.applicability import require_a_reference, scored, zero_for_silence
from chidu.text.numerals import HAN_DIGITS
from chidu.text.words import TOKEN, fold

# Signs that change the meaning are tokens too: -5, 5%, C++, C#, $5, <5, 5:30.
_TOKEN = re.compile(rf"(?<![\w%])-(?=\d)|{TOKEN.pattern}|[%+#$¥€£<>≤≥=]|(?<=\d)[:/](?=\d)")
_ARTICLES = ("a", "an", "the")
_NEAREST = Phrase("The nearest reference is “{reference}”.", "最接近的参考答案是“{reference}”。")
_MATCHES = Phrase("It matches “{reference}”.", "与“{reference}”一致。")
_DIFFERS = Phrase("It differs from “{reference}”.", "与“{reference}”不一致。")
_HAS = Phrase("It has “{reference}”.", "包含“{reference}”。")
_LACKS = Phrase("It lacks “{reference}”.", "不包含“{reference}”。")


def _tokens(text: str) -> list[str]:
    """Articles go, as in SQuAD, but not a last A: it is an option or a vitamin. Bare signs or emoji stay whole."""
    folded = fold(text)
    found = [token.replace(",", "") for token in _TOKEN.findall(folded)]
    kept = [it for it, after in itertools.pairwise(found) if it not in _ARTICLES or not after.isascii()]
    return kept + found[-1:] or folded.split()


def _holds(answer: Sequence[str], reference: Sequence[str]) -> bool:
    """As whole tokens, so 5 is not in 15. Nor is 五天 in 十五天."""

    def splits_a_numeral(at: int) -> bool:
        return 0 < at < len(answer) and answer[at - 1] in HAN_DIGITS and answer[at] in HAN_DIGITS

    starts = (at for at in range(len(answer)) if answer[at : at + len(reference)] == reference)
    return any(not splits_a_numeral(at) and not splits_a_numeral(at + len(reference)) for at in starts)


def _f1(answer: Sequence[str], reference: Sequence[str]) -> float:
    return 2 * (Counter(answer) & Counter(reference)).total() / (len(answer) + len(reference) or 1)


def _best_of_references(likeness: Callable[[list[str], list[str]], float], yes: Phrase, no: Phrase) -> Measure:
    async def measure(trial: Trial, ask: Ask) -> Score:
        require_a_reference(trial)
        if silent := zero_for_silence(trial):
            return silent
        said = _tokens(trial.answer)
        values = {reference: likeness(said, _tokens(reference)) for reference in trial.references}
        reference = max(values, key=values.__getitem__)
        return scored(trial, values[reference], yes if values[reference] else no, reference=f"{reference:.200}")

    return measure


exact_match = _best_of_references(list.__eq__, _MATCHES, _DIFFERS)
contains = _best_of_references(_holds, _HAS, _LACKS)
token_f1 = _best_of_references(_f1, _NEAREST, _DIFFERS)
