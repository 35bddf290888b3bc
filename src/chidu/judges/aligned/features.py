"""What an aligned keyless judge weighs: the built-in judge's verdict, and the wording that the texts share.

Stored weights go by these names, so a feature that changes its meaning needs a new name.
"""

import math
from statistics import fmean

from chidu.judges.keyless import excerpts, rules
from chidu.judges.keyless.calibration import Features, ramp
from chidu.models.verdict import Claim, Grading, GradingRequest, Grounding, GroundingRequest, JudgeRequest, Verdict
from chidu.text.answers import claims
from chidu.text.wording import Wording, is_derived, wording
from chidu.text.words import size

JUDGE = "judge"
"""The built-in judge's log odds that the answer passes."""
SIGNS = {
    **dict.fromkeys([JUDGE, "verdict", "mean claim", "words", "pairs", "triples", "letters", "contained"], 1),
    **dict.fromkeys(["opening", "nothing else", "weakest words", "weakest pairs", "one sentence"], 1),
    **dict.fromkeys(["missing quantity", "new quantity", "new words", "negation", "off topic"], -1),
    **dict.fromkeys(["failing claims", "contradicted"], -1),
    **dict.fromkeys(["length", "reference's length", "question's words"], 0),
}
"""Which way a feature may count. Labels on the judge's mistakes would otherwise teach it to say the opposite."""


def passes(verdict: Verdict) -> bool | None:
    """Whether the answer passes the verdict's metric. None for an answer without a claim, which is not scored."""
    if isinstance(verdict, Grading):
        return bool(verdict.correct) and not verdict.declined
    assert isinstance(verdict, Grounding)
    return all(it.verdict == "supported" for it in verdict.claims) if verdict.claims else None


def features_of(request: JudgeRequest, verdict: Verdict) -> Features | None:
    """None where there is nothing to weigh, as for a refusal or an answer without a reference."""
    if isinstance(request, GradingRequest) and isinstance(verdict, Grading):
        if verdict.confidence is None or verdict.declined or not request.answer.strip():
            return None
        return _of_grading(request, verdict)
    if isinstance(request, GroundingRequest) and isinstance(verdict, Grounding) and verdict.confidence is not None:
        return _of_grounding(request, verdict)
    return None


def claim_log_odds(claim: Claim) -> float:
    return _log_odds(claim.verdict == "supported", claim.confidence)


def _log_odds(holds: bool, confidence: float | None) -> float:
    sure = min(max(confidence or 0, 0.501), 0.99)
    return math.log(sure / (1 - sure)) * (1 if holds else -1)


def _of_grading(request: GradingRequest, verdict: Grading) -> Features:
    stated = claims(request.answer) or [request.answer]
    said, opening, asked = wording(" ".join(stated)), wording(" ".join(stated[:2])), wording(excerpts.asked(request))

    def against(expected: Wording) -> dict[str, float]:
        wanted = expected.terms - asked.terms or expected.terms
        return {
            "words": rules.share(wanted, said) if wanted else expected.share_in(said),
            "pairs": expected.share_in(said, 2),
            "letters": _letters_in(expected, said),
            "contained": rules.is_copied(expected, said),
            "opening": expected.share_in(opening),
            "nothing else": rules.share(said.terms - asked.terms, expected),
            "missing quantity": bool(expected.quantities_not_in(said, asked)),
            "negation": said.negates != expected.negates,
            "reference's length": ramp(size(expected.text), 1, 100),
        }

    each = [against(wording(it)) for it in request.references if it.strip()]
    closest = (min if request.needs_all else max)(each, key=lambda it: it["words"] + it["letters"])
    return closest | {
        JUDGE: _log_odds(bool(verdict.correct), verdict.confidence),
        "verdict": bool(verdict.correct),
        "new quantity": ramp(1 + len(said.quantities_not_in(asked, *map(wording, request.references))), 1, 8),
        "off topic": verdict.relevance == "none",
        "question's words": rules.share(asked.terms, said),
        "length": ramp(size(said.text), 1, 300),
    }


def _letters_in(expected: Wording, said: Wording) -> float:
    """The share of runs of three characters, which survives another spelling or a space."""
    wanted, found = "".join(expected.stems), "".join(said.stems)
    runs = [wanted[at : at + 3] for at in range(max(len(wanted) - 2, 1))]
    return fmean(it in found for it in runs) if wanted else 0.0


def _of_grounding(request: GroundingRequest, verdict: Grounding) -> Features:
    pieces = excerpts.excerpts(request.contexts)
    evidence, asked = wording("\n".join(it.text for it in pieces)), wording(excerpts.asked(request))
    each, said = [wording(it.text) for it in verdict.claims], wording(", ".join(it.text for it in verdict.claims))
    odds, sentences = list(map(claim_log_odds, verdict.claims)), [wording(it.text) for it in pieces]
    new = [it for it in said.quantities_not_in(evidence, asked) if not is_derived(it, (asked, evidence))]
    return {
        JUDGE: min(odds),
        "verdict": min(odds) > 0,
        "mean claim": fmean(odds),
        "failing claims": ramp(1 + sum(it < 0 for it in odds), 1, 8),
        "contradicted": any(it.verdict == "contradicted" for it in verdict.claims),
        "words": rules.share(said.terms, evidence),
        "pairs": said.share_in(evidence, 2),
        "triples": said.share_in(evidence, 3),
        "weakest words": min(rules.share(it.terms, evidence) for it in each),
        "weakest pairs": min(it.share_in(evidence, 2) for it in each),
        "one sentence": fmean(max((rules.share(it.terms, one) for one in sentences), default=0) for it in each),
        "new words": ramp(1 + len(said.terms - evidence.terms - asked.terms), 1, 40),
        "new quantity": ramp(1 + len(new), 1, 4),
        "length": ramp(size(said.text), 1, 300),
    }
