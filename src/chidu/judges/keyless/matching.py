"""What the rules make of an answer. The reference is the claim here, and the answer its evidence."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from chidu.core.language import Phrase
from chidu.judges.keyless import reasons
from chidu.judges.keyless.choices import answer_letters, hedge, reference_letters
from chidu.judges.keyless.clashes import (
    Clash,
    absent_quantities,
    denies_the_opposite,
    find_clash,
    swapped,
)
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.evidence import Library, joined, likeness
from chidu.judges.keyless.fragments import check_yes_or_no
from chidu.judges.keyless.statements import Sources
from chidu.judges.keyless.support import digestible
from chidu.text import claims, find_quote, tokens
from chidu.text.quantity import Quantity
from chidu.text.questions import affirmed, answered, asks_for_the_day, asks_quantity, asks_yes_or_no, stance
from chidu.text.reading import Reading, read, share, weight
from chidu.text.words import size

_LONGEST_QUESTION = 30
_WORDS_AROUND_A_QUANTITY = 3
_IN_ORDER = 0.8
_ASKS_SEVERAL = re.compile(r"\?.*\?|分别|各|和| and ")


Ground = Literal[
    "letters", "stance", "hedge", "clash", "doubtful clash", "absent quantity", "only the year", "words", "swap", "open"
]


@dataclass(frozen=True, slots=True)
class Outcome:
    correct: bool
    reason: Phrase
    ground: Ground

    @property
    def is_open(self) -> bool:
        """Wording did not settle it."""
        return self.ground in ("doubtful clash", "only the year", "swap", "open")


class Answer:
    def __init__(self, question: str, text: str, infer: Infer | None) -> None:
        """The model is asked here only which side a text takes."""
        self.question, self.text, self._infer = question, text, infer
        self.asked = read(question)
        self.library = Library([(1, text)])

    def compare(self, reference: str) -> Outcome:
        shown = reasons.excerpt(reference)
        if expected := reference_letters(self.question, reference):
            given = answer_letters(self.question, self.text)
            if given or len(tokens(reference)) == 1:
                return _same(given == expected, shown, "letters")
        side, rest = stance(reference)
        if side is not None and (not rest or asks_yes_or_no(self.question)):
            return self._yes_or_no(side, rest, shown)
        if wavering := hedge(self.text, read(reference), self.asked):
            return Outcome(False, reasons.HEDGES.fill(text=reasons.excerpt(wavering)), "hedge")
        side = self._side_of(reference) if asks_yes_or_no(self.question) else None
        if side is not None and self._side_of(self.text) is not None:
            return self._yes_or_no(side, reference, shown)
        wrong = [it for text in self._essentials(reference) if not (it := self._statement(read(text))).correct]
        return min(wrong, key=lambda it: (it.is_open, it.ground == "open"), default=_same(True, shown, "words"))

    def _essentials(self, reference: str) -> list[str]:
        """The reference's statements; for a question that asks for a quantity, those that give it."""
        statements = [piece for text in claims(reference) or [reference] for piece in digestible(text)]
        measured = [text for text in statements if self._new_quantities(read(text))]
        if not measured or not asks_quantity(self.question):
            return statements
        if _ASKS_SEVERAL.search(self.asked.text):
            return measured
        nearest = max(share(self.asked.terms, read(text).terms) for text in measured)
        return [text for text in measured if share(self.asked.terms, read(text).terms) == nearest]

    def _new_quantities(self, claim: Reading) -> bool:
        found = claim.firm_quantities or (() if claim.terms - self.asked.terms else claim.quantities)
        return any(not self.asked.states(quantity) for quantity in found)

    def _statement(self, claim: Reading) -> Outcome:
        if not claim.terms and not claim.quantities:
            is_there = find_quote(self.text, claim.text) and set(tokens(claim.text)) <= set(tokens(self.text))
            return _same(bool(is_there), claim.text, "words" if is_there else "open")
        evidence = self.evidence_for(claim)
        evidence = _unrounded(evidence, claim)
        measured = self._new_quantities(claim)
        new = claim.terms - self.asked.terms or (frozenset() if measured else claim.terms)
        clash = find_clash(claim, evidence, self.asked) or (self._misplaced(claim) if measured else None)
        if clash and clash.certain:
            return Outcome(False, clash.against_reference(), "clash")
        if absent := self._absent(claim, evidence):
            lacks = reasons.LACKS.fill(words=reasons.listed(quantity.text for quantity in absent))
            is_vague = all(it.kind in ("month", "day") for it in absent) and any(
                it.kind == "year" and evidence.states(it) for it in claim.quantities
            )
            if is_vague and not clash and not asks_for_the_day(self.question):
                return Outcome(False, lacks, "only the year")
            return Outcome(False, clash.against_reference() if clash else lacks, "absent quantity")
        if clash:
            return Outcome(False, clash.against_reference(), "doubtful clash")
        if swapped(claim, evidence):
            return Outcome(False, reasons.SWAPPED, "swap")
        same_words = new <= evidence.terms and likeness(claim, evidence, self.asked) >= _IN_ORDER
        same_words = same_words or denies_the_opposite(claim, evidence)
        if same_words or (measured and asks_quantity(self.question) and weight(new) <= _WORDS_AROUND_A_QUANTITY):
            return _same(True, claim.text, "words")
        if lacking := claim.words_outside(evidence.terms | (claim.terms - new)):
            return Outcome(False, reasons.LACKS.fill(words=reasons.listed(lacking)), "open")
        return _same(False, claim.text, "open")

    def evidence_for(self, claim: Reading) -> Reading:
        return joined(self.library.evidence(claim, self.asked) or self.library.passages[:1])

    def _misplaced(self, claim: Reading) -> Clash | None:
        """A bare quantity has to be said of what was asked, not merely appear somewhere in the answer."""
        if claim.terms or size(self.question) > _LONGEST_QUESTION:
            return None
        statement = read(answered(self.question, claim.text))
        passages = {*self.library.evidence(claim, self.asked), *self.library.evidence(self.asked, claim)[:1]}
        clash = find_clash(statement, _unrounded(joined(passages), claim), self.asked)
        return replace(clash, certain=False) if clash and clash.claimed in claim.text else None

    def _absent(self, claim: Reading, evidence: Reading) -> list[Quantity]:
        if not claim.firm_quantities and self._new_quantities(claim):
            return [quantity for quantity in claim.quantities if not evidence.states(quantity)]
        has_day = any(quantity.kind == "day" and evidence.states(quantity) for quantity in claim.quantities)
        absent = absent_quantities(claim, evidence, self.asked)
        return [quantity for quantity in absent if not (has_day and quantity.kind == "year")]

    def _yes_or_no(self, expected: bool, rest: str, shown: str) -> Outcome:
        side = self._side_of(self.text)
        if side is None and rest:
            return self.compare(rest)
        if side == expected and rest:
            claim = read(rest)
            clash = find_clash(claim, joined(self.library.evidence(claim, self.asked)), self.asked)
            if clash and (clash.certain or (clash.claimed and clash.found)):
                return Outcome(False, clash.against_reference(), "clash")
        return _same(side == expected, shown, "open" if side is None else "stance")

    def _side_of(self, text: str) -> bool | None:
        """The yes or no that a text gives, outright or by affirming or denying the question."""
        stated = claims(text, self.question) or [text]
        side = next((side for opening in (text, stated[0]) if (side := stance(opening)[0]) is not None), None)
        if side is not None or not self.question:
            return side
        found = check_yes_or_no(True, Sources(Library([(1, text)]), self.asked, self._infer))
        if found.verdict != "unsupported":
            return found.holds
        opening = read(stated[0]).parts[0]
        if opening.terms <= read(affirmed(self.question)).terms and (opening.terms or not opening.quantities):
            return not opening.negator
        return None


def _unrounded(said: Reading, claim: Reading) -> Reading:
    """With "225 days" put back to the claim's "224.7 days"."""
    for given in said.quantities:
        if not claim.states(given) and (exact := next((it for it in claim.quantities if given.rounds(it)), None)):
            return read(said.text[: given.start] + exact.text + said.text[given.end :])
    return said


def _same(correct: bool, reference: str, ground: Ground) -> Outcome:
    return Outcome(
        correct, (reasons.MATCHES if correct else reasons.DIFFERS).fill(text=reasons.excerpt(reference)), ground
    )
