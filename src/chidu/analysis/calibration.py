"""A run's judge held against people's labels."""

import itertools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from chidu.analysis.summary import cluster_of, per_case
from chidu.core.experiment import Experiment, Slot
from chidu.core.label import Label
from chidu.core.language import Phrase
from chidu.core.score import Score
from chidu.core.trial import Trial
from chidu.stats.agreement import FEWEST_LABELS, Confusion, Corrected, corrected_rate
from chidu.stats.intervals import mean_interval

_TOO_FEW = Phrase(
    "{metric} has {count} label(s) from a random sample. A corrected rate needs {fewest}, from several groups.",
    "{metric} 的随机样本有 {count} 条标注。校正通过率至少需要 {fewest} 条，且不能同属一个分组。",
)
_SKIPPED_ROWS = Phrase(
    "{count} sampled case(s) of {metric} were left without a label. If those were the hard ones, the corrected rate "
    "is biased.",
    "{metric} 的样本中有 {count} 条没有标注。如果跳过的都是难以判断的用例，校正结果会有偏差。",
)
_LEFT_OUT = Phrase(
    "{count} label(s) of {metric} are outside the random sample, and are left out of these figures.",
    "{metric} 有 {count} 条标注不在随机样本中，未计入这些数字。",
)
_NOT_RANDOM = Phrase(
    "The labels of {metric} are not a random sample of the run, so they correct nothing, and the agreement holds "
    "for those cases only.",
    "{metric} 的标注不是这次运行的随机样本，不能用于校正，一致率也只适用于这些用例。",
)


@dataclass(frozen=True)
class Labelled:
    trial: Trial
    by_judge: Score
    by_people: Score
    at_random: bool

    @property
    def agreed(self) -> bool:
        return self.by_judge.passed == self.by_people.passed


@dataclass(frozen=True)
class Rate:
    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Calibration:
    metric: str
    labelled: Sequence[Labelled]
    """The random sample, if there is one."""
    unjudged: int
    """Labels on trials that the judge skipped or failed."""
    corrected: Corrected | None
    notes: Sequence[Phrase]

    @property
    def confusion(self) -> Confusion:
        return Confusion.of((bool(it.by_people.passed), bool(it.by_judge.passed)) for it in self.labelled)

    def agreement(self, where_people_pass: bool | None = None) -> Rate | None:
        """With True, the sensitivity; with False, the specificity."""
        chosen = [it for it in self.labelled if where_people_pass in (None, it.by_people.passed)]
        values = [float(it.agreed) for it in chosen]
        interval = mean_interval(values, [cluster_of(it.trial.case) for it in chosen]) or (None, None)
        return Rate(sum(values) / len(values), *interval) if values else None


@dataclass
class _Gathered:
    labels: dict[tuple[int, int], Label] = field(default_factory=dict)
    labelled: list[Labelled] = field(default_factory=list)
    rest: list[tuple[float, Hashable]] = field(default_factory=list)
    """The judge's share of passes, and the cluster, for each case outside the labelled sample."""
    judged: int = 0


def calibrations(experiment: Experiment, labels: Iterable[Label], slots: Iterable[Slot]) -> dict[str, Calibration]:
    gathered = {metric.name: _Gathered() for metric in experiment.metrics}
    for label in labels:
        if label.metric in gathered:
            gathered[label.metric].labels[label.position, label.repeat] = label
    gathered = {name: it for name, it in gathered.items() if any(label.score for label in it.labels.values())}
    for _, repeats in itertools.groupby(slots, lambda slot: slot.position):
        of_one_case = list(repeats)
        for metric, so_far in gathered.items():
            _gather(so_far, metric, of_one_case)
    return {metric: _calibration(metric, it) for metric, it in gathered.items()}


def _gather(so_far: _Gathered, metric: str, repeats: list[Slot]) -> None:
    judged = [slot for slot in repeats if metric in slot.scores and slot.scores[metric].passed is not None]
    in_sample = False
    for slot in judged:
        label = so_far.labels.get((slot.position, slot.repeat))
        if label and label.score and slot.trial:
            so_far.labelled.append(Labelled(slot.trial, slot.scores[metric], label.score, label.draw is not None))
            in_sample |= label.draw is not None
    so_far.judged += len(judged)
    if not in_sample and (passes := per_case([slot.scores[metric] for slot in judged])[1]) is not None:
        so_far.rest.append((passes, cluster_of(repeats[0].case)))


def _calibration(metric: str, gathered: _Gathered) -> Calibration:
    given = [label for label in gathered.labels.values() if label.score]
    unjudged = len(given) - len(gathered.labelled)
    whole_run = len(gathered.labelled) == gathered.judged
    sample = [it for it in gathered.labelled if it.at_random or whole_run]
    if not sample:
        return Calibration(metric, gathered.labelled, unjudged, None, [_NOT_RANDOM.fill(metric=metric)])

    rest = [] if whole_run else gathered.rest
    corrected = corrected_rate(
        [float(bool(it.by_people.passed)) for it in sample],
        [float(bool(it.by_judge.passed)) for it in sample],
        [passes for passes, _ in rest],
        [*(cluster_of(it.trial.case) for it in sample), *(cluster for _, cluster in rest)],
    )
    # The sheet is in random order, so stopping early does no harm. Skipping rows may.
    reached = max((label.draw for label in given if label.draw is not None), default=0)
    skipped = sum(not it.score and it.draw is not None and it.draw < reached for it in gathered.labels.values())
    cautions = [
        (corrected is None, _TOO_FEW.fill(metric=metric, count=len(sample), fewest=FEWEST_LABELS)),
        (skipped, _SKIPPED_ROWS.fill(metric=metric, count=skipped)),
        (outside := len(gathered.labelled) - len(sample), _LEFT_OUT.fill(metric=metric, count=outside)),
    ]
    return Calibration(metric, sample, unjudged, corrected, [note for applies, note in cautions if applies])
