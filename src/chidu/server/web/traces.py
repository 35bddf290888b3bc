"""The pages for searching traces, reading one, and making a case of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from starlette.datastructures import QueryParams

from chidu.adapters.spans import documents_of, usage_of
from chidu.adapters.traces import TraceTree
from chidu.api.traces import add_trace, trace_query
from chidu.errors import ChiduError
from chidu.models.base import Record
from chidu.models.case import Context
from chidu.models.trace import Span, TraceQuery
from chidu.models.trial import Usage
from chidu.server.requests import Calling, Stored
from chidu.server.web.datasets import to_the_case
from chidu.server.web.rendering import PageNumber, Pager, render, url, with_changes
from chidu.store import Store

router = APIRouter()

_STEPS_A_PAGE = 200
_FILTERS = {"text": "q"} | {
    it: it for it in ("project", "session", "user", "error", "since", "until", "slower_than", "dearer_than")
}
"""The parameter of the address for each field of a query."""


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
def trace_list(request: Request, store: Stored, page: PageNumber = 1) -> Response:
    found, activity = (
        store.traces.search(query_of(request.query_params, (page - 1) * Pager.size, Pager.size)),
        store.activity,
    )
    choices = {"projects": activity.projects(), "score_names": activity.score_names()}
    return render(request, "traces.html", traces=found.items, pager=Pager(page, found.total), **choices)


def query_of(given: QueryParams, offset: int, limit: int) -> TraceQuery:
    one: dict[str, Any] = {field: given.get(name) or None for field, name in _FILTERS.items()}
    several: dict[str, Any] = {
        field: list(filter(None, given.getlist(name))) for field, name in (("tags", "tag"), ("scores", "score"))
    }
    return trace_query(**one, **several, disliked=given.get("disliked") or False, offset=offset, limit=limit)


class Ways(NamedTuple):
    """Where a trace's page leads: back to the case or the list that it was opened from, and on through that list."""

    case: str = ""
    list: str = ""
    previous: str = ""
    next: str = ""


def _ways(store: Store, trace_id: str, back: str) -> Ways:
    path, _, query = back.partition("?")
    if path in ("/conversation", "/topic"):
        return Ways(list=f"{path}?{QueryParams(query)}")
    if path != "/traces":
        return Ways(case=f"/case?{QueryParams(query)}" if path == "/case" else "")
    given = QueryParams(query)
    try:  # New traces push this one down, so the next page is read too.
        start = max((int(given.get("page", 1)) - 1) * Pager.size - 1, 0)
        ids = [it.id for it in store.traces.search(query_of(given, start, 2 * Pager.size + 2)).items]
        at = ids.index(trace_id)
    except (ChiduError, ValueError):
        return Ways(list=f"/traces?{given}")

    def listing(place: int) -> str:
        return with_changes(
            path, given, page=(start + place) // Pager.size + 1 if start + place >= Pager.size else None
        )

    previous, following = (
        url(f"/traces/{quote(ids[it], safe='')}", back=listing(it)) if 0 <= it < len(ids) else ""
        for it in (at - 1, at + 1)
    )
    return Ways("", f"{listing(at)}#row-{start + at + 1}", previous, following)


@router.get("/traces/{trace_id}")
def trace_page(request: Request, store: Stored, trace_id: str, back: str = "", page: PageNumber = 1) -> Response:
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
        ways=_ways(store, summary.id, back),
        datasets=list(dict.fromkeys([*(run.dataset.name for run, _, _ in origins), *(it.name for it in latest)])),
        pager=pager,
    )


@router.post("/traces/{trace_id}/case")
def add_case(store: Stored, caller: Calling, trace_id: str, given: NewCaseForm) -> dict[str, str]:
    dataset = given.dataset.strip()
    return to_the_case(*add_trace(store, trace_id, dataset, given.reference, given.question, caller.name, given.shown))
