"""Merge a file with the edits and traced cases that its dataset has gained since it was exported."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from chidu.i18n import first_few
from chidu.models.case import Case, CaseSet
from chidu.models.trace import plain_id

TRACED_ANSWER, REPLACED_REFERENCES = "traced_answer", "replaced_references"
"""Keys in such a case's metadata. It always has the first, and the second if it corrected a case."""
LATER_TRACES = "later_trace_ids"
"""Also a key there: the ids of further traces with its question, between spaces."""
_LONGEST_QUOTE = 60


def traces_of(metadata: Mapping[str, object]) -> list[str]:
    """The ids of the traces that a case was made from."""
    first = [metadata["trace_id"]] if "trace_id" in metadata else []
    return [plain_id(it)[:64] for it in (*first, *str(metadata.get(LATER_TRACES) or "").split())]


def sources_of(metadata: Mapping[str, object]) -> list[str]:
    """Those ids, and that of the run which a LangSmith example was made from."""
    example = metadata.get("langsmith")
    run = example.get("source_run_id") if isinstance(example, Mapping) else None
    return [plain_id(run)[:64]] * bool(run) + traces_of(metadata)


def left_out(traced: CaseSet, file: CaseSet) -> list[Case]:
    """Find the traced cases whose question the file lacks, or for which it still gives the uncorrected answer."""
    missing = {(case.question, case.history): case for case in traced.with_references()}
    for row in file.with_references() if missing else ():
        if (case := missing.get(asked := (row.question, row.history))) is None:
            continue
        if row.references != case.references and list(row.references) == case.metadata.get(REPLACED_REFERENCES, []):
            missing[asked] = row.model_copy(update=_correction(case, row))
        else:
            del missing[asked]
    return list(missing.values())


def with_cases(file: CaseSet, more: Sequence[Case]) -> CaseSet:
    """Add cases to a file's. Each replaces the row that it corrects, or comes after the last."""
    cases = {case.id: case for case in file.cases}
    for case in in_the_form_of(file, more):
        held = cases.get(case.id)
        while held and (held.question, held.history) != (case.question, case.history):  # The file has reused the id.
            case = case.model_copy(update={"id": f"{case.id}~traced"})
            held = cases.get(case.id)
        cases[case.id] = case
    return CaseSet(list(cases.values()), file.answers_may_be_references)


def questions_of(cases: Sequence[Case]) -> str:
    return first_few([f"“{case.question:.{_LONGEST_QUOTE}}”" for case in cases])


def _correction(case: Case, row: Case) -> dict[str, object]:
    return {"references": case.references, "answerable": case.answerable, "metadata": case.metadata | row.metadata}


def in_the_form_of(file: CaseSet, cases: Iterable[Case]) -> Iterable[Case]:
    """Move each case's reference to its answer, if that is where the file keeps references."""
    if not file.answers_may_be_references:
        return cases
    return (it.model_copy(update={"answer": next(iter(it.references), None), "references": ()}) for it in cases)


@dataclass(frozen=True)
class LaterEdits:
    merged: CaseSet
    """The file with the edits."""
    kept: list[Case]
    """The cases that were added, changed or removed since, and that the file has as they were."""
    clashing: list[Case]
    """Those that the file has changed too, in another way."""


def later_edits(base: CaseSet, latest: CaseSet, file: CaseSet) -> LaterEdits:
    """Merge three ways, applying to the file the edits made between `base` and `latest`."""
    before, now = ({case.id: case for case in _as_in(file, it)} for it in (base, latest))
    merged, kept, clashing = {case.id: case for case in file.cases}, list[Case](), list[Case]()
    for case_id, case in (before | now).items():
        was, edited, given = before.get(case_id), now.get(case_id), merged.get(case_id)
        if edited in (was, given):
            continue
        (kept if given == was else clashing).append(case)
        if edited:
            merged[case_id] = edited
        else:
            del merged[case_id]
    return LaterEdits(CaseSet(list(merged.values()), file.answers_may_be_references), kept, clashing)


def _as_in(file: CaseSet, other: CaseSet) -> list[Case]:
    if file.answers_may_be_references == other.answers_may_be_references:
        return list(other.cases)
    return list(in_the_form_of(file, other.with_references()))
