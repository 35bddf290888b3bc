"""A short text taken apart for comparison: its content words, its quantities and what it negates."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from chidu.text.lexicon import FUNCTION_PHRASES, FUNCTION_WORDS, NEGATING, NOT_NEGATING
from chidu.text.quantities import quantities
from chidu.text.quantity import Quantity
from chidu.text.words import TOKEN, fold, is_han, narrow

_PAUSE = re.compile(
    r"[,;。!?()\n]|(?<![Nn]o)\. |\. (?!\0)|: |\b(?:but|while|whereas|and)\b|但"
    r"|(?<![\0同随及按准暂小])时(?=[可就才应需])"
)
_SUFFIX = re.compile(r"(?<=\w{3})(?:ies|ied|ings?|ations?|ions?|ments?|ed|es|ly|(?<![su])s)$")


@dataclass(frozen=True, slots=True)
class Part:
    """The stretch between two pauses, which is as far as a negation reaches."""

    text: str
    terms: frozenset[str]
    quantities: tuple[Quantity, ...]
    negator: str = ""
    """The negating word; empty if there is none, or two that cancel."""
    negated: frozenset[str] = frozenset()
    first_negated: str = ""
    denied: tuple[Quantity, ...] = ()
    """The quantity that directly follows the negator, as in "not 15 days"."""


@dataclass(frozen=True, slots=True)
class Reading:
    text: str
    """Narrowed, as the spans of the quantities assume."""
    words: tuple[str, ...]
    """Content words as written, in order, without quantities and negators."""
    stems: tuple[str, ...]
    terms: frozenset[str]
    pairs: frozenset[tuple[str, str]]
    quantities: tuple[Quantity, ...]
    parts: tuple[Part, ...]

    @property
    def firm_quantities(self) -> list[Quantity]:
        return [quantity for quantity in self.quantities if not quantity.weak]

    def states(self, quantity: Quantity) -> bool:
        return any(quantity.equals(own) for own in self.quantities)

    def words_outside(self, terms: frozenset[str]) -> list[str]:
        """The words that the terms lack, with neighbouring Chinese characters joined."""
        runs: list[str] = []
        for word, root in zip(self.words, self.stems, strict=True):
            if root in terms:
                continue
            if runs and is_han(word) and is_han(runs[-1]) and runs[-1] + word in self.text:
                runs[-1] += word
            else:
                runs.append(word)
        return list(dict.fromkeys(runs))


def stem(word: str) -> str:
    """Enough of an English word to match its inflections."""
    if is_han(word):
        return word
    root = _SUFFIX.sub("", word.removesuffix("'s"))
    if len(root) > 3:
        root = root.rstrip("ey") if len(root.rstrip("ey")) > 2 else root
        root = root[:-1] if root[-1] == root[-2] else root
    return root


def weight(terms: frozenset[str]) -> float:
    """How much the terms say, in words: a Chinese word is usually two characters."""
    return sum(0.5 if is_han(term) else 1 for term in terms)


def share(terms: frozenset[str], within: frozenset[str]) -> float:
    """The share of the terms that are within the others; all of them, if there are none."""
    return weight(terms & within) / weight(terms) if terms else 1.0


@lru_cache(maxsize=8192)
def read(text: str) -> Reading:
    text = narrow(text)
    found = quantities(text)
    masked = list(text)
    for quantity in found:
        masked[quantity.start : quantity.end] = "\0" * (quantity.end - quantity.start)
    rest = "".join(masked)
    words: list[str] = []
    parts, start, waiting = [], 0, found[::-1]
    for end, following in [*(pause.span() for pause in _PAUSE.finditer(rest)), (len(rest), 0)]:
        own = []
        while waiting and waiting[-1].start < end:
            own.append(waiting.pop())
        content, part = _part(fold(rest[start:end]), tuple(own))
        words += content
        parts.append(part)
        start = following
    stems = tuple(map(stem, words))
    return Reading(text, tuple(words), stems, frozenset(stems), frozenset(pairwise(stems)), tuple(found), tuple(parts))


def _part(text: str, found: tuple[Quantity, ...]) -> tuple[list[str], Part]:
    whole = text
    plain = NOT_NEGATING.sub(lambda match: "_" * len(match[0]), text)
    negators = list(NEGATING.finditer(plain))
    for match in negators:
        text = text[: match.start()] + " " * len(match[0]) + text[match.end() :]
    words = _content(text)
    terms = frozenset(map(stem, words))
    if len(negators) % 2 == 0:
        return words, Part(whole, terms, found)
    after = text[negators[-1].end() :]
    reach = [stem(word) for word in _content(after) or words]
    denied = found[-1:] if after.lstrip().startswith("\0") else ()
    return words, Part(whole, terms, found, negators[-1][0].strip(), frozenset(reach), "".join(reach[:1]), denied)


def _content(text: str) -> list[str]:
    words = TOKEN.findall(FUNCTION_PHRASES.sub(" ", text))
    return [word for word in words if word.partition("'")[0] not in FUNCTION_WORDS]
