"""Paired tests and intervals for a change in a metric, and the power of those tests."""

import bisect
import functools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from chidu.stats.distributions import binomial_cdf, binomial_pmf
from chidu.stats.intervals import Z, padded_interval, variance, weigh

ALPHA = 0.05
PRIMARY_SHARE = 2 / 3
"""The primary metric's share of a gate's ALPHA. It lets five clean regressions show there, and six on one other."""
_Z_ONE_SIDED, _Z_POWER = 1.8339, 0.8416
"""For the gate's test of the primary metric, with a power of 0.8."""
FLIPS_TO_SETTLE = 6
"""The fewest changed cases that can give a two-sided p under 0.05."""
_DIGITS = 12
_MOST_ENUMERATED, _DRAWS, _MOST_DRAWN_SIZES = 100_000, 20_000, 300


POWER = 0.8
_STEPS = 1000
_DEVIATIONS, _MOST_FLIP_COUNTS = 5, 300
"""Numbers of flips further than this from the usual are too rare to count."""


@dataclass(frozen=True)
class PairedTest:
    delta: float
    low: float | None
    high: float | None
    """None when all cases share one group."""
    p: float
    p_of_drop: float
    """The one-sided p-value for a drop."""
    cases_needed: int | None
    """The cases needed to make a difference of this size significant. None if it already is, or if there is none."""
    detectable_drop: float
    """The smallest drop that the one-sided test would catch four times in five."""
    moved: int
    """How many cases, or groups, differ at all."""


def paired_test(differences: Sequence[float], groups: Sequence[Hashable] | None = None) -> PairedTest:
    """Test whether paired differences have a mean of zero, by flipping their signs, and give its interval.

    A group's cases tend to pass or fail together, so signs are flipped a group at a time.
    """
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
    import numpy as np  # Slow to import, and the server starts without it.

    observed, sizes = math.fsum(moves), sorted(Counter(map(abs, moves)).items())
    if observed < 0:  # So that swapping the two runs gives just the same p.
        return sign_flip_tails([-move for move in moves])[::-1]
    if len(sizes) == 1:
        ups = sum(move > 0 for move in moves)
        return binomial_cdf(ups, len(moves), 0.5), binomial_cdf(len(moves) - ups, len(moves), 0.5)
    slack = 1e-9
    if math.prod(count + 1 for _, count in sizes) <= _MOST_ENUMERATED:
        sums, chances = np.zeros(1), np.ones(1)
        for size, count in sizes:
            ways = np.arange(count + 1)
            sums = np.add.outer(sums, size * (2 * ways - count)).ravel()
            chances = np.outer(chances, binomial_pmf(count, 0.5)).ravel()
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
    """Estimate the smallest drop that the test would reliably detect.

    A drop makes whole cases fail, which adds to the spread. This solves d·n - 1 = z·√(n·(spread + d)) for d.
    """
    squared = (_Z_ONE_SIDED + _Z_POWER) ** 2
    half = 1 + squared / 2
    return min(1.0, (half + math.sqrt(half**2 - 1 + squared * size * spread)) / size)


def drop_that_shows(margin: float) -> float:
    """The same for an estimate whose 95% margin is known."""
    return min(1.0, margin * (_Z_ONE_SIDED + _Z_POWER) / Z)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method, so that the chance of any false alarm is that of one test alone."""
    adjusted, floor = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, p_values[index] * (len(p_values) - rank)))
    return adjusted


def power(size: int, change: float, disagreement: float) -> float:
    """Return the chance that the paired test detects this change in `size` cases.

    `disagreement` is the share of cases that flip either way. It cannot be less than the change.
    """
    flipping = max(disagreement, change)
    usual, reach = size * flipping, _DEVIATIONS * (1 + math.sqrt(size * flipping))
    fewest, most = max(FLIPS_TO_SETTLE, int(usual - reach)), min(size, int(usual + reach))
    if fewest > most:
        return 0
    chances, against = binomial_pmf(size, flipping, fewest, most), (1 - change / flipping) / 2
    step = 1 + len(chances) // _MOST_FLIP_COUNTS  # In a large set, neighbouring counts have nearly the same power.
    return math.fsum(
        chances[at : at + step].sum() * binomial_cdf(_most_against(flips), flips, against)
        for at in range(0, len(chances), step)
        for flips in [fewest + at + step // 2]
    )


@functools.lru_cache(maxsize=4096)
def _most_against(flips: int) -> int:
    """The most flips that can go the other way while the change is still significant."""
    counts = range(max(flips // 2 - 2 * math.isqrt(flips) - 2, 0), flips // 2 + 1)
    return counts[bisect.bisect_left(counts, True, key=lambda it: binomial_cdf(it, flips, 0.5) > ALPHA / 2)] - 1


def detectable_change(size: int, disagreement: float) -> float | None:
    """Return the smallest change that `size` cases would reliably detect, to a tenth of a point.

    Return None if even a change in every case would not show.
    """
    steps = range(1, _STEPS + 1)
    at = bisect.bisect_left(steps, True, key=lambda step: power(size, step / _STEPS, disagreement) >= POWER)
    return steps[at] / _STEPS if at < _STEPS else None


def cases_to_detect(change: float, disagreement: float) -> int:
    ample = 2 * cases_to_settle(1, change)
    return bisect.bisect_left(range(ample), True, key=lambda size: power(size, change, disagreement) >= POWER)


def independent_cases(groups: Iterable[Hashable]) -> int:
    """Return a dataset's effective size if each group's cases pass or fail together."""
    sizes = Counter(groups).values()
    return sum(sizes) ** 2 // sum(size**2 for size in sizes)
