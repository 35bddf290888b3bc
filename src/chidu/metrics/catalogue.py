"""The built-in metrics by name, and the choice of metrics for a run."""

import dataclasses
import difflib
import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, get_args

from chidu.core.errors import ChiduError
from chidu.core.experiment import MetricIdentity
from chidu.core.metric import Embedder, Measure, Metric
from chidu.core.record import digest
from chidu.core.trial import Trial
from chidu.metrics import budgets, form, generation, goal, retrieval, similarity, tool_use, wording
from chidu.metrics.custom import from_function
from chidu.stats import ranking

MetricSpec = str | Metric | Callable[[Trial], Any]

_OURS = "built in"
"""Opens the definition of a metric whose name a user's function may take, to tell the two apart in the store."""


def _open(
    name: str, measure: Measure, pass_mark: float | None = 1.0, judge: Literal["always", "never"] = "never"
) -> Metric:
    return Metric(name, measure, pass_mark, judge, _OURS)


_RESERVED = (
    Metric("correctness", generation.correctness, 1.0, "always"),
    Metric("faithfulness", generation.faithfulness, 1.0, "always"),
    Metric("answer_relevancy", generation.answer_relevancy, 1.0, "always"),
    Metric("answer_rate", generation.answer_rate, 1.0, "always"),
    Metric("context_recall", retrieval.context_recall, 1.0, "always"),
    Metric("context_precision", retrieval.context_precision, 0.5, "always"),
    Metric("hit_rate", retrieval.hit_rate, 1.0, "without ids"),
    retrieval.by_ids("mrr", lambda hits, relevant: ranking.reciprocal_rank(hits)),
)
_OPEN = (
    _open("tool_precision", tool_use.precision),
    _open("tool_recall", tool_use.recall),
    _open("tool_arguments", tool_use.arguments),
    *(_open(f"trajectory_{mode}", tool_use.trajectory(mode)) for mode in get_args(tool_use.Mode)),
    _open("forbidden_tools", tool_use.forbidden()),
    Metric(goal.NAME, goal.goal_reached, 1.0, "always", f"{_OURS} {digest(repr(goal.CRITERIA))}", needs_an_llm=True),
    _open("exact_match", wording.exact_match),
    _open("contains", wording.contains),
    _open("token_f1", wording.token_f1, None),
    _open("regex", form.regex_by_case),
    _open("json_schema", form.json_schema_by_case),
    _open("right_abstention", generation.right_abstention, judge="always"),
    _open("no_wrong_abstention", generation.no_wrong_abstention, judge="always"),
)
_BY_NAME = {metric.name: metric for metric in (*_RESERVED, *_OPEN)}
_AT_RANK: dict[str, Callable[[Sequence[bool], int, int], float]] = {
    "ndcg": ranking.ndcg_at,
    "recall": ranking.recall_at,
    "precision": lambda hits, k, relevant: ranking.precision_at(hits, k),
}
_BY_EMBEDDINGS = {
    "semantic_similarity": similarity.semantic_similarity,
    "response_relevancy": similarity.response_relevancy,
}
_KNOWN = [*_BY_NAME, *_BY_EMBEDDINGS, *(f"{it}@K" for it in _AT_RANK), *(f"{it}@LIMIT" for it in budgets.BUDGETS)]


def choose(
    specs: Iterable[object], pass_marks: Mapping[str, float], embedder: Embedder | None = None
) -> tuple[Metric, ...]:
    metrics: dict[str, Metric] = {}
    for metric in (_resolve(spec, embedder) for spec in specs):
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


def is_built_in(name: str) -> bool:
    return name in _BY_EMBEDDINGS or _built_in(name) is not None


def rebuilds(stored: MetricIdentity, embedder: Embedder | None) -> bool:
    """Whether its name alone gives this stored metric again. If not, its stored scores are all there is."""
    if stored.definition.startswith(_OURS):
        return stored.name not in _BY_EMBEDDINGS or stored.uses_judge or embedder is not None
    return _is_reserved(stored.name)


def _resolve(spec: object, embedder: Embedder | None) -> Metric:
    if isinstance(spec, str):
        if metric := _built_in(spec) or _by_embeddings(spec.strip().lower(), embedder):
            return metric
        guess = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(spec, _KNOWN, n=1))
        raise ChiduError(f"There is no metric {spec!r}.{guess} Known: {', '.join(_KNOWN)}, or your own FILE.py:NAME.")
    if not isinstance(spec, Metric) and not callable(spec):
        raise ChiduError(f"A metric is a name or a function, not {spec!r:.80}.")
    metric = spec if isinstance(spec, Metric) else from_function(spec)
    if _is_reserved(metric.name):
        raise ChiduError(f"{metric.name} is the name of a built-in metric. Give yours another.")
    return metric


def _is_reserved(name: str) -> bool:
    return (metric := _built_in(name)) is not None and not metric.definition


def _built_in(written: str) -> Metric | None:
    base, _, given = written.strip().partition("@")
    base = base.lower()
    name = f"{base}@{given}"
    if base in _AT_RANK and re.fullmatch("[1-9][0-9]{0,5}", given):
        return retrieval.by_ids(name, lambda hits, relevant: _AT_RANK[base](hits, int(given), relevant))
    if base in budgets.BUDGETS and re.fullmatch(r"[0-9]{1,9}(?:\.[0-9]{1,9})?", given):
        return _open(name, budgets.within(base, float(given)))
    if base == "forbidden_tools" and given:
        return _open(name, tool_use.forbidden([tool.strip() for tool in given.split("+")]))
    return _BY_NAME.get(written.strip().lower())


def _by_embeddings(name: str, embedder: Embedder | None) -> Metric | None:
    if name not in _BY_EMBEDDINGS:
        return None
    if embedder is None:
        raise ChiduError(f"{name} needs an embedding model. Name one with --embeddings PROVIDER/MODEL.")
    measure, asks = functools.partial(_BY_EMBEDDINGS[name], embedder), name == "response_relevancy"
    return Metric(name, measure, None, "always" if asks else "never", f"{_OURS} {embedder.name}", needs_an_llm=asks)
