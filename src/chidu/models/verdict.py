"""The requests that a judge answers, and the verdict that it gives for each. Chunks are numbered from 1."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field

from chidu.models.base import Record
from chidu.models.case import Message


class JudgeRequest(Record):
    """Something that a metric asks a judge about one answer."""

    kind: ClassVar[str]
    """Also the name of the judge's method that answers it."""
    question: str
    history: tuple[Message, ...] = ()


class Verdict(Record):
    """A judge's reply to a request."""


class GroundingRequest(JudgeRequest):
    """Is the answer backed by the contexts? The reference is withheld."""

    kind = "grounding"
    contexts: tuple[str, ...]
    answer: str


class CoverageRequest(JudgeRequest):
    """Do the contexts hold a reference? The answer is withheld, so a new answer changes nothing here."""

    kind = "coverage"
    contexts: tuple[str, ...]
    references: tuple[str, ...]


class GradingRequest(JudgeRequest):
    """Does the answer decline, stay on topic, and mean what a reference means?"""

    kind = "grading"
    answer: str
    references: tuple[str, ...]
    needs_all: bool = False
    """The references are parts of one answer. A user's own `grading` method is asked about each alone."""


class RubricRequest(JudgeRequest):
    """Which of a user's labels fits the answer? Only an LLM can say."""

    kind = "rubric"
    criteria: str
    choices: tuple[str, ...]
    contexts: tuple[str, ...] = ()
    answer: str
    references: tuple[str, ...] = ()


class PreferenceRequest(JudgeRequest):
    """Which of two answers is better: `first`, `second` or `tie`? Only an LLM can say."""

    kind = "preference"
    first: str
    second: str
    references: tuple[str, ...] = ()


class QuestionsRequest(JudgeRequest):
    """Which questions would this answer? The real one is withheld. Only an LLM can say."""

    kind = "questions"
    question: str = ""
    answer: str


class SimulationRequest(JudgeRequest):
    """What does the user say next? The question is their goal. They see no reference, expected call or tool result."""

    kind = "simulation"
    persona: str = ""
    facts: tuple[str, ...] = ()
    repeat: int = 0
    """So that the repeats of a case are not all the same conversation."""


def confidence_in_all(verdicts: Sequence[tuple[bool, float | None]]) -> float | None:
    """That of the surest failure or, if all hold, of the least sure. The keyless judges are calibrated this way."""
    known = [(holds, confidence) for holds, confidence in verdicts if confidence is not None]
    if not known or len(known) < len(verdicts):
        return None
    return max((it for holds, it in known if not holds), default=min(it for _, it in known))


class Claim(Record):
    """One assertion in an answer."""

    text: str
    verdict: Literal["supported", "contradicted", "unsupported"]
    reason: str = ""
    chunk: int | None = None
    quote: str | None = None
    """Words that really stand in that chunk."""
    confidence: float | None = None
    """The chance that the verdict is right, from a judge that can tell."""


class Grounding(Verdict):
    """The claims in an answer, and whether the chunks support each."""

    claims: tuple[Claim, ...]
    """Empty for a refusal or a greeting."""

    @property
    def confidence(self) -> float | None:
        """The chance that the answer is rightly found wholly supported, or rightly not."""
        return confidence_in_all([(claim.verdict == "supported", claim.confidence) for claim in self.claims])


class Statement(Record):
    """One fact in a reference."""

    text: str
    chunks: tuple[int, ...] = ()
    """Every chunk that supports the statement."""
    quote: str | None = None
    """Words that really stand in one of those chunks."""
    confidence: float | None = None


class Coverage(Verdict):
    """The statements in a reference, and which chunks hold each."""

    statements: tuple[Statement, ...] = Field(min_length=1)
    """Those of the best covered reference; at least one."""

    @property
    def confidence(self) -> float | None:
        return confidence_in_all([(bool(it.chunks), it.confidence) for it in self.statements])

    def useful(self, chunks: int) -> list[bool]:
        """Rank by rank, whether the chunk supports a statement."""
        supporting = {number for statement in self.statements for number in statement.chunks}
        return [number in supporting for number in range(1, chunks + 1)]


class Grading(Verdict):
    """Whether an answer is correct, on topic, or a refusal."""

    declined: bool = False
    relevance: Literal["full", "partial", "none"] = "full"
    relevance_reason: str = ""
    correct: bool | None
    """None when there is no reference."""
    reason: str = ""
    confidence: float | None = None
    """The chance that `correct` is right."""

    @classmethod
    def of_parts(cls, parts: Sequence["Grading"]) -> "Grading":
        """Combine an answer's gradings against each part of the right answer."""
        wrong = [it for it in parts if not it.correct]
        best = min(parts, key=lambda it: ("full", "partial", "none").index(it.relevance))
        return cls(
            declined=all(it.declined for it in parts),
            relevance=best.relevance,
            relevance_reason=best.relevance_reason,
            correct=not wrong,
            reason=" ".join(dict.fromkeys(it.reason for it in wrong or parts)),
            confidence=confidence_in_all([(bool(it.correct), it.confidence) for it in parts]),
        )


class Choice(Verdict):
    """The label that the judge picked, for a rubric or a preference."""

    choice: str
    reason: str = ""


class Questions(Verdict):
    questions: tuple[str, ...]
    evasive: bool


class UserMove(Verdict):
    """A simulated user's next message, or why there is none."""

    move: Literal["speak", "goal_met", "gave_up"]
    message: str = ""


VERDICT_TYPES: dict[str, type[Verdict]] = {
    "grounding": Grounding,
    "coverage": Coverage,
    "grading": Grading,
    "rubric": Choice,
    "preference": Choice,
    "questions": Questions,
}
"""By the request's kind."""
REPLY_TYPES = VERDICT_TYPES | {SimulationRequest.kind: UserMove}
"""All that the cache holds of a judge's client. A simulated user's move judges nothing, so it is no part of a judge."""


class Rubric(Record):
    """A user's own question for an LLM judge, and the value of each label that it may pick."""

    criteria: str
    choices: dict[str, float]
    sees: tuple[Literal["question", "reference", "contexts"], ...]
    """Besides the answer."""
