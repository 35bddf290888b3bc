"""Grading: whether an answer declines, is correct, and is on topic."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Literal, NamedTuple

from chidu.i18n import Phrase
from chidu.judges.keyless import calibration, excerpts, reasons, rules
from chidu.judges.keyless.calibration import Features, confidence, ramp
from chidu.models.verdict import Grading, GradingRequest
from chidu.text.answers import claims, declines, parts
from chidu.text.segments import windows
from chidu.text.wording import in_the_units_of, wording
from chidu.text.words import fold, language_of, size, tokens

if TYPE_CHECKING:
    from chidu.judges.keyless.network import Network

Relevance = Literal["full", "partial", "none"]

_PLAINLY = 3.0
"""The log odds of a verdict that needs no weighing. A reference can be wrong, so it is not certain."""
_PHRASE_MODELS_SAY = 3.0
"""What a refusal that the phrase model sees adds to the network's log odds of one."""
_OFF_TOPIC = -0.5
"""Most answers are to the point, so it takes more than even odds to say otherwise."""
_SURELY_MISSING = -2.0
"""The network takes an answer's other parts for hedging, so mild doubt about one part proves nothing."""
_LETTER = re.compile(r"(?<![A-Za-z'’])[A-Z](?![A-Za-z'’])")
_OPTION = re.compile(rf"{_LETTER.pattern}(?! [a-z]|\.)")
"""A letter that names something, as in Plan A, and that the wording would take for an article."""
_A_NAME = 4
"""In words. So short an answer can be to the point without a word of the question."""


class ReferenceMatch(NamedTuple):
    """The result of comparing an answer with one reference, which may be empty."""

    reference: str
    by_rules: rules.RuleResult
    declined: float
    level: Relevance
    """Its relevance, unless `subject` shows that it is about something else."""
    features: Features | None = None
    subject: Features | None = None
    """Both are None without the network."""

    @property
    def relevance(self) -> Relevance:
        return "none" if self.subject and calibration.log_odds("subject", self.subject) < _OFF_TOPIC else self.level

    @property
    def log_odds(self) -> float:
        found = calibration.log_odds("correctness", self.features) if self.features else self.by_rules.log_odds
        return min(found, -self.declined) if self.declined > 0 else found


def grade(request: GradingRequest, network: "Network | None") -> Grading:
    question, answer = request.question, request.answer
    references = [reference for reference in request.references if reference.strip()]
    language = language_of(question, *references, answer)
    # A reference can itself look like a refusal or a courtesy ("Unknown", "Thank You").
    if request.needs_all and answer.strip():
        best = _compare_with_all(request, references, network)
    elif twin := next((it for it in references if _plain(it) == _plain(answer)), None):
        best = ReferenceMatch(twin, rules.RuleResult(_PLAINLY), -_PLAINLY, "full")
    elif not answer.strip():
        best = ReferenceMatch("", rules.RuleResult(-_PLAINLY), -_PLAINLY, "none")
    else:
        best = max((compare(request, it, network) for it in references or [""]), key=lambda it: it.log_odds)
    correct, relevance = best.log_odds > 0 if references else None, best.relevance
    topic = reasons.RELEVANCE["full" if correct else relevance]
    if not correct and best.declined <= 0 and tokens(answer) and (not tokens(question) or _is_courtesy(question)):
        relevance, topic = "full", reasons.NO_QUESTION
    return Grading(
        declined=best.declined > 0,
        relevance="full" if correct else relevance,
        relevance_reason=topic.say(language, text=reasons.short(question)),
        correct=correct,
        reason=(_reason(best, answer) if references else reasons.NO_REFERENCE).say(language),
        confidence=confidence(best.log_odds) if references else None,
    )


def _compare_with_all(request: GradingRequest, parts: list[str], network: "Network | None") -> ReferenceMatch:
    """Match the parts as one reference, unless one of them is missing, which a long list would hide."""
    whole = compare(request, "; ".join(parts), network)
    letters = set(_LETTER.findall(request.answer.upper()))
    if lacking := next((it for it in parts if set(_OPTION.findall(it)) - letters), None):
        return whole._replace(reference=lacking, by_rules=rules.RuleResult(-rules.GUESSED), features=None)
    each = (compare(request, it, network, beside=[other for other in parts if other != it]) for it in parts)
    missing = (it for it in each if it.log_odds < (_SURELY_MISSING if network else 0))
    return min((whole, *missing), key=lambda it: it.log_odds)


def compare(
    request: GradingRequest, reference: str, network: "Network | None", beside: Sequence[str] = ()
) -> ReferenceMatch:
    """`beside` has the right answer's other parts, whose figures are no rivals to this one's."""
    question, refuses = excerpts.asked(request), declines(request.answer)
    stated = [part for part in parts(request.answer) if part.role != "gap"]
    said = wording(" ".join(excerpts.spoken(stated)) if stated else request.answer)
    expected, asked = wording(reference), wording(question)
    by_rules = rules.correctness(said, expected, wording("; ".join([question, *beside])) if beside else asked)
    if network is None:
        declined = rules.PROVED if refuses else -rules.PROVED
        return ReferenceMatch(reference, by_rules, declined, _by_wording(request, reference) if stated else "none")
    width = int(len(reference) * excerpts.HYPOTHESIS / max(excerpts.length(reference), 1))
    readings = []
    for piece in windows(reference, max(width, excerpts.HYPOTHESIS)):
        gist = [in_the_units_of(expected, it) for it in excerpts.gist(request.answer, question, piece)]
        readings.append(network.read(network.encoder.for_grading(question, gist, piece)))
    read = {name: fmean(it[name][0] for it in readings) for name in readings[0]}
    found = {
        "base": 1.0,
        "network": read["correct"] / 3,
        "words": rules.share(expected.terms - asked.terms or expected.terms, said),
        "pairs": expected.share_in(said, 2),
        "contained": rules.is_copied(expected, said),
        "missing quantity": bool(expected.quantities_not_in(said, asked)),
        "copied": by_rules.log_odds == rules.PROVED,
        "other quantity": by_rules.log_odds == -rules.PROVED,
    }
    settings = {"long answer": ramp(size(said.text), 30, 120), "short reference": 1 - ramp(size(reference), 3, 10)}
    settings["far longer answer"] = settings["short reference"] * ramp(size(said.text) / max(size(reference), 1), 2, 6)
    subject = {
        "base": 1.0,
        "network": read["on_subject"] / 3,
        "shared words": ramp(1 + len(said.terms & (asked.terms | expected.terms)), 1, 6),
        "question's words": rules.share(asked.terms, said),
        "question's pairs": asked.share_in(said, 2),
        "new words": ramp(1 + len(said.terms - asked.terms - expected.terms), 2, 12),
    }
    return ReferenceMatch(
        reference,
        by_rules,
        read["declined"] + _PHRASE_MODELS_SAY * refuses,
        "partial" if read["full"] < _OFF_TOPIC else "full",
        calibration.crossed(found, settings),
        calibration.crossed(subject, {"with a reference": bool(reference)}),
    )


def _by_wording(request: GradingRequest, reference: str) -> Relevance:
    said, asked, expected = map(wording, (request.answer, request.question, reference))
    has_rival = any(one.rivals(other) for one in said.quantities for other in expected.quantities)
    if (asked.terms | expected.terms) & said.terms:
        return "partial" if expected.quantities_not_in(asked) and not said.quantities else "full"
    if size(request.answer) > _A_NAME:
        return "full" if has_rival or said.stance is not None else "none"
    return "full" if said.quantities or said.stance is not None else "partial"


def _reason(found: ReferenceMatch, answer: str) -> Phrase:
    reference = reasons.short(found.reference)
    if found.log_odds > 0:
        return reasons.MATCHES.fill(text=reference)
    if found.declined > 0 or not (stated := claims(answer)):
        return reasons.DECLINED if found.declined > 0 else reasons.EMPTY
    differs = reasons.DIFFERS.fill(answer=reasons.short("; ".join(stated).replace("**", "")), text=reference)
    return reasons.other_quantity(found.by_rules, reasons.REFERENCE) or differs


def _is_courtesy(message: str) -> bool:
    return not parts(message) and "?" not in fold(message)


def _plain(text: str) -> str:
    return "".join(fold(text).split()).rstrip(".。!")
