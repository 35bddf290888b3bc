"""The thresholds that are set by hand: for bare answers, and for overruling a clash. The rest is weighed."""

from chidu.judges.keyless.entailment import Infer

LIKELY = 0.5
SURE = 0.9
"""The odds at which the model is believed, and at which it stands alone or overrules a doubtful clash."""

ENOUGH_WORDING = 0.55
"""The share of a bare answer's wording that supports it when there is no model."""
SOME_WORDING = 0.3
SHORT_ANSWER = 6

SAME_SUBJECT = 0.5
NEAR_SUBJECT = 0.25
"""Shares of a question's wording."""

_BOTH_WAYS = 0.8
"""The mean of a fragment's odds alone and in its question."""


def fragment_follows(infer: Infer, evidence: str, fragment: str, evidence_in_full: str, fragment_in_full: str) -> bool:
    """Put into its question a fragment is mostly question, which the model is too ready to accept. So ask both ways."""
    bare = infer(evidence, fragment).entailed
    if bare + 1 < 2 * _BOTH_WAYS:
        return False
    full = infer(evidence_in_full, fragment_in_full)
    return (bare >= SURE and full.contradicted < LIKELY) or bare + full.entailed >= 2 * _BOTH_WAYS
