"""Coverage: each statement of a reference against each chunk."""

from chidu.core.findings import Coverage, CoverageInquiry, Statement
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.evidence import Library
from chidu.judges.keyless.statements import Sources
from chidu.judges.keyless.support import check, is_fragment
from chidu.text.answers import claims_by_sentence
from chidu.text.reading import read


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
    groups = claims_by_sentence(reference) or [[reference.strip()]]
    alone = sum(map(len, groups)) == 1
    return tuple(_statement(text, group[0], alone, each, together) for group in groups for text in group)


def _statement(text: str, subject: str, alone: bool, each: list[Sources], together: Sources) -> Statement:
    if not text:
        return Statement(text=text)
    checks = (check(text, sources, subject, alone=alone) for sources in each)
    passages = [found.passage for found in checks if found.holds and found.passage]
    if not passages and not (alone and is_fragment(read(text), together.question)):
        # Chunking may have cut the evidence in two; then each chunk that holds a piece of it is useful.
        spread = together.library.evidence(read(text), together.question)
        if len({passage.chunk for passage in spread}) > 1 and check(text, together, subject, alone=alone).holds:
            passages = spread
    chunks = tuple(sorted({passage.chunk for passage in passages}))
    return Statement(text=text, chunks=chunks, quote=passages[0].text if passages else None)
