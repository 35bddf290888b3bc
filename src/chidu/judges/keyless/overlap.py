"""How much of one text's wording another has, allowing for other forms of a word."""

import itertools
from collections.abc import Iterable
from functools import lru_cache

from chidu.text.lexicon import LIGHT_WORDS
from chidu.text.reading import Reading, read, weight
from chidu.text.words import fold, is_han, tokens

_SHARED_OPENING, _SHORT_FORM, _DISTINCT = 5, 3, 6


class Wording:
    """A text, ready to be searched for other texts' words."""

    def __init__(self, readings: Iterable[Reading]) -> None:
        readings = list(readings)
        self.terms = frozenset().union(*(it.terms for it in readings))
        self.pairs = frozenset().union(*(it.pairs for it in readings))
        self._run_together = "".join(word for it in readings for word in it.words)
        self._by_opening: dict[str, list[str]] = {}
        for term in self.terms:
            self._by_opening.setdefault(term[:_SHORT_FORM], []).append(term)

    def has(self, term: str, *, shortened: bool = True) -> bool:
        """Also Ben for Benjamin, lubricant for lubricates, and a word that has lost the space before it."""
        if term in self.terms or is_han(term) or not term.isalpha():
            return term in self.terms
        for other in self._by_opening.get(term[:_SHORT_FORM], ()):
            shared = sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, term, other)))
            if shared >= _SHARED_OPENING or (shortened and _SHORT_FORM <= shared == min(len(term), len(other))):
                return True
        return len(term) >= _DISTINCT and term in self._run_together

    def lacking(self, terms: frozenset[str]) -> frozenset[str]:
        return frozenset(term for term in terms if not self.has(term))

    def share(self, terms: frozenset[str]) -> float:
        return 1 - weight(self.lacking(terms)) / weight(terms) if terms else 1.0

    def share_of_pairs(self, text: Reading) -> float:
        return len(text.pairs & self.pairs) / len(text.pairs) if text.pairs else self.share(text.terms)

    def longest_gap(self, text: Reading) -> float:
        """In words, the longest stretch of the text that is new. A Chinese character is known only in a pair."""
        stems = text.stems
        paired = {
            at + side for at, pair in enumerate(itertools.pairwise(stems)) if pair in self.pairs for side in (0, 1)
        }
        known = (at in paired if is_han(stem) else self.has(stem) for at, stem in enumerate(stems))
        runs = itertools.groupby(zip(known, stems, strict=True), lambda entry: entry[0])
        return max((sum(weight(frozenset([it])) for _, it in run) for has, run in runs if not has), default=0)


def substance(text: Reading) -> Reading:
    """Without the words that only join or soften, unless there are no others."""
    stripped = read(LIGHT_WORDS.sub(" ", fold(text.text)))
    return stripped if stripped.terms else text


@lru_cache(maxsize=256)
def runs_of(text: str, length: int) -> frozenset[tuple[str, ...]]:
    """Each run of so many tokens, function words and numbers included."""
    found = tokens(text)
    return frozenset(zip(*(found[start:] for start in range(length)), strict=False))


def share_of_runs(text: str, within: Iterable[str], length: int) -> float:
    if not (wanted := runs_of(text, length)):
        return share_of_runs(text, within, length - 1) if length > 1 else 1.0
    return len(frozenset().union(*(wanted & runs_of(other, length) for other in within))) / len(wanted)
