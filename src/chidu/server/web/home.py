"""The home page, which lists the runs and charts each metric's trend on a dataset."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from fastapi import APIRouter, BackgroundTasks, Request, Response

from chidu.analysis.run import StoredRun
from chidu.analysis.summary import Summary
from chidu.i18n import Phrase
from chidu.models.run import RunInfo, RunState, SweepInfo
from chidu.report import figures
from chidu.report.listing_view import axes_line, by_sweep, state_of_all
from chidu.report.plain_names import STATES, params_line
from chidu.server.requests import Stored
from chidu.server.web.charts import Chart, ChartPoint, chart
from chidu.server.web.rendering import PageNumber, Pager, render, url
from chidu.server.web.runs import RunStatus, near_chance_in, underway
from chidu.server.web.warming import prepare_the_newest
from chidu.store import Store

router = APIRouter()

_RUNS_A_PAGE, _RUNS_IN_A_TREND, _METRIC_COLUMNS = 25, 20, 4


@dataclass(frozen=True)
class RunListItem:
    info: RunInfo
    underway: RunStatus | None
    summary: Summary | None
    state: RunState
    near_chance: Mapping[str, Phrase]


@dataclass(frozen=True)
class SweepListItem:
    info: SweepInfo
    runs: Sequence[RunInfo]
    axes: str
    underway: RunStatus | None
    state: RunState
    highest: RunListItem | None
    """The finished run with the highest mean, whose figures the row shows."""
    opened: Sequence[RunListItem]


@router.get("/")
def home(
    request: Request,
    store: Stored,
    afterwards: BackgroundTasks,
    dataset: str = "",
    q: str = "",
    archived: bool = False,
    open: str = "",
    page: PageNumber = 1,
) -> Response:
    afterwards.add_task(prepare_the_newest, store)
    everything = store.runs.all()
    datasets = list(dict.fromkeys(it.dataset.name for it in everything))
    kept = [it for it in everything if it.archived == archived and dataset in ("", it.dataset.name)]
    rows = [its for its in by_sweep(kept) if any(q.strip().casefold() in _words_of(it) for it in its)]
    alone = [its[0] for its in rows if not its[0].sweep and not archived]  # A sweep's settings are no trend.
    charted = dataset or next((it.dataset.name for it in alone), "")
    by_id, recent = {it.id: it for it in kept}, [it for it in alone if it.dataset.name == charted][:_RUNS_IN_A_TREND]
    pager, listed = Pager(page, len(rows), _RUNS_A_PAGE), functools.cache(lambda run_id: _listed(store, by_id[run_id]))
    shown = [_sweep(store, its, open, listed) if len(its) > 1 else listed(its[0].id) for its in pager.of(rows)]
    return render(
        request,
        "home.html",
        datasets=datasets,
        has_archived=any(it.archived for it in everything),
        charted=charted,
        trends=list(_trends([listed(it.id) for it in reversed(recent)])),
        runs=shown,
        columns=list(dict.fromkeys(it.name for its in pager.of(rows) for it in its[0].metrics))[:_METRIC_COLUMNS],
        pager=pager,
        states=STATES,
    )


def _words_of(info: RunInfo) -> str:
    of_sweep = (info.sweep.name, info.sweep.note) if info.sweep else ()
    return " ".join([info.name, *info.tags, params_line(info), info.note, *of_sweep]).casefold()


def _sweep(store: Store, runs: Sequence[RunInfo], opened: str, listed: Callable[[str], RunListItem]) -> SweepListItem:
    sweep = runs[0].sweep
    assert sweep
    live = [listed(it.id) for it in runs if not it.was_stopped]
    progress = None
    if going := [it.underway for it in live if it.underway]:
        planned = sum(it.planned_scores for it in runs)
        progress = RunStatus(planned - sum(it.planned - it.done for it in going), planned, 0)

    def mean(item: RunListItem) -> float:
        metric = item.summary.metrics.get(sweep.primary or "") if item.summary else None
        return (metric.mean or 0) if metric else 0

    state = state_of_all([it.state for it in live])
    highest = max(live, key=mean) if state in ("finished", "failed_scores") else None
    members = [listed(it.id) for it in runs] if opened == sweep.id else []
    return SweepListItem(sweep, runs, axes_line(runs), progress, state, highest, members)


def _listed(store: Store, info: RunInfo) -> RunListItem:
    if so_far := underway(run := StoredRun(store, info)):
        return RunListItem(info, so_far, None, "running", {})
    return RunListItem(info, None, run.plain_summary, run.state, near_chance_in(run))


def _trends(oldest_first: Sequence[RunListItem]) -> Iterator[tuple[str, Chart, Mapping[str, Phrase]]]:
    """Yield a chart of each metric over the finished runs, with the warnings about their judges.

    A line breaks where the cases or the way of scoring changed, since that moves a score too.
    """
    whole = [it for it in oldest_first if it.state == "finished" and not it.info.left_out]
    finished = [(it.info, it.summary) for it in whole if it.summary]
    near_chance = {name: warning for it in whole for name, warning in it.near_chance.items()}
    for name in dict.fromkeys(metric.name for info, _ in reversed(finished) for metric in info.metrics):
        readings = [_reading(info, summary, name) for info, summary in finished]
        if any(it.value is not None for it in readings):
            yield name, chart(readings, "{:g}".format, most=1), near_chance


def _reading(info: RunInfo, summary: Summary, name: str) -> ChartPoint:
    if not (metric := summary.metrics.get(name)):
        return ChartPoint(None)
    identity = next(it for it in info.metrics if it.name == name)
    scoring = identity.definition, identity.version, identity.uses_judge and summary.judged and info.judge.fingerprint
    title = f"{info.name}: {figures.fraction(metric.mean)} {figures.interval(metric.low, metric.high)}"
    link = url("/run", name=info.name)
    return ChartPoint(metric.mean, metric.low, metric.high, title, link, (info.dataset.digest, scoring))
