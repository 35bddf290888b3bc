"""How small a change in a pass rate the exact McNemar test catches, four times in five."""

import bisect
import math
from collections import Counter
from collections.abc import Hashable, Iterable

from chidu.stats.paired import ALPHA, FLIPS_TO_SETTLE, cases_to_settle

POWER = 0.8
_STEPS = 1000
_DEVIATIONS = 5
"""Numbers of flips further than this from the usual are too rare to count."""


def power(size: int, change: float, disagreement: float) -> float:
    """`disagreement` is the share of cases that flip either way. It cannot be less than the change."""
    import numpy as np  # Both are slow to import.
    from scipy.special import bdtr, bdtrik

    flipping = max(disagreement, change)
    usual, reach = size * flipping, _DEVIATIONS * (1 + math.sqrt(size * flipping))
    flips = np.arange(max(FLIPS_TO_SETTLE, int(usual - reach)), min(size, int(usual + reach)) + 1)
    chances = bdtr(flips, size, flipping) - bdtr(flips - 1, size, flipping)
    most_against = np.floor(bdtrik(ALPHA / 2, flips, 0.5))
    return float(chances @ bdtr(most_against, flips, (1 - change / flipping) / 2))


def detectable_change(size: int, disagreement: float) -> float | None:
    """To a tenth of a point. None if even a change in every case would not show."""
    steps = range(1, _STEPS + 1)
    at = bisect.bisect_left(steps, True, key=lambda step: power(size, step / _STEPS, disagreement) >= POWER)
    return steps[at] / _STEPS if at < _STEPS else None


def cases_to_detect(change: float, disagreement: float) -> int:
    ample = 2 * cases_to_settle(1, change)
    return bisect.bisect_left(range(ample), True, key=lambda size: power(size, change, disagreement) >= POWER)


def independent_cases(groups: Iterable[Hashable]) -> int:
    """What a set is worth if each group's cases stand or fall together."""
    sizes = Counter(groups).values()
    return sum(sizes) ** 2 // sum(size**2 for size in sizes)
