"""Grading: whether an answer declines, is correct, and is on topic."""

from chidu.core.findings import Grading, GradingInquiry
from chidu.judges.keyless import reasons
from chidu.judges.keyless.correctness import Answer, Outcome
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.relevance import Relevance, relevance
from chidu.text import claims, declines, language_of
from chidu.text.words import fold


def grade(inquiry: GradingInquiry, infer: Infer | None) -> Grading:
    question, answer = inquiry.question, inquiry.answer
    references = [reference for reference in inquiry.references if reference.strip()]
    language = language_of(question, *references, answer)
    stated = claims(answer, question)
    declined = not stated and declines(answer)
    # A reference can itself look like a refusal or a courtesy ("Unknown", "Thank You").
    if twin := next((reference for reference in references if _plain(reference) == _plain(answer)), None):
        outcome = Outcome(True, reasons.MATCHES.fill(text=reasons.excerpt(twin)))
    elif not stated:
        outcome = Outcome(False, reasons.DECLINED if declined else reasons.EMPTY)
    elif references:
        outcome = Answer(question, answer, stated).against(references, infer)
    else:
        outcome = Outcome(False, reasons.NO_REFERENCE)
    if outcome.correct:
        topic = Relevance("full", reasons.ANSWERS)
    else:
        topic = relevance(question, stated, references, infer) if stated else Relevance("none", outcome.reason)
    return Grading(
        declined=declined,
        relevance=topic.level,
        relevance_reason=topic.reason.say(language),
        correct=outcome.correct if references else None,
        reason=(outcome.reason if references else reasons.NO_REFERENCE).say(language),
    )


def _plain(text: str) -> str:
    return "".join(fold(text).split()).rstrip(".。!")
