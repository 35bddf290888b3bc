"""A metric's score for a trial, and a person's label on it."""

from typing import Literal, Self

from chidu.models.base import Record

SURE_ENOUGH = 0.7


def is_doubtful(confidence: float | None) -> bool:
    return confidence is not None and confidence < SURE_ENOUGH


class Evidence(Record):
    """A claim or statement, whether the contexts back it, and where."""

    text: str
    verdict: str
    chunks: tuple[int, ...] = ()
    quote: str | None = None
    turn: int | None = None


class TurnScore(Record):
    """What a metric found in one turn of a conversation."""

    turn: int
    """From 1."""
    value: float
    passed: bool | None = None
    reason: str = ""
    confidence: float | None = None

    @property
    def is_unsure(self) -> bool:
        return is_doubtful(self.confidence)


class Score(Record):
    """One metric's result for one trial, never NaN.

    It is scored, skipped (the metric does not apply) or failed (it applies and could not be measured).
    """

    status: Literal["scored", "skipped", "failed"]
    value: float | None = None
    passed: bool | None = None
    reason: str = ""
    evidence: tuple[Evidence, ...] = ()
    kind: str | None = None
    """The sort of failure."""
    raw: str | None = None
    """The judge's reply, or the traceback, behind a failure."""
    confidence: float | None = None
    """The chance that the verdict is right, from a judge that can tell."""
    turns: tuple[TurnScore, ...] = ()
    """In a conversation, the turns to which the metric applied."""

    @property
    def is_unsure(self) -> bool:
        return is_doubtful(self.confidence)

    @classmethod
    def scored(
        cls, value: float, reason: str = "", evidence: tuple[Evidence, ...] = (), *, confidence: float | None = None
    ) -> Self:
        return cls(status="scored", value=value, reason=reason, evidence=evidence, confidence=confidence)

    @classmethod
    def skipped(cls, reason: str) -> Self:
        return cls(status="skipped", reason=reason)

    @classmethod
    def failed(cls, kind: str, reason: str, raw: str | None = None) -> Self:
        return cls(status="failed", kind=kind, reason=reason, raw=raw)


def given_score(value: float | bool | None, reason: str = "") -> Score:
    """Make a score from a value that a person or a user's code gave. A bool also passes or fails; a number does not."""
    return Score(status="scored", value=value, passed=value if isinstance(value, bool) else None, reason=reason)
