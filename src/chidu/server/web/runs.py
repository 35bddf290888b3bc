"""The page of one run, and a cache of the runs last opened."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import APIRouter, BackgroundTasks, Request, Response
from fastapi.responses import RedirectResponse

from chidu.analysis.comparison import RunComparison
from chidu.analysis.diagnosis import DIAGNOSES
from chidu.analysis.pairing import why_incomparable
from chidu.analysis.results import ResultRow
from chidu.analysis.run import StoredRun
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.base import checked
from chidu.models.run import RunInfo
from chidu.models.trace import TraceFilter, read_condition
from chidu.report import plain_names, run_view
from chidu.report.run_view import cost_lines, state_line
from chidu.server.requests import Stored
from chidu.server.web.rendering import PageNumber, Pager, as_a_file, language_of, render, url
from chidu.store import Store

router = APIRouter()

_MOST_SHOWN_LIVE = 500
"""The most trials for which figures are shown live. More would take seconds to work out again at each refresh."""
_MOST_TAGS, _MOST_OFFERED = 200, 300


class RecentRun(StoredRun):
    """A stored run whose results are cached between requests.

    Its labels are not part of the cache key, and are always read afresh.
    """

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RecentRun) and (self.cache.key, self.info) == (other.cache.key, other.info)

    def __hash__(self) -> int:
        return hash(self.cache.key)

    @functools.cached_property
    def judges_rows(self) -> list[ResultRow]:
        return _rows_of(self)


@functools.lru_cache(maxsize=4)
def _rows_of(run: RecentRun) -> list[ResultRow]:
    return run.cache.rows()


def near_chance_in(run: StoredRun) -> dict[str, Phrase]:
    """The run's warnings about its judge. Finding them reads all its rows, so they are kept until a label changes."""
    return _near_chance_in(RecentRun(run.store, run.info), run.store.labels.version())


@functools.lru_cache(maxsize=256)
def _near_chance_in(run: RecentRun, labels: str) -> dict[str, Phrase]:
    return RecentRun(run.store, run.info).near_chance  # Not `run` itself, which would keep its rows in this cache.


def changes_between(baseline: RecentRun, candidate: RecentRun, primary: str | None) -> RunComparison:
    return _changes_between(baseline, candidate, primary, candidate.store.labels.version())


@functools.lru_cache(maxsize=2)
def _changes_between(baseline: RecentRun, candidate: RecentRun, primary: str | None, labels: str) -> RunComparison:
    """`labels` is only a part of the cache's key."""
    return RunComparison(baseline, candidate, primary)


@dataclass(frozen=True)
class RunStatus:
    done: int
    planned: int
    """The number of scores planned."""
    trials: int


def underway(run: StoredRun) -> RunStatus | None:
    experiments, info = run.store.runs, run.info
    if info.was_stopped:
        return None
    if ((cached := run.cache.cached_summary()) and cached.finished) or not experiments.is_running(info):
        return None
    progress, planned = experiments.progress(info), info.planned_scores
    done = planned - progress.missing_scores - progress.failed_scores
    return None if progress.finished else RunStatus(done, planned, progress.trials)


@router.get("/run")
def run_page(
    request: Request,
    store: Stored,
    afterwards: BackgroundTasks,
    name: str,
    diagnosis: str = "",
    tag: str = "",
    score: str = "",
    q: str = "",
    partial: bool = False,
    page: PageNumber = 1,
) -> Response:
    if (named := store.housekeeping.find(name)).is_a_sweep:
        return RedirectResponse(url("/leaderboard", sweep=name), 303)
    run = RecentRun(store, named.runs[0])
    state, info = underway(run), run.info
    common = {"info": info, "named": named, "underway": state, "others": runs_like(store, info)}
    if state and state.trials > _MOST_SHOWN_LIVE and not partial:
        return render(request, "run.html", summary=None, **common)
    afterwards.add_task(prepare_comparison, store, info)
    rows = matching_rows(run, diagnosis, tag, score, q)
    pager = Pager(page, len(rows))
    names = {it.name: plain_names.metric(it.name, language_of(request)) for it in info.metrics}
    return render(
        request,
        "run.html",
        summary=run.summary,
        state_line="" if run.summary.finished else state_line(run, language_of(request)).text,
        notes=[it for it in run.notes if it not in run.near_chance.values()],
        near_chance=run.near_chance,
        has_labels=bool(run.labelled),
        spend=cost_lines(run, language_of(request)),
        by_tag=list(run_view.tag_blocks(run.summary, language_of(request), None, names)),
        explanations=DIAGNOSES,
        tags=sorted({it for row in run.rows for it in row.tags})[:_MOST_TAGS],
        results=run.results_at([(row.position, row.repeat) for row in pager.of(rows)]),
        pager=pager,
        **common,
    )


@router.get("/run/report")
def run_report(request: Request, store: Stored, name: str) -> Response:
    return as_a_file(run_view.page(RecentRun.named(store, name), language_of(request)))


def has_figures(store: Store, info: RunInfo) -> bool:
    """Whether a run's summary is cached and here to stay."""
    return not store.runs.is_running(info) and StoredRun(store, info).cache.cached_summary() is not None


def prepare_comparison(store: Store, info: RunInfo) -> None:
    """Compare a run with the baseline that its page offers first, if the figures of both are cached."""
    with contextlib.suppress(ChiduError):
        runs = [*(RecentRun.named(store, it) for it in runs_like(store, info)[:1]), RecentRun(store, info)]
        if all(has_figures(store, it.info) for it in runs):
            for run in runs:
                near_chance_in(run)
            if len(runs) == 2 and not why_incomparable(*runs):
                changes = changes_between(runs[0], runs[1], None)
                _ = changes.in_order, changes.by_tag, changes.unlabelled


def runs_like(store: Store, info: RunInfo) -> list[str]:
    """The names of the runs to offer for a comparison with this one, the likeliest first."""

    def distance(other: RunInfo) -> tuple[bool, ...]:
        is_of_another_sweep = other.sweep is not None and other.sweep.id != (info.sweep and info.sweep.id)
        return other.dataset.name != info.dataset.name, is_of_another_sweep, other.created_at > info.created_at

    others = (it for it in store.runs.all() if it.id != info.id and not it.archived)
    return [it.name for it in sorted(others, key=distance)[:_MOST_OFFERED]]


def matching_rows(run: StoredRun, diagnosis: str, tag: str, score: str, text: str) -> Sequence[ResultRow]:
    """Return the run's rows that match every filter, failures first."""
    rows = run.rows
    if words := text.casefold().split():
        rows = [row for row, its in zip(rows, run.cache.texts(), strict=True) if all(it in its for it in words)]
    if diagnosis in ("labelled", "overruled"):
        places = {place for place, it in run.labelled.items() if diagnosis == "labelled" or it.is_overruled}
        rows = [it for it in rows if (it.position, it.repeat) in places]
    elif diagnosis:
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
