"""An experiment and the rows that it is made of. Summaries are derived from these, never stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from pydantic import AwareDatetime, Field

from chidu.core.case import Case
from chidu.core.findings import Coverage, Grading, Grounding, Questions, Ruling
from chidu.core.language import Phrase
from chidu.core.metric import Rubric
from chidu.core.record import Record
from chidu.core.score import Score
from chidu.core.trial import Trial

PYTEST = "pytest"
"""The target of a run that the pytest plugin stored."""
LANGSMITH = "langsmith"
"""The judge of a run that LangSmith's SDK sent."""
State = Literal["running", "interrupted", "finished", "failed_scores"]
"""The last means that it ran to its end, but some scores failed."""


class DatasetVersion(Record):
    id: int
    name: str
    number: int
    digest: str
    size: int
    answers_may_be_references: bool
    created_at: datetime
    author: str | None = None
    """Who saved it through a server that has logins. Empty for anyone else's edit, and None for their file."""

    def __str__(self) -> str:
        return f"{self.name}@{self.number}"


class TargetIdentity(Record):
    """Digests by which a resumed run knows that the app is the same. Paths are relative to the project."""

    name: str
    code: str | None
    """Covers the source and the git state. None when a change could not be seen."""
    modules: dict[str, str] = Field(default_factory=dict)
    side_files: dict[str, str] = Field(default_factory=dict)
    """Files that may or may not belong to the app: untracked ones, and the script that called chidu."""


class JudgeIdentity(Record):
    name: str
    fingerprint: str
    endpoint: str | None = None
    """Not part of the fingerprint: a model stays the same judge when its server moves."""
    cascade: float | None = None
    """The error rate up to which the local judge settles verdicts in this one's place."""


class MetricIdentity(Record):
    name: str
    fingerprint: str
    pass_mark: float | None
    uses_judge: bool = False
    definition: str = ""
    rubric: Rubric | None = None


class Experiment(Record):
    id: str
    name: str
    created_at: AwareDatetime
    dataset: DatasetVersion
    target: TargetIdentity | None
    """None when the answers came with the data."""
    judge: JudgeIdentity
    metrics: tuple[MetricIdentity, ...]
    repeats: int
    answers_are_references: bool = False
    git_commit: str | None = None
    tags: tuple[str, ...] = ()
    notes: tuple[Phrase, ...] = ()
    answers_from: str | None = None
    """The id of the experiment that called the app, if this one only rescores its answers."""
    left_out: int = 0
    """Cases of the data that pytest did not run, as after -k or --lf."""

    @property
    def planned_trials(self) -> int:
        return self.dataset.size * self.repeats

    @property
    def planned_scores(self) -> int:
        return self.planned_trials * len(self.metrics)

    @property
    def is_from_pytest(self) -> bool:
        return self.target is not None and self.target.name == PYTEST

    def as_scored(self, case: Case) -> Case:
        """A case of its dataset as its metrics see it."""
        return case.answer_as_reference() if self.answers_are_references else case

    def without_local_paths(self) -> "Experiment":
        """For a file or a server, where it cannot be resumed anyway."""
        target = self.target and self.target.model_copy(update={"modules": {}, "side_files": {}})
        return self.model_copy(update={"target": target})


class Failure(Record):
    """Why an inquiry has no finding."""

    kind: str
    message: str
    raw: str | None = None


class Findings(Record):
    """What the judge found for one trial. None where no metric asked."""

    grounding: Grounding | Failure | None = None
    coverage: Coverage | Failure | None = None
    grading: Grading | Failure | None = None
    questions: Questions | Failure | None = None
    rulings: dict[str, Ruling | Failure] = Field(default_factory=dict)
    """By the rubric's name."""

    def by_name(self) -> dict[str, Record]:
        """A rubric's ruling is named `rubric:NAME`."""
        shared = {name: getattr(self, name) for name in ("grounding", "coverage", "grading", "questions")}
        rulings = {f"rubric:{name}": ruling for name, ruling in self.rulings.items()}
        return {name: finding for name, finding in {**shared, **rulings}.items() if finding}

    @classmethod
    def named(cls, found: Mapping[str, Any]) -> "Findings":
        rulings = {name.partition(":")[2]: ruling for name, ruling in found.items() if ":" in name}
        return cls(rulings=rulings, **{name: finding for name, finding in found.items() if ":" not in name})


@dataclass(frozen=True, slots=True)
class Slot:
    """A place in an experiment, with as much as has been filled in."""

    position: int
    repeat: int
    case: Case
    trial: Trial | None = None
    findings: Findings = field(default_factory=Findings)
    scores: dict[str, Score] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    """For each finding that a judge gave, a digest of that judge and the inquiry."""


@dataclass(frozen=True, slots=True)
class Progress:
    """Counts of an experiment's stored rows."""

    trials: int
    app_errors: int
    missing_scores: int
    failed_scores: int

    @property
    def finished(self) -> bool:
        return not self.missing_scores and not self.failed_scores

    def state(self, is_running: bool) -> State:
        if self.finished:
            return "finished"
        return "running" if is_running else "interrupted" if self.missing_scores else "failed_scores"
