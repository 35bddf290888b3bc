"""Did it really get better?"""

import dataclasses
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from chidu.analysis.pairing import Pair, pair_up, shared_metrics
from chidu.analysis.results import Result, by_case
from chidu.analysis.rows import Row
from chidu.analysis.run import Run
from chidu.analysis.summary import mean_of
from chidu.core.errors import ChiduError
from chidu.core.language import Phrase
from chidu.stats.paired import ALPHA, FLIPS_TO_SETTLE, holm, paired_test

Verdict = Literal["better", "worse", "inconclusive"]

_UNFINISHED = Phrase(
    "{name} is unfinished or has failed scores. Only the scores that it has are compared.",
    "{name} 尚未完成或有评分失败，只比较已有的评分。",
)
_NOT_SHARED = Phrase(
    "Only {name} has {metrics}, so that is not compared.", "只有 {name} 包含 {metrics}，因此不作比较。"
)
_ENDPOINTS = Phrase(
    "The judge was reached at {before} for one run and at {after} for the other. chidu takes them for the same model.",
    "两次运行的评判器地址不同（{before} 和 {after}），chidu 视其为同一模型。",
)
_OTHER_IDS = Phrase(
    "The relevant ids of {count} case(s) differ between the runs, which can move the id-based metrics by itself.",
    "有 {count} 个用例的相关片段 id 在两次运行中不同，这本身就可能改变基于 id 的指标。",
)
_FEW_GROUPS = Phrase(
    "The cases fall into {count} group(s), and no difference can be shown with fewer than {fewest}. A group is for "
    "cases that stand or fall together; use tags for categories.",
    "这些用例只有 {count} 个分组，少于 {fewest} 个分组时无法得出任何结论。分组用于彼此相关的用例，类别请用标签。",
)


@dataclass(frozen=True)
class MetricChange:
    """Over the cases that both runs scored. Every figure is None if there are none."""

    cases: int
    groups: int = 0
    """A case without one is a group of its own."""
    baseline: float | None = None
    candidate: float | None = None
    delta: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    verdict: Verdict = "inconclusive"
    improved: list[str] = dataclasses.field(default_factory=list)
    regressed: list[str] = dataclasses.field(default_factory=list)
    scored_on_one_side: list[str] = dataclasses.field(default_factory=list)
    cases_needed: int | None = None
    p_of_drop: float | None = None
    detectable_drop: float | None = None


def verdict_of(delta: float | None, p: float | None) -> Verdict:
    if not delta or p is None or p >= ALPHA:
        return "inconclusive"
    return "better" if delta > 0 else "worse"


def measure_change(pairs: Sequence[Pair], metric: str) -> MetricChange:
    both, before, after, one_side = [], [], [], []
    for pair in pairs:
        old, new = pair.before.values.get(metric), pair.after.values.get(metric)
        if old is not None and new is not None:
            both.append(pair)
            before.append(old)
            after.append(new)
        elif old is not new:
            one_side.append(pair.id)
    if not both:
        return MetricChange(0, scored_on_one_side=one_side)
    clusters, moved = [pair.cluster for pair in both], [pair for pair in both if metric in pair.moves]
    groups = len(set(clusters))
    test = paired_test(list(map(operator.sub, after, before)), clusters if groups < len(both) else None)
    return MetricChange(
        cases=len(both),
        groups=groups,
        baseline=mean_of(before),
        candidate=mean_of(after),
        verdict=verdict_of(test.delta, test.p),
        improved=[pair.id for pair in moved if pair.moves[metric] > 0],
        regressed=[pair.id for pair in moved if pair.moves[metric] < 0],
        scored_on_one_side=one_side,
        **dataclasses.asdict(test),
    )


@dataclass(frozen=True)
class CaseChange:
    pair: Pair
    direction: int
    before: Result
    after: Result
    """With repeats, the two that show the change best."""


class Changes:
    """Two runs, set side by side. The caller has checked that their scores mean the same."""

    def __init__(self, baseline: Run, candidate: Run, primary: str | None) -> None:
        self.baseline, self.candidate = baseline, candidate
        self.primary_was_named = primary is not None
        self.pairing = pair_up(baseline, candidate)
        names = [metric.name for _, metric in shared_metrics(baseline.experiment, candidate.experiment)]
        if not names:
            raise ChiduError("The two runs have no metric in common. `chidu rescore` scores a run with other metrics.")
        if primary is not None and primary not in names:
            raise ChiduError(f"The primary metric must be one that both runs have: {', '.join(names)}.")
        self.metrics = {name: measure_change(self.pairing.pairs, name) for name in names}
        scored = [name for name in names if baseline.plain_summary.metrics[name].scored] or names
        self.primary = primary or ("correctness" if "correctness" in scored else scored[0])

    @cached_property
    def by_tag(self) -> dict[str, MetricChange]:
        """Of the primary metric. Among many tags one would differ by chance, so p is adjusted by Holm's method."""
        tagged: defaultdict[str, list[Pair]] = defaultdict(list)
        for pair in self.pairing.pairs:
            for tag in set(pair.after.tags or pair.before.tags) if pair.has(self.primary) else ():
                tagged[tag].append(pair)
        changes = {tag: measure_change(tagged[tag], self.primary) for tag in sorted(tagged)}
        adjusted = holm([1 if change.p is None else change.p for change in changes.values()])
        return {
            tag: dataclasses.replace(change, p=p, verdict=verdict_of(change.delta, p))
            for (tag, change), p in zip(changes.items(), adjusted, strict=True)
        }

    @property
    def flips(self) -> Counter[tuple[bool, bool]]:
        """Cases by whether they passed the primary metric before and after."""
        verdicts = (
            (it.before.passed.get(self.primary), it.after.passed.get(self.primary)) for it in self.pairing.pairs
        )
        return Counter((before, after) for before, after in verdicts if before is not None and after is not None)

    def direction(self, pair: Pair) -> int:
        """The primary metric decides. If it did not move, any regression counts, and a gain only if the case passes."""
        if not (others := pair.moves.values()):
            return 0
        gained = 1 in others and pair.after.passed.get(self.primary) is not False
        return pair.direction(self.primary) or (-1 if -1 in others else int(gained))

    @cached_property
    def in_order(self) -> list[Pair]:
        """Regressed, then improved, then the rest; in each, those that moved the primary metric first."""
        rank = {-1: 0, 1: 1, 0: 2}
        return sorted(self.pairing.pairs, key=lambda it: (rank[self.direction(it)], not it.direction(self.primary)))

    def cases(self, pairs: Sequence[Pair]) -> list[CaseChange]:
        before = _repeats_of(self.baseline, (pair.before for pair in pairs))
        after = _repeats_of(self.candidate, (pair.after for pair in pairs))
        return [self._case(pair, before[pair.id], after[pair.id]) for pair in pairs]

    def _case(self, pair: Pair, before: list[Result], after: list[Result]) -> CaseChange:
        direction = self.direction(pair)
        moved = [name for name in (self.primary, *self.metrics) if pair.direction(name) == direction]

        def gain(result: Result) -> float:
            score = result.scores.get(moved[0] if moved else self.primary)
            return direction * ((score and score.value) or 0)

        return CaseChange(pair, direction, min(before, key=gain), max(after, key=gain))

    @property
    def notes(self) -> Iterator[Phrase]:
        for run in (self.baseline, self.candidate):
            if not run.plain_summary.finished:
                yield _UNFINISHED.fill(name=run.experiment.name)
            if alone := [name for name in run.plain_summary.metrics if name not in self.metrics]:
                yield _NOT_SHARED.fill(name=run.experiment.name, metrics=", ".join(alone))
        before, after = self.baseline.experiment.judge.endpoint, self.candidate.experiment.judge.endpoint
        if before and after and before != after:
            yield _ENDPOINTS.fill(before=before, after=after)
        if count := sum(pair.before.relevant_ids != pair.after.relevant_ids for pair in self.pairing.pairs):
            yield _OTHER_IDS.fill(count=count)
        primary = self.metrics[self.primary]
        if primary.groups < min(primary.cases, FLIPS_TO_SETTLE):
            yield _FEW_GROUPS.fill(count=primary.groups, fewest=FLIPS_TO_SETTLE)


def _repeats_of(run: Run, rows: Iterable[Row]) -> dict[str, list[Result]]:
    return {it[0].trial.case.id: it for it in by_case(run.results({row.position for row in rows}))}
