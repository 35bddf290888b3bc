"""The local judge settles what it is sure of, and an LLM takes the rest."""

from collections.abc import Callable

from chidu.judges.base import Budget, Judge, JudgeWrapper
from chidu.models.base import digest
from chidu.models.run import JudgeIdentity
from chidu.models.verdict import GradingRequest, GroundingRequest, JudgeRequest, Verdict

THEN = ", then "
"""Stands before the LLM's name in a cascade's."""
_TRIED_LOCALLY = (GradingRequest.kind, GroundingRequest.kind)
"""Only these have confidences that were calibrated against people."""


def settles(confidence: float | None, error_rate: float) -> bool:
    return confidence is not None and round(1 - confidence, 6) <= error_rate


class CascadeJudge(JudgeWrapper):
    """Keeps each of `first`'s verdicts whose chance of being wrong is at most `error_rate`, and passes on the rest."""

    def __init__(self, first: Judge, second: Judge, error_rate: float) -> None:
        super().__init__(second)
        self.first, self.error_rate = first, error_rate
        self.name = f"{first.name} (cascade {error_rate:g}){THEN}{second.name}"
        self.fingerprint = self._with_the_first(second.fingerprint)
        self.is_remote = first.is_remote and second.is_remote

    @property
    def identity(self) -> JudgeIdentity:
        changes = {"name": self.name, "fingerprint": self.fingerprint, "cascade": self.error_rate}
        return self.inner.identity.model_copy(update=changes)

    def cache_scope(self, kind: str) -> str:
        scope = self.inner.cache_scope(kind)
        return self._with_the_first(scope) if kind in _TRIED_LOCALLY else scope

    async def open(self) -> None:
        await self.inner.open()
        await self.first.open()

    async def close(self) -> None:
        await self.first.close()
        await self.inner.close()

    async def ask(self, request: JudgeRequest) -> Verdict:
        # A grading without a reference has no confidence.
        if request.kind in _TRIED_LOCALLY and getattr(request, "references", True):
            verdict = await self.first.ask(request)
            if settles(getattr(verdict, "confidence", None), self.error_rate):
                return verdict
        return await self.inner.ask(request)

    def with_budget(self, budget: Budget) -> Judge:
        return CascadeJudge(self.first, self.inner.with_budget(budget), self.error_rate)

    def on_workers(self, send: Callable[[Judge], Judge]) -> Judge:
        return CascadeJudge(self.first.on_workers(send), self.inner, self.error_rate)

    def _with_the_first(self, identity: str) -> str:
        return digest(identity, self.first.fingerprint, self.error_rate)
