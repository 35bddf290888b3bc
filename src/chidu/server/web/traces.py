"""The pages for searching traces, reading one, and making a case of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, Request, Response

from chidu.adapters.spans import documents_of, usage_of
from chidu.adapters.traces import TraceTree
from chidu.api.traces import add_trace, trace_query
from chidu.models.base import Record
from chidu.models.case import Context
from chidu.models.trace import Span
from chidu.models.trial import Usage
from chidu.server.requests import Calling, Stored
from chidu.server.web.datasets import to_the_case
from chidu.server.web.rendering import PageNumber, Pager, render

router = APIRouter()

_STEPS_A_PAGE = 200


@dataclass(frozen=True)
class WaterfallStep:
    span: Span
    depth: int
    seconds: float | None
    left: float
    width: float
    """Percentages of the whole trace."""
    is_slowest: bool
    documents: Sequence[Context] | None
    usage: Usage | None


def steps_of(tree: TraceTree, walk: Sequence[tuple[int, Span]]) -> list[WaterfallStep]:
    times = [it for span in tree.spans for it in (span.start, span.end) if it is not None] or [0]
    first, last, slowest = min(times), max(times), _slowest(tree.spans)
    scale = 100 / (last - first) if last > first else 0
    steps = []
    for depth, span in walk:
        start = first if span.start is None else span.start
        length = max((last if span.end is None else span.end) - start, 0)
        seconds = None if span.start is None or span.end is None else length
        bar = min(round((start - first) * scale, 2), 99.5), max(round(length * scale, 2), 0.5)
        steps.append(WaterfallStep(span, depth, seconds, *bar, span is slowest, documents_of(span), usage_of(span)))
    return steps


def _slowest(spans: Sequence[Span]) -> Span | None:
    """Find the span that spent the most time outside its children. By total time, the root would always win."""
    children: defaultdict[str | None, list[tuple[float, float]]] = defaultdict(list)
    for span in spans:
        if span.start is not None and span.end is not None:
            children[span.parent_id].append((span.start, span.end))

    def own_seconds(span: Span) -> float:
        if span.start is None or span.end is None:
            return 0
        own, reached = 0.0, span.start
        for start, end in [*sorted(children.get(span.id, ())), (span.end, span.end)]:
            own, reached = own + max(min(start, span.end) - reached, 0), max(reached, end)
        return own

    return max(spans, key=own_seconds) if len(spans) > 1 else None


class NewCaseForm(Record):
    dataset: str
    question: str = ""
    reference: str = ""
    shown: str = ""


@router.get("/traces")
def trace_list(
    request: Request,
    store: Stored,
    q: str = "",
    project: str = "",
    tag: str = "",
    score: str = "",
    session: str = "",
    error: Literal["", "true", "false"] = "",
    since: str = "",
    until: str = "",
    page: PageNumber = 1,
) -> Response:
    query = trace_query(
        **{name: it or None for name, it in {"text": q, "project": project, "session": session}.items()},
        tags=[tag] if tag else [],
        scores=[score] if score else [],
        error=error == "true" if error else None,
        since=since or None,
        until=until or None,
        offset=(page - 1) * Pager.size,
        limit=Pager.size,
    )
    found, activity = store.traces.search(query), store.activity
    choices = {"projects": activity.projects(), "score_names": activity.score_names()}
    return render(request, "traces.html", traces=found.items, pager=Pager(page, found.total), **choices)


@router.get("/traces/{trace_id}")
def trace_page(request: Request, store: Stored, trace_id: str, page: PageNumber = 1) -> Response:
    summary = store.traces.summary(trace_id)
    tree, origins = TraceTree(store.traces.spans_of(summary.id)), store.runs.with_trace(summary.id)
    pager = Pager(page, len(tree.spans), _STEPS_A_PAGE)
    latest = store.datasets.last_changed_first()
    return render(
        request,
        "trace.html",
        summary=summary,
        tree=tree,
        steps=steps_of(tree, pager.of(tree.walk)),
        scores=store.traces.scores_of(summary.id),
        origins=origins,
        datasets=list(dict.fromkeys([*(run.dataset.name for run, _, _ in origins), *(it.name for it in latest)])),
        pager=pager,
    )


@router.post("/traces/{trace_id}/case")
def add_case(store: Stored, caller: Calling, trace_id: str, given: NewCaseForm) -> dict[str, str]:
    dataset = given.dataset.strip()
    return to_the_case(*add_trace(store, trace_id, dataset, given.reference, given.question, caller.name, given.shown))
