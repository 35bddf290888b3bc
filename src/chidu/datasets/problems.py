"""What is said about the input: errors that stop the reading, and notes that do not."""

from collections.abc import Iterable

from chidu.core.language import Phrase

_LISTED_NAMES = 30


class BadInputError(Exception):
    """A cause, and the place once it is known. The package's entry points add the file and raise `DatasetError`."""

    def __init__(self, cause: str, place: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.place = place

    def at(self, place: str) -> "BadInputError":
        """The same error, inside a wider place."""
        return BadInputError(self.cause, f"{place}, {self.place}" if self.place else place)

    def __str__(self) -> str:
        message = f"{self.place}: {self.cause}" if self.place else self.cause
        return message.encode(errors="backslashreplace").decode()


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
