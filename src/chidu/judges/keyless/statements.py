"""Whether some chunks support a claim that is a statement in its own right."""

import re
from dataclasses import dataclass
from typing import Literal

from chidu.core.language import Phrase
from chidu.judges.keyless import beliefs, reasons
from chidu.judges.keyless.clashes import absent_quantities, aligned, find_clash
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.evidence import Library, Passage, joined, likeness
from chidu.text import language_of
from chidu.text.reading import Reading, read, weight
from chidu.text.words import size

_LIST_JOINT = re.compile(r"[、,和及]|\band\b")
_FEW_PASSAGES = 8
_NEEDS_A_SUBJECT = 12


@dataclass(frozen=True, slots=True)
class Support:
    verdict: Literal["supported", "contradicted", "unsupported"]
    reason: Phrase
    passage: Passage | None = None

    @property
    def holds(self) -> bool:
        return self.verdict == "supported"


@dataclass(frozen=True, slots=True)
class Sources:
    """What a claim is checked against, and with what."""

    library: Library
    question: Reading
    infer: Infer | None
    thrifty: bool = False
    """Ask the model only about passages with some of the wording, as when every chunk is tried in turn."""


def not_mentioned(words: list[str]) -> Support:
    reason = reasons.NOT_MENTIONED.fill(words=reasons.listed(words)) if words else reasons.NOT_ENTAILED
    return Support("unsupported", reason)


def contradicted_by(passage: Passage) -> Support:
    return Support("contradicted", reasons.CONTRADICTED.fill(text=reasons.excerpt(passage.text)), passage)


def check_statement(claim: Reading, setting: Reading, sources: Sources) -> Support:
    """The setting is what the claim is said of: the question, and the opening of its sentence."""
    passages = sources.library.evidence(claim, setting)
    found = _weigh(claim, passages, setting, sources) if passages else Support("unsupported", reasons.NO_CONTEXT)
    if found.verdict == "unsupported":
        return search_by_meaning(claim, sources, anywhere=not passages) or found
    return found


def _weigh(claim: Reading, passages: list[Passage], setting: Reading, sources: Sources) -> Support:
    best, evidence, asked, infer = passages[0], joined(passages), sources.question, sources.infer
    # A claim may take its subject from the question, but not all of its words.
    wording = likeness(claim, evidence, asked) if claim.terms & evidence.terms else likeness(claim, evidence)
    related = wording >= beliefs.SOME_WORDING
    clash = find_clash(claim, evidence, asked)
    if clash and related and (clash.certain or not infer):
        return Support("contradicted", clash.against_context(), best)
    if absent := absent_quantities(claim, evidence, asked):
        return not_mentioned([quantity.text for quantity in absent])
    verbatim = claim.terms <= best.reading.terms and claim.pairs <= best.reading.pairs
    if verbatim and not clash and all(map(best.reading.states, claim.firm_quantities)):
        return Support("supported", reasons.SAME_WORDS, best)
    lacking = claim.words_outside(evidence.terms)
    if infer is None or (sources.thrifty and not related and likeness(setting, evidence) < beliefs.SAME_SUBJECT):
        enough = wording >= beliefs.ENOUGH_WORDING
        return Support("supported", reasons.SAME_WORDS, best) if enough else not_mentioned(lacking)
    if len(passages) == 1 and lacking and size(best.text) < _NEEDS_A_SUBJECT:
        evidence = joined([*sources.library.before(best), best])
    if len(passages) > 1 and weight(claim.terms) < beliefs.LONG_CLAIM and _stitched(claim, passages, infer):
        return not_mentioned(claim.words_outside(best.reading.terms))
    odds = infer(aligned(evidence, claim), claim.text)
    if _has_new_item(claim, evidence):
        wording = min(wording, beliefs.SOME_WORDING)
    if odds.entailed >= beliefs.SURE if clash else beliefs.follows(odds, wording, weight(claim.terms)):
        return Support("supported", reasons.ENTAILED if odds.entailed >= beliefs.LIKELY else reasons.SAME_WORDS, best)
    if clash and related:
        return Support("contradicted", clash.against_context(), best)
    if odds.contradicted >= beliefs.SURE and wording >= beliefs.SAME_SUBJECT:
        return contradicted_by(best)
    return not_mentioned(lacking)


def _stitched(claim: Reading, passages: list[Passage], infer: Infer) -> bool:
    """Whether a short claim takes its words from several sentences, one of which says otherwise while none agrees."""
    each = [infer(aligned(passage.reading, claim), claim.text) for passage in passages]
    return max(odds.contradicted for odds in each) >= beliefs.SURE and max(each).entailed < beliefs.LIKELY


def _has_new_item(claim: Reading, evidence: Reading) -> bool:
    """One made-up item hardly shows in the wording of a long list."""
    items = _LIST_JOINT.split(claim.text)
    return len(items) > 2 and any(terms and not terms & evidence.terms for terms in (read(i).terms for i in items[1:]))


def search_by_meaning(claim: Reading, sources: Sources, *, anywhere: bool = False) -> Support | None:
    """Have the model read what wording cannot search: another language, or a few passages with no word in common."""
    if sources.infer is None or weight(claim.terms) < 1:
        return None
    passages, language = sources.library.passages, language_of(claim.text)
    anywhere = anywhere and not sources.thrifty and len(passages) <= _FEW_PASSAGES
    for passage in passages:
        foreign = language_of(passage.text) != language and weight(passage.reading.terms) >= 2
        if not (anywhere or foreign) or absent_quantities(claim, passage.reading, sources.question):
            continue
        if sources.infer(aligned(passage.reading, claim), claim.text).entailed >= beliefs.SURE:
            return Support("supported", reasons.ENTAILED, passage)
    return None
