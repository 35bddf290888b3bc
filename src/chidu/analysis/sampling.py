"""Drawing cases for people to label, and matching their labels to the run."""

import dataclasses
from collections.abc import Iterable, Sequence

from chidu.analysis.results import ResultRow
from chidu.analysis.run import Run
from chidu.datasets.labels import GivenLabel
from chidu.errors import ChiduError
from chidu.models.base import digest
from chidu.models.run import RunInfo, TrialRecord
from chidu.models.score import Label, given_score


def metric_to_label(run: Run, named: str | None) -> str:
    judged = [it.name for it in run.info.metrics if run.plain_summary.metrics[it.name].pass_rate is not None]
    if named is None and judged:
        return next(iter(run.calibrations), judged[0])
    if named not in judged:
        raise ChiduError(
            f"Labels need a metric that passed or failed cases. The run has: {', '.join(judged) or 'none'}."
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
        raise ChiduError(f"The run {info.name!r} is unfinished, so no sample would stand for all of it.")
    for row in rows:
        if metric in row.passed and row.position not in taken:
            candidates.setdefault(row.position, []).append(row.repeat)
    if not candidates and not drawn:
        raise ChiduError(f"No case of {info.name!r} passed or failed {metric}, so there is nothing to label.")

    # The experiment's id is random, so digests of it give a shuffle that is the same each time it is asked for.
    first = (drawn[-1].draw or 0) + 1 if drawn else 0
    shuffled = sorted(candidates, key=lambda position: digest(info.id, position))
    for draw, position in enumerate(shuffled[: max(size - len(drawn), 0)], first):
        repeat = min(candidates[position], key=lambda repeat: digest(info.id, position, repeat))
        label = known.get((position, repeat), Label(position, repeat, metric, None))
        drawn.append(dataclasses.replace(label, draw=draw, hand_picked=label.score is not None))
    return drawn


def item_code(metric: str, record: TrialRecord) -> str:
    """Ties a row to the very answer that it shows, in a form that no spreadsheet takes for a number."""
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
            raise ChiduError(f"{row.place}: the run has repeats, so a label needs the item column of a drawn sample.")
        if (place := by_code.get(row.item) if row.item else by_id.get(row.id)) is None:
            raise ChiduError(
                f"{row.place}: the run {info.name!r} has no such {'answer' if row.item else 'case'} "
                f"({row.item or row.id!r}). Was this file made for another run?"
            )
        label = matched.setdefault(place, _merged(known.get(place) or Label(*place, metric, None), row, replace))
        if label.score and label.score.passed != row.passed:
            raise ChiduError(f"{row.place}: an earlier row gives the same case the opposite label.")
    drawn = {place for place, it in known.items() if it.draw is not None}
    if not all(row.item for row in given) and drawn & matched.keys() and not drawn <= matched.keys():
        raise ChiduError(
            "Some of these cases are in the run's random sample, which labels of your own choosing would bias. "
            "Label them on the drawn sheet, with its item column."
        )
    return list(matched.values())


def _merged(known: Label, row: GivenLabel, replace: bool) -> Label:
    """A sheet has not seen the labels that were given since it was drawn."""
    if known.score is None or replace:
        return Label(known.position, known.repeat, known.metric, known.draw, given_score(row.passed, row.note))
    if known.score.passed != row.passed:
        raise ChiduError(
            f"{row.place}: {known.author or 'someone'} has given this case the opposite label, so nothing was saved. "
            "Clear this cell, or pass --replace."
        )
    old = known.score.reason
    note = old if row.note in old else row.note if old in row.note else f"{old} {row.note}"
    return dataclasses.replace(known, score=given_score(row.passed, note), hand_picked=False)
