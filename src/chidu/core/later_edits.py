"""The edits that a dataset has had since a file was exported from it, which storing the file must not undo."""

from dataclasses import dataclass

from chidu.core.case import Case, CaseSet
from chidu.core.traced_cases import in_the_form_of


@dataclass(frozen=True)
class LaterEdits:
    merged: CaseSet
    """The file with the edits."""
    kept: list[Case]
    """The cases that were added, changed or removed since, and that the file has as they were."""
    clashing: list[Case]
    """Those that the file has changed too, in another way."""


def later_edits(base: CaseSet, latest: CaseSet, file: CaseSet) -> LaterEdits:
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
