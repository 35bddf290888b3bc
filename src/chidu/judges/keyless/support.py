"""Whether some chunks support one claim. Grounding and coverage both rest on this."""

from chidu.judges.keyless import beliefs
from chidu.judges.keyless.fragments import check_fragment, check_yes_or_no
from chidu.judges.keyless.statements import Sources, Support, check_statement
from chidu.text.questions import asks_yes_or_no, stance
from chidu.text.reading import Reading, read, share
from chidu.text.segments import windows
from chidu.text.words import size

_LONGEST_CLAIM = 600


def check(claim: str, sources: Sources, subject: str = "", *, alone: bool = False) -> Support:
    """`subject` is the clause that opened the claim's sentence; `alone` says that the claim is the whole answer."""
    checks = (_check(piece, sources, subject, alone) for piece in digestible(claim))
    first = next(checks)
    return next((found for found in checks if not found.holds), first) if first.holds else first


def digestible(claim: str) -> list[str]:
    """The claim, in overlapping pieces if it runs on without a break."""
    return list(windows(claim, _LONGEST_CLAIM))


def _check(claim: str, sources: Sources, subject: str, alone: bool) -> Support:
    asked = sources.question
    side, rest = stance(claim)
    if side is not None and not rest and asked.terms:
        return check_yes_or_no(side, sources)
    reading = read(rest or claim)
    if is_fragment(reading, asked) and not asks_yes_or_no(asked.text) and (alone or not reading.terms):
        return check_fragment(reading, sources)
    return check_statement(reading, read(f"{asked.text}\n{subject[:_LONGEST_CLAIM]}"), sources)


def is_fragment(answer: Reading, question: Reading) -> bool:
    """Whether the answer is a few words that leave their subject to the question."""
    return size(answer.text) <= beliefs.SHORT_ANSWER and share(question.terms, answer.terms) < beliefs.SAME_SUBJECT
