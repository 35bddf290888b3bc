"""What a report is made of. Every string in it is plain text, which each renderer escapes in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from chidu.core.language import Language

Tone = Literal["plain", "quiet", "good", "bad", "warning"]


@dataclass(frozen=True)
class Text:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bar:
    """A share of the whole, from 0 to 1."""

    share: float
    tone: Tone = "plain"


@dataclass(frozen=True)
class Range:
    """An estimate with its interval, on an axis from `start` to `end`."""

    point: float
    low: float
    high: float
    start: float = 0.0
    end: float = 1.0
    tone: Tone = "plain"


Cell = str | Text | Bar | Range


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Column:
    title: str
    kind: Literal["label", "number", "prose", "chart"] = "label"


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Card:
    """One case: labelled fields under a title."""

    title: str
    badge: Text
    fields: Sequence[tuple[str, Cell]]


Block = Heading | Text | Table | Card


@dataclass(frozen=True)
class Document:
    title: str
    language: Language
    blocks: Sequence[Block]
