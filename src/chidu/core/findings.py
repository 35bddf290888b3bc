"""The inquiries, what a judge finds for each, and the judge's protocol. Chunks are numbered from 1."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Protocol

from chidu.core.case import Message
from chidu.core.record import Record


class Inquiry(Record):
    kind: ClassVar[str]
    """Also the name of the judge's method that answers it."""

    question: str
    history: tuple[Message, ...] = ()


class GroundingInquiry(Inquiry):
    """Is the answer backed by the contexts? The reference is withheld."""

    kind = "grounding"
    contexts: tuple[str, ...]
    answer: str


class CoverageInquiry(Inquiry):
    """Do the contexts hold a reference? The answer is withheld, so a new answer changes nothing here."""

    kind = "coverage"
    contexts: tuple[str, ...]
    references: tuple[str, ...]


class GradingInquiry(Inquiry):
    """Does the answer decline, stay on topic, and mean what a reference means?"""

    kind = "grading"
    answer: str
    references: tuple[str, ...]


class RubricInquiry(Inquiry):
    """Which of a user's labels fits the answer? Only an LLM can say."""

    kind = "rubric"
    criteria: str
    choices: tuple[str, ...]
    contexts: tuple[str, ...] = ()
    answer: str
    references: tuple[str, ...] = ()


class PreferenceInquiry(Inquiry):
    """Which of two answers is better: `first`, `second` or `tie`? Only an LLM can say."""

    kind = "preference"
    first: str
    second: str
    references: tuple[str, ...] = ()


class QuestionsInquiry(Inquiry):
    """Which questions would this answer? The real one is withheld. Only an LLM can say."""

    kind = "questions"
    question: str = ""
    answer: str


def _confidence_in_all(verdicts: Sequence[tuple[bool, float | None]]) -> float | None:
    """That of the surest failure or, if all hold, of the least sure. The keyless judges are calibrated this way."""
    known = [(holds, confidence) for holds, confidence in verdicts if confidence is not None]
    if not known or len(known) < len(verdicts):
        return None
    return max((it for holds, it in known if not holds), default=min(it for _, it in known))


class Claim(Record):
    text: str
    verdict: Literal["supported", "contradicted", "unsupported"]
    reason: str = ""
    chunk: int | None = None
    quote: str | None = None
    """Words that really stand in that chunk."""
    confidence: float | None = None
    """The chance that the verdict is right, from a judge that can tell."""


class Grounding(Record):
    claims: tuple[Claim, ...]
    """Empty for a refusal or a greeting."""

    @property
    def confidence(self) -> float | None:
        """The chance that the answer is rightly found wholly supported, or rightly not."""
        return _confidence_in_all([(claim.verdict == "supported", claim.confidence) for claim in self.claims])


class Statement(Record):
    text: str
    chunks: tuple[int, ...] = ()
    """Every chunk that supports the statement."""
    quote: str | None = None
    """Words that really stand in one of those chunks."""
    confidence: float | None = None


class Coverage(Record):
    statements: tuple[Statement, ...]
    """Those of the best covered reference; at least one."""

    @property
    def confidence(self) -> float | None:
        return _confidence_in_all([(bool(it.chunks), it.confidence) for it in self.statements])

    def useful(self, chunks: int) -> list[bool]:
        """Rank by rank, whether the chunk supports a statement."""
        supporting = {number for statement in self.statements for number in statement.chunks}
        return [number in supporting for number in range(1, chunks + 1)]


class Grading(Record):
    declined: bool
    relevance: Literal["full", "partial", "none"]
    relevance_reason: str
    correct: bool | None
    """None when there is no reference."""
    reason: str
    confidence: float | None = None
    """The chance that `correct` is right."""


class Ruling(Record):
    choice: str
    reason: str


class Questions(Record):
    questions: tuple[str, ...]
    evasive: bool


FINDINGS: dict[str, type[Record]] = {
    "grounding": Grounding,
    "coverage": Coverage,
    "grading": Grading,
    "rubric": Ruling,
    "preference": Ruling,
    "questions": Questions,
}
"""By the inquiry's kind."""


class Judge(Protocol):
    """Answers inquiries with reasons in the case's language, or raises `JudgeError`. Calls may overlap."""

    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str:
        """Covers everything that shapes a finding. Known before `open`."""

    async def open(self) -> None:
        """Get ready before the app is called, or raise `JudgeUnavailableError`."""

    async def close(self) -> None: ...

    async def grounding(self, inquiry: GroundingInquiry) -> Grounding: ...

    async def coverage(self, inquiry: CoverageInquiry) -> Coverage: ...

    async def grading(self, inquiry: GradingInquiry) -> Grading: ...
