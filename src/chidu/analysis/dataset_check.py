"""Everything that `chidu dataset check` finds out about a set."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from chidu.analysis.dataset_faults import (
    Problem,
    answered_anyway,
    faults_of_rows,
    missing_fields,
    placeholders,
    repeats,
    unknown_ids,
    unreviewed,
)
from chidu.analysis.summary import cluster_of
from chidu.analysis.track_record import TrackRecord
from chidu.core.case import Case
from chidu.datasets.row_faults import RowFaults
from chidu.stats.power import cases_to_detect, detectable_change, independent_cases

ASSUMED_DISAGREEMENT = 0.2
SMALL_CHANGE = 0.05


@dataclass(frozen=True)
class Sensitivity:
    detectable_change: float | None
    """In a pass rate, were each group's cases to move together."""
    independent_cases: int
    detectable_without_groups: float | None
    disagreement: float
    disagreement_is_assumed: bool
    cases_for_five_points: int


@dataclass(frozen=True)
class Examination:
    size: int
    problems: list[Problem]
    runs: int
    ids_checked_against: Literal["chunks", "retrievals", "nothing", "no_ids"]
    sensitivity: Sensitivity


def examine(
    cases: Sequence[Case], record: TrackRecord, chunk_ids: Collection[str] | None, rows: RowFaults
) -> Examination:
    problems = [*faults_of_rows(rows), *repeats(cases), *missing_fields(cases), *answered_anyway(cases)]
    problems += [*placeholders(cases), *record.never_passed(), *unreviewed(cases)]
    retrieved = record.retrieved_ids.union(chunk.id for case in cases for chunk in case.contexts or () if chunk.id)
    if known := chunk_ids or retrieved:
        problems += unknown_ids(cases, known, is_complete=bool(chunk_ids))
    has_ids = any(case.relevant_ids for case in cases)
    return Examination(
        len(cases) + len(rows.without_question),
        problems,
        record.runs,
        "no_ids" if not has_ids else "chunks" if chunk_ids else "retrievals" if retrieved else "nothing",
        _sensitivity(cases, problems, record.disagreement()),
    )


def _sensitivity(cases: Sequence[Case], problems: Sequence[Problem], seen: float | None) -> Sensitivity:
    copies = {case.id for problem in problems if problem.kind == "duplicate" for case in problem.cases[1:]}
    groups = [cluster_of(case) for case in cases if case.id not in copies]
    disagreement, independent = ASSUMED_DISAGREEMENT if seen is None else seen, independent_cases(groups)
    return Sensitivity(
        detectable_change(independent, disagreement),
        independent,
        detectable_change(len(groups), disagreement),
        disagreement,
        seen is None,
        cases_to_detect(SMALL_CHANGE, disagreement),
    )
