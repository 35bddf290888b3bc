"""Errors that stop the reading of a file, and notes that do not."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from chidu.i18n import Phrase
from chidu.models.case import Case

_LISTED_NAMES = 30
_AT = Phrase("{place}: {cause}", "{place}：{cause}")


class Location(str):
    """Where something is in a file. As text it is the English."""

    zh: str

    def __new__(cls, en: str, zh: str) -> Self:
        place = super().__new__(cls, en)
        place.zh = zh
        return place


def column_place(name: str) -> Location:
    return Location(f"column {excerpt(name)}", f"{excerpt(name)} 列")


def in_both(text: str | Phrase) -> Phrase:
    return text if isinstance(text, Phrase) else Phrase(str(text), text.zh if isinstance(text, Location) else text)


def within(outer: str, inner: str) -> Location:
    return Location(f"{outer}, {inner}", f"{in_both(outer).zh}，{in_both(inner).zh}")


class BadInputError(Exception):
    """A cause, and the place once it is known. The package's entry points add the file and raise `DatasetError`."""

    def __init__(self, cause: str | Phrase, place: str = "") -> None:
        """A `Phrase` is for what those who fill in a sheet meet, who may read only Chinese."""
        super().__init__(cause)
        self.cause = cause
        self.place = place

    def at(self, place: str) -> "BadInputError":
        """The same error, inside a wider place."""
        return BadInputError(self.cause, within(place, self.place) if self.place else place)

    @property
    def phrase(self) -> Phrase:
        """All in English if the cause is."""
        said = _AT.fill(place=in_both(self.place), cause=self.cause) if self.place else in_both(self.cause)
        both = (said.en, said.zh if isinstance(self.cause, Phrase) else said.en)
        return Phrase(*(text.encode(errors="backslashreplace").decode() for text in both))

    def __str__(self) -> str:
        return self.phrase.en


class Notes:
    """Keeps the first note of each kind, so that a big file gives a handful."""

    def __init__(self) -> None:
        self._first: dict[Phrase, Phrase] = {}

    def add(self, kind: Phrase, **values: object) -> None:
        if kind not in self._first:
            self._first[kind] = kind.fill(**values)

    def extend(self, other: "Notes") -> None:
        self._first = other._first | self._first

    def phrases(self) -> tuple[Phrase, ...]:
        return tuple(self._first.values())


def excerpt(value: object) -> str:
    """Enough of a value to find it by."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:60] + "…")


def listing(names: Iterable[str]) -> str:
    shown = [excerpt(name) for name in names]
    return ", ".join(shown[:_LISTED_NAMES]) + (", …" if len(shown) > _LISTED_NAMES else "")


@dataclass
class RowFaults:
    without_question: list[tuple[str, Case]] = field(default_factory=list)
    """Each with its place in the file. They are left out of the set."""
    by_given_id: defaultdict[str, list[Case]] = field(default_factory=lambda: defaultdict(list))
