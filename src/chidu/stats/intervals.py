"""95% intervals for a mean of values from 0 to 1, and pass^k over repeats."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chidu.stats.distributions import t_critical

Z = 1.96


_EVERY_K_UP_TO = 10


class Interval(NamedTuple):
    low: float
    high: float


class Weight(NamedTuple):
    """A sample's effective size, and the multiple of the standard error that gives a 95% interval."""

    size: float
    critical: float


def mean_interval(values: Sequence[float], groups: Sequence[Hashable] | None = None) -> Interval | None:
    """Return the 95% interval of a mean, or None if it cannot be known.

    It is Wilson's interval for zeros and ones, and a padded normal one for fractions.
    """
    weight = weigh(values, groups)
    if weight is None:
        return None
    mean = math.fsum(values) / len(values)
    if all(value in (0, 1) for value in values):
        low, high = _wilson(mean, *weight)
    else:
        low, high = padded_interval(mean, variance(values), weight, bounds=(0, 1))
    return Interval(max(0.0, min(low, mean)), min(1.0, max(high, mean)))


def variance(values: Sequence[float]) -> float:
    mean = math.fsum(values) / len(values)
    return math.fsum((value - mean) ** 2 for value in values) / len(values)


def weigh(values: Sequence[float], groups: Sequence[Hashable] | None) -> Weight | None:
    """Compute the effective sample size, by the cluster-robust design effect.

    Return None for no values or a single group, which tells nothing about the spread.
    """
    size = len(values)
    if not size:
        return None
    if groups is None or len(set(groups)) == size:
        return Weight(size, Z)
    members: defaultdict[Hashable, list[float]] = defaultdict(list)
    for value, group in zip(values, groups, strict=True):
        members[group].append(value)
    count = len(members)
    if count == 1:
        return None

    mean, spread = math.fsum(values) / size, variance(values)
    if_groups_act_as_one = sum(len(group) ** 2 for group in members.values()) / size
    if spread < 1e-12:
        effect = if_groups_act_as_one  # Equal values cannot show how alike a group's cases are.
    else:
        between = math.fsum((math.fsum(group) - mean * len(group)) ** 2 for group in members.values())
        effect = min(max(1.0, between * count / (count - 1) / (size * spread)), if_groups_act_as_one)
    # A few large groups leave fewer degrees of freedom than their count suggests.
    freedom = max(1.0, size / if_groups_act_as_one - 1)
    return Weight(size / effect, t_critical(freedom))


def padded_interval(
    mean: float,
    spread: float,
    weight: Weight,
    bounds: tuple[float, float],
    padding: float | None = None,
    limits: tuple[float, float] = (0, 1),
) -> Interval:
    """Compute an interval for bounded values by adding pseudo-observations, half at each bound (Agresti and Coull).

    They stand for the rare extreme value that a small sample misses, so equal values do not give a point.
    """
    size, critical = weight
    padding = critical**2 if padding is None else padding
    total = size + padding
    centre = (size * mean + padding * sum(bounds) / 2) / total
    squares = size * (spread + (mean - centre) ** 2) + padding / 2 * sum((bound - centre) ** 2 for bound in bounds)
    margin = critical * math.sqrt(squares) / total
    return Interval(max(limits[0], centre - margin), min(limits[1], centre + margin))


def _wilson(rate: float, size: float, critical: float) -> Interval:
    padding = critical**2
    centre = (size * rate + padding / 2) / (size + padding)
    margin = critical * math.sqrt(size * rate * (1 - rate) + padding / 4) / (size + padding)
    return Interval(centre - margin, centre + margin)


class Tries(NamedTuple):
    made: int
    passes: int
    cluster: Hashable


@dataclass(frozen=True)
class Reliability:
    k: int
    pass_all: float
    """pass^k"""
    low: float | None
    high: float | None
    pass_any: float
    """pass@k"""
    cases: int
    """The number of cases with at least k scored trials; the others are left out."""


def reliability(tries: Sequence[Tries], repeats: int) -> tuple[Reliability, ...]:
    """Estimate pass^k and pass@k for each k from 1 to 10, and for all the repeats."""
    found = []
    for k in sorted({*range(1, min(repeats, _EVERY_K_UP_TO) + 1), repeats}):
        if enough := [case for case in tries if case.made >= k]:
            every = [_all_of(case.passes, case.made, k) for case in enough]
            none = [_all_of(case.made - case.passes, case.made, k) for case in enough]
            low, high = mean_interval(every, [case.cluster for case in enough]) or (None, None)
            size = len(enough)
            found.append(Reliability(k, math.fsum(every) / size, low, high, 1 - math.fsum(none) / size, size))
    return tuple(found)


def _all_of(chosen: int, count: int, k: int) -> float:
    """The chance that k tries, drawn from `count` without replacement, are all among the chosen."""
    return math.comb(chosen, k) / math.comb(count, k)
