"""Lay out charts of values over time. Positions are percentages, so a chart takes any width without a script."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ChartPoint:
    value: float | None
    low: float | None = None
    high: float | None = None
    title: str = ""
    link: str = ""
    series: Hashable = None
    """Neighbours are joined by a line only if this is the same."""
    parts: Sequence[float] = ()
    """They add up to the value, and are stacked from the bottom."""


@dataclass(frozen=True)
class Mark:
    reading: ChartPoint
    x: float
    y: float
    top: float | None
    bottom: float | None

    @property
    def stack(self) -> list[tuple[float, float]]:
        """The top and the height of each part of its bar."""
        heights = [(100 - self.y) * it / (self.reading.value or 1) for it in self.reading.parts]
        return [
            (round(100 - end, 2), round(it, 2)) for end, it in zip(itertools.accumulate(heights), heights, strict=True)
        ]


@dataclass(frozen=True)
class Chart:
    marks: list[Mark]
    lines: list[tuple[Mark, Mark]]
    ticks: list[tuple[float, str]]
    step: float


def chart(readings: Sequence[ChartPoint], label: Callable[[float], str], most: float | None = None) -> Chart:
    """Lay out readings on a chart whose axis includes zero and reaches `most`, or a round number above every value."""
    values = [it for reading in readings for it in (reading.value, reading.high) if it is not None]
    top, bottom = (
        most or _rounded_up(max(values, default=0)),
        -_rounded_up(-low) if (low := min(values, default=0)) < 0 else 0,
    )
    step = 100 / max(len(readings), 1)

    def height(value: float) -> float:
        return round(100 * (top - value) / (top - bottom), 2)

    placed = [
        None
        if it.value is None
        else Mark(
            it,
            round((index + 0.5) * step, 2),
            height(it.value),
            *(None if end is None else height(end) for end in (it.high, it.low)),
        )
        for index, it in enumerate(readings)
    ]
    lines = [(a, b) for a, b in itertools.pairwise(placed) if a and b and a.reading.series == b.reading.series]
    ticks = [(height(value), label(value)) for value in (top, (top + bottom) / 2, bottom)]
    return Chart(list(filter(None, placed)), lines, ticks, round(step, 2))


def _rounded_up(value: float) -> float:
    if value <= 0:
        return 2
    unit = 2 * 10.0 ** math.floor(math.log10(max(value, 1e-9) / 2))
    return min(math.ceil(value / unit) * unit, 1e300)
