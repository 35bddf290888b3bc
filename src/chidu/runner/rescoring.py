"""A new experiment over a stored one's answers."""

import uuid
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from chidu.core.errors import ChiduError
from chidu.core.experiment import Experiment, MetricIdentity
from chidu.core.findings import Judge
from chidu.core.metric import Metric
from chidu.metrics.catalogue import MetricSpec, built_in, choose
from chidu.metrics.custom import carried_over
from chidu.metrics.rubric import from_rubric
from chidu.runner.planning import Plan, load_metrics
from chidu.store import Store


def plan_rescoring(
    store: Store,
    source: Experiment,
    name: str,
    judge: Judge,
    metrics: Iterable[MetricSpec] | None,
    pass_marks: Mapping[str, float],
) -> tuple[Experiment, Plan]:
    if name == source.name:
        raise ChiduError(f"Rescoring makes a new run and leaves {name!r} as it is. Give it another --name.")
    if missing := source.planned_trials - store.experiments.progress(source).trials:
        raise ChiduError(f"The run {source.name!r} lacks {missing} answer(s). Finish it first, under the same --name.")
    own = {metric.name: metric for metric in source.metrics}
    specs = list(own) if metrics is None else load_metrics(metrics)
    marks = {it: mark for it in specs if isinstance(it, str) and it in own and (mark := own[it].pass_mark) is not None}
    rebuilt = [_rebuilt(own[it]) if isinstance(it, str) and it in own else it for it in specs]
    plan = Plan(None, choose(rebuilt, {**marks, **pass_marks}), judge)
    changes = {"id": uuid.uuid4().hex, "name": name, "created_at": datetime.now(UTC), "answers_from": source.id}
    return source.model_copy(update=changes | {"judge": plan.judge_identity, "metrics": plan.metric_identities}), plan


def _rebuilt(stored: MetricIdentity) -> Metric | str:
    if stored.rubric:
        return from_rubric(stored.name, stored.rubric)
    return stored.name if built_in(stored.name) else carried_over(stored.name, stored.definition)
