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
from chidu.core.metric import Metric
from chidu.metrics.catalogue import MetricSpec, allowed_by, choose
from chidu.targets.identity import Project
from chidu.targets.loading import load
from chidu.targets.target import Target

_ANSWER_IS_REFERENCE = Phrase(
    "The data has no reference column, so its answer column is used as the reference.",
    "数据中没有参考答案列，因此把回答列当作参考答案。",
)


@dataclass(frozen=True)
class Plan:
    cases: CaseSet
    target: Target | None
    metrics: Sequence[Metric]
    judge: Judge
    repeats: int
    tags: Sequence[str]

    @property
    def answers_are_references(self) -> bool:
        return self.target is not None and self.cases.answers_may_be_references

    def experiment(self, name: str, dataset: DatasetVersion, project: Project) -> Experiment:
        judge = JudgeIdentity(name=self.judge.name, fingerprint=self.judge.fingerprint)
        return Experiment(
            id=uuid.uuid4().hex,
            name=name,
            created_at=datetime.now(UTC),
            dataset=dataset,
            target=project.identify(self.target.name, self.target.source) if self.target else None,
            judge=judge,
            metrics=tuple(
                MetricIdentity(name=it.name, fingerprint=it.fingerprint(judge.fingerprint), pass_mark=it.pass_mark)
                for it in self.metrics
            ),
            repeats=self.repeats,
            answers_are_references=self.answers_are_references,
            git_commit=project.commit,
            tags=tuple(self.tags),
            notes=(*self.cases.notes, *([_ANSWER_IS_REFERENCE] if self.answers_are_references else [])),
        )


def choose_metrics(
    specs: Iterable[MetricSpec] | None, pass_marks: Mapping[str, float], cases: CaseSet, live_target: bool
) -> tuple[Metric, ...]:
    if specs is None:
        swap = live_target and cases.answers_may_be_references
        specs = allowed_by((case.answer_as_reference() if swap else case for case in cases.cases), live_target)
        if not specs:
            raise ChiduError("No metric applies: the data needs questions with answers, or contexts with a reference.")
    elif isinstance(specs, str):
        specs = [spec for spec in map(str.strip, specs.split(",")) if spec]
    elif not isinstance(specs, Iterable):
        specs = [specs]
    loaded: list[object] = [load(spec)[0] if isinstance(spec, str) and ":" in spec else spec for spec in specs]
    return choose(loaded, pass_marks)


def check_runnable(cases: CaseSet, target: Target | None, repeats: int) -> None:
    if target:
        if case := next((case for case in cases.cases if not case.question), None):
            raise ChiduError(f"The case {case.id!r} has no question to put to the target.")
    elif not any(case.answer is not None or case.contexts is not None for case in cases.cases):
        raise ChiduError("The data holds no answers to score. Name your app with --target, or add an answer column.")
    elif repeats > 1:
        raise ChiduError("Repeats call the app several times, so they need a --target.")


def check_range(name: str, value: float, lowest: float, highest: float) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not lowest <= value <= highest:
        raise ChiduError(f"{name} must be from {lowest:g} to {highest:g}, not {value!r}.")


def new_name() -> str:
    return f"run-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
