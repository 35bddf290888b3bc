"""Load the metrics that online rules may use, and try a rule on past traces."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chidu.adapters.traces import TraceTree
from chidu.analysis.summary import Figure
from chidu.analysis.watching import Watched, look_at
from chidu.api.traces import Moment, trace_query
from chidu.config import JudgeConfig
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.judges.base import Budget
from chidu.judges.cached import CachedJudge
from chidu.judges.factory import create_judge
from chidu.metrics.base import Metric
from chidu.metrics.conduct import PERSONAL_DATA, PROMPT_LEAK
from chidu.metrics.registry import check_supported, choose, load_metrics
from chidu.models.rule import FIGURES, Rule
from chidu.models.run import Spend
from chidu.models.trace import ONLINE_METRICS, TraceScore
from chidu.store import Store
from chidu.store.traces import TraceSummary
from chidu.tracing.scoring import score_trace
from chidu.utils.threads import WorkerPool

MOST_TRIED, _AT_ONCE = 200, 8
_TOO_MANY = Phrase("A rule is tried on 1 to {most} traces.", "试运行的链路数必须在 1 到 {most} 之间。")
_NOT_ONLINE = Phrase(
    "{name} needs what a trace does not have. Of the built-in metrics, a rule takes {known}.",
    "{name} 需要链路中没有的信息。在线规则可用的内置指标有：{known}。",
)
_NOT_LOADED = Phrase(
    "{name} is a metric of your own. Name its code with --metrics FILE.py:NAME.",
    "{name} 是自定义指标。请用 --metrics FILE.py:NAME 指定它的代码。",
)
_NAME_TAKEN = Phrase(
    "A metric of your own cannot be named {name}, since rules use that name. Give it another.",
    "自定义指标不能命名为 {name}，在线规则已经使用了这个名称。请换一个名字。",
)


@dataclass(frozen=True)
class TriedMetric:
    name: str
    mean: float | None
    low: float | None
    high: float | None
    scored: int
    skipped: int
    failed: int


@dataclass(frozen=True)
class TriedTrace:
    trace: TraceSummary
    scores: list[TraceScore]


@dataclass(frozen=True)
class Tried:
    matching: int
    """Past traces that the rule's filter takes, before sampling."""
    metrics: list[TriedMetric]
    traces: list[TriedTrace]
    spend: Spend
    figures: list[Watched]
    """What it would now say of each figure that it watches, from the scores that are stored."""


def metrics_for_rules(specs: Any) -> dict[str, Metric]:
    """The built-in metrics that need no reference, and the team's own, each given as FILE.py:NAME."""
    named = choose(loaded) if specs and (loaded := load_metrics(specs)) else ()
    known = (*ONLINE_METRICS, PERSONAL_DATA, PROMPT_LEAK)
    for metric in named:
        if metric.builtin and metric.name.partition("@")[0] not in known:
            raise ChiduError(_NOT_ONLINE.fill(name=metric.name, known=", ".join(known)))
        if not metric.builtin and metric.name in (*ONLINE_METRICS, *FIGURES):
            raise ChiduError(_NAME_TAKEN.fill(name=metric.name))
    return {it.name: it for it in (*named, *choose(ONLINE_METRICS))}


async def try_rule(
    store: Store, rule: Rule, offered: Mapping[str, Metric], config: JudgeConfig, since: Moment, limit: int
) -> Tried:
    """Score the latest traces that the rule's filter takes, within its daily budget. Nothing is stored."""
    if not 1 <= limit <= MOST_TRIED:
        raise ChiduError(_TOO_MANY.fill(most=MOST_TRIED))
    if missing := [it for it in rule.metrics if it not in offered]:
        raise ChiduError(_NOT_LOADED.fill(name=missing[0]))
    query = trace_query(project=rule.project, since=since, limit=limit, **dict(rule.filter))
    page, metrics = await asyncio.to_thread(store.traces.search, query), [offered[it] for it in rule.metrics]
    inner = await asyncio.to_thread(create_judge, config)
    check_supported(metrics, inner)
    judge = CachedJudge(inner if rule.daily_budget is None else inner.with_budget(Budget(rule.daily_budget)), _AT_ONCE)
    tried: dict[str, TriedTrace] = {}

    async def score(trace: TraceSummary) -> None:
        if spans := await asyncio.to_thread(store.traces.spans_of, trace.id):
            tried[trace.id] = TriedTrace(trace, await score_trace(TraceTree(spans), metrics, judge))

    try:
        await WorkerPool(_AT_ONCE).do(score, [it for it in page.items if it.latency is not None and metrics])
    finally:
        await judge.close()
    traces = [tried[it.id] for it in page.items if it.id in tried]
    figures = (await asyncio.to_thread(look_at, store, rule)).figures if rule.watch else []
    return Tried(page.total, [_summary(it.name, traces) for it in metrics], traces, judge.spend, figures)


def _summary(name: str, traces: Sequence[TriedTrace]) -> TriedMetric:
    scores = [(it.trace, given.score) for it in traces for given in it.scores if given.name == name]
    valued = [(score.value, trace.session or trace.id) for trace, score in scores if score.value is not None]
    values, statuses = [it[0] for it in valued], [it.status for _, it in scores]
    figure = Figure.of(values, [it[1] for it in valued])
    mean, low, high = (figure.mean, figure.low, figure.high) if figure else (None, None, None)
    return TriedMetric(name, mean, low, high, len(values), statuses.count("skipped"), statuses.count("failed"))
