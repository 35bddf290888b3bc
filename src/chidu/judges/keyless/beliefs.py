"""How far the model and the wording are believed. Every threshold that joins the two is here."""

from chidu.judges.keyless.entailment import Infer, Odds

LIKELY = 0.5
SURE = 0.9
"""The odds at which the model is believed, and at which it stands alone or overrules a doubtful clash."""

ENOUGH_WORDING = 0.55
"""The share of a claim's wording that supports it when there is no model."""
NEARLY_ALL_WORDING = 0.8
LITTLE_WORDING = 0.4
SOME_WORDING = 0.3
LONG_CLAIM = 6
"""In words. The model loses its way in longer claims, so for them wording counts for more."""
SHORT_ANSWER = 6

SAME_SUBJECT = 0.5
NEAR_SUBJECT = 0.25
"""Shares of a question's wording."""

_SHORT_CLAIM_ODDS = 0.7
_BOTH_WAYS = 0.8
"""The mean of a fragment's odds alone and in its question."""


def follows(odds: Odds, wording: float, length: float) -> bool:
    """Whether a claim follows from its evidence. The less wording they share, the surer the model has to be."""
    if length >= LONG_CLAIM and wording >= NEARLY_ALL_WORDING:
        return odds.contradicted < SURE
    if wording < LITTLE_WORDING:
        return odds.entailed >= SURE
    return odds.entailed >= (LIKELY if length >= LONG_CLAIM else _SHORT_CLAIM_ODDS)


def fragment_follows(infer: Infer, evidence: str, fragment: str, evidence_in_full: str, fragment_in_full: str) -> bool:
    """Put into its question a fragment is mostly question, which the model is too ready to accept. So ask both ways."""
    bare = infer(evidence, fragment).entailed
    if bare + 1 < 2 * _BOTH_WAYS:
        return False
    full = infer(evidence_in_full, fragment_in_full)
    return (bare >= SURE and full.contradicted < LIKELY) or bare + full.entailed >= 2 * _BOTH_WAYS
