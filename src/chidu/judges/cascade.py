"""The local judge settles what it is sure of, and an LLM takes the rest."""

from functools import cached_property

from chidu.core.findings import Grading, GradingInquiry, Grounding, GroundingInquiry, Judge
from chidu.core.record import digest
from chidu.judges.llm.judge import PromptedJudge
from chidu.judges.llm.settings import LLMJudge

THEN = ", then "
"""Stands before the LLM's name in a cascade's."""
_TRIED_LOCALLY = (GradingInquiry.kind, GroundingInquiry.kind)
"""Only these have confidences that were calibrated against people."""


def settles(confidence: float | None, error_rate: float) -> bool:
    return confidence is not None and round(1 - confidence, 6) <= error_rate


class CascadeJudge(PromptedJudge):
    def __init__(self, settings: LLMJudge, first: Judge, error_rate: float) -> None:
        super().__init__(settings)
        self.first, self.error_rate = first, error_rate
        self.name = f"{first.name} (cascade {error_rate:g}){THEN}{self.name}"

    @cached_property
    def fingerprint(self) -> str:
        return self._with_the_first(super().fingerprint)

    def cache_scope(self, kind: str) -> str:
        scope = super().cache_scope(kind)
        return self._with_the_first(scope) if kind in _TRIED_LOCALLY else scope

    async def open(self) -> None:
        await super().open()
        await self.first.open()

    async def close(self) -> None:
        await self.first.close()
        await super().close()

    async def grading(self, inquiry: GradingInquiry) -> Grading:
        if inquiry.references and settles((found := await self.first.grading(inquiry)).confidence, self.error_rate):
            return found
        return await super().grading(inquiry)

    async def grounding(self, inquiry: GroundingInquiry) -> Grounding:
        found = await self.first.grounding(inquiry)
        return found if settles(found.confidence, self.error_rate) else await super().grounding(inquiry)

    def _with_the_first(self, identity: str) -> str:
        return digest(identity, self.first.fingerprint, self.error_rate)
