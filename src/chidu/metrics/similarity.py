"""Metrics from embeddings."""

import math
from collections.abc import Sequence

from chidu.errors import JudgeError
from chidu.i18n import Phrase
from chidu.judges.embeddings import Embedder
from chidu.metrics.base import (
    NO_QUESTION,
    TrialJudge,
    register,
    require,
    require_a_reference,
    require_an_attempt,
    scored,
    zero_for_silence,
)
from chidu.models.score import Score
from chidu.models.trial import Trial
from chidu.models.verdict import QuestionsRequest

_NEAREST = Phrase("The cosine with “{reference}” is {cosine:.3f}.", "与“{reference}”的余弦相似度为 {cosine:.3f}。")
_EVASIVE = Phrase("The answer is evasive.", "回答含糊回避。")
_WOULD_ANSWER = Phrase("It would answer: {questions}", "该回答对应的问题：{questions}")


@register("semantic_similarity", pass_mark=None, uses_embeddings=True)
async def semantic_similarity(trial: Trial, judge: TrialJudge, embedder: Embedder) -> Score:
    require_a_reference(trial)
    if silent := zero_for_silence(trial):
        return silent
    cosine, reference = max(
        zip(
            await _cosines(judge, embedder, trial.answer, trial.case.right_answers),
            trial.case.right_answers,
            strict=True,
        )
    )
    return scored(trial, _in_range(cosine), _NEAREST, reference=f"{reference:.200}", cosine=cosine)


@register("response_relevancy", pass_mark=None, uses_embeddings=True, needs="questions")
async def response_relevancy(trial: Trial, judge: TrialJudge, embedder: Embedder) -> Score:
    require_an_attempt(trial)
    require(trial.question, NO_QUESTION)
    if silent := zero_for_silence(trial):
        return silent
    found = await judge.questions(QuestionsRequest(answer=trial.answer))
    if found.evasive:
        return scored(trial, 0, _EVASIVE)
    cosines = await _cosines(judge, embedder, trial.question, found.questions)
    listed = " ".join(f"“{text}” ({cosine:.2f})" for text, cosine in zip(found.questions, cosines, strict=True))
    return scored(trial, _in_range(math.fsum(cosines) / len(cosines)), _WOULD_ANSWER, questions=listed)


async def _cosines(judge: TrialJudge, embedder: Embedder, text: str, others: Sequence[str]) -> list[float]:
    vectors = await judge.embed(embedder, [text, *others])
    if len(set(map(len, vectors))) > 1:
        raise JudgeError(
            "bad_reply", "The model's vectors differ in size from those cached under its name. Pass --fresh."
        )
    lengths = [math.hypot(*vector) for vector in vectors]
    return [
        math.fsum(a * b for a, b in zip(vectors[0], vector, strict=True)) / lengths[0] / length
        for vector, length in zip(vectors[1:], lengths[1:], strict=True)
    ]


def _in_range(cosine: float) -> float:
    """Rounded, so that a text is exactly as similar as 1 to itself."""
    return min(max(round(cosine, 12), 0.0), 1.0)
