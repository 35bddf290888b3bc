"""A run's means, intervals, counts and notes, worked out in one pass that keeps only numbers."""

import heapq
import itertools
import math
import statistics
from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from chidu.analysis.results import Result, by_case, is_failure
from chidu.analysis.run_notes import RunNotes
from chidu.i18n import Phrase
from chidu.models.case import Case
from chidu.models.run import RunInfo
from chidu.models.score import Score
from chidu.stats.agreement import Corrected
from chidu.stats.intervals import Reliability, Tries, mean_interval, reliability

_WORST_KEPT = 10
_MOST_TAGS = 200


@dataclass(frozen=True)
class MetricSummary:
    """One metric's figures over a run. Each case weighs the same, whatever its repeats. The counts are of trials."""

    mean: float | None
    pass_rate: float | None
    low: float | None
    high: float | None
    scored: int
    skipped: int
    failed: int
    corrected: Corrected | None = None
    """Once people have labelled a random sample."""
    reliability: tuple[Reliability, ...] = ()
    """With repeats, for a metric that passes or fails."""
    unsure: int = 0
    """Of the scored, those that the judge doubts."""
    with_confidence: int = 0
    """Of the scored, those that have a confidence, as an LLM's do not."""
    near_chance: bool = False
    """People's labels show that the judge does little better than guessing."""


@dataclass(frozen=True)
class Figure:
    """A mean over some cases, with its 95% interval."""

    mean: float
    low: float | None
    high: float | None
    cases: int

    @classmethod
    def of(cls, values: Sequence[float], groups: Sequence[Hashable] | None) -> "Figure | None":
        if (mean := mean_of(values)) is None:
            return None
        low, high = mean_interval(values, groups) or (None, None)
        return cls(mean, low, high, len(values))


@dataclass(frozen=True)
class AppCost:
    total: float
    currency: str | None
    trials: int
    """Those whose cost is known, which the total is of."""
    unknown: int
    """The other trials that have an answer."""

    @property
    def mean(self) -> float:
        return self.total / self.trials


@dataclass(frozen=True)
class Summary:
    metrics: dict[str, MetricSummary]
    diagnoses: dict[str, int]
    """Largest first."""
    unsure_diagnoses: dict[str, int]
    """For each of those, how many rest on a verdict that the judge doubts."""
    worst: tuple[tuple[int, int], ...]
    """The position and repeat of the lowest-scoring failures, taken from each diagnosis in turn."""
    notes: tuple[Phrase, ...]
    trials: int
    finished: bool
    judged: bool
    """Whether any score rests on the judge."""
    median_latency: float | None
    slow_latency: float | None
    """The 95th percentile."""
    median_first_token: float | None
    app_cost: AppCost | None
    """None if no trial's is known, or if they are in several currencies."""
    app_tokens: tuple[float, float] | None
    """In and out, as a mean over the trials whose usage the app reported."""
    by_tag: dict[str, dict[str, Figure]]
    """Each metric's figure for each of the commonest tags."""
    tags: int
    """How many there are in all."""


def _per_case(scores: Sequence[Score]) -> tuple[float | None, float | None]:
    """One case's value and its share of passes, over the repeats that were scored."""
    values = [score.value for score in scores if score.value is not None]
    passes = [score.passed for score in scores if score.passed is not None]
    return mean_of(values), mean_of(passes)


def mean_of(values: Sequence[float]) -> float | None:
    return math.fsum(values) / len(values) if values else None


def percentile_95(values: Sequence[float]) -> float:
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]


def cluster_of(case: Case) -> Hashable:
    """Return the key of a case's group. A case without a group is a group of its own."""
    return (case.id,) if case.group is None else case.group


class _MetricTotals:
    def __init__(self, repeats: int) -> None:
        self.repeats, self.tries = repeats, list[Tries]()
        self.statuses: Counter[str] = Counter()
        self.values, self.passes = array("d"), array("d")
        self.clusters: list[Hashable] = []
        self._tagged: defaultdict[str, list[int]] = defaultdict(list)

    def of_tag(self, tag: str) -> Figure | None:
        places = self._tagged.get(tag, ())
        return Figure.of([self.values[it] for it in places], [self.clusters[it] for it in places])

    def add(self, scores: Sequence[Score], cluster: Hashable, tags: Iterable[str]) -> None:
        self.statuses.update([score.status for score in scores])
        self.statuses["unsure"] += sum(score.is_unsure for score in scores)
        self.statuses["with_confidence"] += sum(score.confidence is not None for score in scores)
        value, passed = _per_case(scores)
        if value is not None:
            for tag in tags:
                self._tagged[tag].append(len(self.values))
            self.values.append(value)
            self.clusters.append(cluster)
        if passed is not None:
            self.passes.append(passed)
        if passed is not None and self.repeats > 1:
            verdicts = [score.passed for score in scores if score.passed is not None]
            self.tries.append(Tries(len(verdicts), sum(verdicts), cluster))

    def summary(self) -> MetricSummary:
        low, high = mean_interval(self.values, self.clusters) or (None, None)
        scored, skipped, failed = (self.statuses[status] for status in ("scored", "skipped", "failed"))
        means, over_repeats = (mean_of(self.values), mean_of(self.passes)), reliability(self.tries, self.repeats)
        return MetricSummary(
            *means,
            low,
            high,
            scored,
            skipped,
            failed,
            reliability=over_repeats,
            unsure=self.statuses["unsure"],
            with_confidence=self.statuses["with_confidence"],
        )


class SummaryBuilder:
    """Builds a summary from a run's results, taking one case at a time in the dataset's order."""

    def __init__(self, info: RunInfo) -> None:
        self._info = info
        self._totals = {metric.name: _MetricTotals(info.repeats) for metric in info.metrics}
        self._diagnoses, self._unsure, self._used = Counter[str](), Counter[str](), Counter[str]()
        self._worst: defaultdict[str, list[tuple[float, int, int]]] = defaultdict(list)
        self._notes, self._judged = RunNotes(), False
        self._latencies, self._first_tokens, self._costs = array("d"), array("d"), array("d")
        self._tags, self._currencies, self._answers = Counter[str](), set[str | None](), 0

    def add_case(self, repeats: Sequence[Result]) -> None:
        cluster, tags = cluster_of(repeats[0].trial.case), list(dict.fromkeys(repeats[0].trial.case.tags))
        self._tags.update(tags)
        for name, totals in self._totals.items():
            totals.add([result.scores[name] for result in repeats if name in result.scores], cluster, tags)
        for result in repeats:
            self._diagnoses[result.diagnosis] += 1
            self._unsure[result.diagnosis] += result.diagnosis_unsure
            self._notes.see(result)
            self._judged = self._judged or bool(result.verdicts.by_name())
            if result.trial.latency is not None:
                self._latencies.append(result.trial.latency)
            if (output := result.trial.output) and output.first_token is not None:
                self._first_tokens.append(output.first_token)
            self._answers += output is not None
            if usage := output and output.usage:
                if usage.cost is not None:
                    self._costs.append(usage.cost)
                    self._currencies.add(usage.currency)
                self._used.update(trials=1, input=usage.input_tokens, output=usage.output_tokens)
        if failures := [result for result in repeats if is_failure(result)]:
            result = min(failures, key=_standing)
            kept = self._worst[result.diagnosis]
            push = heapq.heappushpop if len(kept) == _WORST_KEPT else heapq.heappush
            push(kept, (-_standing(result), -result.position, result.trial.repeat))

    def summary(self) -> Summary:
        metrics = {name: totals.summary() for name, totals in self._totals.items()}
        diagnoses, latencies, used = dict(self._diagnoses.most_common()), self._latencies, self._used
        queues = [
            [(name, -at, repeat) for _, at, repeat in sorted(self._worst[name], reverse=True)] for name in diagnoses
        ]
        in_turn = [entry for entries in itertools.zip_longest(*queues) for entry in entries if entry]
        in_turn.sort(key=lambda entry: entry[0] in ("failed_metric", "not_assessed"))
        return Summary(
            metrics=metrics,
            diagnoses=diagnoses,
            unsure_diagnoses={name: self._unsure[name] for name in diagnoses},
            worst=tuple(entry[1:] for entry in in_turn[:_WORST_KEPT]),
            notes=(*self._info.notes, *self._notes.notes()),
            trials=self._diagnoses.total(),
            finished=all(it.scored + it.skipped == self._info.planned_trials for it in metrics.values()),
            judged=self._judged,
            median_latency=statistics.median(latencies) if latencies else None,
            slow_latency=percentile_95(latencies) if latencies else None,
            median_first_token=statistics.median(self._first_tokens) if self._first_tokens else None,
            app_cost=self._app_cost(),
            app_tokens=(used["input"] / used["trials"], used["output"] / used["trials"]) if used else None,
            by_tag={
                tag: {name: figure for name, it in self._totals.items() if (figure := it.of_tag(tag))}
                for tag, _ in self._tags.most_common(_MOST_TAGS)
            },
            tags=len(self._tags),
        )

    def _app_cost(self) -> AppCost | None:
        if len(self._currencies) != 1:
            return None
        known = len(self._costs)
        return AppCost(math.fsum(self._costs), next(iter(self._currencies)), known, self._answers - known)


def summarise(info: RunInfo, results: Iterable[Result]) -> Summary:
    builder = SummaryBuilder(info)
    for repeats in by_case(results):
        builder.add_case(repeats)
    return builder.summary()


def _standing(result: Result) -> float:
    return mean_of([score.value for score in result.scores.values() if score.value is not None]) or 0.0
