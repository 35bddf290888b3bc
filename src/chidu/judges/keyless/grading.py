"""Grading: whether an answer declines, is correct, and is on topic."""

from chidu.core.findings import Grading, GradingInquiry
from chidu.core.language import Phrase
from chidu.judges.keyless import reasons
from chidu.judges.keyless.correctness import judge_correctness
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.relevance import Relevance, relevance
from chidu.judges.keyless.weighing import confidence
from chidu.text import claims, declines, language_of, tokens
from chidu.text.questions import stance
from chidu.text.words import fold

_PLAINLY = 3.0
"""The log odds of a verdict that needs no weighing. A reference can be wrong, so it is not certain."""


def grade(inquiry: GradingInquiry, infer: Infer | None) -> Grading:
    question, answer = inquiry.question, inquiry.answer
    references = [reference for reference in inquiry.references if reference.strip()]
    language, stated = language_of(question, *references, answer), _stated(inquiry)
    log_odds, reason = settled_at_once(inquiry) or judge_correctness(question, answer, references, infer)
    if log_odds > 0:
        topic = Relevance("full", reasons.ANSWERS)
    elif not stated and _is_courtesy(question) and tokens(answer) and not declines(answer):
        topic = Relevance("full", reasons.NO_QUESTION)
    else:
        topic = relevance(question, stated, references, infer) if stated else Relevance("none", reason)
    return Grading(
        declined=not stated and declines(answer),
        relevance=topic.level,
        relevance_reason=topic.reason.say(language),
        correct=log_odds > 0 if references else None,
        reason=(reason if references else reasons.NO_REFERENCE).say(language),
        confidence=confidence(log_odds) if references else None,
    )


def settled_at_once(inquiry: GradingInquiry) -> tuple[float, Phrase] | None:
    references = [reference for reference in inquiry.references if reference.strip()]
    # A reference can itself look like a refusal or a courtesy ("Unknown", "Thank You").
    if twin := next((reference for reference in references if _plain(reference) == _plain(inquiry.answer)), None):
        return _PLAINLY, reasons.MATCHES.fill(text=reasons.excerpt(twin))
    if not _stated(inquiry):
        return -_PLAINLY, reasons.DECLINED if declines(inquiry.answer) else reasons.EMPTY
    return None if references else (-_PLAINLY, reasons.NO_REFERENCE)


def _stated(inquiry: GradingInquiry) -> list[str]:
    is_a_tick_or_cross = not tokens(inquiry.answer) and stance(inquiry.answer)[0] is not None
    return [inquiry.answer] if is_a_tick_or_cross else claims(inquiry.answer, inquiry.question)


def _is_courtesy(message: str) -> bool:
    return bool(tokens(message)) and not (claims(message) or declines(message) or "?" in fold(message))


def _plain(text: str) -> str:
    return "".join(fold(text).split()).rstrip(".。!")
