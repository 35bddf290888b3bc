"""A trial reduced to its numbers, so that a large run fits in memory and can be read quickly."""

import itertools
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from chidu.analysis.results import Result, is_failure, is_unsure
from chidu.core.record import digest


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
        )

    def is_same_case(self, other: "Row") -> bool:
        return self.asks == other.asks and (self.expects == other.expects or None in (self.expects, other.expects))

    @property
    def cluster(self) -> Hashable:
        return (self.id,) if self.group is None else self.group


def rows_by_case(rows: Iterable[Row]) -> Iterator[list[Row]]:
    return (list(repeats) for _, repeats in itertools.groupby(rows, lambda row: row.position))
