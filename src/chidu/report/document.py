"""The blocks that make up a report. Every string is plain text, which each renderer escapes in its own way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from chidu.i18n import Language

Tone = Literal["plain", "quiet", "good", "bad", "warning", "removed", "added"]


@dataclass(frozen=True)
class Text:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bar:
    """A bar that shows a share of the whole, from 0 to 1."""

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


@dataclass(frozen=True)
class HighlightedText:
    """One text whose parts have tones of their own, as where words were removed or added."""

    parts: Sequence[Text]


Cell = str | Text | HighlightedText | Bar | Range


@dataclass(frozen=True)
class Heading:
    text: str
    tone: Tone | None = None
    """With a tone, it is the document's verdict."""


@dataclass(frozen=True)
class Column:
    title: str
    kind: Literal["label", "number", "prose", "chart", "detail", "gloss"] = "label"
    """A narrow terminal leaves out charts, then details, then glosses."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    keys: int = 0
    """A terminal that is too narrow sets the table in parts, each of which repeats this many columns."""

    def glossed(self, glosses: Sequence[str]) -> "Table":
        """Return the table with a column of glosses after the rows' names, or unchanged if all are empty."""
        if not any(glosses):
            return self
        rows = [[name, Text(gloss, "quiet"), *rest] for (name, *rest), gloss in zip(self.rows, glosses, strict=True)]
        return Table([self.columns[0], Column("", "gloss"), *self.columns[1:]], rows)


@dataclass(frozen=True)
class Card:
    """One case: labelled fields under a title."""

    title: str
    badge: Text
    fields: Sequence[tuple[str, Cell]]
    more: Sequence[tuple[str, Cell]] = ()
    """Further fields, which only HTML shows, in a collapsed section."""
    flag: str = ""
    """A second badge, in HTML only. A page lets its reader keep just the cards that have one."""
    table: Table | None = None
    """Two conversations side by side, under the fields."""


@dataclass(frozen=True)
class CaseGroup:
    title: str
    count: int
    cards: Sequence[Card]
    footer: str = ""
    """Says how many of the count have no card."""
    lead: str = ""
    """Says what the count is of."""


@dataclass(frozen=True)
class CaseGroups:
    """Groups of cases, which a page lets its reader filter by."""

    groups: Sequence[CaseGroup]

    def flattened(self) -> Iterator["Heading | Text | Card"]:
        for group in self.groups:
            yield Heading(f"{group.title} ({group.count})")
            if group.lead:
                yield Text(group.lead, "quiet")
            yield from group.cards
            if group.footer:
                yield Text(group.footer, "quiet")


@dataclass(frozen=True)
class Panels:
    """Small titled tables, which a page sets side by side."""

    panels: Sequence[tuple[Heading, Table]]

    def flattened(self) -> Iterator[Heading | Table]:
        for panel in self.panels:
            yield from panel


@dataclass(frozen=True)
class Point:
    """Its places are shares of the plot's width and height, from the bottom left."""

    x: float
    y: float
    low: float
    high: float
    label: str
    title: str
    tone: Tone


@dataclass(frozen=True)
class Scatter:
    title: str
    points: Sequence[Point]
    """The most important first."""
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]


Block = Heading | Text | Table | Scatter | Card | CaseGroups | Panels


@dataclass(frozen=True)
class Document:
    title: str
    language: Language
    blocks: Sequence[Block]
