"""A quantity, and when two of them say the same."""

import math
from dataclasses import dataclass
from typing import Literal

from chidu.text.units import ROUNDING, UNSPECIFIED, USUAL_ROUNDING

Bound = Literal["", "min", "max"]


@dataclass(frozen=True, slots=True)
class Quantity:
    kind: str
    """What is measured: `time`, `money:yuan`, `year`, `code`...; `number` when no unit says."""
    value: float | str
    """In the kind's base unit."""
    text: str
    start: int
    end: int
    number: float | None = None
    """As written, to compare with a number whose unit is left unsaid."""
    system: str = ""
    also: float | None = None
    """A second measure of the same thing: the interval of "twice a year", the price left by a discount."""
    bound: Bound = ""
    ranged: bool = False
    """One end of a range."""
    recurring: bool = False
    weak: bool = False
    """Often left unsaid ("一个", the once in "weekly"), so it can clash but is never missed."""

    def equals(self, other: "Quantity") -> bool:
        if self.kind != other.kind:
            if {self.kind, other.kind} == {"number", "percent"} and self._as_a_share() == other._as_a_share():
                return True
            return "number" in (self.kind, other.kind) and self.number is not None and self.number == other.number
        if isinstance(self.value, str) or isinstance(other.value, str):
            return self.value == other.value
        if UNSPECIFIED in (self.system, other.system):
            return self.number == other.number
        exact = self.system == other.system
        tolerance = 1e-12 if exact else ROUNDING.get(self.kind, USUAL_ROUNDING)
        if math.isclose(self.value, other.value, rel_tol=tolerance):
            return True
        if self.kind == "clock":  # Only an hour with no part of day has a second reading.
            return self.also == other.value or other.also == self.value
        return self.also is not None and other.also is not None and math.isclose(self.also, other.also)

    def rounds(self, other: "Quantity") -> bool:
        """Whether this is the other with fewer decimals, and within a hundredth of it."""
        if self.kind != other.kind or self.kind == "code" or not self.number or not other.number:
            return False
        same_unit = math.isclose(float(self.value) / self.number, float(other.value) / other.number)
        is_rounded = any(round(other.number, places) == self.number != other.number for places in range(6))
        return same_unit and is_rounded and abs(self.number / other.number - 1) < 0.01

    def _as_a_share(self) -> float:
        return round(float(self.value) / (100 if self.kind == "percent" else 1), 12)

    def rivals(self, other: "Quantity") -> bool:
        """Whether the other could stand in this one's place, and says something else."""
        kinds = {self.kind.partition(":")[0], other.kind.partition(":")[0]}
        comparable = len(kinds) == 1 or (self.number is not None and self.number == other.number)
        return comparable and not self.equals(other)
