"""Search and read stored traces, and turn them into cases."""

import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from chidu.adapters.traces import TraceTree
from chidu.datasets.merging import LATER_TRACES, REPLACED_REFERENCES, TRACED_ANSWER, traces_of
from chidu.errors import ChiduError, ConflictError
from chidu.i18n import Phrase
from chidu.models.base import checked
from chidu.models.case import Case, CaseSet, Context, question_id
from chidu.models.run import DatasetVersion
from chidu.models.trace import Span, TraceQuery, TraceScore
from chidu.runner.plan import names_a_file
from chidu.store import Store
from chidu.store.database import Db
from chidu.store.traces import TracePage, TraceSummary
from chidu.tracing import pipeline

_ANSWERED_OTHERWISE = Phrase(
    "{dataset} has this question with another right answer ({held}), so nothing was saved. {way}, or leave the "
    "answer empty to link this trace to it.",
    "{dataset} 中已有这个问题，且正确答案不同（{held}），因此没有保存。{way}；如果只想关联这条链路，请把答案留空。",
)
_EDIT_IT = Phrase("Edit that case", "请编辑那个用例")
_REPLACE_IT = Phrase("Pass --replace (replace in Python and the API) to correct it", "如需更正请加 --replace")

Moment = str | float | datetime | None

_AGO = re.compile(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_OWN_TRACES_SECONDS = 10


def stored_name(store: Store, dataset: str) -> str:
    """Resolve a dataset's name. A file's cases are stored under its name alone, so its path means that dataset."""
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
    """Add a trace to a dataset as a case. Returns the version, the case's id, and whether the version is new.

    A reference is overwritten only with `replace`, or if a form has `shown` it.
    """
    tree = TraceTree(store.traces.spans_of(store.traces.summary(trace_id).id))
    asked, history = (question or tree.asked[0]).strip(), tree.asked[1]
    if not asked:
        raise ChiduError(
            Phrase(
                "No question can be told from this trace. Give one with --question.",
                "无法从这条链路中识别出问题。请用 --question 指定。",
            )
        )
    case = Case(id=question_id(asked, history), question=asked, history=history)

    def with_the_case(current: CaseSet) -> list[Case]:
        nonlocal case
        cases = list(current.cases)
        same = (
            index for index, it in enumerate(cases) if it.id == case.id or (it.question, it.history) == (asked, history)
        )
        place = next(same, len(cases))
        case = cases[place] if place < len(cases) else case
        changes: dict[str, Any] = {"metadata": linked_to(case.metadata, tree)}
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


def linked_to(metadata: dict[str, Any], tree: TraceTree) -> dict[str, Any]:
    """The first trace stays the case's own, and later ones are listed."""
    trace_id = tree.root.trace_id
    # The app's answer is what went wrong, so it is kept where nothing can take it for a reference.
    first = {
        "trace_id": metadata.get("trace_id") or trace_id,
        TRACED_ANSWER: metadata.get(TRACED_ANSWER, tree.output.answer),
    }
    linked = traces_of(metadata | first)
    return metadata | first | ({} if trace_id in linked else {LATER_TRACES: " ".join([*linked[1:], trace_id])})


@dataclass(frozen=True)
class Trace:
    id: str
    summary: TraceSummary
    question: str
    answer: str | None
    contexts: tuple[Context, ...] | None
    spans: list[Span]
    """Each after its parent."""
    scores: list[TraceScore]
    reasoning: str


def search_traces(
    text: str | None = None,
    *,
    project: str | None = None,
    tags: Iterable[str] = (),
    error: bool | None = None,
    scores: Iterable[str] = (),
    session: str | None = None,
    user: str | None = None,
    disliked: bool = False,
    since: Moment = None,
    until: Moment = None,
    limit: int = 50,
    offset: int = 0,
    db: Db = None,
) -> TracePage:
    """The newest `items` that match, and their `total`. A score filter is like "faithfulness<1"; a time, like "24h"."""
    filters = {"text": text, "project": project, "error": error, "session": session, "limit": limit, "offset": offset}
    query = trace_query(tags=tags, scores=scores, since=since, until=until, user=user, disliked=disliked, **filters)
    with opened(db) as store:
        return store.traces.search(query)


def get_trace(trace_id: object, *, db: Db = None) -> Trace:
    with opened(db) as store:
        return open_trace(store, str(trace_id))


def add_to_dataset(
    trace_id: object,
    dataset: str,
    *,
    reference: str | None = None,
    question: str | None = None,
    replace: bool = False,
    db: Db = None,
) -> DatasetVersion:
    """Make the trace's question a case in the dataset's next version, linked back to the trace.

    `reference` is the right answer. If the dataset has the question already, the trace is linked to that case,
    whose reference is overwritten only with `replace`.
    """
    with opened(db) as store:
        return add_trace(store, str(trace_id), stored_name(store, dataset), reference, question, replace=replace)[0]


def trace_query(
    *, tags: Iterable[str] = (), scores: Iterable[str] = (), since: Moment = None, until: Moment = None, **rest: Any
) -> TraceQuery:
    listed = {name: [it] if isinstance(it, str) else list(it) for name, it in (("tags", tags), ("scores", scores))}
    return checked(TraceQuery, since=_moment(since), until=_moment(until), **listed, **rest)


def open_trace(store: Store, trace_id: str) -> Trace:
    summary = store.traces.summary(trace_id)
    tree = TraceTree(store.traces.spans_of(summary.id))
    said, scores = tree.output, store.traces.scores_of(summary.id)
    return Trace(summary.id, summary, tree.asked[0], said.answer, said.contexts, tree.spans, scores, said.reasoning)


def opened(db: Db) -> Store:
    pipeline.flush(_OWN_TRACES_SECONDS, [], patient=False)  # What this process has just traced counts too.
    return Store(db)


def _moment(written: Moment) -> float | None:
    if not isinstance(written, str):
        return written.timestamp() if isinstance(written, datetime) else written
    if ago := _AGO.fullmatch(written.strip()):
        return time.time() - float(ago[1]) * _SECONDS[ago[2]]
    try:
        return datetime.fromisoformat(written.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise ChiduError(
            Phrase(
                f"A time is like 2026-03-01T09:00+08:00, or 30m, 24h or 7d ago, not {written!r:.40}.",
                f"时间应形如 2026-03-01T09:00+08:00，或用 30m、24h、7d 表示多久以前，不能是 {written!r:.40}。",
            )
        ) from None
