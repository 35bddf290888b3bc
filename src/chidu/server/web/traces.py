"""Searching traces, reading one, and making a case of it."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from chidu.api.trace_cases import add_trace
from chidu.api.traces import trace_query
from chidu.core.record import Record
from chidu.server.dependencies import Calling, Stored
from chidu.server.web.datasets import to_the_case
from chidu.server.web.paging import PageNumber, Pager
from chidu.server.web.rendering import render
from chidu.server.web.waterfall import steps_of
from chidu.shapes.traces import TraceTree

router = APIRouter()

_STEPS_A_PAGE = 200


class NewCase(Record):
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
    tree, origins = TraceTree(store.traces.spans_of(summary.id)), store.experiments.with_trace(summary.id)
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
def add_case(store: Stored, caller: Calling, trace_id: str, given: NewCase) -> dict[str, str]:
    dataset = given.dataset.strip()
    return to_the_case(*add_trace(store, trace_id, dataset, given.reference, given.question, caller.name, given.shown))
