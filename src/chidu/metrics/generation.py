"""Metrics of the answer."""

import functools

from chidu.i18n import Phrase
from chidu.metrics.base import (
    APP_FAILED,
    NO_CONTEXTS,
    NO_QUESTION,
    NO_REFERENCE,
    UNANSWERABLE,
    TrialJudge,
    register,
    require,
    require_an_answer,
    require_an_attempt,
    say,
    scored,
    texts_of,
    zero_for_silence,
)
from chidu.metrics.turns import each_turn, over_turns
from chidu.models.case import Case
from chidu.models.dialogue import Turn, results_in
from chidu.models.score import Evidence, Score
from chidu.models.trial import Trial
from chidu.models.verdict import Claim, Grading, GradingRequest, GroundingRequest
from chidu.text.answers import parts

_ANSWERABLE = Phrase("The case is answerable.", "该用例可以回答。")
_ANSWERED = Phrase("The app answered.", "应用作了回答。")
_DECLINED = Phrase("The app declined to answer.", "应用拒绝回答。")
_RIGHTLY_DECLINED = Phrase("The question is unanswerable, and the app declined.", "该问题无法回答，应用拒答正确。")
_WRONGLY_ANSWERED = Phrase("The question is unanswerable, but the app answered.", "该问题无法回答，应用却作了回答。")
_CORRECT_SO_RELEVANT = Phrase("A correct answer addresses the question.", "回答正确，因而切题。")
_ONLY_ASKS = Phrase("The reply only asks back or is polite.", "回复只是反问或客套。")
_NO_CLAIMS = Phrase("The answer makes no claim.", "回答中没有事实陈述。")
_ALL_SUPPORTED = Phrase("The contexts support every claim ({count}).", "全部 {count} 条陈述都有上下文依据。")
_FLAWS = {
    "unsupported": Phrase("Unsupported: “{text}” {reason}", "无依据：“{text}” {reason}"),
    "contradicted": Phrase("Contradicted: “{text}” {reason}", "与上下文矛盾：“{text}” {reason}"),
}
_RELEVANCE = {"full": 1.0, "partial": 0.5, "none": 0.0}


def _has_only_assertions(case: Case) -> bool:
    """Such a case says for itself what is wanted, which may be a refusal or a greeting."""
    return bool(case.assertions) and not case.references


def _has_a_reference(case: Case) -> bool:
    return any(it.references for it in case.all_checks)


def _require_a_reply(turn: Turn, whole: Trial) -> None:
    """In a conversation, asking for details or returning a thank-you is neither an answer nor a refusal."""
    trial = turn.trial
    require(trial is whole or trial.references or not trial.answer.strip() or parts(trial.answer), _ONLY_ASKS)


@register(
    "correctness",
    label=Phrase("Correctness", "正确性"),
    needs="grading",
    order=1,
    default_if=lambda has: has.answer and (_has_a_reference(has.case) or not has.case.answerable),
)
@each_turn
async def correctness(trial: Trial, judge: TrialJudge) -> Score:
    require_an_attempt(trial)
    require(trial.references or not trial.case.answerable, NO_REFERENCE)
    if silent := zero_for_silence(trial):
        return silent
    grading = await _grade(trial, judge)
    if not trial.case.answerable:
        return scored(trial, 1, _RIGHTLY_DECLINED) if grading.declined else scored(trial, 0, _WRONGLY_ANSWERED)
    if grading.declined:
        return Score.scored(0, say(trial, _DECLINED), confidence=grading.confidence)
    return Score.scored(1 if grading.correct else 0, grading.reason, confidence=grading.confidence)


@register(
    "answer_rate",
    label=Phrase("Answer rate", "作答率"),
    needs="grading",
    order=4,
    version=2,
    default_if=lambda has: has.answer and has.case.question,
    default_unless=_has_only_assertions,
)
async def answer_rate(trial: Trial, judge: TrialJudge) -> Score:
    return await over_turns(trial, judge, functools.partial(_answer_rate, trial))


async def _answer_rate(whole: Trial, turn: Turn, judge: TrialJudge) -> Score:
    require_an_attempt(trial := turn.trial)
    _require_a_reply(turn, whole)
    require(trial.question, NO_QUESTION)
    require(trial.case.answerable, UNANSWERABLE)
    if silent := zero_for_silence(trial):
        return silent
    grading = await _grade(trial, judge)
    return scored(trial, 0, _DECLINED) if grading.declined else scored(trial, 1, _ANSWERED)


@register("right_abstention", needs="grading")
@each_turn
async def right_abstention(trial: Trial, judge: TrialJudge) -> Score:
    require(not trial.case.answerable, _ANSWERABLE)
    return await correctness(trial, judge)


@register("no_wrong_abstention", needs="grading", version=2)
async def no_wrong_abstention(trial: Trial, judge: TrialJudge) -> Score:
    """Score whether the app answered rather than declined. Unlike `answer_rate`, it skips crashes."""
    require(trial.error is None, APP_FAILED)
    return await answer_rate(trial, judge)


@register(
    "answer_relevancy",
    label=Phrase("Answer relevancy", "回答相关性"),
    needs="grading",
    order=3,
    version=2,
    default_if=lambda has: has.answer and has.case.question,
    default_unless=_has_only_assertions,
)
async def answer_relevancy(trial: Trial, judge: TrialJudge) -> Score:
    return await over_turns(trial, judge, functools.partial(_answer_relevancy, trial))


async def _answer_relevancy(whole: Trial, turn: Turn, judge: TrialJudge) -> Score:
    require_an_answer(trial := turn.trial)
    _require_a_reply(turn, whole)
    require(trial.question, NO_QUESTION)
    grading = await _grade(trial, judge)
    require(not grading.declined, _DECLINED)
    if grading.correct and grading.relevance != "full":
        return scored(trial, 1, _CORRECT_SO_RELEVANT)
    return Score.scored(_RELEVANCE[grading.relevance], grading.relevance_reason)


def _records_evidence(case: Case) -> bool:
    return bool(case.reference_contexts or case.earlier_contexts or results_in((*case.history, *case.transcript)))


@register(
    "faithfulness",
    label=Phrase("Faithfulness", "忠实度"),
    needs="grounding",
    order=2,
    version=2,
    runs_last=True,
    default_if=lambda has: has.answer and (has.context_text or _records_evidence(has.case)),
)
async def faithfulness(trial: Trial, judge: TrialJudge) -> Score:
    return await over_turns(trial, judge, _faithfulness)


async def _faithfulness(turn: Turn, judge: TrialJudge) -> Score:
    require_an_answer(trial := turn.trial)
    texts_of(trial.evidence)  # Skips a turn whose chunks are only ids.
    require(turn.evidence is not None, NO_CONTEXTS)
    contexts = tuple(it.text for it in turn.evidence or ())
    if not any(map(str.strip, contexts)):
        # No judge reads the answer for this request, so heed one that has already seen a refusal in it.
        require(not (judge.known_grading and judge.known_grading.declined), _NO_CLAIMS)
    history = tuple(
        it for it in trial.history if it.role != "tool" and not (it.role == "system" and it.content in contexts)
    )
    request = GroundingRequest(contexts=contexts, question=trial.question, history=history, answer=turn.spoken)
    grounding = await judge.grounding(request)
    require(claims := grounding.claims, _NO_CLAIMS)
    flaws = [
        say(trial, _FLAWS[claim.verdict], text=claim.text, reason=claim.reason).strip()
        for claim in claims
        if claim.verdict != "supported"
    ]
    reason = "\n".join(flaws) or say(trial, _ALL_SUPPORTED, count=len(claims))
    value, evidence = (len(claims) - len(flaws)) / len(claims), tuple(map(_as_evidence, claims))
    return Score.scored(value, reason, evidence, confidence=grounding.confidence)


async def _grade(trial: Trial, judge: TrialJudge) -> Grading:
    # An unanswerable case's reference, if it has one, is a model refusal and not something to match.
    references = trial.references if trial.case.answerable else ()
    return await judge.grading(
        GradingRequest(
            question=trial.question,
            history=trial.history,
            answer=trial.answer,
            references=references,
            needs_all=bool(references) and trial.case.needs_all_references,
        )
    )


def _as_evidence(claim: Claim) -> Evidence:
    chunks = (claim.chunk,) if claim.chunk else ()
    return Evidence(text=claim.text, verdict=claim.verdict, chunks=chunks, quote=claim.quote)
