"""How often a case passes on every one of k tries, and on at least one."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chidu.stats.intervals import mean_interval

_EVERY_K_UP_TO = 10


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
    """Those with at least k scored tries; the others are left out."""


def reliability(tries: Sequence[Tries], repeats: int) -> tuple[Reliability, ...]:
    """For each k from 1 to 10, and for all the repeats."""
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
