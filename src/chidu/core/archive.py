"""A whole run as one value, to keep in a file or send elsewhere."""

from collections.abc import Iterable
from typing import Final, Literal

from pydantic import Field, JsonValue, model_validator

from chidu.core.case import Case
from chidu.core.experiment import Experiment, Failure, Findings, Slot
from chidu.core.record import Record
from chidu.core.score import Score
from chidu.core.spend import Spend
from chidu.core.trial import AppError, Output, Trial

FORMAT: Final = "chidu-run"
VERSION: Final = 1
LARGEST_PUSH = 256 * 2**20
"""Bytes of JSON in a run that is sent to a server."""


class ArchivedTrial(Record):
    case: Case
    repeat: int = 0
    output: Output | None = None
    error: AppError | None = None
    latency: float | None = None
    trace_id: str | None = Field(default=None, max_length=64)
    findings: Findings = Field(default_factory=Findings)
    keys: dict[str, str] = Field(default_factory=dict)
    scores: dict[str, Score] = Field(default_factory=dict)

    @classmethod
    def of(cls, slot: Slot, trial: Trial) -> "ArchivedTrial":
        """Without its trace's id, since a file has no traces."""
        return cls(
            case=slot.case,
            repeat=slot.repeat,
            output=trial.output,
            error=trial.error,
            latency=trial.latency,
            findings=slot.findings,
            keys=slot.keys,
            scores=slot.scores,
        )


class Archive(Record):
    format: Literal["chidu-run"]
    version: Literal[1]
    name: str
    metrics: JsonValue = None
    """For people who read the file or its diff. Figures are always worked out from the trials."""
    experiment: Experiment
    spend: Spend = Field(default_factory=Spend)
    trials: tuple[ArchivedTrial, ...]

    @model_validator(mode="after")
    def _is_whole(self) -> "Archive":
        size, repeats = self.experiment.dataset.size, self.experiment.repeats
        if size < 1 or repeats < 1 or not self.experiment.metrics:
            raise ValueError("it needs at least one case, one repeat and one metric")
        ids = list(dict.fromkeys(trial.case.id for trial in self.trials))
        in_order = ((case, repeat) for case in ids for repeat in range(repeats))
        whole = len(ids) == size and len(self.trials) == size * repeats
        if not whole or [(trial.case.id, trial.repeat) for trial in self.trials] != list(in_order):
            raise ValueError(f"it should hold {size} case(s) with {repeats} trial(s) each, in order")
        names = {metric.name for metric in self.experiment.metrics}
        for trial in self.trials:
            if trial.scores.keys() != names or not all(map(_is_sound, trial.scores.values())):
                raise ValueError(f"the case {trial.case.id!r} needs one score from 0 to 1 for each metric")
        return self

    def slots(self) -> list[Slot]:
        return [
            Slot(
                index // self.experiment.repeats,
                it.repeat,
                it.case,
                Trial(it.case, it.repeat, it.output, it.error, it.latency, it.trace_id),
                it.findings,
                it.scores,
                it.keys,
            )
            for index, it in enumerate(self.trials)
        ]


def _is_sound(score: Score) -> bool:
    return score.value is not None and 0 <= score.value <= 1 if score.status == "scored" else score.value is None


def findings_by_key(slots: Iterable[Slot]) -> dict[str, Record]:
    return {
        slot.keys[name]: finding
        for slot in slots
        for name, finding in slot.findings.by_name().items()
        if name in slot.keys and not isinstance(finding, Failure)
    }
