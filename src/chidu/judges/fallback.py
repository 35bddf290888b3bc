"""Take a bot's fixed fallback sentence for a refusal, whichever judge is used."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.judges.base import Budget, Judge, JudgeWrapper
from chidu.models.base import digest
from chidu.models.run import JudgeIdentity
from chidu.models.verdict import (
    Grading,
    GradingRequest,
    Grounding,
    GroundingRequest,
    JudgeRequest,
    Questions,
    QuestionsRequest,
    Verdict,
)
from chidu.text.answers import claims
from chidu.text.words import language_of

_IS_THE_FALLBACK = Phrase("The answer is the app's fallback sentence.", "回答是应用的兜底话术。")
_TAG = re.compile(r"</?\w+[^<>]{0,200}>")
_NO_WORDS = Phrase(
    "--fallback takes the sentence that your app says when it has no answer, not {text!r}.",
    "--fallback 需要应用答不上来时所说的那句话，而不是 {text!r}。",
)


def with_fallbacks(judge: Judge, given: str | Sequence[str] | None) -> Judge:
    """An empty text declares none, so that a flag can override chidu.toml."""
    sentences = list(filter(None, [given] if isinstance(given, str) else given or ()))
    for text in sentences:
        if not isinstance(text, str) or not any(map(str.isalnum, text)):
            raise ChiduError(_NO_WORDS.fill(text=text))
    return FallbackJudge(judge, tuple(sorted({it.strip() for it in sentences}))) if sentences else judge


class FallbackJudge(JudgeWrapper):
    """Adds the sentences to a judge's identity. `CachedJudge` applies them, so that they void no cached verdict."""

    def __init__(self, inner: Judge, sentences: tuple[str, ...]) -> None:
        super().__init__(inner)
        self._sentences, self.fingerprint = sentences, digest(inner.fingerprint, sentences)

    @property
    def identity(self) -> JudgeIdentity:
        return self.inner.identity.model_copy(update={"fingerprint": self.fingerprint, "fallbacks": self._sentences})

    def with_budget(self, budget: Budget) -> Judge:
        return FallbackJudge(self.inner.with_budget(budget), self._sentences)

    def on_workers(self, send: Callable[[Judge], Judge]) -> Judge:
        return FallbackJudge(self.inner.on_workers(send), self._sentences)


def without_fallbacks(request: JudgeRequest, sentences: tuple[str, ...]) -> JudgeRequest | Verdict:
    """Return the verdict on an answer that says nothing but a fallback. Any other is asked about without it."""
    if not sentences or not isinstance(request, GradingRequest | GroundingRequest | QuestionsRequest):
        return request
    pattern = _pattern(sentences)
    rest, count = pattern.subn("", request.answer)
    if not count:
        return request
    if claims(_TAG.sub("", rest)):
        return request.model_copy(update={"answer": rest.strip()})
    if isinstance(request, GroundingRequest):
        return Grounding(claims=())
    if isinstance(request, QuestionsRequest):
        return Questions(questions=(), evasive=True)
    reason = _IS_THE_FALLBACK.say(language_of(request.question, request.answer))
    is_expected = any(pattern.fullmatch(it.strip()) for it in request.references)
    return Grading(declined=not is_expected, correct=is_expected if request.references else None, reason=reason)


@lru_cache(maxsize=16)
def _pattern(sentences: tuple[str, ...]) -> re.Pattern[str]:
    """Match any of the sentences, whatever its case, spacing and punctuation, but not inside another phrase."""
    spelt = (r"[\W_]{0,9}".join(filter(str.isalnum, it)) for it in sorted(sentences, key=len, reverse=True))
    return re.compile(rf"(?<!\w)(?<![a-z] )(?:{'|'.join(spelt)})(?!\w| (?-i:[a-z]))[.。!！?？~～…*_\"”]*", re.I)
