"""Finding a judge's claims and quotes in the text that they came from."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

_LONGEST_SEARCHED = 200_000


class Piece(NamedTuple):
    text: str
    marks: tuple[int, ...]
    """The numbers of the quotes that cover it."""


def marked(text: str, quotes: Iterable[tuple[int, str]]) -> list[Piece]:
    """The whole text, cut where numbered quotes start and end. Case, spaces and punctuation need not match."""
    letters, places = _letters(text[:_LONGEST_SEARCHED])
    spans = []
    for number, quote in quotes:
        if (wanted := _letters(quote)[0]) and (exact := text.find(quote)) >= 0:
            spans.append((exact, exact + len(quote), number))
        elif wanted and (at := letters.find(wanted)) >= 0:
            spans.append((places[at], places[at + len(wanted) - 1] + 1, number))
    cuts = sorted({0, len(text), *(it for start, end, _ in spans for it in (start, end))})
    return [
        Piece(text[left:right], tuple(number for start, end, number in spans if start <= left < end))
        for left, right in itertools.pairwise(cuts)
    ]


def _letters(text: str) -> tuple[str, list[int]]:
    kept = [(letter, place) for place, char in enumerate(text) if char.isalnum() for letter in char.casefold()]
    return "".join(letter for letter, _ in kept), [place for _, place in kept]
