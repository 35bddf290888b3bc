"""The pages that chart production traces over time and show the rules that score them."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from chidu.analysis.summary import percentile_95
from chidu.models.base import Record, checked
from chidu.models.trace import DEFAULT_PROJECT, NEVER_SCORED, ONLINE_METRICS, Rule, TraceFilter, check_rule
from chidu.report import figures
from chidu.server.access import needs
from chidu.server.requests import Stored
from chidu.server.web.charts import Chart, ChartPoint, chart
from chidu.server.web.rendering import go_to, render, url
from chidu.stats.intervals import mean_interval
from chidu.store.traces import SAMPLE, Period

router = APIRouter()

_RANGES = {"1h": (150, 24), "24h": (3600, 24), "7d": (6 * 3600, 28), "30d": (86_400, 30)}
"""For each time range, the seconds in a period and the number of periods."""
_MOST_SCORES = 12


class RuleForm(Record):
    name: str
    project: str
    metrics: list[str] = Field(default_factory=list)
    percent: float
    text: str = ""
    tag: str = ""
    score: str = ""
    daily_traces: int
    daily_budget: float | Literal[""] = ""
    stamps: list[str] = Field(default_factory=list)


class Removal(Record):
    name: str
    stamp: str


@router.get("/monitor")
def monitor(
    request: Request, store: Stored, project: str = "", range: Literal["1h", "24h", "7d", "30d"] = "24h"
) -> Response:
    projects, (seconds, count) = store.activity.projects(), _RANGES[range]
    project = project or min(projects, key=lambda name: name in NEVER_SCORED, default=DEFAULT_PROJECT)
    start = (time.time() // seconds + 1 - count) * seconds
    periods = store.activity.periods(project, start, seconds, count)

    def link(period: Period, **more: object) -> str:
        since, until = (datetime.fromtimestamp(period.start + it, UTC).isoformat() for it in (0, seconds))
        return url("/traces", project=project, since=since, until=until, **more)

    def amounts(of: Callable[[Period], int | None], **more: object) -> tuple[int | None, Chart]:
        known = [it for it in map(of, periods) if it is not None]
        readings = [ChartPoint(of(it) or None, title=f"{of(it) or 0:,}", link=link(it, **more)) for it in periods]
        return sum(known) if known else None, chart(readings, _compact)

    return render(
        request,
        "monitor.html",
        project=project,
        projects=projects,
        range=range,
        span=(start, start + seconds * count),
        traces=amounts(lambda it: it.traces),
        errors=amounts(lambda it: it.errors, error="true"),
        tokens=amounts(lambda it: it.tokens),
        latency=chart([_latency(it, link(it)) for it in periods], lambda it: figures.duration(it) if it else "0"),
        scores=list(_scores(periods, link)),
        sample=SAMPLE if any(it.traces > SAMPLE for it in periods) else None,
    )


@router.get("/rules")
def rules(request: Request, store: Stored) -> Response:
    projects = [name for name in store.activity.projects() if name not in NEVER_SCORED]
    return render(request, "rules.html", rules=store.rules.all(), projects=projects, metrics=ONLINE_METRICS)


@router.post("/rules")
@needs("administer")
def add_rule(request: Request, store: Stored, form: RuleForm) -> dict[str, str]:
    listed = {"tags": [form.tag] if form.tag else [], "scores": [form.score] if form.score else []}
    rule = checked(
        Rule,
        filter=checked(TraceFilter, text=form.text or None, **listed),
        sample_rate=form.percent / 100,
        daily_budget=None if form.daily_budget == "" else form.daily_budget,
        **form.model_dump(include={"name", "project", "metrics", "daily_traces"}),
    )
    check_rule(rule)
    store.rules.put(rule, form.stamps)
    request.app.state.wake_rules()
    return go_to("/rules")


@router.post("/rules/remove")
@needs("administer")
def remove_rule(store: Stored, form: Removal) -> dict[str, str]:
    store.rules.remove(form.name, [form.stamp])
    return go_to("/rules")


def _latency(period: Period, link: str) -> ChartPoint:
    if not period.latencies:
        return ChartPoint(None)
    median, slow = statistics.median(period.latencies), percentile_95(period.latencies)
    return ChartPoint(median, median, slow, f"p50 {figures.duration(median)}, p95 {figures.duration(slow)}", link)


def _scores(periods: Sequence[Period], link: Callable[[Period], str]) -> Iterator[tuple[str, Chart]]:
    """Yield a chart of each score over time. Feedback may be on any scale, and then has no interval."""
    for name in sorted({name for it in periods for name in it.scores})[:_MOST_SCORES]:
        series = [list(it.scores.get(name, {}).values()) for it in periods]
        on_scale, readings = all(0 <= value <= 1 for values in series for value in values), []
        for period, values in zip(periods, series, strict=True):
            mean = math.fsum(value / len(values) for value in values) if values else None
            low, high = (mean_interval(values) if on_scale else None) or (None, None)
            readings.append(ChartPoint(mean, low, high, f"{figures.fraction(mean)} (n = {len(values)})", link(period)))
        yield name, chart(readings, "{:g}".format, most=1 if on_scale else None)


def _compact(amount: float) -> str:
    size, suffix = next((it for it in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if amount >= it[0]), (1, ""))
    return f"{amount / size:g}{suffix}"
