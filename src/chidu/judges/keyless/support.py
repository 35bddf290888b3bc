"""Whether the contexts back an answer's claims (grounding), or a reference's statements (coverage)."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from statistics import fmean
from typing import TYPE_CHECKING

from chidu.judges.keyless import calibration, excerpts, reasons, rules
from chidu.judges.keyless.calibration import Features, confidence, ramp
from chidu.judges.keyless.encoding import Hint
from chidu.judges.keyless.excerpts import Excerpt
from chidu.judges.keyless.outcomes import Outcomes, claims_an_action
from chidu.models.verdict import Claim, Coverage, CoverageRequest, Grounding, GroundingRequest, Statement
from chidu.text.answers import Part
from chidu.text.wording import Wording, in_the_units_of, is_derived, wording
from chidu.text.words import language_of, size

if TYPE_CHECKING:
    from chidu.judges.keyless.network import Network

_NEAREST = 4
_QUESTIONS_WEIGHT = 0.3
_MOST_READ_APART = 8
_OF_RECORDS = ("base", "base claims", "network", "new quantity", "copied")
_NO_CLAIM = 0.5
"""The network's log odds above which a clause is filler that the phrase model let through."""


@dataclass
class ClaimCheck:
    """What was found about one claim or statement."""

    part: Part
    ranked: Sequence[Excerpt]
    """The evidence, the most like it first."""
    by_rules: rules.RuleResult
    features: Features = field(default_factory=dict)
    """Empty without the network."""
    conflicts: bool = False
    ended_as_claimed: bool | None = None
    """For a claim about an action, whether the call bears it out."""

    def log_odds(self, task: str) -> float:
        return calibration.log_odds(task, self.features) if self.features else self.by_rules.log_odds


def ground(request: GroundingRequest, network: "Network | None") -> Grounding:
    language = language_of(request.question, request.answer, *request.contexts)

    def as_claim(check: ClaimCheck) -> Claim:
        log_odds, text = check.log_odds(task_of(check.features)), _as_written(check.part, request.answer)
        closest = check.ranked[0] if check.ranked else None
        quoted = reasons.short(closest.quote) if closest else ""
        claim = partial(Claim, text=text, confidence=confidence(log_odds))
        if closest is None or not (log_odds > 0 or check.conflicts):
            why = reasons.UNSUPPORTED.fill(text=quoted) if closest else reasons.NO_CONTEXT
            return claim(verdict="unsupported", reason=why.say(language))
        claim = partial(claim, chunk=closest.chunk, quote=closest.quote)
        if log_odds > 0:
            return claim(verdict="supported", reason=reasons.SUPPORTED.say(language, text=quoted))
        why = reasons.other_quantity(check.by_rules, reasons.CONTEXT) or reasons.CONTRADICTED.fill(text=quoted)
        if check.ended_as_claimed is False:
            why = reasons.NOT_DONE.fill(text=reasons.short(closest.quote, 2))
        return claim(verdict="contradicted", reason=why.say(language))

    return Grounding(claims=tuple(map(as_claim, check_claims(request, network))))


def check_claims(request: GroundingRequest, network: "Network | None") -> list[ClaimCheck]:
    evidence, parts = excerpts.excerpts(request.contexts), excerpts.short_parts(request.answer)
    outcomes = Outcomes(request.contexts, evidence)
    if outcomes and (stale := outcomes.superseded(wording(request.answer))):
        evidence = [it for it in evidence if it.chunk not in stale]
        outcomes = Outcomes(request.contexts, evidence)
    return _check(parts, evidence, excerpts.asked(request), network, Hint.CLAIM, outcomes)[0]


def task_of(features: Features) -> str:
    """Which weights apply to a claim. Shared wording means far less where the evidence is JSON."""
    return "tool results" if "other outcome" in features else "faithfulness"


def cover(request: CoverageRequest, network: "Network | None") -> Coverage:
    def merit(statements: tuple[Statement, ...]) -> tuple[float, int]:
        return fmean(bool(it.chunks) for it in statements), len({chunk for it in statements for chunk in it.chunks})

    def statements(reference: str) -> tuple[Statement, ...]:
        def backs(chunk: int) -> bool:
            alone = request.model_copy(update={"contexts": (request.contexts[chunk - 1],)})
            return any(it.by_rules.log_odds > 0 for it in check_statements(alone, reference, None)[0])

        checks, read = check_statements(request, reference, network)
        odds = {chunk: calibration.log_odds("chunk", features) for chunk, features in read.items()}
        # Some chunk backs a covered statement, so the likeliest stands in if none is likely.
        liked = [it for it in odds if odds[it] > 0 or odds[it] == max(odds.values())]
        # The network alone also likes a chunk that has the right figure about something else.
        useful = filter(backs, liked if network else range(1, len(request.contexts) + 1))
        return _statements(reference, checks, set(useful))

    return Coverage(statements=max(map(statements, request.references or ("",)), key=merit))


def check_statements(
    request: CoverageRequest, reference: str, network: "Network | None"
) -> tuple[list[ClaimCheck], dict[int, Features]]:
    """Check a reference's statements against the chunks.

    Also returns, for each chunk that the network read, the features that say whether it helps the reference.
    """
    evidence, question = excerpts.excerpts(request.contexts), excerpts.asked(request)
    parts = excerpts.short_parts(reference)
    if reference.strip() and not any(part.role == "claim" for part in parts):  # As with the title "Thank You".
        parts = [Part(reasons.short(reference.strip()), 0, len(reference), "claim")]
    return _check(parts, evidence, question, network, Hint.STATEMENT)


def _statements(reference: str, checks: Sequence[ClaimCheck], useful: set[int]) -> tuple[Statement, ...]:
    odds = [check.log_odds("coverage") for check in checks]
    best = {
        at: next((it for it in check.ranked[:_NEAREST] if it.chunk in useful), check.ranked[0])
        for at, check in enumerate(checks)
        if odds[at] > 0
    }
    chunks = defaultdict(set, {at: {excerpt.chunk} for at, excerpt in best.items()})
    # Any other useful chunk counts for the statement that ranks it highest.
    for chunk in useful - {it.chunk for it in best.values()} if best else ():
        chunks[min(best, key=lambda at: [it.chunk for it in checks[at].ranked].index(chunk))].add(chunk)
    return tuple(
        Statement(
            text=_as_written(check.part, reference),
            chunks=tuple(sorted(chunks[at])),
            quote=best[at].quote if at in best else None,
            confidence=confidence(odds[at]),
        )
        for at, check in enumerate(checks)
    ) or (Statement(text=reference.strip()),)


def _as_written(part: Part, text: str) -> str:
    """The part's own text stands in for one piece of an overlong clause."""
    written = text[part.start : part.end].replace("**", "").strip()
    return written if part.cells or len(written) < 2 * len(part.text) + 20 else part.text


def _check(
    parts: Sequence[Part],
    evidence: Sequence[Excerpt],
    question: str,
    network: "Network | None",
    role: Hint,
    outcomes: Outcomes | None = None,
) -> tuple[list[ClaimCheck], dict[int, Features]]:
    index, whole, asked = excerpts.Index(evidence), wording("\n".join(it.text for it in evidence)), wording(question)
    checks, closeness = _by_wording(parts, index, whole, asked)
    if outcomes is not None:
        checks = {part: _with_the_outcome(it, outcomes, whole, asked) for part, it in checks.items()}
    useful: dict[int, Features] = {}
    if network is None or not evidence:
        return list(checks.values()), useful
    overall, settings = _of_the_whole(list(checks), whole, asked)
    closest = [it for check in checks.values() for it in check.ranked[:1]]
    rests_on_records = role is Hint.CLAIM and any(it.is_record for it in closest)
    reader = network.for_tool_results() if rests_on_records else network

    def features(check: ClaimCheck, bad: Sequence[float]) -> Features:
        own = _features(check, bad, whole, asked) | overall
        if not rests_on_records:
            return calibration.crossed(own, settings)
        ended = check.ended_as_claimed
        return {name: own[name] for name in _OF_RECORDS} | {
            "same outcome": ended is True,
            "other outcome": ended is False,
        }

    def read(batch: Sequence[Part], premises: Sequence[Sequence[Excerpt]]) -> dict[Part, ClaimCheck]:
        """The checks of the batch's claims, with what the network makes of them when they stand together."""
        readings, claims = [], [in_the_units_of(whole, it) for it in excerpts.spoken(batch)]
        for chunks in map(excerpts.by_chunk, premises):
            given = network.encoder.for_support(list(chunks.values()), question, claims, role)
            found = reader.read(given)
            for chunk, (a, b) in zip(chunks, given.premise, strict=True):
                useful.setdefault(
                    chunk, {"base": 1.0, "network": fmean(found["useful"][a:b]), "closeness": closeness[chunk]}
                )
            readings.append([{name: it[a:b] for name, it in found.items()} for a, b in given.hypothesis])
        best = (min(each, key=lambda it: max(it["bad"])) for each in zip(*readings, strict=True))
        return {
            part: replace(
                checks[part],
                features=features(checks[part], own["bad"]),
                conflicts=own["conflict"][own["bad"].index(max(own["bad"]))] > 0
                or checks[part].ended_as_claimed is False,
            )
            for part, own in zip(batch, best, strict=True)
            if part in checks and not (role is Hint.CLAIM and fmean(own["filler"]) > _NO_CLAIM)
        }

    done: dict[Part, ClaimCheck] = {}
    for batch in filter(lambda it: any(part in checks for part in it), excerpts.batches(parts, excerpts.HYPOTHESIS)):
        premises = excerpts.premises(index, [part.text for part in batch], question)
        together = read(batch, premises)
        done |= together | (
            _read_apart(batch, together, partial(read, premises=premises)) if role is Hint.STATEMENT else {}
        )
    return list(done.values()), useful


def _read_apart(
    batch: Sequence[Part], together: dict[Part, ClaimCheck], read: Callable[[Sequence[Part]], dict[Part, ClaimCheck]]
) -> dict[Part, ClaimCheck]:
    """The failing statements that pass without the other failing ones.

    References are labelled whole in training, so one missing statement makes the network doubt them all.
    """
    failing = [part for part, it in together.items() if it.log_odds("coverage") <= 0]
    if not 1 < len(failing) <= _MOST_READ_APART:
        return {}
    apart = {it: read([part for part in batch if part == it or part not in failing])[it] for it in failing}
    cleared = {part: it for part, it in apart.items() if it.log_odds("coverage") > 0}
    if len(cleared) == len(failing):  # They are missing only together, so the weakest stays.
        del cleared[min(failing, key=lambda part: cleared[part].log_odds("coverage"))]
    return cleared


def _by_wording(
    parts: Sequence[Part], index: excerpts.Index[Excerpt], whole: Wording, asked: Wording
) -> tuple[dict[Part, ClaimCheck], dict[int, float]]:
    """What the rules make of each claim, and how near each chunk comes to being some claim's closest."""
    on_topic, checks, closeness = index.scores(asked.text), {}, defaultdict[int, float](float)
    for start, end in pairwise([0, *(at + 1 for at, part in enumerate(parts) if part.ends_sentence), len(parts)]):
        sentence = wording(", ".join(it.cells or it.text for it in parts[start:end]))
        for part in filter(lambda it: it.role == "claim", parts[start:end]):
            scores = [a + _QUESTIONS_WEIGHT * b for a, b in zip(index.scores(part.text), on_topic, strict=True)]
            ranked = [index.pieces[at] for at in excerpts.ranked(scores)]
            best = max(scores, default=0) or 1
            for excerpt, score in zip(index.pieces, scores, strict=True):
                closeness[excerpt.chunk] = max(closeness[excerpt.chunk], score / best)
            nearest = [wording(it.text) for it in ranked[:_NEAREST]]
            by_rules = rules.support(wording(part.cells or part.text), sentence, nearest, whole, asked)
            checks[part] = ClaimCheck(part, ranked, by_rules, conflicts=bool(by_rules.clash) or by_rules.reverses)
    return checks, closeness


def _with_the_outcome(check: ClaimCheck, outcomes: Outcomes, evidence: Wording, question: Wording) -> ClaimCheck:
    """A failed call refutes a claim that shares all its words. One that worked backs a claim that shares none."""
    if not (check.ranked and (check.ranked[0].is_record or outcomes)):
        return check
    said = wording(check.part.text)
    has_new_figure = not all(is_derived(it, (question, evidence)) for it in said.quantities_not_in(question, evidence))
    if not has_new_figure and (failed := outcomes.error_in(said, question)):
        return ClaimCheck(check.part, [failed, *check.ranked], rules.RuleResult(rules.PROVED))
    is_settled = has_new_figure or check.conflicts or check.by_rules.log_odds == rules.PROVED
    if not (found := outcomes.check(said)):
        # A record's keys are seldom the answer's words, so only its figures can be compared.
        closest = check.ranked[0]
        is_wordless = said.quantities_not_in(question) or language_of(said.text) != language_of(closest.text)
        is_backed = closest.is_record and is_wordless and not is_settled and not claims_an_action(said)
        return replace(check, by_rules=rules.RuleResult(rules.GUESSED)) if is_backed else check
    call, holds = found
    if holds and (has_new_figure or check.by_rules.clash or check.by_rules.log_odds == rules.PROVED):
        return check
    by_rules = rules.RuleResult(rules.GUESSED if holds else -rules.GUESSED)
    return ClaimCheck(check.part, [call, *check.ranked], by_rules, conflicts=not holds, ended_as_claimed=holds)


def _of_the_whole(claims: Sequence[Part], evidence: Wording, question: Wording) -> tuple[dict[str, float], Features]:
    """The features that all the claims share, and the settings under which they are weighed."""
    said = wording(", ".join(part.cells or part.text for part in claims))
    echoed = {run for run in said.runs_of(2) if run in question.runs}
    features = {
        "the answer's words": rules.share(said.terms, evidence),
        "the answer's pairs": said.share_in(evidence, 2),
        "the answer's triples": said.share_in(evidence, 3),
        "new words in the answer": ramp(1 + len(said.terms - evidence.terms - question.terms), 2, 40),
        "base claims": ramp(len(claims), 1, 16),
        "pairs only in the question": len(echoed - evidence.runs) / max(len(echoed), 1),
    }
    is_one_sentence = sum(part.ends_sentence for part in claims) == 1
    settings = {
        "long answer": ramp(size(said.text), 40, 120),
        "one long sentence": is_one_sentence * ramp(size(said.text), 8, 20) * ramp(size(evidence.text), 60, 160),
        "long evidence": ramp(size(evidence.text), 150, 300),
    }
    # Chinese is compared character by character, so the same overlap means something else.
    settings["one long Chinese sentence"] = settings["one long sentence"] * (language_of(said.text) == "zh")
    return features, settings


def _features(check: ClaimCheck, bad: Sequence[float], evidence: Wording, question: Wording) -> dict[str, float]:
    said, worst = wording(check.part.cells or check.part.text), max(bad)
    new_quantities = said.quantities_not_in(evidence, question)
    return {
        "base": 1.0,
        "network": -(worst + math.log(math.fsum(math.exp(it - worst) for it in bad))) / 3,
        "words": rules.share(said.terms, evidence),
        "pairs": said.share_in(evidence, 2),
        "new words": ramp(1 + len(said.terms - evidence.terms - question.terms), 1, 12),
        "new quantity": any(not is_derived(it, (question, evidence)) for it in new_quantities),
        "copied": check.by_rules.log_odds == rules.PROVED,
        "other quantity": check.by_rules.log_odds == -rules.PROVED,
    }
