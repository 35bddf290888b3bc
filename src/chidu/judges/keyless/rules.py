"""Verdicts from wording alone. They are sure only with proof: the same words, or those words with another quantity."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from chidu.text.answers import PHRASE
from chidu.text.units import Quantity
from chidu.text.wording import Wording, is_derived, wording
from chidu.text.words import size

PROVED, GUESSED = 2.2, 0.3
"""Log odds. A guess stays under the confidence that reports call unsure."""
_SAME_WORDS, _ENOUGH_WORDS, _SAME_SUBJECT = 0.8, 0.5, 0.3
_BARE, _BRIEF = 4, 12
"""In words. A bare claim takes its subject from the question. A brief answer has no room to explain another figure."""
_DENIAL = re.compile(r"(?:\bnot|\b(?:is|was|are|were)n['’]t|不是|并非)\s*$", re.IGNORECASE)


class RuleResult(NamedTuple):
    log_odds: float
    clash: tuple[Quantity, Quantity] | None = None
    """What was said, and what stands in its place in the source."""
    reverses: bool = False


def share(terms: frozenset[str], *sources: Wording) -> float:
    """The share of the terms that the sources have; all of them, if there are none."""
    return sum(any(term in source.terms for source in sources) for term in terms) / len(terms) if terms else 1.0


def support(
    claim: Wording, sentence: Wording, nearest: Sequence[Wording], evidence: Wording, question: Wording
) -> RuleResult:
    """Decide from wording whether the evidence supports a claim.

    `nearest` are the sentences of the evidence that are most like the claim, the best first.

    Only a copy of the claim's whole sentence proves it, since a clause can be copied from another subject's.
    """
    if not nearest:
        return RuleResult(-PROVED)
    said = claim.after_stance
    if not said.stems:
        is_backed = share(question.terms, evidence) >= _SAME_SUBJECT
        return _guess(is_backed and closest_phrase(question, nearest[0]).negates != claim.stance)
    is_bare = size(said.text) < _BARE and len(said.terms) < 2 and bool(question.terms)
    if not is_bare and any(is_copied(sentence.after_stance, it) and not _reverses(said, it) for it in nearest):
        return RuleResult(PROVED)
    subject = question.terms if is_bare else said.terms
    about = max(
        (closest_phrase(question if is_bare else said, it) for it in nearest), key=lambda it: share(subject, it)
    )
    closeness = share(subject, about)
    if closeness >= (_SAME_SUBJECT if is_bare else _SAME_WORDS):
        missing = [it for it in _missing(said, about, question) if not is_derived(it, (question, evidence))]
        clash = _clash(missing, about, said)
        # With figures of the user's own in play, another number may be a sum that takes several steps.
        is_proof = (
            closeness == 1 and len(subject) > 1 and said.negates == about.negates and not question.quantities_not_in()
        )
        if clash and not any(share(subject, it) >= closeness and it.states(clash[0]) for it in nearest):
            return RuleResult(-PROVED if is_proof else -GUESSED, clash)
    elif is_bare and share(subject, evidence) < _SAME_SUBJECT:
        return RuleResult(-GUESSED)
    if not all(is_derived(it, (question, evidence)) for it in said.quantities_not_in(question, evidence)):
        return RuleResult(-GUESSED)
    if _reverses(said, nearest[0]):
        return RuleResult(-GUESSED, reverses=True)
    has_its_figures = said.quantities_not_in(question)
    return _guess(share(said.terms, evidence, question) >= (_SAME_SUBJECT if has_its_figures else _ENOUGH_WORDS))


def correctness(answer: Wording, reference: Wording, question: Wording) -> RuleResult:
    expected, is_brief = reference.after_stance, size(answer.text) <= _BRIEF
    if reference.stance is not None and (answer.stance is not None or not expected.stems):
        said_yes = not closest_phrase(question, answer).negates if answer.stance is None else answer.stance
        weight = GUESSED if answer.stance is None else PROVED
        if said_yes != reference.stance:
            return RuleResult(-weight, reverses=True)
        if not expected.stems:
            return RuleResult(weight)
    figures = expected.quantities_not_in(question)
    if missing := _missing(expected, answer, question):
        clash = _clash(missing, answer, expected, question)
        is_proof = clash and len(figures) == 1 and is_brief and not expected.negates
        return RuleResult(-PROVED if is_proof else -GUESSED, clash and (clash[1], clash[0]))
    if any(_reverses(wording(phrase), answer) for phrase in PHRASE.findall(expected.text)) or (
        not expected.terms and not expected.negates and any(_denies(answer, it, question) for it in figures)
    ):
        return RuleResult(-GUESSED, reverses=True)
    found = share(expected.terms - question.terms or (frozenset() if figures else expected.terms), answer)
    limits = [{it.bound for it in own.quantities if it.bound} for own in (expected, answer)]
    hedges = is_brief and _clash(figures, answer, expected, question)
    if hedges or (all(limits) and not limits[0] & limits[1] and answer.negates == expected.negates):
        return RuleResult(-GUESSED)
    says_no_more = answer.terms <= expected.terms | question.terms and answer.negates == expected.negates
    if found == 1 and says_no_more and (is_copied(expected, answer) or (figures and limits[0] == limits[1])):
        return RuleResult(PROVED)
    return _guess(
        bool(figures or reference.stance == answer.stance is not None or (expected.stems and found >= _ENOUGH_WORDS))
    )


def _denies(answer: Wording, figure: Quantity, question: Wording) -> bool:
    """Whether the answer names a figure only to deny it. A code, such as 2FA, is denied as a word would be."""
    return all(
        any(_DENIAL.search(it.text[: own.start]) for own in it.quantities if own.value == figure.value)
        or (figure.kind == "code" and it.negates and not question.negates)
        for it in [it for it in map(wording, PHRASE.findall(answer.text)) if it.states(figure)] or [answer]
    )


def _guess(holds: bool) -> RuleResult:
    return RuleResult(GUESSED if holds else -GUESSED)


def is_copied(said: Wording, source: Wording) -> bool:
    return bool(said.stems) and said.stems in source.runs_of(len(said.stems))


def _missing(said: Wording, source: Wording, question: Wording) -> list[Quantity]:
    """The quantities that neither has. One that often goes unsaid counts only if the source has another."""
    absent = [it for it in said.quantities if not source.states(it)]
    return [it for it in absent if (_clash([it], source, said, question) if it.weak else not question.states(it))]


def _clash(quantities: Sequence[Quantity], source: Wording, *shared: Wording) -> tuple[Quantity, Quantity] | None:
    """One of the quantities, and another of its kind that only the source has."""
    others = source.quantities_not_in(*shared)
    return next(((one, other) for one in quantities for other in others if one.rivals(other)), None)


def closest_phrase(said: Wording, source: Wording) -> Wording:
    phrases = [wording(it) for it in PHRASE.findall(source.text)] or [source]
    return max(phrases, key=lambda it: (share(said.terms, it), said.share_in(it, 2)))


def _reverses(said: Wording, source: Wording) -> bool:
    """Whether the source has much the same words, and only one of the two negates them."""
    closest = closest_phrase(said, source)
    if share(said.terms, closest) < _SAME_WORDS:
        closest = source
    return bool(said.terms) and share(said.terms, closest) >= _SAME_WORDS and said.negates != closest.negates
