"""Findings that need no judge: an empty retrieval supports nothing."""

from chidu.core.findings import Claim, Coverage, CoverageInquiry, Grounding, GroundingInquiry, Statement
from chidu.core.language import Phrase
from chidu.core.record import Record
from chidu.text import claims, language_of

_NOTHING_RETRIEVED = Phrase("Nothing was retrieved.", "没有检索到任何内容。")


def obvious_finding(inquiry: Record) -> Grounding | Coverage | None:
    if not isinstance(inquiry, GroundingInquiry | CoverageInquiry) or any(map(str.strip, inquiry.contexts)):
        return None
    if isinstance(inquiry, CoverageInquiry):
        return Coverage(statements=(Statement(text=inquiry.references[0]),))
    reason = _NOTHING_RETRIEVED.say(language_of(inquiry.question, inquiry.answer))
    made = claims(inquiry.answer)
    return Grounding(claims=tuple(Claim(text=text, verdict="unsupported", reason=reason) for text in made))
