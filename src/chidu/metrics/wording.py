"""Metrics that compare the answer's words with a reference's. Each Chinese character is a token."""

import itertools
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from chidu.i18n import Phrase
from chidu.metrics.base import Measure, TrialJudge, register, require_a_reference, scored, zero_for_silence
from chidu.models.score import Score
from chidu.models.trial import Trial
from chidu.text.numerals import HAN_DIGITS
from chidu.text.words import TOKEN, fold, is_han

# Signs that change the meaning are tokens too: -5, .5, 5%, C++, C#, $5, <5, 5:30.
_TOKEN = re.compile(rf"(?<![a-z\d%])-(?=\d)|(?<![a-z\d.])\.(?=\d)|{TOKEN.pattern}|[%‰+#$¥€£<>≤≥=]|(?<=\d)[:/](?=\d)")
_INSIDE_A_NUMBER = re.compile(
    rf"[-.][\d]|\d[百千万亿]|[{HAN_DIGITS}][{HAN_DIGITS}]|[{HAN_DIGITS}]点(?=[{HAN_DIGITS}])|(?<=[{HAN_DIGITS}])点[{HAN_DIGITS}]"
)
_PAUSE = re.compile(r"[,;:。、!?\n]")
_ARTICLES = ("a", "an", "the")
_NEAREST = Phrase("The nearest reference is “{reference}”.", "最接近的参考答案是“{reference}”。")
_MATCHES = Phrase("It matches “{reference}”.", "与“{reference}”一致。")
_DIFFERS = Phrase("It differs from “{reference}”.", "与“{reference}”不一致。")
_HAS = Phrase("It has “{reference}”.", "包含“{reference}”。")
_LACKS = Phrase("It lacks “{reference}”.", "不包含“{reference}”。")


class _Words(NamedTuple):
    text: str
    tokens: list[str]
    spans: list[tuple[int, int]]

    @classmethod
    def of(cls, text: str, is_a_list: bool = False) -> "_Words":
        """Split a text into tokens.

        Articles are dropped, as in SQuAD, but not a final A, which is an option or a vitamin. In a list, any item's is.
        Bare signs or emoji stay whole.
        """
        found = list(_TOKEN.finditer(text := fold(text))) or list(re.finditer(r"\S+", text))
        kept = [
            it
            for it, after in itertools.pairwise(found)
            if it[0] not in _ARTICLES
            or not after[0].isascii()
            or (is_a_list and _PAUSE.search(text, it.end(), after.start()))
        ] + found[-1:]
        return cls(text, [it[0].replace(",", "") for it in kept], [it.span() for it in kept])

    def pauses(self, start: int, count: int) -> set[int]:
        """After which of these tokens a mark or a line break stands."""
        gaps = (
            self.text[before[1] : after[0]] for before, after in itertools.pairwise(self.spans[start : start + count])
        )
        return {place for place, gap in enumerate(gaps) if _PAUSE.search(gap)}


def _is_exact(answer: _Words, reference: _Words) -> bool:
    return answer.tokens == reference.tokens


def _holds(answer: _Words, reference: _Words) -> bool:
    """As whole tokens and whole numbers, so 5 is not in 15 or -5, nor 五天 in 十五天. Nor is 北京 in 河北，京津."""
    count = len(reference.tokens)

    def stands_alone(at: int) -> bool:
        edges = (answer.spans[at][0], answer.spans[at + count - 1][1])
        if any(edge and _INSIDE_A_NUMBER.match(answer.text, edge - 1) and _is_a_part(answer, edge) for edge in edges):
            return False
        broken = answer.pauses(at, count) - reference.pauses(0, count)
        return not any(is_han(reference.tokens[place]) and is_han(reference.tokens[place + 1]) for place in broken)

    return any(
        answer.tokens[at : at + count] == reference.tokens and stands_alone(at) for at in range(len(answer.tokens))
    )


def _is_a_part(words: _Words, edge: int) -> bool:
    """A hyphen or a full stop before a number is part of it only if it was read as a token."""
    return any(end == edge for _, end in words.spans)


def _f1(answer: _Words, reference: _Words) -> float:
    shared = (Counter(answer.tokens) & Counter(reference.tokens)).total()
    return 2 * shared / (len(answer.tokens) + len(reference.tokens) or 1)


def _best_of_references(
    likeness: Callable[[_Words, _Words], float], yes: Phrase, no: Phrase, *, by_part: bool = False
) -> Measure:
    """`by_part` says that references which are all needed are looked for one by one, and not as one text."""

    async def measure(trial: Trial, judge: TrialJudge) -> Score:
        require_a_reference(trial)
        if silent := zero_for_silence(trial):
            return silent
        said = _Words.of(trial.answer, is_a_list := trial.case.needs_all_references)
        each = by_part and is_a_list
        values = {
            it: likeness(said, _Words.of(it, is_a_list))
            for it in (trial.references if each else trial.case.right_answers)
        }
        reference = (min if each else max)(values, key=values.__getitem__)
        return scored(trial, values[reference], yes if values[reference] else no, reference=f"{reference:.200}")

    return measure


register("exact_match")(_best_of_references(_is_exact, _MATCHES, _DIFFERS))
register("contains")(_best_of_references(_holds, _HAS, _LACKS, by_part=True))
register("token_f1", pass_mark=None)(_best_of_references(_f1, _NEAREST, _DIFFERS))
