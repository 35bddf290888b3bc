"""Turning a trace into a case."""

import os
from pathlib import Path
from typing import Any

from chidu.core.case import Case, CaseSet, question_id
from chidu.core.errors import ChiduError, ConflictError
from chidu.core.experiment import DatasetVersion
from chidu.core.language import Phrase
from chidu.core.traced_cases import LATER_TRACES, REPLACED_REFERENCES, TRACED_ANSWER, traces_of
from chidu.runner.sources import names_a_file
from chidu.shapes.traces import TraceTree
from chidu.store import Store

_ANSWERED_OTHERWISE = Phrase(
    "{dataset} has this question with another right answer ({held}), so nothing was saved. {way}, or leave the "
    "answer empty to link this trace to it.",
    "{dataset} 中已有这个问题，且正确答案不同（{held}），因此没有保存。{way}；如果只想关联这条链路，请把答案留空。",
)
_EDIT_IT = Phrase("Edit that case", "请编辑那个用例")
_REPLACE_IT = Phrase("Pass --replace (replace in Python and the API) to correct it", "如需更正请加 --replace")


def stored_name(store: Store, dataset: str) -> str:
    """A file's cases are stored under its name alone, so its path means that dataset."""
    is_a_path = names_a_file(dataset) and os.path.isfile(dataset)  # noqa: PTH113 - never raises
    return Path(dataset).name if is_a_path and not store.datasets.versions(dataset) else dataset


def add_trace(
    store: Store,
    trace_id: str,
    dataset: str,
    reference: str | None,
    question: str | None,
    author: str | None = None,
    shown: str | None = None,
    replace: bool = False,
) -> tuple[DatasetVersion, str, bool]:
    """Also gives the case's id, and whether the version is new.

    A reference is overwritten only with `replace`, or if a form has `shown` it.
    """
    tree = TraceTree(store.traces.spans_of(store.traces.summary(trace_id).id))
    asked, history = (question or tree.asked[0]).strip(), tree.asked[1]
    if not asked:
        raise ChiduError("No question can be told from this trace. Give one with --question.")
    case = Case(id=question_id(asked, history), question=asked, history=history)

    def with_the_case(current: CaseSet) -> list[Case]:
        nonlocal case
        cases = list(current.cases)
        same = (
            index for index, it in enumerate(cases) if it.id == case.id or (it.question, it.history) == (asked, history)
        )
        place = next(same, len(cases))
        case = cases[place] if place < len(cases) else case
        changes: dict[str, Any] = {"metadata": _linked(case.metadata, tree)}
        held = current.with_reference(case).references
        if (right := (reference or "").strip()) and right not in held:
            if not replace and (not case.answerable or held not in ((), ((shown or "").strip(),))):
                there, way = " / ".join(held)[:300] or "-", _REPLACE_IT if shown is None else _EDIT_IT
                raise ConflictError(_ANSWERED_OTHERWISE.fill(dataset=dataset, held=there, way=way))
            changes |= {"answer": right} if current.answers_may_be_references else {"references": (right,)}
            changes["answerable"] = True
            if held:  # A file that still gives these has not had the correction.
                changes["metadata"] = {REPLACED_REFERENCES: list(held)} | changes["metadata"]
        return [*cases[:place], case.model_copy(update=changes), *cases[place + 1 :]]

    version, is_new = store.datasets.revise(dataset, with_the_case, author)
    return version, case.id, is_new


def _linked(metadata: dict[str, Any], tree: TraceTree) -> dict[str, Any]:
    """The first trace stays the case's own, and later ones are listed."""
    trace_id = tree.root.trace_id
    # The app's answer is what went wrong, so it is kept where nothing can take it for a reference.
    first = {
        "trace_id": metadata.get("trace_id") or trace_id,
        TRACED_ANSWER: metadata.get(TRACED_ANSWER, tree.output.answer),
    }
    linked = traces_of(metadata | first)
    return metadata | first | ({} if trace_id in linked else {LATER_TRACES: " ".join([*linked[1:], trace_id])})
