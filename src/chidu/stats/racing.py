"""Tell which of several settings are behind the best, at the end or while their cases are still being played.

Values come as a matrix with a row for each setting and a column for each case. NaN marks a case without a score.
"""

import bisect
import functools
import math
import random
from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from chidu.stats.distributions import t_critical

FIRST_BATCH, _GROWTH = 20, 0.15
"""Later batches grow with the cases played, since each look at the scores costs some power."""
_RISK_OF_STOPPING, RISK_AT_THE_END = 0.1, 0.025
"""The chances that a setting as good as any is called behind. The last is one side of a comparison's 0.05."""
_DRAWS = 5000
_ROUNDING = 1e-9


class Gaps(NamedTuple):
    """How far each setting is ahead of a given one, on the cases that the two share."""

    cases: np.ndarray
    total: np.ndarray
    largest: np.ndarray
    noise: np.ndarray

    @property
    def z(self) -> np.ndarray:
        """The sign-flip statistic, less one step for continuity. For passes and fails it is McNemar's."""
        return np.asarray((self.total - self.largest) / self.noise)

    def interval(self, setting: int, bound: float) -> tuple[float, float, float] | None:
        """The mean gap and its ends. They exclude 0 just when `z` exceeds the bound."""
        if not (size := int(self.cases[setting])):
            return None
        gap, margin = self.total[setting] / size, (bound * self.noise[setting] + self.largest[setting]) / size
        return float(gap), max(float(gap - margin), -1.0), min(float(gap + margin), 1.0)


class Clusters:
    """The groups of the cases. A group's cases stand or fall together, so it counts as one."""

    def __init__(self, keys: Sequence[Hashable]) -> None:
        numbers: dict[Hashable, int] = {}
        self._of_case = np.array([numbers.setdefault(it, len(numbers)) for it in keys], dtype=int)
        self.count = len(numbers)

    def sums(self, values: np.ndarray) -> np.ndarray:
        if self.count == len(self._of_case):
            return values
        return np.array([np.bincount(self._of_case, row, self.count) for row in values])

    def gaps(self, values: np.ndarray, own: np.ndarray) -> Gaps:
        shared = ~np.isnan(differences := values - own)
        sums = self.sums(np.where(shared & (np.abs(differences) > _ROUNDING), differences, 0.0))
        largest = np.abs(sums).max(axis=1, initial=0)
        largest[largest < _ROUNDING] = 1  # No case differed, but the next one might.
        noise = np.maximum(np.sqrt(np.square(sums).sum(axis=1)), largest)
        return Gaps(shared.sum(axis=1), sums.sum(axis=1), largest, noise)


def not_behind(values: np.ndarray, clusters: Clusters, bound: float) -> list[int]:
    """The settings that no other is ahead of by more than the bound.

    Where scores are missing, each may be behind some other. Then nothing is known, and all stay.
    """
    everyone = range(len(values))
    return [it for it in everyone if clusters.gaps(values, values[it]).z.max() <= bound] or list(everyone)


@functools.lru_cache(maxsize=256)
def final_bound(settings: int, risk: float = RISK_AT_THE_END) -> float:
    """Dunnett's bound: one of so many equal settings is this far behind some other with this chance."""
    normal, steps = NormalDist(), [it / 5 for it in range(-30, 31)]

    def holds(thousandths: int) -> bool:
        reach = math.sqrt(2) * thousandths / 1000
        return sum(normal.pdf(it) * normal.cdf(it + reach) ** (settings - 1) for it in steps) / 5 >= 1 - risk

    return bisect.bisect_left(range(6000), True, key=holds) / 1000


@functools.lru_cache(maxsize=16)
def racing_bound(settings: int, looks: tuple[int, ...]) -> float:
    """The same over every look, after so many groups each, from seeded random walks."""
    draw, sums, worst = np.random.default_rng(0), np.zeros((_DRAWS, settings)), np.zeros(_DRAWS)
    for before, now in zip((0, *looks), looks, strict=False):
        sums += draw.standard_normal(sums.shape) * math.sqrt(now - before)
        worst = np.maximum(worst, (sums[:, 1:].max(axis=1) - sums[:, 0]) / math.sqrt(2 * now))
    return max(float(np.quantile(worst, 1 - _RISK_OF_STOPPING)), final_bound(settings))


class Race:
    """Deals the cases in shuffled batches, and drops the settings that fall clearly behind."""

    def __init__(self, settings: int, groups: Sequence[Hashable], seed: str) -> None:
        """`groups` has each case's. A group is never split between batches."""
        members: defaultdict[Hashable, list[int]] = defaultdict(list)
        for position, group in enumerate(groups):
            members[group].append(position)
        order = list(members.values())
        random.Random(seed).shuffle(order)
        self.batches: list[list[int]] = [[]]
        looks, played = [], 0
        for count, positions in enumerate(order):
            if len(self.batches[-1]) >= max(FIRST_BATCH, int(_GROWTH * played)):
                looks.append(count)
                played += len(self.batches[-1])
                self.batches.append([])
            self.batches[-1] += positions
        self.live, self._clusters = list(range(settings)), Clusters(groups)
        self._bound = racing_bound(settings, tuple(looks))

    def drop(self, values: np.ndarray) -> list[int]:
        """Look at the scores so far, and return the settings that stop here."""
        before = self.live
        self.live = [before[it] for it in not_behind(values[before], self._clusters, self._bound)]
        return [it for it in before if it not in self.live]


def matched_effect(
    values: np.ndarray, pairs: Sequence[tuple[int, int]], clusters: Clusters
) -> tuple[float, float | None] | None:
    """The mean change from the first to the second setting of each pair, and its 95% margin.

    Every pair weighs the same, however many cases it shares. A case adds up over the pairs that played it.
    """
    differences = np.array([values[after] - values[before] for before, after in pairs]).reshape(len(pairs), -1)
    differences = differences[~np.isnan(differences).all(axis=1)]
    if not len(differences):
        return None
    played, means = ~np.isnan(differences), np.nanmean(differences, axis=1, keepdims=True)
    if (fewest := int((clusters.sums(played.astype(float)) > 0).sum(axis=1).min())) < 2:
        return float(means.mean()), None
    sizes = played.sum(axis=1, keepdims=True)
    by_group = clusters.sums(np.nan_to_num(differences - means) / sizes).mean(axis=0)
    # Two imaginary cases for each pair, as in Bonett and Price's interval, stand for what few cases cannot show.
    padding = 2 * (np.nanmax(np.abs(differences)) or 1.0) ** 2 * np.sum(1 / sizes**2.0) / len(sizes) ** 2
    error = math.sqrt(np.square(by_group).sum() * fewest / (fewest - 1) + padding)
    return float(means.mean()), t_critical(fewest - 1) * error
