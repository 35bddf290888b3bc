"""Did a metric change? Tests and intervals on each case's difference, from -1 to 1."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from chidu.stats.intervals import Z, padded_interval, variance, weigh

ALPHA = 0.05
PRIMARY_SHARE = 2 / 3
"""Of a gate's ALPHA. It lets five clean regressions show on the primary metric, and six on one other."""
_Z_ONE_SIDED, _Z_POWER = 1.8339, 0.8416
"""For the gate's test of the primary metric, with a power of 0.8."""
FLIPS_TO_SETTLE = 6
"""Fewer cannot give a two-sided p under 0.05."""
_DIGITS = 12
_MOST_ENUMERATED, _DRAWS, _MOST_DRAWN_SIZES = 100_000, 20_000, 300


@dataclass(frozen=True)
class PairedTest:
    delta: float
    low: float | None
    high: float | None
    """None when all cases share one group."""
    p: float
    p_of_drop: float
    """One-sided."""
    cases_needed: int | None
    """To settle a difference of this size. None if it is settled, or if there is none."""
    detectable_drop: float
    """The smallest that the one-sided test would catch four times in five."""
    moved: int
    """How many cases, or groups, differ at all."""


def paired_test(differences: Sequence[float], groups: Sequence[Hashable] | None = None) -> PairedTest:
    """A group's cases stand or fall together, so signs are flipped a group at a time."""
    size = len(differences)
    delta, spread = round(math.fsum(differences) / size, _DIGITS) + 0.0, variance(differences)
    sums, independent = differences, float(size)
    if groups is not None:
        members: defaultdict[Hashable, list[float]] = defaultdict(list)
        for difference, group in zip(differences, groups, strict=True):
            members[group].append(difference)
        sums = list(map(math.fsum, members.values()))
        # How a drop would spread within groups is unknown, so each group counts as one case.
        independent = size**2 / sum(len(group) ** 2 for group in members.values())
    moves = [move for total in sums if total and (move := round(total, _DIGITS))]
    p_of_drop, p_of_rise = sign_flip_tails(moves)
    p = min(1.0, 2 * min(p_of_drop, p_of_rise))
    if (weight := weigh(differences, groups)) is None:
        return PairedTest(delta, None, None, p, p_of_drop, None, 1.0, len(moves))

    # Bonett and Price's interval, with their two imaginary cases put at the largest difference seen.
    reach = max(map(abs, differences)) or 1.0
    low, high = padded_interval(delta, spread, weight, (-reach, reach), padding=2, limits=(-1, 1))
    low, high = min(low, delta), max(high, delta)
    # The test is exact and the interval is not, so where they disagree about zero the interval gives way.
    if p >= ALPHA:
        low, high = min(low, 0.0), max(high, 0.0)
    else:
        low, high = (max(low, 0.0), high) if delta > 0 else (low, min(high, 0.0))

    needed = None
    if p >= ALPHA and delta:
        by_variance = cases_to_settle(spread * size / weight.size, delta)
        needed = max(by_variance, math.ceil(FLIPS_TO_SETTLE * size / len(moves)), size + 1)
    return PairedTest(delta, low, high, p, p_of_drop, needed, detectable_drop(spread, independent), len(moves))


def sign_flip_tails(moves: Sequence[float]) -> tuple[float, float]:
    """The chances of a sum as low, and as high, as this one, were each move as likely up as down.

    With moves of one size this is McNemar's exact test. It is exact up to 100,000 outcomes, then drawn with a seed.
    """
    import numpy as np  # Both are slow to import, and the server starts without them.
    from scipy import special

    observed, sizes = math.fsum(moves), sorted(Counter(map(abs, moves)).items())
    if observed < 0:  # So that swapping the two runs gives just the same p.
        return sign_flip_tails([-move for move in moves])[::-1]
    if len(sizes) == 1:
        ups = sum(move > 0 for move in moves)
        return float(special.bdtr(ups, len(moves), 0.5)), float(special.bdtr(len(moves) - ups, len(moves), 0.5))
    slack = 1e-9
    if math.prod(count + 1 for _, count in sizes) <= _MOST_ENUMERATED:
        sums, chances = np.zeros(1), np.ones(1)
        for size, count in sizes:
            ways = np.arange(count + 1)
            sums = np.add.outer(sums, size * (2 * ways - count)).ravel()
            chances = np.outer(chances, np.diff(special.bdtr(ways, count, 0.5), prepend=0)).ravel()
        return min(1.0, chances[sums <= observed + slack].sum().item()), chances[sums >= observed - slack].sum().item()
    random = np.random.default_rng(0)
    # Many small moves add up to a normal one, which spares drawing each.
    small, large = sizes[:-_MOST_DRAWN_SIZES], sizes[-_MOST_DRAWN_SIZES:]
    sums = random.normal(0, math.sqrt(sum(count * size**2 for size, count in small)), _DRAWS)
    for size, count in large:
        sums += size * (2 * random.binomial(count, 0.5, _DRAWS) - count)
    as_low, as_high = int((sums <= observed + slack).sum()), int((sums >= observed - slack).sum())
    return (as_low + 1) / (_DRAWS + 1), (as_high + 1) / (_DRAWS + 1)


def cases_to_settle(spread: float, delta: float) -> int:
    return round((Z + _Z_POWER) ** 2 * spread / delta**2)


def detectable_drop(spread: float, size: float) -> float:
    """A drop breaks whole cases, which adds to the spread. Solves d·n - 1 = z·√(n·(spread + d)) for d."""
    squared = (_Z_ONE_SIDED + _Z_POWER) ** 2
    half = 1 + squared / 2
    return min(1.0, (half + math.sqrt(half**2 - 1 + squared * size * spread)) / size)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false alarm among them is what one alone would have."""
    adjusted, floor = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, p_values[index] * (len(p_values) - rank)))
    return adjusted
