"""One experiment: its scores, what went wrong, and its cases."""

from collections.abc import Sequence

from fastapi import APIRouter, Request, Response

from chidu.analysis.diagnosis import DIAGNOSES
from chidu.analysis.rows import Row
from chidu.analysis.run import StoredRun
from chidu.core.trace_query import TraceFilter, read_condition
from chidu.core.validation import checked
from chidu.report.cost_view import spend_line
from chidu.report.experiment_view import state_line
from chidu.server.dependencies import Stored
from chidu.server.web.paging import PageNumber, Pager
from chidu.server.web.recent import RecentRun
from chidu.server.web.rendering import language_of, render
from chidu.server.web.run_state import underway

router = APIRouter()

_MOST_SHOWN_LIVE = 500
"""Trials. Figures for more would take seconds to work out again at each refresh."""
_MOST_TAGS = 200


@router.get("/run")
def run_page(
    request: Request,
    store: Stored,
    name: str,
    diagnosis: str = "",
    tag: str = "",
    score: str = "",
    q: str = "",
    partial: bool = False,
    page: PageNumber = 1,
) -> Response:
    run = RecentRun.named(store, name)
    state, experiment = underway(run), run.experiment
    earlier = [it for it in store.experiments.all() if it.id != experiment.id]
    earlier.sort(key=lambda it: (it.dataset.name != experiment.dataset.name, it.created_at > experiment.created_at))
    common = {"experiment": experiment, "underway": state, "others": [it.name for it in earlier[:50]]}
    if state and state.trials > _MOST_SHOWN_LIVE and not partial:
        return render(request, "run.html", summary=None, **common)
    rows = _matching(run, diagnosis, tag, score, q)
    pager = Pager(page, len(rows))
    return render(
        request,
        "run.html",
        summary=run.summary,
        state_line="" if run.summary.finished else state_line(run, language_of(request)).text,
        notes=run.notes,
        spend=spend_line(run.spend, language_of(request)) if run.spend.requests else "",
        explanations=DIAGNOSES,
        tags=sorted({it for row in run.rows for it in row.tags})[:_MOST_TAGS],
        results=run.results_at([(row.position, row.repeat) for row in pager.of(rows)]),
        pager=pager,
        **common,
    )


def _matching(run: StoredRun, diagnosis: str, tag: str, score: str, text: str) -> Sequence[Row]:
    """Failures first."""
    rows = run.rows
    if words := text.casefold().split():
        rows = [row for row, its in zip(rows, run.outline.texts(), strict=True) if all(it in its for it in words)]
    if diagnosis:
        rows = [
            it
            for it in rows
            if {"failures": it.is_failure, "unsure": it.is_unsure}.get(diagnosis, it.diagnosis == diagnosis)
        ]
    if tag:
        rows = [row for row in rows if tag in row.tags]
    if score:
        metric, holds, bound = read_condition(checked(TraceFilter, scores=[score]).scores[0])
        rows = [row for row in rows if metric in row.values and holds(row.values[metric], bound)]
    return sorted(rows, key=lambda row: not row.is_failure)
