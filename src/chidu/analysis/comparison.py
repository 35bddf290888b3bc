"""Compare two runs: how each metric changed, and whether by more than chance."""

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from chidu.analysis.change import (
    ChangeVerdict,
    MetricChange,
    allowing_for_several,
    measure_change,
    overall_verdict,
    verdict_of,
)
from chidu.analysis.labels import FOLLOW_FROM_CORRECTNESS, indexed
from chidu.analysis.pairing import RATES_OF_ANSWERING, Pair, pair_up, shared_metrics
from chidu.analysis.results import NO_APP_ERROR, NO_LEAKED_SECRET, NO_WRONG_ANSWER, Result, ResultRow, by_case
from chidu.analysis.run import Run
from chidu.analysis.settling import CorrectedChange, Settlement
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.stats.correction import Estimate
from chidu.stats.paired import ALPHA, FLIPS_TO_SETTLE, drop_that_shows, holm, sign_flip_tails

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
_OTHER_USERS = Phrase(
    "The users were played by {old} for up to {before} turn(s) in one run, and by {new} for up to {after} in the "
    "other. A change may be theirs and not the app's.",
    "两次运行的模拟用户不同：一次由 {old} 扮演、最多 {before} 轮，另一次由 {new} 扮演、最多 {after} 轮。"
    "分数的变化可能来自模拟用户，而不是应用。",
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

_BY_LABELS = Phrase(
    "People overruled the judge on some answers. The lists of cases follow them; the judge's figures do not.",
    "部分回答的人工标注与评判器不同。用例列表以人工标注为准，评判器的数字不受影响。",
)
_BESIDE_CORRECTNESS = Phrase(
    "The cases on which the judge's correctness moved are left out of {metrics}, since people's labels decide those.",
    "评判器认为正确性有变化的用例以人工标注为准，因此不计入 {metrics}。",
)
_SINCE_THE_DRAW = Phrase(
    "The labels for {metric} were drawn for an earlier comparison. Its interval is widened for {count} answer(s) "
    "that have changed since and have no label.",
    "{metric} 的标注是为之前的一次比较抽取的。此后有 {count} 个回答发生了变化且没有标注，置信区间已相应放宽。",
)
_SKIPPED = Phrase(
    "{count} drawn case(s) lack a label for {metric}. If those were the hard ones, the corrected change is biased.",
    "有 {count} 个抽中的用例缺少 {metric} 的标注。如果跳过的都是难以判断的用例，校正结果会有偏差。",
)


@dataclass(frozen=True)
class CaseChange:
    pair: Pair
    direction: int
    before: Result
    after: Result
    """With repeats, the two that show the change best."""


def choose_primary(scored: Sequence[str]) -> str:
    return "correctness" if "correctness" in scored else scored[0]


def check_primary(primary: str | None, names: Sequence[str]) -> None:
    if primary is not None and primary not in names:
        raise ChiduError(
            Phrase(
                f"The primary metric must be one that each run has: {', '.join(names)}.",
                f"主要指标必须是每次运行都有的指标：{', '.join(names)}。",
            )
        )


class RunComparison:
    """Two runs, set side by side. The caller has checked that their scores mean the same."""

    def __init__(self, baseline: Run, candidate: Run, primary: str | None) -> None:
        labels = indexed([*baseline.read_labels(), *candidate.read_labels()])  # Either may be a file with its own.
        self.baseline, self.candidate = baseline, candidate = baseline.knowing(labels), candidate.knowing(labels)
        self._settlements: dict[str, Settlement] = {}
        self.primary_was_named = primary is not None
        self.pairing, self._by_judge = pair_up(baseline, candidate)
        names = [metric.name for _, metric in shared_metrics(baseline.info, candidate.info)]
        if not names:
            raise ChiduError(
                Phrase(
                    "The two runs have no metric in common. `chidu rescore` scores a run with other metrics.",
                    "两次运行没有共同的指标。`chidu rescore` 可以用其他指标重新评分。",
                )
            )
        scored = [name for name in names if baseline.plain_summary.metrics[name].scored] or names
        self._names = names = [*names, *self.pairing.implied]
        check_primary(primary, names)
        self.primary = primary or choose_primary(scored)
        # A sweep deals its cases in a random order, so those that a stopped run played stand for the rest.
        self.incomplete = next(
            (it for it in (candidate, baseline) if not it.is_complete and it.state != "stopped"), None
        )
        """A run that lacks some of its cases. The missing ones may be the hard ones, so nothing is called better."""
        judged = {name: self._without_a_false_gain(name, it) for name, it in self.tested(by_group=True).items()}
        self.judges_metrics = judged
        """With the cases that moved by the judge's verdicts. In `metrics` those lists follow people's labels."""
        self.deciding = self._with_labels(judged)
        """The figure that decides each metric: the corrected one where it exists, else the judge's."""
        self.metrics = {
            name: self._listed(name, judged[name] if it.corrected else it, it) for name, it in self.deciding.items()
        }
        self.verdict: ChangeVerdict = overall_verdict(self.deciding, self.primary)

    @property
    def can_be_labelled(self) -> list[str]:
        """The metrics that passed or failed cases in both runs."""
        summaries = [run.plain_summary.metrics for run in (self.baseline, self.candidate)]
        return [name for name in summaries[1] if all(name in it and it[name].pass_rate is not None for it in summaries)]

    @property
    def is_overruled(self) -> bool:
        """Whether people disagree with the judge on any answer of either run."""
        return any(it.is_overruled for run in (self.baseline, self.candidate) for it in run.labelled.values())

    def settlement(self, metric: str) -> Settlement:
        if metric not in self._settlements:
            self._settlements[metric] = Settlement(self.baseline, self.candidate, self._by_judge.pairs, metric)
        return self._settlements[metric]

    @property
    def labels_needed(self) -> int | None:
        """About how many more labels would settle the primary metric, where labels can."""
        change = self.deciding[self.primary]
        return (
            self.settlement(self.primary).labels_needed
            if change.corrected and change.verdict == "inconclusive"
            else None
        )

    @property
    def unlabelled(self) -> int:
        """How many of the answers that differ have no label on the primary metric, if a judge decides that."""
        is_judged = any(it.name == self.primary and it.uses_judge for it in self.candidate.info.metrics)
        can_tell = is_judged and self.candidate.plain_summary.judged and self.primary in self.can_be_labelled
        return self.settlement(self.primary).unlabelled if can_tell and not self.incomplete else 0

    def _with_labels(self, judged: Mapping[str, MetricChange]) -> dict[str, MetricChange]:
        labelled = (self.settlement(name) for name in self.can_be_labelled if name in self.candidate.known_labels)
        corrected = {
            it.metric: _corrected(judged[it.metric], it.reading.estimate, it.reading.labels)
            for it in labelled
            if it.reading
        }
        if "correctness" in corrected:
            # Where the judge's correctness moved too, these would only repeat what people have now corrected.
            others = [it for it in self._by_judge.pairs if not it.direction("correctness")]
            following = judged.keys() & {*FOLLOW_FROM_CORRECTNESS, NO_WRONG_ANSWER} - {*corrected, self.primary}
            corrected |= {name: measure_change(others, name) for name in following}
        if corrected:
            tested = allowing_for_several({**judged, **corrected}, self.primary)
            judged = {name: self._without_a_false_gain(name, it) for name, it in tested.items()}
        return {name: self._listed(name, it, it) if it.corrected else it for name, it in judged.items()}

    def _listed(self, name: str, change: MetricChange, deciding: MetricChange) -> MetricChange:
        """The change with the cases that moved as people have them, and with the verdict of any correction."""
        if self.pairing is self._by_judge:
            return change
        corrected = deciding.corrected and dataclasses.replace(deciding.corrected, verdict=deciding.verdict)
        moved = [it for it in self.pairing.pairs if name in it.moves]
        improved, regressed = ([it.id for it in moved if it.moves[name] == way] for way in (1, -1))
        return dataclasses.replace(change, improved=improved, regressed=regressed, corrected=corrected)

    def tested(self, by_group: bool) -> dict[str, MetricChange]:
        """Each metric's change by the judge alone."""
        changes = {name: measure_change(self._by_judge.pairs, name, by_group) for name in self._names}
        for name, it in changes.items():
            fell_in_every_group = it.p_of_drop is not None and math.isclose(it.p_of_drop, 0.5**it.groups)
            if name != self.primary and it.groups < min(it.cases, _FEW_TO_TELL) and fell_in_every_group:
                changes[name] = measure_change(self._by_judge.pairs, name, by_group=False)
        return allowing_for_several(changes, self.primary)

    def _without_a_false_gain(self, name: str, change: MetricChange) -> MetricChange:
        """A gain has to hold with failed scores and dropped cases as regressions, and without new wrong answers."""
        if change.verdict != "better" or self.incomplete:
            return change.without_a_gain()
        summaries = (run.plain_summary.metrics.get(name) for run in (self.baseline, self.candidate))
        lost = min(sum(it.failed for it in summaries if it), len(change.scored_on_one_side))
        if self.candidate.state != "stopped":
            lost += max(len(self.pairing.only_in_baseline) - len(self.pairing.only_in_candidate), 0)
        if change.corrected:
            return change.without_a_gain() if lost and change.corrected.low * change.cases <= lost else change
        if lost or (NO_WRONG_ANSWER in self.pairing.implied and name in RATES_OF_ANSWERING):
            moves = [1.0] * len(change.improved) + [-1.0] * (len(change.regressed) + lost)
            if (p := min(2 * sign_flip_tails(moves)[1], 1) if moves else 1) >= ALPHA:
                return change.adjusted_to(p)
        return change

    @cached_property
    def by_tag(self) -> dict[str, MetricChange]:
        """The primary metric's change for each tag.

        Among many tags one would differ by chance, so p is adjusted by Holm's method.
        """
        tagged: defaultdict[str, list[Pair]] = defaultdict(list)
        for pair in self._by_judge.pairs:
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
        """Return 1 if the case improved, -1 if it regressed, else 0.

        A new failure decides, then the primary metric, then any fall. Another gain counts if the case passes.
        """
        if not (others := pair.moves.values()):
            return 0
        if pair.newly_failed:
            return -1
        gained = 1 in others and pair.after.passed.get(self.primary) is not False
        return pair.direction(self.primary) or (-1 if -1 in others else int(gained))

    @cached_property
    def in_order(self) -> list[Pair]:
        """The cases: regressed, then improved, then the rest.

        In each group, those that moved the primary metric come first.
        """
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
                yield _FAILED_SCORES.fill(name=run.info.name)
            if alone := [name for name in run.plain_summary.metrics if name not in self.metrics]:
                yield _NOT_SHARED.fill(name=run.info.name, metrics=", ".join(alone))
        yield from (self.baseline.near_chance | self.candidate.near_chance).values()
        for name, change in self.metrics.items():
            if change.corrected and (reading := self.settlement(name).reading):
                yield from [_SKIPPED.fill(count=reading.skipped, metric=name)] * bool(reading.skipped)
                yield from [_SINCE_THE_DRAW.fill(count=reading.unknown, metric=name)] * bool(reading.unknown)
        if fewer := [name for name, it in self.deciding.items() if it.cases < self.judges_metrics[name].cases]:
            yield _BESIDE_CORRECTNESS.fill(metrics=", ".join(fewer))
        if self.is_overruled:
            yield _BY_LABELS
        yield from (_IMPLIED[name].fill(metric=name) for name in self.pairing.implied)
        old, new = self.baseline.info, self.candidate.info
        before, after = old.judge.endpoint, new.judge.endpoint
        if before and after and before != after and old.judge.fingerprint == new.judge.fingerprint:
            yield _ENDPOINTS.fill(before=before, after=after)
        if old.max_turns and new.max_turns and (old.simulator, old.max_turns) != (new.simulator, new.max_turns):
            yield _OTHER_USERS.fill(old=old.simulator, before=old.max_turns, new=new.simulator, after=new.max_turns)
        if count := sum(pair.before.relevant_ids != pair.after.relevant_ids for pair in self.pairing.pairs):
            yield _OTHER_IDS.fill(count=count)
        primary = self.metrics[self.primary]
        if primary.groups < min(primary.cases, FLIPS_TO_SETTLE):
            yield _FEW_GROUPS.fill(count=primary.groups, fewest=FLIPS_TO_SETTLE)


def _corrected(judged: MetricChange, estimate: Estimate, labels: int) -> MetricChange:
    """People's change in the form of the judge's. Only the difference is estimated, so the two levels stay."""
    delta, low, high, verdict = estimate.delta, estimate.low, estimate.high, verdict_of(estimate.delta, estimate.p)
    return dataclasses.replace(
        judged,
        delta=delta,
        low=low,
        high=high,
        p=estimate.p,
        p_adjusted=estimate.p,
        p_of_drop=estimate.p_of_drop,
        cases_needed=estimate.cases_needed,
        detectable_drop=drop_that_shows((high - low) / 2),
        verdict=verdict,
        moved=max(judged.moved, labels),
        corrected=CorrectedChange(delta, low, high, verdict, labels),
    )


def _repeats_of(run: Run, rows: Iterable[ResultRow]) -> dict[str, list[Result]]:
    return {it[0].trial.case.id: it for it in by_case(run.results({row.position for row in rows}))}
