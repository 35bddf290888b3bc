"""Draw a sample for people to label, match their labels to the run, and measure the judge against them."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from chidu.analysis.results import Result, ResultRow, rows_by_case
from chidu.analysis.summary import cluster_of
from chidu.datasets.labels import GivenLabel
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.models.run import RunInfo, TrialRecord
from chidu.models.score import Label, Score, given_score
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


@dataclass(frozen=True)
class LabelledTrial:
    trial: Trial
    by_judge: Score
    by_people: Score
    at_random: bool
    author: str | None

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
    """Labels on trials that the judge skipped or failed."""
    corrected: Corrected | None
    notes: Sequence[Phrase]

    @property
    def confusion(self) -> Confusion:
        return Confusion.of((bool(it.by_people.passed), bool(it.by_judge.passed)) for it in self.labelled)

    def agreement(self, where_people_pass: bool | None = None) -> Rate | None:
        """Return how often the judge agrees with people.

        With True that is the sensitivity; with False, the specificity.
        """
        chosen = [it for it in self.labelled if where_people_pass in (None, it.by_people.passed)]
        values = [float(it.agreed) for it in chosen]
        interval = mean_interval(values, [cluster_of(it.trial.case) for it in chosen]) or (None, None)
        return Rate(sum(values) / len(values), *interval) if values else None


def calibrations(
    info: RunInfo, labels: Sequence[Label], rows: Sequence[ResultRow], labelled: Iterable[Result]
) -> dict[str, Calibration]:
    """Measure the judge against the labels, by metric. `labelled` holds at least the trials that have a label."""
    results = {(it.position, it.trial.repeat): it for it in labelled}
    by_metric = {it.name: [label for label in labels if label.metric == it.name] for it in info.metrics}
    return {
        metric: _calibration(metric, its, rows, results)
        for metric, its in by_metric.items()
        if any(label.score for label in its)
    }


def _calibration(
    metric: str, labels: Sequence[Label], rows: Sequence[ResultRow], results: Mapping[tuple[int, int], Result]
) -> Calibration:
    judged = [row for row in rows if metric in row.passed]
    given, reached = [label for label in labels if label.score], _reached(labels)
    labelled = [
        LabelledTrial(
            it.trial, it.scores[metric], label.score, label.draw is not None and label.draw <= reached, label.author
        )
        for label in given
        if label.score and (it := results.get((label.position, label.repeat)))
        if metric in it.scores and it.scores[metric].passed is not None
    ]
    unjudged, whole_run = len(given) - len(labelled), len(labelled) == len(judged)
    sample = [it for it in labelled if it.at_random or whole_run]
    if not sample:
        return Calibration(metric, labelled, unjudged, None, [_NOT_RANDOM.fill(metric=metric)])

    sampled = {it.trial.case.id for it in sample}
    rest = list(rows_by_case(row for row in judged if row.id not in sampled))
    corrected = corrected_rate(
        [float(bool(it.by_people.passed)) for it in sample],
        [float(bool(it.by_judge.passed)) for it in sample],
        [sum([row.passed[metric] for row in repeats]) / len(repeats) for repeats in rest],
        [*(cluster_of(it.trial.case) for it in sample), *(repeats[0].cluster for repeats in rest)],
    )
    # The sample is in random order, so stopping early does no harm. Skipping rows may.
    skipped = sum(not it.score and it.draw is not None and it.draw < reached for it in labels)
    cautions = [
        (corrected is None, _TOO_FEW.fill(metric=metric, count=len(sample), fewest=FEWEST_LABELS)),
        (skipped, _SKIPPED_ROWS.fill(metric=metric, count=skipped)),
        (outside := len(labelled) - len(sample), _LEFT_OUT.fill(metric=metric, count=outside)),
    ]
    return Calibration(metric, sample, unjudged, corrected, [note for applies, note in cautions if applies])


def _reached(labels: Sequence[Label]) -> int:
    """The last draw that people have come to by going through the sample."""
    drawn = {it.draw: it for it in labels if it.draw is not None and it.score}
    reached = max((draw for draw, it in drawn.items() if not it.hand_picked), default=-1)
    while reached + 1 in drawn:
        reached += 1
    return reached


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


def draw_sample(
    info: RunInfo, metric: str, rows: Sequence[ResultRow], existing: Sequence[Label], size: int
) -> list[Label]:
    """One trial from each of `size` random cases. An earlier sample is kept and, if it is smaller, extended."""
    known = {(it.position, it.repeat): it for it in existing if it.metric == metric}
    drawn = sorted((it for it in known.values() if it.draw is not None), key=lambda it: it.draw or 0)
    taken, candidates = {it.position for it in drawn}, dict[int, list[int]]()
    if sum(row.scores for row in rows) < info.planned_scores:
        raise ChiduError(
            Phrase(
                f"The run {info.name!r} is unfinished, so no sample would stand for all of it.",
                f"运行 {info.name!r} 尚未完成，抽出的样本无法代表整体。",
            )
        )
    for row in rows:
        if metric in row.passed and row.position not in taken:
            candidates.setdefault(row.position, []).append(row.repeat)
    if not candidates and not drawn:
        raise ChiduError(
            Phrase(
                f"No case of {info.name!r} passed or failed {metric}, so there is nothing to label.",
                f"{info.name!r} 中没有用例被 {metric} 判为通过或未通过，因此没有可标注的内容。",
            )
        )

    # The run's id is random, so digests of it give a shuffle that is the same each time it is asked for.
    first = (drawn[-1].draw or 0) + 1 if drawn else 0
    shuffled = sorted(candidates, key=lambda position: digest(info.id, position))
    for draw, position in enumerate(shuffled[: max(size - len(drawn), 0)], first):
        repeat = min(candidates[position], key=lambda repeat: digest(info.id, position, repeat))
        label = known.get((position, repeat), Label(position, repeat, metric, None))
        drawn.append(dataclasses.replace(label, draw=draw, hand_picked=label.score is not None))
    return drawn


def item_code(metric: str, record: TrialRecord) -> str:
    """Make a code that ties a sheet's row to the exact answer it shows, and that no spreadsheet takes for a number."""
    shown = record.trial and record.trial.output and record.trial.output.canonical_json()
    return f"{metric}#{digest(record.case.id, record.repeat, shown)[:10]}"


def match_labels(
    info: RunInfo,
    metric: str,
    trial_records: Iterable[TrialRecord],
    existing: Sequence[Label],
    given: Sequence[GivenLabel],
    replace: bool,
) -> list[Label]:
    by_code, by_id = {}, {}
    for record in trial_records:
        if record.trial:
            by_code[item_code(metric, record)] = by_id[record.case.id] = record.position, record.repeat
    known = {(it.position, it.repeat): it for it in existing if it.metric == metric}
    matched: dict[tuple[int, int], Label] = {}
    for row in given:
        if not row.item and info.repeats > 1:
            raise ChiduError(
                Phrase(
                    "{place}: the run has repeats, so a label needs the item column of a drawn sample.",
                    "{place}：这次运行有重复作答，因此人工标注需要带有抽样表中的 item 列。",
                ).fill(place=row.place)
            )
        if (place := by_code.get(row.item) if row.item else by_id.get(row.id)) is None:
            what = Phrase("answer", "回答") if row.item else Phrase("case", "用例")
            raise ChiduError(
                Phrase(
                    "{place}: the run {name!r} has no such {what} ({id!r}). Was this file made for another run?",
                    "{place}：运行 {name!r} 中没有这个{what}（{id!r}）。这个文件是否属于另一次运行？",
                ).fill(place=row.place, name=info.name, what=what, id=row.item or row.id)
            )
        label = matched.setdefault(place, _merged(known.get(place) or Label(*place, metric, None), row, replace))
        if label.score and label.score.passed != row.passed:
            raise ChiduError(
                Phrase(
                    "{place}: an earlier row gives the same case the opposite label.",
                    "{place}：前面有一行对同一用例给出了相反的标注。",
                ).fill(place=row.place)
            )
    drawn = {place for place, it in known.items() if it.draw is not None}
    if not all(row.item for row in given) and drawn & matched.keys() and not drawn <= matched.keys():
        raise ChiduError(
            Phrase(
                "Some of these cases are in the run's random sample, which labels of your own choosing would bias. "
                "Label them on the drawn sheet, with its item column.",
                "其中一些用例属于这次运行的随机样本，自行挑选标注会使样本产生偏差。请在抽样表上标注，并保留 item 列。",
            )
        )
    return list(matched.values())


def _merged(known: Label, row: GivenLabel, replace: bool) -> Label:
    """A sheet has not seen the labels that were given since it was drawn."""
    if known.score is None or replace:
        return Label(known.position, known.repeat, known.metric, known.draw, given_score(row.passed, row.note))
    if known.score.passed != row.passed:
        raise ChiduError(
            Phrase(
                "{place}: {author} has given this case the opposite label, so nothing was saved. "
                "Clear this cell, or pass --replace.",
                "{place}：这个用例已有相反的标注（标注者：{author}），因此没有保存任何内容。"
                "请清空该单元格，或加 --replace。",
            ).fill(place=row.place, author=known.author or Phrase("someone", "未署名"))
        )
    old = known.score.reason
    note = old if row.note in old else row.note if old in row.note else f"{old} {row.note}"
    return dataclasses.replace(known, score=given_score(row.passed, note), hand_picked=False)
