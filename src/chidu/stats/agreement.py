"""Measure how often a judge agrees with people's labels, and estimate what people would have scored."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from chidu.stats.intervals import Interval, mean_interval, variance, weigh

FEWEST_LABELS = 10
_IMAGINARY_DISAGREEMENTS = 2
_FEWEST_OF_EACH, _LITTLE_SKILL, _SOME_SKILL, _Z_ONE_SIDED = 5, 0.25, 0.5, 1.645


@dataclass(frozen=True)
class Confusion:
    both_pass: int
    only_people_pass: int
    only_judge_passes: int
    both_fail: int

    @classmethod
    def of(cls, people_and_judge: Iterable[tuple[bool, bool]]) -> "Confusion":
        counts = Counter(people_and_judge)
        return cls(counts[True, True], counts[True, False], counts[False, True], counts[False, False])

    @property
    def total(self) -> int:
        return self.both_pass + self.only_people_pass + self.only_judge_passes + self.both_fail

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa. It is None when both always give the same one verdict, which chance alone explains."""
        people, judge = self.both_pass + self.only_people_pass, self.both_pass + self.only_judge_passes
        by_chance = people * judge + (self.total - people) * (self.total - judge)
        room = self.total**2 - by_chance
        return (self.total * (self.both_pass + self.both_fail) - by_chance) / room if room else None

    @property
    def is_near_chance(self) -> bool:
        """Whether the labels show that the judge passes good answers hardly more often than bad ones (Youden's J)."""
        good, bad = self.both_pass + self.only_people_pass, self.only_judge_passes + self.both_fail
        if min(good, bad) < _FEWEST_OF_EACH:
            return False
        rates = [
            ((passed + 0.5) / (size + 1), size)
            for passed, size in ((self.both_pass, good), (self.only_judge_passes, bad))
        ]
        skill, error = rates[0][0] - rates[1][0], math.sqrt(sum(it * (1 - it) / size for it, size in rates))
        return skill < _LITTLE_SKILL and skill + _Z_ONE_SIDED * error < _SOME_SKILL


@dataclass(frozen=True)
class Corrected:
    """The pass rate that people would have given the whole run."""

    pass_rate: float
    low: float
    high: float
    labels: int


def corrected_rate(
    labels: Sequence[float],
    judged: Sequence[float],
    unlabelled: Sequence[float],
    groups: Sequence[Hashable] | None = None,
) -> Corrected | None:
    """Estimate the pass rate that people would have given, by PPI++ (arXiv:2311.01453).

    `judged` has the judge's values for `labels`, which must be a random sample. `groups` covers the labelled cases and
    then the others. Return None with too few labels, or only one group.
    """
    size, others = len(labels), len(unlabelled)
    alone = mean_interval(labels, groups and groups[:size]) if size >= FEWEST_LABELS else None
    if alone is None:
        return None
    pooled = variance([*judged, *unlabelled]) * (size + others) / (size + others - 1)
    covariance = statistics.covariance(labels, judged) * (size - 1) / size
    trust = min(1.0, covariance / ((1 + size / others) * pooled)) if others and pooled and covariance > 0 else 0.0
    if not trust:  # The judge adds nothing to the labels.
        return Corrected(statistics.fmean(labels), *alone, size)

    residuals = [label - trust * verdict for label, verdict in zip(labels, judged, strict=True)]
    bias, by_judge = statistics.fmean(residuals), statistics.fmean(unlabelled)
    estimate = min(1.0, max(0.0, trust * by_judge + bias))
    errors = [(it - bias) / size for it in residuals] + [trust * (it - by_judge) / others for it in unlabelled]
    low, high = _interval(estimate, errors, residuals, groups)
    return Corrected(estimate, low, high, size)


def _interval(
    estimate: float, errors: Sequence[float], residuals: Sequence[float], groups: Sequence[Hashable] | None
) -> Interval:
    by_group: defaultdict[Hashable, float] = defaultdict(float)
    for error, group in zip(errors, groups or range(len(errors)), strict=True):
        by_group[group] += error
    squared = max(math.fsum(error**2 for error in errors), math.fsum(error**2 for error in by_group.values()))
    weight = weigh(residuals, groups and groups[: len(residuals)])
    assert weight is not None
    # A small sample can miss the judge's errors altogether, which would make the interval a point.
    squared += _IMAGINARY_DISAGREEMENTS / (len(residuals) + _IMAGINARY_DISAGREEMENTS) ** 2
    margin = weight.critical * math.sqrt(squared)
    return Interval(max(0.0, estimate - margin), min(1.0, estimate + margin))
