"""The judges that apply an alignment: one revises a keyless judge's verdicts, and one adds to an LLM's prompts."""

import asyncio
import math
from collections.abc import Callable

from chidu.i18n import Language, Phrase
from chidu.judges.aligned.examples import preamble
from chidu.judges.aligned.features import JUDGE, claim_log_odds, features_of
from chidu.judges.aligned.glossary import Glossary
from chidu.judges.aligned.record import KINDS, Alignment, Correction
from chidu.judges.base import Budget, Judge, JudgeWrapper
from chidu.judges.keyless import rules
from chidu.judges.keyless.calibration import Features, confidence
from chidu.judges.llm.judge import ChatJudge
from chidu.judges.llm.prompting import language_of_request
from chidu.models.base import digest
from chidu.models.run import JudgeIdentity, Spend
from chidu.models.verdict import (
    VERDICT_TYPES,
    Claim,
    Coverage,
    CoverageRequest,
    Grading,
    Grounding,
    GroundingRequest,
    JudgeRequest,
    Verdict,
)
from chidu.text.wording import wording

_BY_THE_LABELS = {
    True: Phrase("Going by the team's labels, answers like this pass.", "按团队的标注，这样的回答算通过。"),
    False: Phrase("Going by the team's labels, answers like this fail.", "按团队的标注，这样的回答不算通过。"),
}


class AlignedJudge(JudgeWrapper):
    """Its fingerprint goes by what it has learned, so it is one judge under its name and as a file."""

    def __init__(self, inner: Judge, alignment: Alignment, name: str) -> None:
        super().__init__(inner)
        self.alignment, self.name, self._glossary = alignment, name, Glossary(alignment.glossary)
        self._added = {kind: alignment.digest_for(kind) for kind in VERDICT_TYPES}
        self.fingerprint = digest(inner.fingerprint, [self._added[kind] for kind in KINDS.values()])

    @property
    def identity(self) -> JudgeIdentity:
        changes = {"name": self.name, "fingerprint": self.fingerprint, "learned_from": self.alignment.learned_from}
        return self.inner.identity.model_copy(update=changes)

    def cache_scope(self, kind: str) -> str:
        scope = self.inner.cache_scope(kind)
        return digest(scope, added) if (added := self._added.get(kind)) else scope


class AlignedLLM(AlignedJudge):
    inner: ChatJudge

    async def ask(self, request: JudgeRequest) -> Verdict:
        return await self.inner.ask(request, self._preamble(request))

    def estimate(self, request: JudgeRequest) -> Spend:
        return self.inner.estimate(request, self._preamble(request))

    def with_budget(self, budget: Budget) -> Judge:
        return AlignedLLM(self.inner.with_budget(budget), self.alignment, self.name)

    def _preamble(self, request: JudgeRequest) -> str:
        if request.kind not in VERDICT_TYPES:
            return ""
        used = self._glossary.entries_in(request)
        entries = sorted(used, key=lambda it: -len(used[it]))  # If not all fit, those used under two names matter.
        is_taught = request.kind in KINDS.values() and getattr(request, "references", True)
        examples = self.alignment.examples.get(request.kind, ()) if is_taught else ()
        return preamble(request.kind, entries, examples, language_of_request(request))


class AlignedKeyless(AlignedJudge):
    async def ask(self, request: JudgeRequest) -> Verdict:
        unified = self._glossary.unified(request)
        verdict = await self.inner.ask(unified)
        if correction := self.alignment.corrections.get(request.kind):
            verdict = await asyncio.to_thread(revised, correction, unified, verdict)
        return verdict if unified is request else self._as_written(request, verdict)

    def on_workers(self, send: Callable[[Judge], Judge]) -> Judge:
        return AlignedKeyless(self.inner.on_workers(send), self.alignment, self.name)

    def with_budget(self, budget: Budget) -> Judge:
        return AlignedKeyless(self.inner.with_budget(budget), self.alignment, self.name)

    def _as_written(self, request: JudgeRequest, verdict: Verdict) -> Verdict:
        """Give claims and quotes the names that the texts really use."""

        def words(text: str, quote: str | None, said: tuple[str, ...], chunks: tuple[str, ...]) -> dict[str, object]:
            find = self._glossary.as_written
            return {"text": find(text, said) or text, "quote": quote and find(quote, chunks)}

        if isinstance(request, GroundingRequest) and isinstance(verdict, Grounding):
            cited = (request.contexts[it.chunk - 1 : it.chunk] if it.chunk else () for it in verdict.claims)
            claims = (
                it.model_copy(update=words(it.text, it.quote, (request.answer,), chunks))
                for it, chunks in zip(verdict.claims, cited, strict=True)
            )
            return Grounding(claims=tuple(claims))
        if isinstance(request, CoverageRequest) and isinstance(verdict, Coverage):
            cited = (tuple(request.contexts[number - 1] for number in it.chunks) for it in verdict.statements)
            statements = (
                it.model_copy(update=words(it.text, it.quote, request.references, chunks))
                for it, chunks in zip(verdict.statements, cited, strict=True)
            )
            return Coverage(statements=tuple(statements))
        return verdict


def aligned(base: Judge, alignment: Alignment, name: str) -> AlignedJudge:
    return (AlignedLLM if isinstance(base, ChatJudge) else AlignedKeyless)(base, alignment, name)


def log_odds(correction: Correction, features: Features) -> float:
    if (features[JUDGE] > 0) not in correction.revises:
        return features[JUDGE]
    return correction.bias + math.fsum(weight * features.get(name, 0) for name, weight in correction.weights.items())


def revised(correction: Correction, request: JudgeRequest, verdict: Verdict) -> Verdict:
    if (features := features_of(request, verdict)) is None:
        return verdict
    odds, language = log_odds(correction, features), language_of_request(request)
    passed, sure = odds > 0, confidence(odds)
    if isinstance(verdict, Grounding):
        assert isinstance(request, GroundingRequest)
        return Grounding(claims=_claims(request, verdict.claims, passed, sure, language))
    assert isinstance(verdict, Grading)
    changes: dict[str, object] = {"correct": passed, "confidence": sure}
    if passed != verdict.correct:
        changes["reason"] = _BY_THE_LABELS[passed].say(language)
    return verdict.model_copy(update=changes)


def _claims(
    request: GroundingRequest, claims: tuple[Claim, ...], passed: bool, sure: float, language: Language
) -> tuple[Claim, ...]:
    """Labels are about whole answers. So change the fewest claims, and let the weakest carry the new confidence."""
    evidence = wording("\n".join(request.contexts))
    weakest = min(claims, key=lambda it: (claim_log_odds(it), rules.share(wording(it.text).terms, evidence)))

    def revise(claim: Claim) -> Claim:
        holds, own = claim.verdict == "supported", claim.confidence or sure
        if holds != passed and (passed or claim is weakest):
            verdict, reason = "supported" if passed else "unsupported", _BY_THE_LABELS[passed].say(language)
            return Claim(text=claim.text, verdict=verdict, reason=reason, confidence=sure)  # type: ignore[arg-type]
        own = sure if claim is weakest else max(own, sure) if passed else own if holds else min(own, sure)
        return claim.model_copy(update={"confidence": own})

    return tuple(map(revise, claims))
