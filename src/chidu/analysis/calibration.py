"""Measure a judge against people's labels, and correct a run's pass rate by them."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from chidu.analysis.labels import LabelIndex
from chidu.analysis.results import Result, ResultRow, rows_by_case
from chidu.analysis.summary import cluster_of
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.label import Label, SampledTrial
from chidu.models.run import RunInfo
from chidu.models.score import Score
from chidu.models.trial import Trial
from chidu.stats.agreement import FEWEST_LABELS, Confusion, Corrected, corrected_rate
from chidu.stats.intervals import mean_interval

if TYPE_CHECKING:
    from chidu.analysis.run import Run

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
    "{count} label(s) of {metric} are outside the random sample, or further on in it than people have got, and are "
    "left out of these figures.",
    "{metric} 有 {count} 条标注不在随机样本中，或排在尚未标注到的位置，未计入这些数字。",
)
_NOT_RANDOM = Phrase(
    "The labels of {metric} are not a random sample of the run, so they correct nothing, and the agreement holds "
    "for those cases only.",
    "{metric} 的标注不是这次运行的随机样本，不能用于校正，一致率也只适用于这些用例。",
)
_LEARNED = Phrase(
    "The judge learned from {count} label(s) of {metric}, so they cannot vouch for it, and are left out.",
    "评判器是用 {metric} 的 {count} 条标注对齐的，这些标注不能再用来检验它，未计入。",
)
_DISPUTED = Phrase(
    "{count} answer(s) have been labelled both ways for {metric}. The latest label counts.",
    "有 {count} 个回答的 {metric} 先后有过相反的标注，以最新的为准。",
)
_NEARLY_ALL = 0.9
_NEAR_CHANCE = Phrase(
    "On {metric} the judge is near chance: it agreed with people on {agreed} of the {count} labelled answers "
    "that bear on {name} (kappa "
    "{kappa:.2f}). Do not rely on its figure; go by labels, or use another judge.",
    "评判器在 {metric} 上接近随机猜测：与 {name} 有关的 {count} 个已标注回答中，"
    "只有 {agreed} 个与人工一致（kappa {kappa:.2f}）。"
    "它给出的数字不可靠，请以人工标注为准，或更换评判器。",
)


@dataclass(frozen=True)
class LabelledTrial:
    trial: Trial
    by_judge: Score
    by_people: Label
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
    labelled: Sequence[LabelledTrial]
    """The random sample, if there is one."""
    unjudged: int
    """Trials of the sample that this run's judge skipped or failed."""
    corrected: Corrected | None
    notes: Sequence[Phrase]

    @property
    def confusion(self) -> Confusion:
        return Confusion.of((it.by_people.passed, bool(it.by_judge.passed)) for it in self.labelled)

    def agreement(self, where_people_pass: bool | None = None) -> Rate | None:
        """Return how often the judge agrees with people.

        With True that is the sensitivity; with False, the specificity.
        """
        chosen = [it for it in self.labelled if where_people_pass in (None, it.by_people.passed)]
        values = [float(it.agreed) for it in chosen]
        interval = mean_interval(values, [cluster_of(it.trial.case) for it in chosen]) or (None, None)
        return Rate(sum(values) / len(values), *interval) if values else None


def calibrations(
    info: RunInfo, sample: Sequence[SampledTrial], rows: Sequence[ResultRow], labelled: Mapping[tuple[int, int], Result]
) -> dict[str, Calibration]:
    """Measure the judge against the labels, by metric. `rows` are the judge's own."""
    metrics = {name for result in labelled.values() for name in result.labels}
    return {
        it.name: _calibration(info, it.name, [each for each in sample if each.metric == it.name], rows, labelled)
        for it in info.metrics
        if it.name in metrics
    }


def _calibration(
    info: RunInfo,
    metric: str,
    drawn: Sequence[SampledTrial],
    rows: Sequence[ResultRow],
    results: Mapping[tuple[int, int], Result],
) -> Calibration:
    judged = {(row.position, row.repeat): row for row in rows if metric in row.passed}
    given = {place: it for place, it in results.items() if metric in it.labels}
    reached, learned = _reached(drawn, given), set(info.judge.learned_from)
    in_sample = {(it.position, it.repeat) for it in reached}
    if len(given) == len(judged):  # Every answer has a label, so one trial of each case will do.
        first = dict((*sorted(judged, reverse=True), *in_sample & judged.keys()))
        in_sample = set(first.items())
    # A case's repeats may share one label, which counts once.
    once = {(place[0], given[place].labels[metric].key): place for place in sorted(given, key=in_sample.__contains__)}
    labelled = [
        LabelledTrial(it.trial, it.judges_scores[metric], it.labels[metric], place in in_sample)
        for place in sorted(once.values())
        if (it := given[place]).labels[metric].key not in learned
    ]
    unjudged = sum(it.answered and (it.position, it.repeat) not in judged for it in drawn)
    notes = [_LEARNED.fill(metric=metric, count=len(once) - len(labelled))] * (len(labelled) < len(once))
    if disputed := sum(any(old.passed != it.by_people.passed for old in it.by_people.earlier) for it in labelled):
        notes.append(_DISPUTED.fill(metric=metric, count=disputed))
    if not (sample := [it for it in labelled if it.at_random]):
        return Calibration(metric, labelled, unjudged, None, notes + [_NOT_RANDOM.fill(metric=metric)] * bool(labelled))

    sampled = {it.trial.case.id for it in sample}
    rest = list(rows_by_case(row for row in judged.values() if row.id not in sampled))
    corrected = corrected_rate(
        [float(it.by_people.passed) for it in sample],
        [float(bool(it.by_judge.passed)) for it in sample],
        [sum([row.passed[metric] for row in repeats]) / len(repeats) for repeats in rest],
        [*(cluster_of(it.trial.case) for it in sample), *(repeats[0].cluster for repeats in rest)],
    )
    # The sample is in random order, so stopping early does no harm. Skipping rows may.
    skipped = len((in_sample & judged.keys()) - given.keys())
    cautions = [
        (corrected is None, _TOO_FEW.fill(metric=metric, count=len(sample), fewest=FEWEST_LABELS)),
        (skipped, _SKIPPED_ROWS.fill(metric=metric, count=skipped)),
        (outside := len(labelled) - len(sample), _LEFT_OUT.fill(metric=metric, count=outside)),
    ]
    return Calibration(metric, sample, unjudged, corrected, notes + [note for applies, note in cautions if applies])


def _reached(drawn: Sequence[SampledTrial], labelled: Container[tuple[int, int]]) -> Sequence[SampledTrial]:
    """The part of the sample that people have come to by going through it. A label that came another way waits."""
    count = max((at + 1 for at, it in enumerate(drawn) if it.answered), default=0)
    while count < len(drawn) and (drawn[count].position, drawn[count].repeat) in labelled:
        count += 1
    return drawn[:count]


def near_chance(info: RunInfo, known: LabelIndex, labelled: Iterable[Result], size: int) -> dict[str, Phrase]:
    """Go by the drawn labels on this run's answers, and on others that the same judge gave for the same dataset.

    A labelled file may be a chosen part of a run's `size` answers, so it counts only for a run that it covers.
    """
    found, learned, labelled = {}, set(info.judge.learned_from), list(labelled)
    for metric in (it.name for it in info.metrics if it.uses_judge and it.name in known):
        by_judge = {
            key: it.judged.passed
            for key, it in known[metric].items()
            if it.judged and (it.judged.judge, it.judged.dataset) == (info.judge.fingerprint, info.dataset.name)
        }
        by_judge |= {
            it.labels[metric].key: bool(it.judges_scores[metric].passed) for it in labelled if metric in it.labels
        }
        is_covered = sum(metric in it.labels for it in labelled) >= _NEARLY_ALL * size
        drawn = (
            it
            for key in by_judge.keys() - learned
            if (it := known[metric][key]).origin != "chosen"
            if it.origin != "file" or is_covered or (it.judged and it.judged.dataset == info.dataset.name)
        )
        if (table := Confusion.of((it.passed, by_judge[it.key]) for it in drawn)).is_near_chance:
            agreed = table.both_pass + table.both_fail
            found[metric] = _NEAR_CHANCE.fill(
                metric=metric, name=info.name, agreed=agreed, count=table.total, kappa=table.kappa or 0
            )
    return found


def metric_to_label(run: "Run", named: str | None) -> str:
    judged = [it.name for it in run.info.metrics if run.plain_summary.metrics[it.name].pass_rate is not None]
    if named is None and judged:
        return next(iter(run.calibrations), judged[0])
    if named not in judged:
        raise ChiduError(
            Phrase(
                f"Labels need a metric that passed or failed cases. The run has: {', '.join(judged) or 'none'}.",
                f"人工标注需要一个能判定用例是否通过的指标。这次运行中可用的有：{', '.join(judged) or '无'}。",
            )
        )
    return named
