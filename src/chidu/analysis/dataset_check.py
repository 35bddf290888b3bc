"""Find the faults in a dataset, and how small a change it can detect."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from chidu.analysis.duplicates import QuestionIndex, conflict, plain
from chidu.analysis.run import StoredRun
from chidu.analysis.summary import cluster_of
from chidu.datasets.errors import RowFaults
from chidu.models.base import digest
from chidu.models.case import Case, placeholder_kind
from chidu.models.run import RunInfo
from chidu.stats.paired import cases_to_detect, detectable_change, independent_cases
from chidu.store import Store
from chidu.text.answers import declines

MODEL_WRITTEN = "model-written"
_STANDS_FOR_NO_ANSWER = re.compile(
    r"\W*(?:n/?a|none|null|unknown|refuse|暂?无|未知|未提及)?\W*",
    re.IGNORECASE,
)
_BESIDE_THE_QUESTION = {
    "answer",
    "contexts",
    "tool_calls",
    "transcript",
    "goal",
    "expected_tools",
    "forbidden_tools",
    "assertions",
}

_RUNS_COMPARED = 6
_FEWEST_PAIRS = 10

_Outcomes = dict[str, list[bool]]
"""By case id, one a repeat."""

ASSUMED_DISAGREEMENT = 0.2
SMALL_CHANGE = 0.05


@dataclass(frozen=True, slots=True)
class Problem:
    kind: str
    cases: Sequence[Case]
    is_fault: bool
    """Otherwise it is advice."""
    details: Sequence[str] = ()


def setting_of(case: Case) -> tuple[str, ...]:
    """Return what comes before a case's question, and so is part of it."""
    return (
        *(f"{turn.role}: {plain(turn.content)}" for turn in case.history),
        *map(plain, case.script),
        *([case.user.canonical_json()] if case.user else ()),
    )


def faults_of_rows(rows: RowFaults) -> Iterator[Problem]:
    for place, rest in rows.without_question:
        named = rest if rest.id else rest.model_copy(update={"id": place})
        yield Problem("blank_question", [named], is_fault=True, details=[place] if rest.id else [])
    yield from (Problem("repeated_id", its, is_fault=True) for its in rows.by_given_id.values() if len(its) > 1)


def repeats(cases: Sequence[Case]) -> Iterator[Problem]:
    likeness = QuestionIndex()
    families: defaultdict[int | str, list[Case]] = defaultdict(list)
    for number, case in enumerate(cases):
        key = likeness.first_like(case.question, number, setting_of(case)) if case.question else _rest_of(case)
        families[key].append(case)
    for family in families.values():
        if len(family) > 1:
            yield from _repeats_within(family)


def _repeats_within(family: Sequence[Case]) -> Iterator[Problem]:
    by_wording: defaultdict[str, list[Case]] = defaultdict(list)
    for case in family:
        by_wording[plain(case.question)].append(case)
    distinct: list[Case] = []
    for same in by_wording.values():
        if conflict(same):
            yield Problem("conflict", same, is_fault=True)
            distinct.append(same[0])
            continue
        # Several recorded answers to one question are not copies of one case.
        copies: defaultdict[str, list[Case]] = defaultdict(list)
        for case in same:
            copies[_rest_of(case)].append(case)
        yield from (Problem("duplicate", its, is_fault=True) for its in copies.values() if len(its) > 1)
        distinct += [its[0] for its in copies.values()]
    if len(distinct) > 1:
        yield Problem("near_conflict" if conflict(distinct) else "near_duplicate", distinct, is_fault=False)


def _rest_of(case: Case) -> str:
    return digest(case.model_dump_json(include=_BESIDE_THE_QUESTION), setting_of(case))


def missing_fields(cases: Sequence[Case]) -> Iterator[Problem]:
    """Report cases that lack a field which other cases have.

    A set with no references at all can be meant for faithfulness or retrieval, but a gap in one is a slip.
    """
    factual = [case for case in cases if case.answerable and case.question and not _judged_by_deeds(case)]
    has_references, has_ids = any(it.references for it in factual), any(it.relevant_ids for it in factual)
    for case in factual:
        if not case.references:
            yield Problem("no_reference", [case], is_fault=has_references)
        if has_ids and not case.relevant_ids:
            yield Problem("no_relevant_ids", [case], is_fault=False)
    for case in cases:
        if not case.question and not _judged_by_deeds(case):
            yield Problem("no_question", [case], is_fault=False)


def placeholders(cases: Sequence[Case]) -> Iterator[Problem]:
    """Report references that look like placeholders. This is only advice, since N/A can be the right answer."""
    return (Problem("placeholder", [case], is_fault=False) for case in cases if case.placeholder)


def answered_anyway(cases: Sequence[Case]) -> Iterator[Problem]:
    """Report unanswerable cases whose reference gives an answer.

    This is only advice, since a refusal can be worded in a way that is not recognised.
    """
    for case in cases:
        references = () if case.answerable else case.references
        if answers := [it for it in references if not _is_no_answer(it)]:
            yield Problem("unanswerable_with_answer", [case], is_fault=False, details=answers)


def _is_no_answer(reference: str) -> bool:
    return declines(reference) or bool(placeholder_kind([reference]) or _STANDS_FOR_NO_ANSWER.fullmatch(reference))


def _judged_by_deeds(case: Case) -> bool:
    return case.expected_tools is not None or bool(case.forbidden_tools or case.goal or case.assertions or case.checks)


def unknown_ids(cases: Sequence[Case], known: Collection[str], *, is_complete: bool) -> Iterator[Problem]:
    """Report relevant ids that are not among the known chunks.

    Only a complete list of the app's ids can show that one does not exist.
    """
    for case in cases:
        if absent := [name for name in case.relevant_ids if name not in known]:
            yield Problem("unknown_id" if is_complete else "unseen_id", [case], is_complete, absent)


def unreviewed(cases: Sequence[Case]) -> Iterator[Problem]:
    return (Problem("unreviewed", [case], is_fault=False) for case in cases if MODEL_WRITTEN in case.tags)


class CaseHistory:
    """How each case fared in stored runs.

    A run counts for a case that it scored under the same id, question and references.
    """

    def __init__(self, cases: Sequence[Case] = (), store: Store | None = None) -> None:
        self._cases = {case.id: case for case in cases}
        self._by_correctness: list[tuple[RunInfo, _Outcomes]] = []
        self._by_other_metrics: list[tuple[RunInfo, _Outcomes]] = []
        self._positions: dict[int, set[int]] = {}
        self.retrieved_ids: set[str] = set()
        """In the latest run that reported any. Read only if some case has relevant ids."""
        self.runs = 0
        for info in store.runs.all() if store else ():
            if store and (positions := self._shared_positions(store, info)):
                self._read(StoredRun(store, info), positions)

    def never_passed(self) -> Iterator[Problem]:
        for case in self._cases.values():
            # A run that scored only the retrieval cannot make up for wrong answers.
            outcomes = _of(case, self._by_correctness) or _of(case, self._by_other_metrics)
            if outcomes and not any(map(any, outcomes.values())):
                yield Problem("never_passed", [case], is_fault=False, details=list(outcomes))

    def disagreement(self) -> float | None:
        """The share of cases that flip from one run to the next. A rescored run repeats another's answers."""
        for runs in (self._by_correctness, self._by_other_metrics):
            latest = [outcomes for run, outcomes in runs if not run.answers_from][:_RUNS_COMPARED]
            flips = [
                _mostly(one[case]) != _mostly(other[case])
                for one, other in pairwise(latest)
                for case in one.keys() & other.keys()
            ]
            if len(flips) >= _FEWEST_PAIRS:
                return sum(flips) / len(flips)
        return None

    def _shared_positions(self, store: Store, info: RunInfo) -> set[int]:
        key = info.dataset.id
        if key not in self._positions:
            stored = store.datasets.cases(info.dataset).with_references()
            self._positions[key] = {
                position
                for position, case in enumerate(stored)
                if (ours := self._cases.get(case.id)) and _asks(ours) == _asks(case)
            }
        return self._positions[key]

    def _read(self, run: StoredRun, positions: set[int]) -> None:
        correct: _Outcomes = defaultdict(list)
        others: _Outcomes = defaultdict(list)
        rows = [row for row in run.rows if row.position in positions]
        # An app's error says nothing about the case. A loop takes its place as the diagnosis, so those are looked up.
        looping = {row.position for row in rows if row.diagnosis == "looping"}
        trials = (record.trial for record in (run.trial_records(looping) if looping else ()) if record.trial)
        broken = {(trial.case.id, trial.repeat) for trial in trials if trial.error}
        for row in rows:
            if row.diagnosis == "app_error" or (row.id, row.repeat) in broken:
                continue
            if "correctness" in row.passed:
                correct[row.id].append(row.passed["correctness"])
            elif row.passed and row.diagnosis != "unknown":
                others[row.id].append(all(row.passed.values()))
        for runs, outcomes in ((self._by_correctness, correct), (self._by_other_metrics, others)):
            if outcomes:
                runs.append((run.info, dict(outcomes)))
        self.runs += bool(correct or others)
        if not self.retrieved_ids and any(self._cases[row.id].relevant_ids for row in rows):
            trials = (record.trial for record in run.trial_records(positions) if record.trial)
            self.retrieved_ids = {name for trial in trials for name in trial.retrieved_ids or ()}


def _asks(case: Case) -> object:
    right = frozenset(case.references), case.needs_all_references, case.reference_aliases, case.assertions
    return case.question, case.history, case.script, case.user, right, case.answerable


def _of(case: Case, runs: list[tuple[RunInfo, _Outcomes]]) -> dict[str, list[bool]]:
    return {run.name: outcomes[case.id] for run, outcomes in runs if case.id in outcomes}


def _mostly(passes: list[bool]) -> bool:
    return 2 * sum(passes) > len(passes)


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
class DatasetAudit:
    size: int
    problems: list[Problem]
    runs: int
    ids_checked_against: Literal["chunks", "retrievals", "nothing", "no_ids"]
    sensitivity: Sensitivity


def audit_dataset(
    cases: Sequence[Case], record: CaseHistory, chunk_ids: Collection[str] | None, rows: RowFaults
) -> DatasetAudit:
    problems = [*faults_of_rows(rows), *repeats(cases), *missing_fields(cases), *answered_anyway(cases)]
    problems += [*placeholders(cases), *record.never_passed(), *unreviewed(cases)]
    retrieved = record.retrieved_ids.union(chunk.id for case in cases for chunk in case.contexts or () if chunk.id)
    if known := chunk_ids or retrieved:
        problems += unknown_ids(cases, known, is_complete=bool(chunk_ids))
    has_ids = any(case.relevant_ids for case in cases)
    return DatasetAudit(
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
