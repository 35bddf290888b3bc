"""Finding a judge's claims and quotes in the text that they came from."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from chidu.text import find_quote

_LONGEST_SEARCHED = 200_000


class Piece(NamedTuple):
    text: str
    marks: tuple[int, ...]
    """The numbers of the quotes that cover it."""


def marked(text: str, quotes: Iterable[tuple[int, str]]) -> list[Piece]:
    """The whole text, cut where numbered quotes start and end."""
    searched = text[:_LONGEST_SEARCHED]
    spans = [(*place, number) for number, quote in quotes if (place := find_quote(searched, quote))]
    cuts = sorted({0, len(text), *(it for start, end, _ in spans for it in (start, end))})
    return [
        Piece(text[left:right], tuple(number for start, end, number in spans if start <= left < end))
        for left, right in itertools.pairwise(cuts)
    ]
