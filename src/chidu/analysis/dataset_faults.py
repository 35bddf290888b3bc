"""What is wrong with a set of cases, as far as the cases alone can show."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from chidu.analysis.agreeing import conflict
from chidu.analysis.likeness import Likeness, plain
from chidu.core.case import Case
from chidu.core.placeholders import placeholder_kind
from chidu.core.record import digest
from chidu.datasets.row_faults import RowFaults
from chidu.text import declines

MODEL_WRITTEN = "model-written"
_STANDS_FOR_NO_ANSWER = re.compile(
    r"\W*(?:n/?a|none|null|unknown|refuse|暂?无|未知|未提及)?\W*",
    re.IGNORECASE,
)
_BESIDE_THE_QUESTION = {"answer", "contexts", "tool_calls", "transcript", "goal", "expected_tools", "forbidden_tools"}


@dataclass(frozen=True, slots=True)
class Problem:
    kind: str
    cases: Sequence[Case]
    is_fault: bool
    """Otherwise it is advice."""
    details: Sequence[str] = ()


def setting_of(case: Case) -> tuple[str, ...]:
    """What comes before the question, and so is part of it."""
    return (*(f"{turn.role}: {plain(turn.content)}" for turn in case.history), *map(plain, case.script))


def faults_of_rows(rows: RowFaults) -> Iterator[Problem]:
    for place, rest in rows.without_question:
        named = rest if rest.id else rest.model_copy(update={"id": place})
        yield Problem("blank_question", [named], is_fault=True, details=[place] if rest.id else [])
    yield from (Problem("repeated_id", its, is_fault=True) for its in rows.by_given_id.values() if len(its) > 1)


def repeats(cases: Sequence[Case]) -> Iterator[Problem]:
    likeness = Likeness()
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
    """A set with no references at all can be meant for faithfulness or retrieval. A gap in one is a slip."""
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
    """Only advice, since N/A can be what the app should say."""
    return (Problem("placeholder", [case], is_fault=False) for case in cases if case.placeholder)


def answered_anyway(cases: Sequence[Case]) -> Iterator[Problem]:
    """Only advice, since a refusal can be worded in a way that is not known for one."""
    for case in cases:
        references = () if case.answerable else case.references
        if answers := [it for it in references if not _is_no_answer(it)]:
            yield Problem("unanswerable_with_answer", [case], is_fault=False, details=answers)


def _is_no_answer(reference: str) -> bool:
    return declines(reference) or bool(placeholder_kind([reference]) or _STANDS_FOR_NO_ANSWER.fullmatch(reference))


def _judged_by_deeds(case: Case) -> bool:
    return case.expected_tools is not None or bool(case.forbidden_tools or case.goal)


def unknown_ids(cases: Sequence[Case], known: Collection[str], *, is_complete: bool) -> Iterator[Problem]:
    """Only a complete list of the app's ids can show that one does not exist."""
    for case in cases:
        if absent := [name for name in case.relevant_ids if name not in known]:
            yield Problem("unknown_id" if is_complete else "unseen_id", [case], is_complete, absent)


def unreviewed(cases: Sequence[Case]) -> Iterator[Problem]:
    return (Problem("unreviewed", [case], is_fault=False) for case in cases if MODEL_WRITTEN in case.tags)
