"""Grounding: each claim of the answer against all the contexts."""

from functools import cache

from chidu.core.findings import Claim, Grounding, GroundingInquiry
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.evidence import Library
from chidu.judges.keyless.statements import Sources
from chidu.judges.keyless.support import check
from chidu.text import language_of
from chidu.text.answers import claims_by_sentence
from chidu.text.reading import read


def ground(inquiry: GroundingInquiry, infer: Infer | None) -> Grounding:
    groups = claims_by_sentence(inquiry.answer, inquiry.question)
    if not groups:
        return Grounding(claims=())
    language = language_of(inquiry.question, inquiry.answer, *inquiry.contexts)
    sources = Sources(Library(enumerate(inquiry.contexts, 1)), read(inquiry.question), infer)
    alone = sum(map(len, groups)) == 1

    @cache
    def judged(text: str, subject: str) -> Claim:
        found = check(text, sources, subject, alone=alone)
        chunk, quote = (found.passage.chunk, found.passage.text) if found.passage else (None, None)
        return Claim(text=text, verdict=found.verdict, reason=found.reason.say(language), chunk=chunk, quote=quote)

    return Grounding(claims=tuple(judged(text, group[0]) for group in groups for text in group))
