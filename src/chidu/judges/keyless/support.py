"""Whether some chunks support one claim. Grounding and coverage both rest on this."""

from collections.abc import Sequence

from chidu.judges.keyless import beliefs
from chidu.judges.keyless.claim_signals import Setting
from chidu.judges.keyless.fragments import check_fragment, check_yes_or_no
from chidu.judges.keyless.statements import Sources, Support, check_statement
from chidu.judges.keyless.weighing import Weighing, weigh, weights_for
from chidu.text.questions import asks_yes_or_no, stance
from chidu.text.reading import Reading, read, share, weight
from chidu.text.segments import windows
from chidu.text.words import size

_LONGEST_CLAIM = 600
_A_SENTENCE = 3
"""In words. An answer that says this much can be checked without its question."""


def check(claim: str, sources: Sources, sentence: Sequence[str], answer_size: float) -> Support:
    """`sentence` has the claims of the claim's sentence. `answer_size` is that of all the claims, in words."""
    about = read(f"{sources.question.text}\n{sentence[0][:_LONGEST_CLAIM]}")
    opening = None if claim == sentence[0] else read(sentence[0][:_LONGEST_CLAIM])
    setting, alone = (
        Setting(about, opening, ", ".join(sentence), answer_size),
        len(sentence) == 1 and size(claim) == answer_size,
    )
    checks = (_check(piece, sources, setting, alone) for piece in digestible(claim))
    first = next(checks)
    return next((found for found in checks if not found.holds), first) if first.holds else first


def log_odds_of(found: Support, has_model: bool) -> float:
    if found.log_odds is not None:
        return found.log_odds
    return weigh(by_rule(found), weights_for("faithfulness", has_model), None).log_odds


def by_rule(found: Support) -> Weighing:
    return Weighing({f"{found.verdict} by rule": 1}, ruled=found.holds)


def digestible(claim: str) -> list[str]:
    """The claim, in overlapping pieces if it runs on without a break."""
    return list(windows(claim, _LONGEST_CLAIM))


def _check(claim: str, sources: Sources, setting: Setting, alone: bool) -> Support:
    asked = sources.question
    side, rest = stance(claim)
    if side is not None and not rest and asked.terms:
        return check_yes_or_no(side, sources)
    reading = read(rest or claim)
    is_bare = is_fragment(reading, asked) and (sources.thrifty or weight(reading.terms) < _A_SENTENCE)
    if is_bare and not asks_yes_or_no(asked.text) and (alone or not reading.terms):
        return check_fragment(reading, sources)
    return check_statement(reading, setting, sources)


def is_fragment(answer: Reading, question: Reading) -> bool:
    """Whether the answer is a few words that leave their subject to the question."""
    return size(answer.text) <= beliefs.SHORT_ANSWER and share(question.terms, answer.terms) < beliefs.SAME_SUBJECT
