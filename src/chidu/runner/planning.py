"""From what the user asked for to an experiment, refusing what cannot work before anything is stored."""

import secrets
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from chidu.core.case import CaseSet
from chidu.core.errors import ChiduError
from chidu.core.experiment import DatasetVersion, Experiment, JudgeIdentity, MetricIdentity
from chidu.core.findings import Judge
from chidu.core.language import Phrase
from chidu.core.metric import Embedder, Metric
from chidu.judges.cascade import CascadeJudge
from chidu.metrics.catalogue import MetricSpec, choose
from chidu.metrics.defaults import allowed_by
from chidu.store.names import check_name
from chidu.targets.identity import Project
from chidu.targets.loading import load
from chidu.targets.target import Target

ANSWER_IS_REFERENCE = Phrase(
    "The data has no reference column, so its answer column is used as the reference.",
    "数据中没有参考答案列，因此把回答列当作参考答案。",
)


@dataclass(frozen=True)
class Plan:
    target: Target | None
    metrics: Sequence[Metric]
    judge: Judge

    def __post_init__(self) -> None:
        for metric in self.metrics:
            if metric.needs_an_llm and not hasattr(self.judge, "rubric"):
                sort = "rubric" if metric.rubric else "metric"
                raise ChiduError(
                    f"The {sort} {metric.name} needs an LLM to judge it, which {self.judge.name} is not. "
                    "Name one with --judge PROVIDER/MODEL."
                )

    @property
    def judge_identity(self) -> JudgeIdentity:
        return identity_of(self.judge)

    @property
    def metric_identities(self) -> tuple[MetricIdentity, ...]:
        return tuple(
            MetricIdentity(
                name=metric.name,
                fingerprint=metric.fingerprint(self.judge.fingerprint),
                pass_mark=metric.pass_mark,
                uses_judge=metric.uses_judge != "never",
                definition="" if metric.rubric else metric.definition,
                rubric=metric.rubric,
            )
            for metric in self.metrics
        )


def identity_of(judge: Judge) -> JudgeIdentity:
    return JudgeIdentity(
        name=judge.name,
        fingerprint=judge.fingerprint,
        endpoint=getattr(judge, "endpoint", None),
        cascade=judge.error_rate if isinstance(judge, CascadeJudge) else None,
    )


def new_experiment(
    name: str,
    plan: Plan,
    dataset: DatasetVersion,
    notes: Sequence[Phrase],
    project: Project,
    repeats: int,
    tags: Sequence[str],
) -> Experiment:
    answers_are_references = plan.target is not None and dataset.answers_may_be_references
    return Experiment(
        id=uuid.uuid4().hex,
        name=name,
        created_at=datetime.now(UTC),
        dataset=dataset,
        target=project.identify(plan.target.name, plan.target.source) if plan.target else None,
        judge=plan.judge_identity,
        metrics=plan.metric_identities,
        repeats=repeats,
        answers_are_references=answers_are_references,
        git_commit=project.commit,
        tags=(tags,) if isinstance(tags, str) else tuple(tags),
        notes=(*notes, *([ANSWER_IS_REFERENCE] if answers_are_references else [])),
    )


def choose_metrics(
    specs: Iterable[MetricSpec] | None,
    pass_marks: Mapping[str, float],
    cases: CaseSet,
    live_target: bool,
    embedder: Embedder | None = None,
) -> tuple[Metric, ...]:
    if specs is None:
        specs = allowed_by(cases.with_references() if live_target else cases.cases, live_target)
        if not specs:
            raise ChiduError("No metric applies: the data needs questions with answers, or contexts with a reference.")
    return choose(load_metrics(specs), pass_marks, embedder)


def load_metrics(specs: Iterable[MetricSpec]) -> list[object]:
    """Takes a list, one metric, or names between commas, and imports each FILE.py:NAME."""
    if isinstance(specs, str):
        specs = [spec for spec in map(str.strip, specs.split(",")) if spec]
    elif not isinstance(specs, Iterable):
        specs = [specs]
    return [load(spec)[0] if isinstance(spec, str) and ":" in spec else spec for spec in specs]


def check_runnable(cases: CaseSet, live_target: bool, repeats: int) -> None:
    if not any(True for _ in cases.cases):
        raise ChiduError("The dataset is empty.")
    if live_target:
        if case := next((case for case in cases.cases if not case.question), None):
            raise ChiduError(f"The case {case.id!r} has no question to put to the target.")
    elif not any((case.answer, case.contexts, case.tool_calls) != (None, None, None) for case in cases.cases):
        raise ChiduError("The data holds no answers to score. Name your app with --target, or add an answer column.")
    elif repeats > 1:
        raise ChiduError("Repeats call the app several times, so they need a --target.")


def run_name(given: str | None) -> str:
    name = f"run-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}" if given is None else given
    check_name(name)
    return name
