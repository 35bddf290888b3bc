"""The home page, which lists the runs and charts each metric's trend on a dataset."""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fastapi import APIRouter, BackgroundTasks, Request, Response

from chidu.analysis.run import StoredRun
from chidu.analysis.summary import Summary
from chidu.i18n import Phrase
from chidu.models.run import RunInfo, RunState
from chidu.report import figures
from chidu.report.plain_names import STATES
from chidu.server.requests import Stored
from chidu.server.web.charts import Chart, ChartPoint, chart
from chidu.server.web.rendering import PageNumber, Pager, render, url
from chidu.server.web.runs import RunStatus, near_chance_in, underway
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


@router.get("/")
def home(
    request: Request, store: Stored, afterwards: BackgroundTasks, dataset: str = "", q: str = "", page: PageNumber = 1
) -> Response:
    afterwards.add_task(importlib.import_module, "numpy")  # Slow, and a comparison is likely to come next.
    everything = store.runs.all()
    datasets = list(dict.fromkeys(it.dataset.name for it in everything))
    charted = dataset or next(iter(datasets), "")
    matching = [
        it
        for it in everything
        if dataset in ("", it.dataset.name) and q.strip().casefold() in " ".join([it.name, *it.tags]).casefold()
    ]
    pager, recent = Pager(page, len(matching), _RUNS_A_PAGE), [it for it in matching if it.dataset.name == charted]
    wanted = {it.id: it for it in (*pager.of(matching), *recent[:_RUNS_IN_A_TREND])}
    listed = {run_id: _listed(store, it) for run_id, it in wanted.items()}
    shown = [listed[it.id] for it in pager.of(matching)]
    charted_runs = [listed[it.id] for it in reversed(recent[:_RUNS_IN_A_TREND])]
    return render(
        request,
        "home.html",
        datasets=datasets,
        charted=charted,
        trends=list(_trends(charted_runs)),
        runs=shown,
        columns=list(dict.fromkeys(metric.name for it in shown for metric in it.info.metrics))[:_METRIC_COLUMNS],
        pager=pager,
        states=STATES,
    )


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
