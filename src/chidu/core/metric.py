"""A metric, and the seam through which it reaches the judge."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from chidu.core.errors import ChiduError
from chidu.core.findings import (
    Coverage,
    CoverageInquiry,
    Grading,
    GradingInquiry,
    Grounding,
    GroundingInquiry,
    Questions,
    QuestionsInquiry,
    RubricInquiry,
    Ruling,
)
from chidu.core.record import Record, digest
from chidu.core.score import Score
from chidu.core.trial import Trial


class Ask(Protocol):
    """The judge as one trial's metrics see it: each inquiry is made at most once."""

    async def grounding(self, inquiry: GroundingInquiry) -> Grounding: ...

    async def coverage(self, inquiry: CoverageInquiry) -> Coverage: ...

    async def grading(self, inquiry: GradingInquiry) -> Grading: ...

    async def questions(self, inquiry: QuestionsInquiry) -> Questions: ...

    async def rubric(self, name: str, inquiry: RubricInquiry) -> Ruling: ...

    @property
    def grading_at_hand(self) -> Grading | None:
        """What another metric's inquiry has already found."""


Measure = Callable[[Trial, Ask], Awaitable[Score]]


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Tells one model's vectors from another's."""

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Raises `JudgeError` for these texts, `JudgeUnavailableError` for the run."""


class Rubric(Record):
    """A user's own question for an LLM judge, and the value of each label that it may pick."""

    criteria: str
    choices: dict[str, float]
    sees: tuple[Literal["question", "reference", "contexts"], ...]
    """Besides the answer."""


@dataclass(frozen=True)
class Metric:
    """A value from 0 to 1 for each trial; higher is better."""

    name: str
    measure: Measure
    pass_mark: float | None = None
    uses_judge: Literal["always", "without ids", "never"] = "never"
    definition: str = ""
    """Whatever else shapes the value, such as the source of a user's function."""
    rubric: Rubric | None = None
    needs_an_llm: bool = False

    def fingerprint(self, judge_fingerprint: str) -> str:
        judge = None if self.uses_judge == "never" else judge_fingerprint
        return digest(self.name, self.definition, self.pass_mark, judge)


def check_metric_name(name: object, sort: str = "metric") -> None:
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or set(name) & set(",:="):
        raise ChiduError(f"A {sort}'s name is one line without a comma, a colon or an equals sign, not {name!r:.80}.")
