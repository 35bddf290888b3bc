"""Turning a trace into a case."""

import os
from pathlib import Path
from typing import Any

from chidu.core.case import Case, CaseSet, question_id
from chidu.core.errors import ChiduError, ConflictError
from chidu.core.experiment import DatasetVersion
from chidu.core.language import Phrase
from chidu.core.traced_cases import REPLACED_REFERENCES, TRACED_ANSWER
from chidu.runner.sources import names_a_file
from chidu.shapes.traces import TraceTree
from chidu.store import Store

_ANSWERED_OTHERWISE = Phrase(
    "{dataset} has this question with another right answer ({held}), so nothing was saved. "
    "Edit that case, or leave the answer empty to link this trace to it.",
    "{dataset} 中已有这个问题，且正确答案不同（{held}），因此没有保存。"
    "请编辑那个用例；如果只想关联这条链路，请把答案留空。",
)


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
) -> tuple[DatasetVersion, str]:
    """Also gives the case's id. If a form has `shown` a reference, or none, no other is overwritten."""
    tree = TraceTree(store.traces.spans_of(store.traces.summary(trace_id).id))
    asked, history = (question or tree.asked[0]).strip(), tree.asked[1]
    if not asked:
        raise ChiduError("No question can be told from this trace. Give one with --question.")
    # The app's answer is what went wrong, so it is kept where nothing can take it for a reference.
    link = {"trace_id": tree.root.trace_id, TRACED_ANSWER: tree.output.answer}
    case = Case(id=question_id(asked, history), question=asked, history=history)

    def with_the_case(current: CaseSet) -> list[Case]:
        nonlocal case
        cases = list(current.cases)
        same = (
            index for index, it in enumerate(cases) if it.id == case.id or (it.question, it.history) == (asked, history)
        )
        place = next(same, len(cases))
        case = cases[place] if place < len(cases) else case
        changes: dict[str, Any] = {"metadata": case.metadata | link}
        held = current.with_reference(case).references
        if (right := (reference or "").strip()) and right not in held:
            if shown is not None and (not case.answerable or held not in ((), (shown.strip(),))):
                raise ConflictError(_ANSWERED_OTHERWISE.fill(dataset=dataset, held=" / ".join(held)[:300] or "-"))
            changes |= {"answer": right} if current.answers_may_be_references else {"references": (right,)}
            changes["answerable"] = True
            if held:  # A file that still gives these has not had the correction.
                changes["metadata"] = {REPLACED_REFERENCES: list(held)} | changes["metadata"]
        return [*cases[:place], case.model_copy(update=changes), *cases[place + 1 :]]

    return store.datasets.revise(dataset, with_the_case, author), case.id
