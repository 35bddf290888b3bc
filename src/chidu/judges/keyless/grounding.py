"""Grounding: each claim of the answer against all the contexts."""

from chidu.core.findings import Claim, Grounding, GroundingInquiry
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.evidence import Library
from chidu.judges.keyless.statements import Sources, Support
from chidu.judges.keyless.support import check, log_odds_of
from chidu.judges.keyless.weighing import confidence
from chidu.text import language_of
from chidu.text.answers import claims_by_sentence
from chidu.text.reading import read
from chidu.text.words import size


def ground(inquiry: GroundingInquiry, infer: Infer | None) -> Grounding:
    language = language_of(inquiry.question, inquiry.answer, *inquiry.contexts)

    def as_claim(text: str, found: Support) -> Claim:
        chunk, quote = (found.passage.chunk, found.passage.text) if found.passage else (None, None)
        sure, reason = confidence(log_odds_of(found, infer is not None)), found.reason.say(language)
        return Claim(text=text, verdict=found.verdict, reason=reason, chunk=chunk, quote=quote, confidence=sure)

    return Grounding(claims=tuple(as_claim(text, found) for text, found in checked_claims(inquiry, infer)))


def checked_claims(inquiry: GroundingInquiry, infer: Infer | None) -> list[tuple[str, Support]]:
    if not (groups := claims_by_sentence(inquiry.answer, inquiry.question)):
        return []
    sources = Sources(Library(enumerate(inquiry.contexts, 1)), read(inquiry.question), infer)
    claims = [(text, tuple(group)) for group in groups for text in group]
    length = sum(size(text) for text, _ in claims)
    found = {(text, sentence): check(text, sources, sentence, length) for text, sentence in dict.fromkeys(claims)}
    return [(claim[0], found[claim]) for claim in claims]
