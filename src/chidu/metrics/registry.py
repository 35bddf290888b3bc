"""Look up the built-in metrics by name, and choose the metrics of a run."""

import dataclasses
import difflib
import functools
import importlib
import pkgutil
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.judges.base import Judge
from chidu.judges.embeddings import Embedder
from chidu.metrics.base import BUILTIN_METRICS, Available, Metric, ids_only
from chidu.metrics.custom import carried_over, from_function, from_rubric
from chidu.models.case import Case
from chidu.models.run import MetricIdentity
from chidu.models.trial import Trial
from chidu.user_code.loading import load

MetricSpec = str | Metric | Callable[[Trial], Any]

DEFAULT = "default"
"""Among the names of metrics, it stands for those that a run would have had without them."""

_UNKNOWN = Phrase(
    "There is no metric {name!r}.{guess} Known: {known}, or your own FILE.py:NAME.",
    "没有名为 {name!r} 的指标。{guess}可用的有：{known}，或你自己的 FILE.py:NAME。",
)
_GUESS = Phrase(" Did you mean {name}?", "是否想写 {name}？")
_NAMED_TWICE = Phrase(
    "Two different metrics are named {name}. Rename one.", "有两个不同的指标都叫 {name}，请给其中一个改名。"
)
_NONE_NAMED = Phrase(
    "No metric was named. Leave the option out to run all that the data allows.",
    "没有指定任何指标。去掉该选项即可运行数据支持的全部指标。",
)
_STRAY_MARK = Phrase(
    "There is a pass mark for {name}, which is not among the metrics: {names}.",
    "为 {name} 设置了及格线，但它不在所选指标中：{names}。",
)
_BAD_MARK = Phrase(
    "The pass mark of {name} is {mark}; it must be from 0 to 1.", "{name} 的及格线是 {mark}，必须在 0 到 1 之间。"
)
_NEEDS_EMBEDDINGS = Phrase(
    "{name} needs an embedding model. Name one with --embeddings PROVIDER/MODEL.",
    "{name} 需要向量模型。请用 --embeddings PROVIDER/MODEL 指定。",
)
_UNSUPPORTED = Phrase(
    "The metric {name} needs an LLM, or a judge with a {kind} method, and {judge} is neither. "
    "Name one with --judge PROVIDER/MODEL.",
    "指标 {name} 需要 LLM 或带有 {kind} 方法的评判器，{judge} 都不是。请用 --judge PROVIDER/MODEL 指定。",
)

for _module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    importlib.import_module(f"{__package__}.{_module.name}")


@functools.lru_cache(maxsize=1024)
def find_builtin(name: str) -> Metric | None:
    """The built-in metric of this name, in any letter case, with the argument after any @ filled in."""
    base, at, given = name.strip().partition("@")
    metric = BUILTIN_METRICS.get(base.lower())
    if metric is None or metric.argument is None:
        return None if at else metric
    if not (re.fullmatch(metric.argument.pattern, given) if at else metric.argument.is_optional):
        return None
    measure = functools.partial(metric.measure, argument=given)
    return dataclasses.replace(metric, name=metric.name + at + given, measure=measure)


def builtins_among(metrics: Iterable[MetricIdentity]) -> dict[str, Metric]:
    """A run's built-in metrics by name. A user's metric that has such a name is not among them."""
    return {it.name: metric for it in metrics if it.builtin and (metric := find_builtin(it.name))}


def default_metrics(cases: Iterable[Case], live_target: bool, judge: Judge | None = None) -> list[str]:
    """Name the built-in metrics that apply to at least one case, and that the judge can score."""
    in_order = sorted(BUILTIN_METRICS.values(), key=lambda it: (it.order, it.name))
    waiting = {it.name: it.default_if for it in in_order if it.default_if and _can_score(judge, it)}
    names = list(waiting)
    vetoes = {it.name: it.default_unless for it in in_order if it.default_unless}
    for case in cases:
        has = Available(
            case,
            answer=live_target or case.answer is not None or any(it.role == "assistant" for it in case.transcript),
            contexts=live_target or case.contexts is not None,
            context_text=live_target or (case.contexts is not None and not ids_only(case.contexts)),
            tool_calls=live_target or case.tool_calls is not None,
        )
        waiting = {name: applies for name, applies in waiting.items() if not applies(has)}
        names = [name for name in names if not (name in vetoes and vetoes[name](case))]
    return [name for name in names if name not in waiting]


def load_metrics(specs: Iterable[MetricSpec] | MetricSpec) -> list[object]:
    """Take a list, one metric, or names between commas, and import each FILE.py:NAME."""
    if isinstance(specs, str):
        specs = [spec for spec in map(str.strip, re.split("[,，、]", specs)) if spec]
    elif not isinstance(specs, Iterable):
        specs = [specs]
    return [load(spec)[0] if isinstance(spec, str) and ":" in spec else spec for spec in specs]


def choose(
    specs: Iterable[object], pass_marks: Mapping[str, float] | None = None, embedder: Embedder | None = None
) -> tuple[Metric, ...]:
    """Turn names, functions and metrics into metrics with their pass marks."""
    metrics: dict[str, Metric] = {}
    for metric in (_resolve(spec, embedder) for spec in specs):
        if metrics.setdefault(metric.name, metric).identity != metric.identity:
            raise ChiduError(_NAMED_TWICE.fill(name=metric.name))
    if not metrics:
        raise ChiduError(_NONE_NAMED)
    for name, mark in (pass_marks or {}).items():
        if name not in metrics:
            raise ChiduError(_STRAY_MARK.fill(name=name, names=", ".join(metrics)))
        if not 0 <= mark <= 1:
            raise ChiduError(_BAD_MARK.fill(name=name, mark=mark))
        metrics[name] = dataclasses.replace(metrics[name], pass_mark=float(mark))
    return tuple(metrics.values())


def check_supported(metrics: Sequence[Metric], judge: Judge) -> None:
    for metric in metrics:
        if not (metric.judge_is_optional or _can_score(judge, metric)):
            raise ChiduError(_UNSUPPORTED.fill(name=metric.name, kind=metric.needs, judge=judge.name))


def can_rebuild(stored: MetricIdentity, embedder: Embedder | None = None) -> bool:
    """Whether a stored run holds enough to score with this metric again."""
    metric = find_builtin(stored.name) if stored.builtin else None
    has_model = metric and (not metric.uses_embeddings or stored.uses_judge or embedder is not None)
    return bool(has_model or stored.rubric)


def rebuild(stored: MetricIdentity, embedder: Embedder | None = None) -> Metric:
    """Today's form of a stored run's metric. If the store lacks its code, its stored scores are all there is."""
    if not can_rebuild(stored, embedder):
        return carried_over(stored)
    metric = from_rubric(stored.name, stored.rubric) if stored.rubric else _resolve(stored.name, embedder)
    return dataclasses.replace(metric, pass_mark=stored.pass_mark)


def _can_score(judge: Judge | None, metric: Metric) -> bool:
    return judge is None or metric.needs is None or judge.supports(metric.needs)


def _resolve(spec: object, embedder: Embedder | None) -> Metric:
    if isinstance(spec, Metric):
        return spec
    if callable(spec):
        return from_function(spec)
    if not isinstance(spec, str):
        raise ChiduError(
            Phrase(
                f"A metric is a name or a function, not {spec!r:.80}.", f"指标必须是名称或函数，不能是 {spec!r:.80}。"
            )
        )
    if (metric := find_builtin(spec)) is None:
        known = [
            f"{it.name}@{it.argument.placeholder}" if it.argument and not it.argument.is_optional else it.name
            for it in sorted(BUILTIN_METRICS.values(), key=lambda it: it.order)
        ]
        guess = next((_GUESS.fill(name=it) for it in difflib.get_close_matches(spec, known, n=1)), "")
        raise ChiduError(_UNKNOWN.fill(name=spec, guess=guess, known=", ".join(known)))
    if not metric.uses_embeddings:
        return metric
    if embedder is None:
        raise ChiduError(_NEEDS_EMBEDDINGS.fill(name=metric.name))
    measure = functools.partial(metric.measure, embedder=embedder)
    return dataclasses.replace(metric, measure=measure, definition=embedder.name, embedder=embedder)
