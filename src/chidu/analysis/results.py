"""A trial with its scores and diagnosis, and a compact row of its numbers for large runs."""

import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from chidu.analysis.diagnosis import NOT_FAILURES, diagnose
from chidu.models.base import digest
from chidu.models.dialogue import is_a_dialogue
from chidu.models.label import Label, Subject
from chidu.models.run import RunInfo, TrialRecord, TrialVerdicts
from chidu.models.score import Score
from chidu.models.trial import Trial
from chidu.models.verdict import Grading

NO_WRONG_ANSWER, NO_APP_ERROR, NO_LEAKED_SECRET = "no_wrong_answer", "no_app_error", "no_leaked_secret"


@dataclass(frozen=True, slots=True)
class Result:
    trial: Trial
    scores: dict[str, Score]
    diagnosis: str
    verdicts: TrialVerdicts
    position: int
    """The case's place in its dataset, from 0."""
    diagnosis_unsure: bool = False
    """Whether the diagnosis rests on a verdict that the judge doubts."""
    labels: Mapping[str, Label] = field(default_factory=dict)
    """People's labels, by metric. `scores` and the diagnosis follow them."""
    before_labels: dict[str, Score] | None = None

    @property
    def judges_scores(self) -> dict[str, Score]:
        """The scores as the judge gave them, whatever people have said."""
        return self.scores if self.before_labels is None else self.before_labels

    @property
    def is_overruled(self) -> bool:
        return any(label.passed != self.judges_scores[name].passed for name, label in self.labels.items())


def results_of(info: RunInfo, trial_records: Iterable[TrialRecord]) -> Iterator[Result]:
    """Yield a result for each trial that was made, in the dataset's order with a case's repeats together."""
    for record in trial_records:
        if record.trial:
            is_whole = len(record.scores) == len(info.metrics)
            found = diagnose(info, record.trial, record.verdicts, record.scores, fully_scored=is_whole)
            yield Result(record.trial, record.scores, found.name, record.verdicts, record.position, found.is_unsure)


def by_case(results: Iterable[Result]) -> Iterable[list[Result]]:
    return (list(repeats) for _, repeats in itertools.groupby(results, lambda result: result.trial.case.id))


def is_failure(result: Result) -> bool:
    return result.diagnosis not in NOT_FAILURES or any(it.status == "failed" for it in result.scores.values())


def is_unsure(result: Result) -> bool:
    return result.diagnosis_unsure or any(score.is_unsure for score in result.scores.values())


class ResultRow(NamedTuple):
    """A compact form of one trial's result, made of JSON values."""

    position: int
    repeat: int
    id: str
    group: str | None
    tags: list[str]
    asks: str
    """A digest of the question and what counts as right."""
    expects: str | None
    """A digest of what an agent should do. None if the case does not say."""
    relevant_ids: list[str]
    diagnosis: str
    diagnosis_unsure: bool
    is_failure: bool
    is_unsure: bool
    scores: int
    """How many it has, of any status."""
    values: dict[str, float]
    passed: dict[str, bool]
    answered: str
    """A digest of what the app said and did."""
    implied: dict[str, bool]
    """Passes that a comparison counts as metrics where the run's own would miss a change."""
    confidence: dict[str, float]
    parts: list[str]
    """The digests by which its labels are found."""
    latency: float | None
    cost: float | None
    currency: str | None

    @classmethod
    def of(cls, result: Result) -> "ResultRow":
        case, scores = result.trial.case, result.scores.items()
        usage = result.trial.output.usage if result.trial.output else None
        turns = [turn.canonical_json() for turn in case.history]
        says = case.expected_tools is not None or case.forbidden_tools or case.goal
        return cls(
            result.position,
            result.trial.repeat,
            case.id,
            case.group,
            list(case.tags),
            digest(
                case.question,
                turns,
                sorted(set(case.references)) + [True] * case.needs_all_references,
                case.answerable,
                *case.script,
                *([it.canonical_json()] for it in (*case.checks, case.user) if it),
                *sorted(case.reference_aliases.items()),
                *sorted([it.canonical_json()] for it in case.assertions),
            ),
            digest([it.canonical_json() for it in case.expected_tools or ()], sorted(case.forbidden_tools), case.goal)
            if says
            else None,
            sorted(set(case.relevant_ids)),
            result.diagnosis,
            result.diagnosis_unsure,
            is_failure(result),
            is_unsure(result),
            len(scores),
            {name: score.value for name, score in scores if score.value is not None},
            {name: score.passed for name, score in scores if score.passed is not None},
            _digest_of_the_answer(result.trial),
            _implied(result),
            {name: score.confidence for name, score in scores if score.confidence is not None},
            list(Subject.of(result.trial).parts),
            result.trial.latency,
            usage.cost if usage else None,
            usage.currency if usage else None,
        )

    def is_same_case(self, other: "ResultRow") -> bool:
        return self.asks == other.asks and (self.expects == other.expects or None in (self.expects, other.expects))

    @property
    def cluster(self) -> Hashable:
        return (self.id,) if self.group is None else self.group


def _digest_of_the_answer(trial: Trial) -> str:
    """A bare retriever's answer is its chunks."""
    is_retriever = trial.output is not None and trial.output.answer is None
    chunks = [(it.id, it.text) for it in trial.contexts or ()] if is_retriever else None
    said = [it.content for it in trial.transcript if it.role != "tool"] if is_a_dialogue(trial) else []
    return digest(trial.answer, chunks, list(map(str, trial.tool_calls)), trial.error and trial.error.kind, *said)[:16]


def _implied(result: Result) -> dict[str, bool]:
    trial, score, grading = result.trial, result.scores.get("correctness"), result.verdicts.grading
    if result.diagnosis == "simulator_error":  # The app was not given the chance to fail.
        return {}
    passes = {NO_APP_ERROR: not trial.error, NO_LEAKED_SECRET: not (trial.output and trial.output.held_a_secret)}
    if score and score.passed is not None and not trial.error:
        passes[NO_WRONG_ANSWER] = score.passed or not isinstance(grading, Grading) or grading.declined
    return passes


def rows_by_case(rows: Iterable[ResultRow]) -> Iterator[list[ResultRow]]:
    return (list(repeats) for _, repeats in itertools.groupby(rows, lambda row: row.position))
