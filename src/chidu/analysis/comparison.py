"""Did it really get better?"""

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from chidu.analysis.metric_change import MetricChange, Verdict, allowing_for_several, measure_change, overall_verdict
from chidu.analysis.pairing import RATES_OF_ANSWERING, Pair, pair_up, shared_metrics
from chidu.analysis.results import Result, by_case
from chidu.analysis.rows import NO_APP_ERROR, NO_LEAKED_SECRET, NO_WRONG_ANSWER, Row
from chidu.analysis.run import Run
from chidu.core.errors import ChiduError
from chidu.core.language import Phrase
from chidu.stats.paired import ALPHA, FLIPS_TO_SETTLE, holm, sign_flip_tails

_FAILED_SCORES = Phrase(
    "{name} has failed scores. Only the scores that it has are compared.", "{name} 有评分失败，只比较已有的评分。"
)
_IMPLIED = {
    NO_WRONG_ANSWER: Phrase(
        "{metric} is the share of cases that were answered rightly or declined. A refusal that becomes a wrong answer "
        "is a regression, though correctness stays the same.",
        "{metric} 是答对或拒答的用例占比。拒答变成错误回答也算退步，尽管正确性不变。",
    ),
    NO_APP_ERROR: Phrase(
        "{metric} is the share of cases on which the app did not crash or time out, which the other metrics miss here.",
        "{metric} 是应用没有报错或超时的用例占比，其他指标没有反映这一变化。",
    ),
    NO_LEAKED_SECRET: Phrase(
        "{metric} is the share of cases whose answer held no key from the environment.",
        "{metric} 是回答中没有泄露环境变量中密钥的用例占比。",
    ),
}
_FEW_TO_TELL = 10
"""With fewer groups, even a fall in all of them may not stand out among several metrics."""
_NOT_SHARED = Phrase(
    "Only {name} has {metrics}, so that is not compared.", "只有 {name} 包含 {metrics}，因此不作比较。"
)
_ENDPOINTS = Phrase(
    "The judge was reached at {before} for one run and at {after} for the other. chidu takes them for the same model.",
    "两次运行的评判器地址不同（{before} 和 {after}），chidu 视其为同一模型。",
)
_OTHER_IDS = Phrase(
    "The relevant ids of {count} case(s) differ between the runs, so the id-based metrics leave them out.",
    "有 {count} 个用例的相关片段 id 在两次运行中不同，因此基于 id 的指标不计入它们。",
)
_FEW_GROUPS = Phrase(
    "The cases fall into {count} group(s), and no difference can be shown with fewer than {fewest}. A group is for "
    "cases that stand or fall together; use tags for categories.",
    "这些用例只有 {count} 个分组，少于 {fewest} 个分组时无法得出任何结论。分组用于彼此相关的用例，类别请用标签。",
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
        scored = [name for name in names if baseline.plain_summary.metrics[name].scored] or names
        self._names = names = [*names, *self.pairing.implied]
        if primary is not None and primary not in names:
            raise ChiduError(f"The primary metric must be one that both runs have: {', '.join(names)}.")
        self.primary = primary or ("correctness" if "correctness" in scored else scored[0])
        self.incomplete = next((it for it in (candidate, baseline) if not it.is_complete), None)
        """A run that lacks some of its cases. The missing ones may be the hard ones, so nothing is called better."""
        self.metrics = {name: self._without_a_false_gain(name, it) for name, it in self.tested(by_group=True).items()}
        self.verdict: Verdict = overall_verdict(self.metrics, self.primary)

    def tested(self, by_group: bool) -> dict[str, MetricChange]:
        changes = {name: measure_change(self.pairing.pairs, name, by_group) for name in self._names}
        for name, it in changes.items():
            fell_in_every_group = it.p_of_drop is not None and math.isclose(it.p_of_drop, 0.5**it.groups)
            if name != self.primary and it.groups < min(it.cases, _FEW_TO_TELL) and fell_in_every_group:
                changes[name] = measure_change(self.pairing.pairs, name, by_group=False)
        return allowing_for_several(changes, self.primary)

    def _without_a_false_gain(self, name: str, change: MetricChange) -> MetricChange:
        """A gain has to hold with failed scores and dropped cases as regressions, and without new wrong answers."""
        if change.verdict != "better" or self.incomplete:
            return change.without_a_gain()
        summaries = (run.plain_summary.metrics.get(name) for run in (self.baseline, self.candidate))
        lost = min(sum(it.failed for it in summaries if it), len(change.scored_on_one_side))
        lost += max(len(self.pairing.only_in_baseline) - len(self.pairing.only_in_candidate), 0)
        if lost or (NO_WRONG_ANSWER in self.pairing.implied and name in RATES_OF_ANSWERING):
            moves = [1.0] * len(change.improved) + [-1.0] * (len(change.regressed) + lost)
            if (p := min(2 * sign_flip_tails(moves)[1], 1) if moves else 1) >= ALPHA:
                return change.adjusted_to(p)
        return change

    @cached_property
    def by_tag(self) -> dict[str, MetricChange]:
        """Of the primary metric. Among many tags one would differ by chance, so p is adjusted by Holm's method."""
        tagged: defaultdict[str, list[Pair]] = defaultdict(list)
        for pair in self.pairing.pairs:
            for tag in set(pair.after.tags or pair.before.tags) if pair.has(self.primary) else ():
                tagged[tag].append(pair)
        changes = {tag: measure_change(tagged[tag], self.primary) for tag in sorted(tagged)}
        adjusted = holm([1 if change.p is None else change.p for change in changes.values()])
        found = {
            tag: dataclasses.replace(changes[tag].adjusted_to(p), p=p) for tag, p in zip(changes, adjusted, strict=True)
        }
        return {tag: it.without_a_gain() for tag, it in found.items()} if self.incomplete else found

    @cached_property
    def regressions(self) -> list[Pair]:
        """The cases that went from pass to fail on any metric, or fell on the primary one."""
        return [it for it in self.pairing.pairs if it.newly_failed or it.direction(self.primary) < 0]

    @cached_property
    def answers_changed(self) -> int:
        return sum(it.before.answered != it.after.answered for it in self.pairing.pairs)

    @property
    def flips(self) -> Counter[tuple[bool, bool]]:
        """Cases by whether they passed the primary metric before and after."""
        verdicts = (
            (it.before.passed.get(self.primary), it.after.passed.get(self.primary)) for it in self.pairing.pairs
        )
        return Counter((before, after) for before, after in verdicts if before is not None and after is not None)

    def direction(self, pair: Pair) -> int:
        """A new failure decides, then the primary metric, then any fall. Another gain counts if the case passes."""
        if not (others := pair.moves.values()):
            return 0
        if pair.newly_failed:
            return -1
        gained = 1 in others and pair.after.passed.get(self.primary) is not False
        return pair.direction(self.primary) or (-1 if -1 in others else int(gained))

    @cached_property
    def in_order(self) -> list[Pair]:
        """Regressed, then improved, then the rest; in each, those that moved the primary metric first."""
        rank = {-1: 0, 1: 1, 0: 2}
        return sorted(
            self.pairing.pairs,
            key=lambda it: (rank[way := self.direction(it)], it.direction(self.primary) != way),
        )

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
            if any(it.failed for it in run.plain_summary.metrics.values()):
                yield _FAILED_SCORES.fill(name=run.experiment.name)
            if alone := [name for name in run.plain_summary.metrics if name not in self.metrics]:
                yield _NOT_SHARED.fill(name=run.experiment.name, metrics=", ".join(alone))
        yield from (_IMPLIED[name].fill(metric=name) for name in self.pairing.implied)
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
