"""Whether some chunks support a claim that is a statement in its own right."""

from dataclasses import dataclass
from typing import Literal

from chidu.core.language import Phrase
from chidu.judges.keyless import beliefs, reasons
from chidu.judges.keyless.claim_signals import Examined, Setting, examine
from chidu.judges.keyless.clashes import absent_quantities, aligned
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.evidence import Library, Passage
from chidu.judges.keyless.weighing import Weighed, Weighing, weigh, weights_for
from chidu.text import language_of
from chidu.text.reading import Reading, weight

_FEW_PASSAGES = 8
_A_FOREIGN_SENTENCE = 5


@dataclass(frozen=True, slots=True)
class Support:
    verdict: Literal["supported", "contradicted", "unsupported"]
    reason: Phrase
    passage: Passage | None = None
    weighing: Weighing | None = None
    """None where a rule for bare answers or other languages decided."""
    log_odds: float | None = None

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


def check_statement(claim: Reading, setting: Setting, sources: Sources) -> Support:
    examined = examine(claim, setting, sources.library, sources.question)
    if examined is None:
        return search_by_meaning(claim, sources, anywhere=True) or Support("unsupported", reasons.NO_CONTEXT)
    infer = sources.infer if examined.is_related or not sources.thrifty else None
    weighed = weigh(examined.weighing, weights_for("faithfulness", infer is not None), infer)
    found = _explained(claim, examined, weighed)
    if found.verdict == "unsupported" and (elsewhere := search_by_meaning(claim, sources)):
        return elsewhere
    return Support(found.verdict, found.reason, found.passage, examined.weighing, weighed.log_odds)


def _explained(claim: Reading, examined: Examined, weighed: Weighed) -> Support:
    best, odds = examined.best, next(iter(weighed.answers.values()), None)
    if weighed.holds:
        return Support(
            "supported", reasons.ENTAILED if odds and odds.entailed >= beliefs.LIKELY else reasons.SAME_WORDS, best
        )
    if examined.clash:
        return Support("contradicted", examined.clash.against_context(), best)
    if examined.absent:
        return not_mentioned([quantity.text for quantity in examined.absent])
    if odds and odds.contradicted >= beliefs.SURE and examined.is_related:
        return contradicted_by(best)
    if examined.weighing.signals.get("swap"):
        return Support("unsupported", reasons.SWAPPED)
    return not_mentioned(examined.lacking) if examined.lacking or odds else Support("unsupported", reasons.PIECED)


def search_by_meaning(claim: Reading, sources: Sources, *, anywhere: bool = False) -> Support | None:
    """Have the model read what wording cannot search: another language, or a few passages with no word in common."""
    if sources.infer is None or weight(claim.terms) < 1:
        return None
    passages, language = sources.library.passages, language_of(claim.text)
    anywhere = anywhere and not sources.thrifty and len(passages) <= _FEW_PASSAGES
    others = {it.chunk for it in passages} - sources.library.chunks_in(language)
    for passage in passages:
        # In a chunk of the claim's own language, a few foreign words are only a name or an address.
        least = 2 if passage.chunk in others else _A_FOREIGN_SENTENCE
        foreign = weight(passage.reading.terms) >= least and language_of(passage.text) != language
        if not (anywhere or foreign) or absent_quantities(claim, passage.reading, sources.question):
            continue
        if sources.infer(aligned(passage.reading, claim), claim.text).entailed >= beliefs.SURE:
            return Support("supported", reasons.ENTAILED, passage)
    return None
