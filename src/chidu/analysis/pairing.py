"""Joining two runs' cases by id, and deciding whether their scores mean the same."""

import statistics
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from chidu.analysis.results import Result
from chidu.analysis.run import Run
from chidu.analysis.summary import by_case, cluster_of, per_case
from chidu.core.experiment import Experiment, MetricIdentity
from chidu.core.record import digest


@dataclass(frozen=True, slots=True)
class Standing:
    """How one case did in one run, over its repeats. It keeps numbers only, so that large runs fit in memory."""

    asks: str
    """A digest of the question and what counts as right."""
    relevant_ids: frozenset[str]
    cluster: Hashable
    tags: tuple[str, ...]
    diagnosis: str
    """The commonest."""
    values: dict[str, float]
    passed: dict[str, bool]
    """Whether most of the repeats did."""

    @classmethod
    def of(cls, repeats: list[Result]) -> "Standing":
        case, values, passed = repeats[0].trial.case, {}, {}
        for name in {name for result in repeats for name in result.scores}:
            value, passes = per_case([result.scores[name] for result in repeats if name in result.scores])
            if value is not None:
                values[name] = value
            if passes is not None:
                passed[name] = passes > 0.5
        turns = [turn.to_json() for turn in case.history]
        asks = digest(case.question, turns, sorted(set(case.references)), case.answerable)
        diagnosis = statistics.mode(result.diagnosis for result in repeats)
        return cls(asks, frozenset(case.relevant_ids), cluster_of(case), case.tags, diagnosis, values, passed)


@dataclass(frozen=True, slots=True)
class Pair:
    id: str
    before: Standing
    after: Standing

    @property
    def cluster(self) -> Hashable:
        """A group given in either run counts."""
        return self.after.cluster if isinstance(self.after.cluster, str) else self.before.cluster

    def has(self, metric: str) -> bool:
        return metric in self.before.values and metric in self.after.values

    def direction(self, metric: str) -> int:
        """1 if it improved, -1 if it regressed: across the pass mark, or at all where there is none."""
        if not self.has(metric):
            return 0
        if metric in self.before.passed and metric in self.after.passed:
            return self.after.passed[metric] - self.before.passed[metric]
        change = round(self.after.values[metric] - self.before.values[metric], 12)
        return (change > 0) - (change < 0)


@dataclass(frozen=True)
class Pairing:
    pairs: list[Pair]
    only_in_baseline: list[str]
    only_in_candidate: list[str]
    changed: list[str]
    """Their question or reference differs."""


def pair_up(baseline: Run, candidate: Run) -> Pairing:
    before, after = _standings(baseline.results()), _standings(candidate.results())
    joined = [Pair(case, before[case], standing) for case, standing in after.items() if case in before]
    return Pairing(
        pairs=[pair for pair in joined if pair.before.asks == pair.after.asks],
        only_in_baseline=[case for case in before if case not in after],
        only_in_candidate=[case for case in after if case not in before],
        changed=[pair.id for pair in joined if pair.before.asks != pair.after.asks],
    )


def _standings(results: Iterable[Result]) -> dict[str, Standing]:
    return {repeats[0].trial.case.id: Standing.of(repeats) for repeats in by_case(results)}


def shared_metrics(baseline: Experiment, candidate: Experiment) -> list[tuple[MetricIdentity, MetricIdentity]]:
    before = {metric.name: metric for metric in baseline.metrics}
    return [(before[metric.name], metric) for metric in candidate.metrics if metric.name in before]


def mismatch(baseline: Run, candidate: Run) -> str | None:
    """Why the two runs' scores cannot be set side by side."""
    old, new = baseline.experiment, candidate.experiment
    shared = shared_metrics(old, new)
    judged = any(metric.uses_judge for _, metric in shared) and (baseline.summary.judged or candidate.summary.judged)
    if judged and old.judge.fingerprint != new.judge.fingerprint:
        if old.judge.name == new.judge.name:
            return f"they were judged by different versions or settings of {old.judge.name}"
        return f"they had different judges, {old.judge.name} and {new.judge.name}"
    for before, after in shared:
        if (before.definition, before.rubric, before.pass_mark) != (after.definition, after.rubric, after.pass_mark):
            return f"the definition or pass mark of {after.name} differs"
    return None
