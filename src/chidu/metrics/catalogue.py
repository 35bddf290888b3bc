"""The built-in metrics by name, and the choice of metrics for a run."""

import dataclasses
import difflib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from chidu.core.case import Case
from chidu.core.errors import ChiduError
from chidu.core.metric import Metric
from chidu.core.trial import Trial
from chidu.metrics import generation, retrieval
from chidu.metrics.applicability import ids_only
from chidu.metrics.custom import from_function
from chidu.stats import ranking

MetricSpec = str | Metric | Callable[[Trial], Any]

_BUILT_IN = {
    metric.name: metric
    for metric in (
        Metric("correctness", generation.correctness, 1.0, "always"),
        Metric("faithfulness", generation.faithfulness, 1.0, "always"),
        Metric("answer_relevancy", generation.answer_relevancy, 1.0, "always"),
        Metric("answer_rate", generation.answer_rate, 1.0, "always"),
        Metric("context_recall", retrieval.context_recall, 1.0, "always"),
        Metric("context_precision", retrieval.context_precision, 0.5, "always"),
        Metric("hit_rate", retrieval.hit_rate, 1.0, "without ids"),
        retrieval.by_ids("mrr", lambda hits, relevant: ranking.reciprocal_rank(hits)),
    )
}
_AT_RANK: dict[str, Callable[[Sequence[bool], int, int], float]] = {
    "ndcg": ranking.ndcg_at,
    "recall": ranking.recall_at,
    "precision": lambda hits, k, relevant: ranking.precision_at(hits, k),
}


def choose(specs: Iterable[object], pass_marks: Mapping[str, float]) -> tuple[Metric, ...]:
    metrics: dict[str, Metric] = {}
    for metric in map(_resolve, specs):
        if metrics.setdefault(metric.name, metric).definition != metric.definition:
            raise ChiduError(f"Two different metrics are named {metric.name}. Rename one.")
    if not metrics:
        raise ChiduError("No metric was named. Leave the option out to run all that the data allows.")
    for name, mark in pass_marks.items():
        if name not in metrics:
            raise ChiduError(f"There is a pass mark for {name}, which is not among the metrics: {', '.join(metrics)}.")
        if not 0 <= mark <= 1:
            raise ChiduError(f"The pass mark of {name} is {mark}; it must be from 0 to 1.")
        metrics[name] = dataclasses.replace(metrics[name], pass_mark=float(mark))
    return tuple(metrics.values())


def allowed_by(cases: Iterable[Case], live_target: bool) -> list[str]:
    """The default metrics: those that can apply to at least one case. A live target may report anything."""
    allowed: set[str] = set()
    for case in cases:
        answered = live_target or case.answer is not None
        retrieved = case.answerable and (live_target or case.contexts is not None)
        readable = live_target or (case.contexts is not None and not ids_only(case.contexts))
        by_coverage = retrieved and readable and case.references
        by_id = retrieved and case.relevant_ids
        applies = {
            "correctness": answered and (case.references or not case.answerable),
            "faithfulness": answered and (readable or case.reference_contexts),
            "answer_relevancy": answered and case.question,
            "answer_rate": answered and case.question,
            "context_recall": by_coverage,
            "context_precision": by_coverage or by_id,
            "hit_rate": by_coverage or by_id,
            "mrr": by_id,
        }
        allowed.update(name for name, can in applies.items() if can)
    return [name for name in _BUILT_IN if name in allowed]


def _resolve(spec: object) -> Metric:
    if isinstance(spec, str):
        if metric := built_in(spec):
            return metric
        known = [*_BUILT_IN, *(f"{name}@K" for name in _AT_RANK)]
        guess = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(spec, known, n=1))
        raise ChiduError(f"There is no metric {spec!r}.{guess} Known: {', '.join(known)}, or your own FILE.py:NAME.")
    if not isinstance(spec, Metric) and not callable(spec):
        raise ChiduError(f"A metric is a name or a function, not {spec!r:.80}.")
    metric = spec if isinstance(spec, Metric) else from_function(spec)
    if built_in(metric.name):
        raise ChiduError(f"{metric.name} is the name of a built-in metric. Give yours another.")
    return metric


def built_in(name: str) -> Metric | None:
    name = name.strip().lower()
    if (parts := re.fullmatch(r"(\w+)@([1-9][0-9]{0,5})", name)) and (formula := _AT_RANK.get(parts[1])):
        k = int(parts[2])
        return retrieval.by_ids(name, lambda hits, relevant: formula(hits, k, relevant))
    return _BUILT_IN.get(name)
