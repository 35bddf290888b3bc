"""Coverage: each statement of a reference against each chunk."""

import re

from chidu.core.findings import Coverage, CoverageInquiry, Statement
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.evidence import Library
from chidu.judges.keyless.statements import Sources
from chidu.judges.keyless.support import check, is_fragment, log_odds_of
from chidu.judges.keyless.weighing import confidence
from chidu.text.answers import claims_by_sentence
from chidu.text.reading import read
from chidu.text.words import size

_ONLY = re.compile(r"^\s*(?:only (?=\w)|(?:只有|仅限于?|仅)(?=\w\w))", re.I)
"""A chunk that gives the one case is the evidence for "only" that case, though it never says "only"."""


def cover(inquiry: CoverageInquiry, infer: Infer | None) -> Coverage:
    asked = read(inquiry.question)
    numbered = list(enumerate(inquiry.contexts, 1))
    each = [Sources(Library([chunk]), asked, infer, thrifty=True) for chunk in numbered]
    together = Sources(Library(numbered), asked, infer, thrifty=True)
    covered = [_statements(reference, each, together) for reference in inquiry.references or ("",)]
    return Coverage(statements=max(covered, key=_merit))


def _merit(statements: tuple[Statement, ...]) -> tuple[float, int]:
    recall = sum(bool(statement.chunks) for statement in statements) / len(statements)
    return recall, len({chunk for statement in statements for chunk in statement.chunks})


def _statements(reference: str, each: list[Sources], together: Sources) -> tuple[Statement, ...]:
    groups = claims_by_sentence(_ONLY.sub("", reference)) or [[reference.strip()]]
    length = sum(size(text) for group in groups for text in group)
    return tuple(_statement(text, group, length, each, together) for group in groups for text in group)


def _statement(text: str, sentence: list[str], length: float, each: list[Sources], together: Sources) -> Statement:
    if not text:
        return Statement(text=text)
    checks = [check(text, sources, sentence, length) for sources in each]
    passages = [found.passage for found in checks if found.holds and found.passage]
    if not passages and not (size(text) == length and is_fragment(read(text), together.question)):
        # Chunking may have cut the evidence in two; then each chunk that holds a piece of it is useful.
        spread = together.library.evidence(read(text), together.question)
        if len({passage.chunk for passage in spread}) > 1 and (pieced := check(text, together, sentence, length)).holds:
            passages, checks = spread, [pieced]
    chunks = tuple(sorted({passage.chunk for passage in passages}))
    odds = [log_odds_of(found, together.infer is not None) for found in checks]
    sure = confidence(max(odds)) if odds else None
    return Statement(text=text, chunks=chunks, quote=passages[0].text if passages else None, confidence=sure)
