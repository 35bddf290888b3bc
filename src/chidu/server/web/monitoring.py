"""The page that charts production traces over time."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal

from fastapi import APIRouter, Request, Response

from chidu.analysis.summary import percentile_95
from chidu.models.trace import DEFAULT_PROJECT, NEVER_SCORED
from chidu.report import figures
from chidu.server.requests import Stored
from chidu.server.web.charts import Chart, ChartPoint, chart
from chidu.server.web.rendering import render, url
from chidu.stats.intervals import mean_interval
from chidu.store.activity import SAMPLE, Period

router = APIRouter()

_RANGES = {"1h": (150, 24), "24h": (3600, 24), "7d": (6 * 3600, 28), "30d": (86_400, 30)}
"""For each time range, the seconds in a period and the number of periods."""
_MOST_SCORES, _MOST_MODELS, _HOUR = 12, 5, 3600


@router.get("/monitor")
def monitor(
    request: Request, store: Stored, project: str = "", range: Literal["1h", "24h", "7d", "30d"] = "24h"
) -> Response:
    projects, zone = store.activity.projects(), request.app.state.settings.zone
    project, edges = project or first_project(projects), edges_of(range, zone, time.time())
    periods = store.activity.periods(project, edges)

    def link(period: Period, **more: object) -> str:
        since, until = (datetime.fromtimestamp(it, UTC).isoformat() for it in (period.start, period.end))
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
        span=(edges[0], edges[-1]),
        zone=request.app.state.settings.timezone or datetime.now().astimezone().tzname(),
        costs=list(_costs(periods, link)),
        unpriced=sum(it.unpriced for it in periods),
        traces=amounts(lambda it: it.traces),
        errors=amounts(lambda it: it.errors, error="true"),
        tokens=amounts(lambda it: it.tokens),
        latency=chart([_latency(it, link(it)) for it in periods], lambda it: figures.duration(it) if it else "0"),
        scores=list(_scores(periods, link)),
        sample=SAMPLE if any(it.traces > SAMPLE for it in periods) else None,
    )


def first_project(projects: Sequence[str]) -> str:
    return min(projects, key=lambda name: name in NEVER_SCORED, default=DEFAULT_PROJECT)


def edges_of(time_range: str, zone: tzinfo | None, now: float) -> list[float]:
    """The bounds of a range's periods, which follow the team's clock. A day may have 23 hours or 25."""
    (seconds, count), local = _RANGES[time_range], datetime.fromtimestamp(now, zone)
    into = (local - local.replace(hour=0, minute=0, second=0, microsecond=0)) % timedelta(seconds=seconds)
    steps = range(1 - count, 2)
    if seconds <= _HOUR:
        return [round(now - into.total_seconds()) + it * seconds for it in steps]
    return [(local - into + timedelta(seconds=it * seconds)).timestamp() for it in steps]


def _costs(
    periods: Sequence[Period], link: Callable[[Period], str]
) -> Iterator[tuple[str, Chart, list[tuple[str, str]]]]:
    """For each currency: the total, a chart with the dearest models stacked, and each of those models' totals."""
    for currency in sorted({it[0] for period in periods for it in period.costs}, key=str):
        each = [{model: cost for (its, model), cost in it.costs.items() if its == currency} for it in periods]
        totals = {model: sum(it.get(model, 0) for it in each) for model in set().union(*each)}
        named = sorted(filter(None, totals), key=lambda it: (-totals[it], it))[:_MOST_MODELS]
        readings = []
        for period, costs in zip(periods, each, strict=True):
            parts = _with_the_rest(costs, named)
            title = "\n".join(f"{model} {figures.amount(cost, currency)}" for model, cost in parts.items() if cost)
            readings.append(
                ChartPoint(sum(costs.values()) or None, title=title, link=link(period), parts=[*parts.values()])
            )
        legend = [
            (it, figures.amount(cost, currency)) for it, cost in _with_the_rest(totals, named).items() if it or cost
        ]
        yield figures.amount(sum(totals.values()), currency), chart(readings, "{:g}".format), legend


def _with_the_rest(costs: Mapping[str, float], named: Sequence[str]) -> dict[str, float]:
    return {it: costs.get(it, 0) for it in named} | {"": sum(cost for it, cost in costs.items() if it not in named)}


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
