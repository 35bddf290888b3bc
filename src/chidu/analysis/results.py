"""A trial together with what was concluded about it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from chidu.analysis.diagnosis import diagnose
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


def results_of(experiment: Experiment, slots: Iterable[Slot]) -> Iterator[Result]:
    """In the dataset's order, a case's repeats together. Trials that were never made are left out."""
    for slot in slots:
        if slot.trial:
            is_whole = len(slot.scores) == len(experiment.metrics)
            diagnosis = diagnose(slot.trial, slot.findings, slot.scores, fully_scored=is_whole)
            yield Result(slot.trial, slot.scores, diagnosis, slot.findings, slot.position)
