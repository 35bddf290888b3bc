"""A metric, and the seam through which it reaches the judge."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from chidu.core.findings import (
    Coverage,
    CoverageInquiry,
    Grading,
    GradingInquiry,
    Grounding,
    GroundingInquiry,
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

    async def rubric(self, name: str, inquiry: RubricInquiry) -> Ruling: ...

    @property
    def grading_at_hand(self) -> Grading | None:
        """What another metric's inquiry has already found."""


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
    measure: Callable[[Trial, Ask], Awaitable[Score]]
    pass_mark: float | None = None
    uses_judge: Literal["always", "without ids", "never"] = "never"
    definition: str = ""
    """Whatever else shapes the value, such as the source of a user's function."""
    rubric: Rubric | None = None

    def fingerprint(self, judge_fingerprint: str) -> str:
        judge = None if self.uses_judge == "never" else judge_fingerprint
        return digest(self.name, self.definition, self.pass_mark, judge)
