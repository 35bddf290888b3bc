"""Compare two texts exactly, by the words, n-grams and quantities that they share."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import permutations

from chidu.text.quantities import quantities
from chidu.text.units import Quantity
from chidu.text.words import (
    FUNCTION_PHRASES,
    FUNCTION_WORDS,
    NEGATING,
    NOT_NEGATING,
    TOKEN,
    YES_OR_NO,
    fold,
    narrow,
    stem,
    tokens,
)

_MOST_OPERANDS = 24
_MEASURES = ("time", "money", "length", "mass", "volume", "area", "clock")


@lru_cache(maxsize=65_536)
def _stem(token: str) -> str:
    return stem(fold(token).replace(",", ""))


class Wording:
    """A text's stems and quantities, with their positions. The text must have been normalised by `narrow`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words = [(_stem(word[0]), *word.span()) for word in TOKEN.finditer(text)]
        self.stems = tuple(word for word, _, _ in self.words)

    @cached_property
    def runs(self) -> frozenset[tuple[str, ...]]:
        """The text's n-grams of one, two and three stems."""
        return frozenset(run for length in (1, 2, 3) for run in self.runs_of(length))

    @cached_property
    def quantities(self) -> list[Quantity]:
        return quantities(self.text)

    @cached_property
    def without_quantities(self) -> str:
        """The text with its quantities blanked out, so that the other characters keep their positions."""
        rest = list(self.text)
        for quantity in self.quantities:
            rest[quantity.start : quantity.end] = "\0" * (quantity.end - quantity.start)
        return "".join(rest)

    @cached_property
    def terms(self) -> frozenset[str]:
        """The stems that carry content, without quantities and negation."""
        words = TOKEN.findall(FUNCTION_PHRASES.sub(" ", NEGATING.sub(" ", fold(self.without_quantities))))
        return frozenset(stem(word) for word in words if word.partition("'")[0] not in FUNCTION_WORDS)

    @property
    def negates(self) -> bool:
        """Whether the text is negated. Two negations cancel."""
        return len(NEGATING.findall(NOT_NEGATING.sub("_", fold(self.text)))) % 2 == 1

    @property
    def stance(self) -> bool | None:
        """True if the text opens with a yes, False if with a no, and otherwise None."""
        return not match["no"] if (match := YES_OR_NO.match(self.text)) else None

    @property
    def after_stance(self) -> "Wording":
        return wording(self.text[match.end() :]) if (match := YES_OR_NO.match(self.text)) else self

    def runs_of(self, length: int) -> list[tuple[str, ...]]:
        return [self.stems[at : at + length] for at in range(len(self.stems) - length + 1)]

    def share_in(self, other: "Wording", length: int = 1) -> float:
        """Return the share of this text's n-grams that the other has. n is `length`, or the text's own if less."""
        runs = self.runs_of(max(min(length, len(self.stems)), 1))
        return sum(run in other.runs for run in runs) / len(runs) if runs else 0.0

    def states(self, quantity: Quantity) -> bool:
        return any(quantity.equals(own) or quantity.rounds(own) for own in self.quantities)

    def quantities_not_in(self, *others: "Wording") -> list[Quantity]:
        return [it for it in self.quantities if not it.weak and not any(other.states(it) for other in others)]


@lru_cache(maxsize=1024)
def wording(text: str) -> Wording:
    return Wording(narrow(text))


def in_the_units_of(source: Wording, text: str) -> str:
    """Rewrite a text's measures as the source writes the equal ones, so that 一年 becomes 12个月."""

    def measures(own: Wording) -> list[Quantity]:
        starts = Counter(it.start for it in own.quantities)
        plain = (it for it in own.quantities if starts[it.start] == 1 and not it.weak)
        return [it for it in plain if it.kind.startswith(_MEASURES)]

    said = wording(text)
    rewritten, known = said.text, measures(source) if said.quantities else []
    for it in reversed(measures(said)):
        # Equal frequencies can have other periods, as "twice a year" and "every six months" do.
        alike = (
            other for other in known if (other.kind, other.bound, other.recurring) == (it.kind, it.bound, it.recurring)
        )
        same = [other for other in alike if other.equals(it) and (not it.recurring or other.value == it.value)]
        if same and not any(tokens(other.text) == tokens(it.text) for other in same):
            rewritten = rewritten[: it.start] + same[0].text + rewritten[it.end :]
    return text if rewritten == said.text else rewritten.strip()


def is_derived(quantity: Quantity, sources: Iterable[Wording], earlier: Sequence[Quantity] = ()) -> bool:
    """Whether one step of arithmetic on the sources' first numbers and on `earlier` results gives the quantity."""
    given = [*earlier, *(it for source in sources for it in source.quantities)]
    numbers = tuple(it.number for it in given if it.number and not it.weak)
    return quantity.number is not None and round(quantity.number, 2) in _results(numbers[:_MOST_OPERANDS])


@lru_cache(maxsize=16)
def _results(numbers: Sequence[float]) -> frozenset[float]:
    return frozenset(
        round(result, 2)
        for a, b in permutations(numbers, 2)
        for result in (a + b, a - b, a * b, a / b, a * b / 100, a * (100 - b) / 100)
        if math.isfinite(result)
    )
