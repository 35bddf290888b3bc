"""Whether some chunks support one claim. Grounding and coverage both rest on this."""

from dataclasses import dataclass
from typing import Literal

from chidu.core.language import Phrase
from chidu.judges.keyless import reasons
from chidu.judges.keyless.clashes import absent_quantities, aligned, find_clash
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.evidence import Library, Passage, joined, likeness
from chidu.text import language_of
from chidu.text.questions import affirmed, answered, stance
from chidu.text.reading import Reading, read, share, weight
from chidu.text.words import size

LIKELY = 0.5
SURE = 0.9
"""The model's odds at which it is believed, and at which it overrules a doubtful clash."""

ENOUGH_WORDING = 0.6
"""The share of a claim's terms that supports it when there is no model."""
NEARLY_ALL_WORDING = 0.7
LONG_CLAIM = 6
"""The model loses its way in long claims, so for them this much wording does unless it sees a contradiction."""
SOME_WORDING = 0.3
SHORT_ANSWER = 6
SAME_SUBJECT = 0.5
NEAR_SUBJECT = 0.25


@dataclass(frozen=True, slots=True)
class Support:
    verdict: Literal["supported", "contradicted", "unsupported"]
    reason: Phrase
    passage: Passage | None = None

    @property
    def holds(self) -> bool:
        return self.verdict == "supported"


@dataclass(frozen=True, slots=True)
class Checker:
    library: Library
    question: str
    infer: Infer | None
    thrifty: bool = False
    """Ask the model only about passages with some of the claim's wording, as when every chunk is tried in turn."""

    def check(self, claim: str, subject: str = "", *, alone: bool = False) -> Support:
        """`subject` is the clause that opened the claim's sentence; `alone` says that it is the whole answer."""
        side, rest = stance(claim)
        reading, asked = read(claim), read(self.question)
        if side is not None and not rest and self.question:
            return self._yes_or_no(side)
        if side is not None and rest:
            return self.check(rest, subject)
        is_fragment = size(claim) <= SHORT_ANSWER and share(asked.terms, reading.terms) < SAME_SUBJECT
        if is_fragment and (alone or not reading.terms):
            return self._short_answer(reading, asked)
        return self._statement(reading, read(f"{self.question}\n{subject}"))

    def _statement(self, claim: Reading, setting: Reading, hypothesis: str = "") -> Support:
        passages = self.library.evidence(claim, setting)
        if self.infer and (foreign := self._in_other_language(claim, hypothesis)):
            return foreign
        if not passages:
            return Support("unsupported", reasons.NO_CONTEXT)
        best, evidence, asked = passages[0], joined(passages), read(self.question)
        wording = share(claim.terms, evidence.terms | (asked.terms if evidence.terms & claim.terms else frozenset()))
        related = wording >= SOME_WORDING
        clash = find_clash(claim, evidence, asked)
        if clash and (clash.certain or not self.infer) and related:
            return Support("contradicted", clash.against_context(), best)
        if absent := absent_quantities(claim, evidence, asked):
            words = reasons.listed(quantity.text for quantity in absent)
            return Support("unsupported", reasons.NOT_MENTIONED.fill(words=words))
        verbatim = claim.terms <= best.reading.terms and claim.pairs <= best.reading.pairs
        if not clash and verbatim and all(map(best.reading.states, claim.firm_quantities)):
            return Support("supported", reasons.SAME_WORDS, best)
        lacking = claim.words_outside(evidence.terms)
        why_not = reasons.NOT_MENTIONED.fill(words=reasons.listed(lacking)) if lacking else reasons.NOT_ENTAILED
        if self.infer is None:
            enough = wording >= ENOUGH_WORDING
            return Support("supported", reasons.SAME_WORDS, best) if enough else Support("unsupported", why_not)
        if self.thrifty and not related and likeness(setting, evidence) < SAME_SUBJECT:
            return Support("unsupported", why_not)
        if len(passages) == 1 and lacking and size(best.text) < 2 * LONG_CLAIM:
            evidence = joined([*self.library.before(best), best])
        odds = self.infer(aligned(evidence, claim), hypothesis or claim.text)
        if odds.entailed >= (SURE if clash else LIKELY):
            return Support("supported", reasons.ENTAILED, best)
        if clash and related:
            return Support("contradicted", clash.against_context(), best)
        if wording >= NEARLY_ALL_WORDING and weight(claim.terms) >= LONG_CLAIM and odds.contradicted < SURE:
            return Support("supported", reasons.SAME_WORDS, best)
        if odds.contradicted >= LIKELY and wording >= SAME_SUBJECT:
            return Support("contradicted", reasons.CONTRADICTED.fill(text=reasons.excerpt(best.text)), best)
        return Support("unsupported", why_not)

    def _in_other_language(self, claim: Reading, hypothesis: str) -> Support | None:
        """Wording cannot find evidence in another language, so the model reads each such passage."""
        text, asked = hypothesis or claim.text, read(self.question)
        if self.infer is None or weight(claim.terms) < 1:
            return None
        languages = {language_of(text), language_of(self.question, text)}
        for passage in self.library.passages:
            if language_of(passage.text) in languages or weight(passage.reading.terms) < 2:
                continue
            if absent_quantities(claim, passage.reading, asked):
                continue
            if self.infer(aligned(passage.reading, claim), text).entailed >= SURE:
                return Support("supported", reasons.ENTAILED, passage)
        return None

    def _yes_or_no(self, yes: bool) -> Support:
        claim = read(affirmed(self.question))
        # With no question to lean on, the question's own words and quantities have to be found.
        found = Checker(self.library, "", self.infer, self.thrifty)._statement(
            _within_limits(claim, self.library), claim
        )
        if found.verdict == "unsupported" or found.passage is None:
            return found
        if found.holds == yes:
            return Support("supported", reasons.ENTAILED, found.passage)
        return Support(
            "contradicted", reasons.CONTRADICTED.fill(text=reasons.excerpt(found.passage.text)), found.passage
        )

    def _short_answer(self, answer: Reading, asked: Reading) -> Support:
        """A few words count only where they are said of what the question asks about."""
        holders = [passage for passage in self.library.passages if _holds(passage.reading, answer, asked)]
        statement = answered(self.question, answer.text)
        if not holders:
            if self.thrifty and not any(likeness(asked, p.reading) >= SAME_SUBJECT for p in self.library.passages):
                return Support("unsupported", reasons.NO_CONTEXT)
            return self._unfound(answer, asked, statement)

        def about(passage: Passage) -> float:
            return likeness(asked, passage.reading, *(other.reading for other in self.library.before(passage)))

        best = max(holders, key=lambda passage: (likeness(asked, passage.reading), about(passage)))
        chunk = [passage.reading for passage in self.library.passages if passage.chunk == best.chunk]
        found = Support("supported", reasons.SAME_WORDS, best)
        if weight(answer.terms) >= 1.5 and likeness(asked, *chunk) >= NEAR_SUBJECT:
            return found  # A name or a phrase seldom turns up by chance.
        whole = read(statement)
        rivals = self.library.evidence(asked, answer)[:1] if answer.firm_quantities else []
        clash = find_clash(whole, joined({best, *rivals}), asked) if answer.firm_quantities else None
        needed = SAME_SUBJECT if weight(asked.terms) > 3 else 1
        if not clash and about(best) >= needed:
            return found
        if self.infer is None:
            fits = not clash and (about(best) > NEAR_SUBJECT or likeness(asked, *chunk) >= SAME_SUBJECT)
        else:
            premise = best.reading if clash else joined([*self.library.before(best), best])
            fits = not clash and weight(asked.terms) > 3 and likeness(asked, *chunk) >= SAME_SUBJECT
            fits = fits or self.infer(aligned(premise, whole), statement).entailed >= (SURE if clash else LIKELY)
        if fits:
            return found
        return (
            Support("contradicted", clash.against_context(), best) if clash else Support("unsupported", reasons.STRAY)
        )

    def _unfound(self, answer: Reading, asked: Reading, statement: str) -> Support:
        """No passage has the short answer's words, but the one nearest the question may say it in others."""
        passages = self.library.evidence(read(statement), asked)
        if not passages:
            return self._in_other_language(answer, statement) or Support("unsupported", reasons.NO_CONTEXT)
        best, evidence = passages[0], joined(passages)
        clash = find_clash(answer, evidence, asked)
        if clash and likeness(asked, best.reading) >= NEAR_SUBJECT:
            return Support("contradicted", clash.against_context(), best)
        absent = [quantity.text for quantity in absent_quantities(answer, evidence, asked)]
        if not absent and not clash:
            if self.infer and self.infer(aligned(evidence, answer), statement).entailed >= (LIKELY + SURE) / 2:
                return Support("supported", reasons.ENTAILED, best)
            if not self.infer and likeness(answer, evidence) >= ENOUGH_WORDING:
                return Support("supported", reasons.SAME_WORDS, best)
        words = reasons.listed(absent or answer.words_outside(evidence.terms) or [answer.text])
        return Support("unsupported", reasons.NOT_MENTIONED.fill(words=words))


def _holds(passage: Reading, answer: Reading, asked: Reading) -> bool:
    if not answer.terms and not answer.quantities:
        return answer.text.casefold() in passage.text.casefold()
    needed = answer.firm_quantities or (() if answer.terms else answer.quantities)
    if (
        answer.terms
        and not needed
        and answer.text.casefold() in passage.text.casefold()
        and answer.terms <= passage.terms
    ):
        return not ((clash := find_clash(answer, passage, asked)) and clash.certain and weight(answer.terms) < 1.5)
    has_words = likeness(answer, passage) >= 0.85
    return has_words and all(map(passage.states, needed)) and not find_clash(answer, passage, asked)


def _within_limits(claim: Reading, library: Library) -> Reading:
    """ "Can I return it on day 5?" is settled by "within 7 days", so ask about the limit instead."""
    for passage in library.evidence(claim, claim)[:1]:
        for quantity in claim.firm_quantities:
            for limit in passage.reading.quantities:
                if limit.admits(quantity) and quantity.bound in ("", limit.bound):
                    return read(claim.text[: quantity.start] + limit.text + claim.text[quantity.end :])
    return claim
