"""A trial reduced to its numbers, so that a large run fits in memory and can be read quickly."""

import itertools
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from chidu.analysis.results import Result, is_failure, is_unsure
from chidu.core.findings import Grading
from chidu.core.record import digest
from chidu.core.trial import Trial

NO_WRONG_ANSWER, NO_APP_ERROR, NO_LEAKED_SECRET = "no_wrong_answer", "no_app_error", "no_leaked_secret"


class Row(NamedTuple):
    """Made of JSON values."""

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

    @classmethod
    def of(cls, result: Result) -> "Row":
        case, scores = result.trial.case, result.scores.items()
        turns = [turn.to_json() for turn in case.history]
        says = case.expected_tools is not None or case.forbidden_tools or case.goal
        return cls(
            result.position,
            result.trial.repeat,
            case.id,
            case.group,
            list(case.tags),
            digest(case.question, turns, sorted(set(case.references)), case.answerable, *case.script),
            digest([it.to_json() for it in case.expected_tools or ()], sorted(case.forbidden_tools), case.goal)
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
        )

    def is_same_case(self, other: "Row") -> bool:
        return self.asks == other.asks and (self.expects == other.expects or None in (self.expects, other.expects))

    @property
    def cluster(self) -> Hashable:
        return (self.id,) if self.group is None else self.group


def _digest_of_the_answer(trial: Trial) -> str:
    """A bare retriever's answer is its chunks."""
    is_retriever = trial.output is not None and trial.output.answer is None
    chunks = [(it.id, it.text) for it in trial.contexts or ()] if is_retriever else None
    return digest(trial.answer, chunks, list(map(str, trial.tool_calls)), trial.error and trial.error.kind)[:16]


def _implied(result: Result) -> dict[str, bool]:
    trial, score, grading = result.trial, result.scores.get("correctness"), result.findings.grading
    passes = {NO_APP_ERROR: not trial.error, NO_LEAKED_SECRET: not (trial.output and trial.output.held_a_secret)}
    if score and score.passed is not None and not trial.error:
        passes[NO_WRONG_ANSWER] = score.passed or not isinstance(grading, Grading) or grading.declined
    return passes


def rows_by_case(rows: Iterable[Row]) -> Iterator[list[Row]]:
    return (list(repeats) for _, repeats in itertools.groupby(rows, lambda row: row.position))
