"""A new experiment over a stored one's answers."""

import shlex
import uuid
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from chidu.core.errors import ChiduError
from chidu.core.experiment import LANGSMITH, Experiment, MetricIdentity
from chidu.core.findings import Judge
from chidu.core.metric import Embedder, Metric
from chidu.core.record import digest
from chidu.metrics.catalogue import MetricSpec, choose, rebuilds
from chidu.metrics.custom import carried_over
from chidu.metrics.rubric import from_rubric
from chidu.runner.planning import Plan, load_metrics
from chidu.runner.running import Terms, run
from chidu.store import Store


def plan_rescoring(
    store: Store,
    source: Experiment,
    name: str,
    judge: Judge,
    metrics: Iterable[MetricSpec] | None,
    pass_marks: Mapping[str, float],
    embedder: Embedder | None = None,
) -> tuple[Experiment, Plan]:
    if name == source.name:
        raise ChiduError(f"Rescoring makes a new run and leaves {name!r} as it is. Give it another --name.")
    if missing := source.planned_trials - store.experiments.progress(source).trials:
        raise ChiduError(f"The run {source.name!r} lacks {missing} answer(s). Finish it first, under the same --name.")
    own = {metric.name: metric for metric in source.metrics}
    if source.judge.name == LANGSMITH:
        if metrics is None:
            raise ChiduError(
                "This run's scores came from LangSmith evaluators. Name chidu's, as in --metrics correctness."
            )
        own = {}
    specs = list(own) if metrics is None else load_metrics(metrics)
    marks = {it: mark for it in specs if isinstance(it, str) and it in own and (mark := own[it].pass_mark) is not None}
    rebuilt = [_rebuilt(own[it], embedder) if isinstance(it, str) and it in own else it for it in specs]
    plan = Plan(None, choose(rebuilt, {**marks, **pass_marks}, embedder), judge)
    changes = {"id": uuid.uuid4().hex, "name": name, "created_at": datetime.now(UTC), "answers_from": source.id}
    return source.model_copy(update=changes | {"judge": plan.judge_identity, "metrics": plan.metric_identities}), plan


async def score_alike(store: Store, source: Experiment, model: Experiment, judge: Judge, terms: Terms) -> Experiment:
    """`source` as scored by this judge, with `model`'s definitions of its metrics. An earlier rescoring is reused."""
    wanted = {metric.name: metric for metric in model.metrics}
    for own in source.metrics:
        if own.definition != wanted.get(own.name, own).definition and not rebuilds(wanted[own.name], None):
            raise ChiduError(
                f"The code of {own.name} differs between the runs, and the store does not hold it. "
                f"Run: chidu rescore {shlex.quote(source.name)} --metrics FILE.py:{own.name},..."
            )
    stored = [wanted.get(own.name, own) for own in source.metrics]
    marks = {metric.name: metric.pass_mark for metric in stored if metric.pass_mark is not None}
    name = f"{source.name:.200} (rescored {digest(source.id, judge.fingerprint, [it.to_json() for it in stored])[:6]})"
    experiment, plan = plan_rescoring(store, source, name, judge, list(map(_rebuilt, stored)), marks)
    if experiment.metrics == source.metrics:
        return source
    earlier = store.experiments.find(name)
    if earlier and store.experiments.progress(earlier).finished:
        return earlier
    return await run(store, experiment, plan, terms)


def _rebuilt(stored: MetricIdentity, embedder: Embedder | None = None) -> Metric | str:
    if stored.rubric:
        return from_rubric(stored.name, stored.rubric)
    return stored.name if rebuilds(stored, embedder) else carried_over(stored.name, stored.definition)
