"""A trial together with what was concluded about it."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from chidu.analysis.diagnosis import NOT_FAILURES, diagnose
from chidu.core.experiment import Experiment, Findings, Slot
from chidu.core.score import Score
from chidu.core.trial import Trial


@dataclass(frozen=True, slots=True)
class Result:
    trial: Trial
    scores: dict[str, Score]
    diagnosis: str
    findings: Findings
    position: int
    """The case's place in its dataset, from 0."""
    diagnosis_unsure: bool = False
    """Whether the diagnosis rests on a verdict that the judge doubts."""


def results_of(experiment: Experiment, slots: Iterable[Slot]) -> Iterator[Result]:
    """In the dataset's order, a case's repeats together. Trials that were never made are left out."""
    for slot in slots:
        if slot.trial:
            is_whole = len(slot.scores) == len(experiment.metrics)
            found = diagnose(slot.trial, slot.findings, slot.scores, fully_scored=is_whole)
            yield Result(slot.trial, slot.scores, found.name, slot.findings, slot.position, found.is_unsure)


def by_case(results: Iterable[Result]) -> Iterable[list[Result]]:
    return (list(repeats) for _, repeats in itertools.groupby(results, lambda result: result.trial.case.id))


def is_failure(result: Result) -> bool:
    return result.diagnosis not in NOT_FAILURES or any(it.status == "failed" for it in result.scores.values())


def is_unsure(result: Result) -> bool:
    return result.diagnosis_unsure or any(score.is_unsure for score in result.scores.values())
