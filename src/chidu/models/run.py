"""A run: its settings, its stored rows, and what judging it cost."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from pydantic import AwareDatetime, Field, JsonValue

from chidu.config.params import Unquoted
from chidu.errors import JudgeError
from chidu.i18n import Phrase
from chidu.models.base import Record, digest
from chidu.models.case import Case
from chidu.models.score import Score
from chidu.models.trial import Trial
from chidu.models.verdict import Choice, Coverage, Grading, Grounding, Questions, Rubric, Verdict

Currency = Literal["CNY", "USD"]

_LONGEST_SHOWN = 36

TARGET = "target"
"""The name under which a target stands among a setting's parameters."""
PYTEST = "pytest"
"""The target of a run that the pytest plugin stored."""
LANGSMITH = "langsmith"
"""The judge of a run that LangSmith's SDK sent."""
RunState = Literal["running", "interrupted", "stopped", "finished", "failed_scores"]
"""A sweep stops a run that is clearly behind. The last means that it ran to its end, but some scores failed."""


class Spend(Record):
    requests: int = 0
    """Those that the endpoint answered, usably or not."""
    input_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that the provider read from its prefix cache."""
    output_tokens: int = 0
    estimated: bool = False
    """Some tokens were counted by chidu, since the endpoint reported none."""
    money: float | None = None
    """None without prices: unknown, not zero."""
    currency: Currency | None = None
    reused: int = 0
    """Verdicts that needed no request."""
    notes: tuple[Phrase, ...] = ()
    embeddings: "Spend | None" = None
    """What an embedding model cost, which is apart from the rest. Its `reused` counts texts."""

    def __add__(self, other: "Spend") -> "Spend":
        paid = [part for part in (self, other) if part.requests] or [other if other.currency else self]
        priced = all(part.money is not None and part.currency == paid[0].currency for part in paid)
        embedded = [part.embeddings for part in (self, other) if part.embeddings]
        return Spend(
            requests=self.requests + other.requests,
            input_tokens=self.input_tokens + other.input_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            estimated=self.estimated or other.estimated,
            money=sum(part.money or 0 for part in paid) if priced else None,
            currency=paid[0].currency if priced else None,
            reused=self.reused + other.reused,
            notes=tuple(dict.fromkeys((*self.notes, *other.notes))),
            embeddings=sum(embedded[1:], embedded[0]) if embedded else None,
        )

    def since(self, earlier: "Spend") -> "Spend":
        """What a running total has added since it stood at `earlier`."""
        counts = ("requests", "input_tokens", "cached_tokens", "output_tokens", "reused")
        added = {name: getattr(self, name) - getattr(earlier, name) for name in counts}
        money = self.money and self.money - (earlier.money or 0)
        embeddings = self.embeddings and self.embeddings.since(earlier.embeddings or Spend())
        return self.model_copy(update=added | {"money": money, "embeddings": embeddings})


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
    fallbacks: tuple[str, ...] = ()
    """The app's fixed sentences, which count as refusals."""
    learned_from: tuple[str, ...] = ()
    """The keys of the labels that it was aligned on, which therefore cannot vouch for it."""


class MetricIdentity(Record):
    """What a run stores of each of its metrics. Two runs' scores are comparable only if these are equal."""

    name: str
    pass_mark: float | None
    builtin: bool = False
    version: int = 1
    uses_judge: bool = False
    definition: str = ""
    rubric: Rubric | None = None


class SweepInfo(Record):
    """What each run of a sweep stores of it."""

    id: str
    name: str
    size: int
    """Its number of settings."""
    primary: str | None = None
    """The metric by which it races. None until one is named or has been scored."""
    note: str = ""
    number: int = 1
    """This run's place among the settings."""
    target: str | None = None
    """This run's, where targets are one of the axes."""
    stopped: bool = False
    """This run was clearly behind, so it was not given the rest of the cases."""


class RunInfo(Record):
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
    """The id of the run that called the app, if this one only rescores its answers."""
    left_out: int = 0
    """Cases of the data that pytest did not run, as after -k or --lf."""
    params: dict[str, JsonValue] = Field(default_factory=dict)
    param_files: dict[str, str] = Field(default_factory=dict)
    """For each parameter that was read from a file, that file."""
    sweep: SweepInfo | None = None
    note: str = ""
    """What a person wrote about it. `notes` are chidu's own."""
    archived: bool = False
    simulator: str | None = None
    max_turns: int | None = None
    """The model that played its users, and their limit. None if it has no simulated user."""
    system_prompt: str = ""
    """A digest of the one given as an option."""

    @property
    def was_stopped(self) -> bool:
        return self.sweep is not None and self.sweep.stopped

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

    def portable(self) -> "RunInfo":
        """A copy for a file or a server, without local paths or its sweep. It cannot be resumed there anyway."""
        target = self.target and self.target.model_copy(update={"modules": {}, "side_files": {}})
        return self.model_copy(update={"target": target, "sweep": None, "archived": False})


def shown_params(info: RunInfo) -> dict[str, str]:
    """Each parameter's value in a few characters. Values that differ never look the same."""
    return {name: info.param_files.get(name) or _shown(it) for name, it in info.params.items()}


def _target_among(info: RunInfo, runs: Sequence[RunInfo]) -> dict[str, str]:
    """The run's target, if the runs do not all have the same."""

    def name(run: RunInfo) -> str | None:
        return (run.sweep and run.sweep.target) or (run.target.name if run.target else None)

    own = name(info)
    return {TARGET: own} if own and any(name(it) != own for it in runs) else {}


def setting_of(info: RunInfo, runs: Sequence[RunInfo]) -> dict[str, Any]:
    return {**_target_among(info, runs), **info.params}


def shown_setting(info: RunInfo, runs: Sequence[RunInfo]) -> dict[str, str]:
    return _target_among(info, runs) | shown_params(info)


def setting_label(info: RunInfo, runs: Sequence[RunInfo], between: str) -> str:
    """What sets a run apart from the others, as in k=3 size=200."""

    def varies(name: str) -> bool:
        own = info.params.get(name)
        return name not in info.params or any(
            name not in it.params or repr(it.params[name]) != repr(own) for it in runs
        )

    return between.join(f"{name}={text}" for name, text in shown_setting(info, runs).items() if varies(name))


def _shown(value: JsonValue) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if isinstance(value, str) and value and value == text[1:-1] == Unquoted(value).value:
        text = value
    return text if len(text) <= _LONGEST_SHOWN else f"{text[: _LONGEST_SHOWN - 8]}…{digest(value)[:4]}"


class JudgeFailure(Record):
    """Why a request got no verdict."""

    kind: str
    message: str
    raw: str | None = None


def verdict_or_error(found: Verdict | JudgeFailure) -> Verdict:
    if isinstance(found, JudgeFailure):
        raise JudgeError(found.kind, found.message, found.raw)
    return found


class TrialVerdicts(Record):
    """The judge's verdicts on one trial. A field is None where no metric asked."""

    grounding: Grounding | JudgeFailure | None = None
    coverage: Coverage | JudgeFailure | None = None
    grading: Grading | JudgeFailure | None = None
    questions: Questions | JudgeFailure | None = None
    rulings: dict[str, Choice | JudgeFailure] = Field(default_factory=dict)
    """By the rubric's name."""
    earlier: dict[int, "TrialVerdicts"] = Field(default_factory=dict)
    """In a conversation, those on the turns before the last, by the turn's number."""

    def by_name(self) -> dict[str, Verdict | JudgeFailure]:
        """Return the verdicts by name. A rubric's is named `rubric:NAME`, and an earlier turn's `KIND:NUMBER`."""
        shared = {name: it for name, it in vars(self).items() if isinstance(it, Verdict | JudgeFailure)}
        earlier = {f"{name}:{turn}": it for turn, own in self.earlier.items() for name, it in own.by_name().items()}
        return shared | earlier | {f"rubric:{name}": choice for name, choice in self.rulings.items()}

    @classmethod
    def named(cls, found: Mapping[str, Any]) -> "TrialVerdicts":
        fields: dict[str, Any] = {"rulings": {}, "earlier": {}}
        for name, verdict in found.items():
            kind, _, rest = name.partition(":")
            if kind == "rubric":
                fields["rulings"][rest] = verdict
            else:
                (fields["earlier"].setdefault(int(rest), {}) if rest else fields)[kind] = verdict
        return cls(**fields)


@dataclass(frozen=True, slots=True)
class TrialRecord:
    """One planned trial of a run, with whatever answer, verdicts and scores it has so far."""

    position: int
    repeat: int
    case: Case
    trial: Trial | None = None
    verdicts: TrialVerdicts = field(default_factory=TrialVerdicts)
    scores: dict[str, Score] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    """For each verdict that a judge gave, a digest of that judge and the request."""


@dataclass(frozen=True, slots=True)
class RunProgress:
    """Counts of a run's stored rows."""

    trials: int
    app_errors: int
    missing_scores: int
    failed_scores: int

    @property
    def finished(self) -> bool:
        return not self.missing_scores and not self.failed_scores

    def state(self, is_running: bool, was_stopped: bool) -> RunState:
        if self.finished:
            return "finished"
        if was_stopped:
            return "stopped"
        return "running" if is_running else "interrupted" if self.missing_scores else "failed_scores"
