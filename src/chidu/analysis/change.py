"""Test one metric's change between two runs, allowing for the other metrics that were tested."""

import dataclasses
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from chidu.analysis.pairing import Pair
from chidu.analysis.settling import CorrectedChange
from chidu.analysis.summary import mean_of
from chidu.stats.paired import ALPHA, PRIMARY_SHARE, holm, paired_test

ChangeVerdict = Literal["better", "worse", "inconclusive"]


@dataclass(frozen=True)
class MetricChange:
    """How one metric changed, over the cases that both runs scored. Every figure is None if there are none."""

    cases: int
    groups: int = 0
    """A case without one is a group of its own."""
    baseline: float | None = None
    candidate: float | None = None
    delta: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    verdict: ChangeVerdict = "inconclusive"
    improved: list[str] = dataclasses.field(default_factory=list)
    regressed: list[str] = dataclasses.field(default_factory=list)
    scored_on_one_side: list[str] = dataclasses.field(default_factory=list)
    cases_needed: int | None = None
    p_of_drop: float | None = None
    detectable_drop: float | None = None
    moved: int = 0
    p_adjusted: float | None = None
    """Allowing for what else was tested. The verdict rests on this one."""
    corrected: CorrectedChange | None = None
    """Once people have labelled enough of the answers that differ. It then decides, and the rest is the judge's."""

    def adjusted_to(self, p: float) -> "MetricChange":
        return dataclasses.replace(self, p_adjusted=p, verdict=verdict_of(self.delta, p))

    def without_a_gain(self) -> "MetricChange":
        return dataclasses.replace(self, verdict="inconclusive") if self.verdict == "better" else self


def verdict_of(delta: float | None, p: float | None) -> ChangeVerdict:
    if not delta or p is None or p >= ALPHA:
        return "inconclusive"
    return "better" if delta > 0 else "worse"


def measure_change(pairs: Sequence[Pair], metric: str, by_group: bool = True) -> MetricChange:
    both, before, after, one_side = [], [], [], []
    for pair in pairs:
        old, new = pair.before.values.get(metric), pair.after.values.get(metric)
        if old is not None and new is not None:
            both.append(pair)
            before.append(old)
            after.append(new)
        elif old is not new and metric not in pair.before.implied | pair.after.implied:
            one_side.append(pair.id)
    if not both:
        return MetricChange(0, scored_on_one_side=one_side)
    clusters, moved = [pair.cluster for pair in both], [pair for pair in both if metric in pair.moves]
    groups = len(set(clusters))
    test = paired_test(list(map(operator.sub, after, before)), clusters if by_group and groups < len(both) else None)
    return MetricChange(
        cases=len(both),
        groups=groups,
        baseline=mean_of(before),
        candidate=mean_of(after),
        verdict=verdict_of(test.delta, test.p),
        p_adjusted=test.p,
        improved=[pair.id for pair in moved if pair.moves[metric] > 0],
        regressed=[pair.id for pair in moved if pair.moves[metric] < 0],
        scored_on_one_side=one_side,
        **dataclasses.asdict(test),
    )


def allowing_for_several(metrics: Mapping[str, MetricChange], primary: str) -> dict[str, MetricChange]:
    """Adjust the other metrics' p-values for multiple testing.

    They share, under Holm, the part of ALPHA that a gate's test of the primary one leaves.
    One that moved on too few cases to reach that level cannot raise a false alarm, so it is not counted.
    """
    share = 1 - PRIMARY_SHARE
    others = {name: it for name, it in metrics.items() if name != primary and it.p is not None}
    tested = [name for name, it in others.items() if 0.5**it.moved < ALPHA * share]
    adjusted = {name: min(1.0, (it.p or 0) / 2 / share) for name, it in others.items()}
    for sign in (-1, 1):
        is_that_way = {name: sign * (others[name].delta or 0) > 0 for name in tested}
        found = holm([adjusted[name] if is_that_way[name] else 1.0 for name in tested])
        adjusted |= {name: p for name, p in zip(tested, found, strict=True) if is_that_way[name]}
    return {**metrics, **{name: others[name].adjusted_to(p) for name, p in adjusted.items()}}


def overall_verdict(metrics: Mapping[str, MetricChange], primary: str) -> ChangeVerdict:
    return "worse" if any(it.verdict == "worse" for it in metrics.values()) else metrics[primary].verdict


def fails_a_gate(change: MetricChange, is_primary: bool) -> bool:
    """Whether a change fails a gate, as any that a comparison calls worse does.

    The primary metric's test is one-sided, so a slightly smaller drop fails it too.
    """
    is_a_drop = is_primary and change.p_of_drop is not None and change.p_of_drop < ALPHA * PRIMARY_SHARE
    return is_a_drop or change.verdict == "worse"
