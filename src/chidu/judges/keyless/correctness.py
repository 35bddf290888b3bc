"""Whether an answer means what a reference means. The reference is the claim here, and the answer its evidence."""

import re
from dataclasses import dataclass, replace

from chidu.core.language import Phrase
from chidu.judges.keyless import beliefs, reasons
from chidu.judges.keyless.choices import answer_letters, hedge, reference_letters
from chidu.judges.keyless.clashes import Clash, absent_quantities, aligned, find_clash
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.evidence import Library, joined, likeness
from chidu.judges.keyless.fragments import check_yes_or_no
from chidu.judges.keyless.statements import Sources
from chidu.judges.keyless.support import digestible, is_fragment
from chidu.text import claims, find_quote, tokens
from chidu.text.quantity import Quantity
from chidu.text.questions import affirmed, answered, asks_quantity, asks_yes_or_no, stance
from chidu.text.reading import Reading, read, share, weight
from chidu.text.words import size

ENOUGH_WORDING = 0.65
"""The share of what a reference adds to its question that makes an answer correct when there is no model."""
_LONG_REFERENCE = 24
_LONGEST_QUESTION = 30
_WORDS_AROUND_A_QUANTITY = 3
_IN_ORDER = 0.8
_A_LIST = re.compile(r"[、,和与及&/]|\band\b")
_ASKS_SEVERAL = re.compile(r"\?.*\?|分别|各|和| and ")


@dataclass(frozen=True, slots=True)
class Outcome:
    correct: bool
    reason: Phrase
    closeness: float = 0
    """Ranks wrong outcomes, so that the reason speaks of the nearest reference."""
    open: bool = False
    """Wording did not settle it, so a model might."""


class Answer:
    def __init__(self, question: str, text: str, stated: list[str]) -> None:
        self.question, self.text, self.stated = question, text, stated
        self.asked = read(question)
        self.library = Library([(1, text)])

    def against(self, references: list[str], infer: Infer | None) -> Outcome:
        """Any one reference may match. All are tried by wording before the model is asked about any."""
        outcomes = [(self._compare(reference, None, infer is not None), reference) for reference in references]
        outcomes.sort(key=lambda pair: (not pair[0].correct, -pair[0].closeness))
        if infer and not outcomes[0][0].correct:
            for outcome, reference in outcomes:
                if outcome.open and (second := self._compare(reference, infer, True)).correct:
                    return second
        return outcomes[0][0]

    def _compare(self, reference: str, infer: Infer | None, has_model: bool) -> Outcome:
        shown = reasons.excerpt(reference)
        if expected := reference_letters(self.question, reference):
            given = answer_letters(self.question, self.text)
            if given or len(tokens(reference)) == 1:
                return _same(given == expected, shown)
        side, rest = stance(reference)
        if side is not None and (not rest or asks_yes_or_no(self.question)):
            return self._yes_or_no(side, rest, shown, infer)
        if wavering := hedge(self.text, read(reference), self.asked):
            return Outcome(False, reasons.HEDGES.fill(text=reasons.excerpt(wavering)), 1)
        side = self._side_of(reference, infer) if asks_yes_or_no(self.question) else None
        if side is not None and self._side_of(self.text, infer) is not None:
            return self._yes_or_no(side, reference, shown, infer)
        outcomes = [(self._statement(read(text), infer, has_model), size(text)) for text in self._essentials(reference)]
        wrong = [outcome for outcome, _ in outcomes if not outcome.correct]
        total = sum(length for _, length in outcomes)
        met = sum(length for outcome, length in outcomes if outcome.correct)
        # A long reference explains as well as answers, so most of it will do, provided that nothing clashes.
        mostly = total > _LONG_REFERENCE and met >= total / 2 and all(outcome.open for outcome in wrong)
        if not wrong or mostly:
            return Outcome(True, (reasons.MEANS if infer else reasons.MATCHES).fill(text=shown))
        return min(wrong, key=lambda outcome: outcome.open)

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

    def _statement(self, claim: Reading, infer: Infer | None, has_model: bool) -> Outcome:
        if not claim.terms and not claim.quantities:
            return _same(
                find_quote(self.text, claim.text) is not None and set(tokens(claim.text)) <= set(tokens(self.text)),
                claim.text,
            )
        evidence = joined(self.library.evidence(claim, self.asked) or self.library.passages[:1])
        measured = self._new_quantities(claim)
        new = claim.terms - self.asked.terms or (frozenset() if measured else claim.terms)
        wording = share(new, evidence.terms)
        clash = find_clash(claim, evidence, self.asked) or (self._misplaced(claim) if measured else None)
        if clash and (clash.certain or infer is None):
            return Outcome(False, clash.against_reference(), wording + 0.5, open=not clash.certain)
        if absent := self._absent(claim, evidence):
            return Outcome(False, reasons.LACKS.fill(words=reasons.listed(q.text for q in absent)), wording / 2)
        if clash is None and not _swapped(claim, evidence):
            same_words = wording == 1 and likeness(claim, evidence, self.asked) >= _IN_ORDER
            same_amount = measured and asks_quantity(self.question) and weight(new) <= _WORDS_AROUND_A_QUANTITY
            if same_words or same_amount or (not has_model and wording >= ENOUGH_WORDING):
                return _same(True, claim.text)
        if infer and self._entails(claim, evidence, infer, wording, doubted=clash is not None):
            return _same(True, claim.text)
        if clash:
            return Outcome(False, clash.against_reference(), wording + 0.5)
        if lacking := claim.words_outside(evidence.terms | (claim.terms - new)):
            return Outcome(False, reasons.LACKS.fill(words=reasons.listed(lacking)), wording, open=True)
        return _same(False, claim.text, open=True)

    def _misplaced(self, claim: Reading) -> Clash | None:
        """A bare quantity has to be said of what was asked, not merely appear somewhere in the answer."""
        if claim.terms or size(self.question) > _LONGEST_QUESTION:
            return None
        statement = read(answered(self.question, claim.text))
        passages = {*self.library.evidence(claim, self.asked), *self.library.evidence(self.asked, claim)[:1]}
        clash = find_clash(statement, joined(passages), self.asked)
        return replace(clash, certain=False) if clash and clash.claimed in claim.text else None

    def _absent(self, claim: Reading, evidence: Reading) -> list[Quantity]:
        if not claim.firm_quantities and self._new_quantities(claim):
            return [quantity for quantity in claim.quantities if not evidence.states(quantity)]
        has_day = any(quantity.kind == "day" and evidence.states(quantity) for quantity in claim.quantities)
        absent = absent_quantities(claim, evidence, self.asked)
        return [quantity for quantity in absent if not (has_day and quantity.kind == "year")]

    def _entails(self, claim: Reading, evidence: Reading, infer: Infer, wording: float, *, doubted: bool) -> bool:
        premise = aligned(evidence, claim)
        in_full = self._in_full(read(premise)), self._in_full(claim)
        if doubted:
            return infer(*in_full).entailed >= beliefs.SURE
        if size(claim.text) > beliefs.SHORT_ANSWER or _swapped(claim, evidence):
            odds = infer(*in_full)
            if _A_LIST.search(claim.text) and wording < beliefs.SOME_WORDING:
                return False  # The model takes any list for any other.
            return beliefs.follows(odds, wording, weight(claim.terms))
        # A shorter name for the same thing keeps the last word: "Obama" for "US President Barack Obama".
        own = evidence.terms - self.asked.terms
        if own and own < claim.terms and claim.stems[-1] in own and not _A_LIST.search(claim.text):
            return infer(*in_full).contradicted < beliefs.LIKELY
        return beliefs.fragment_follows(infer, premise, claim.text, *in_full)

    def _in_full(self, text: Reading) -> str:
        """A fragment means little to the model until it is put into its question."""
        if size(self.question) <= _LONGEST_QUESTION and is_fragment(text, self.asked):
            return answered(self.question, text.text)
        return text.text

    def _yes_or_no(self, expected: bool, rest: str, shown: str, infer: Infer | None) -> Outcome:
        side = self._side_of(self.text, infer)
        if side is None and rest:
            return self._compare(rest, infer, infer is not None)
        if side == expected and rest:
            claim = read(rest)
            clash = find_clash(claim, joined(self.library.evidence(claim, self.asked)), self.asked)
            if clash and (clash.certain or (clash.claimed and clash.found)):
                return Outcome(False, clash.against_reference(), 1)
        return _same(side == expected, shown, open=side is None)

    def _side_of(self, text: str, infer: Infer | None) -> bool | None:
        """The yes or no that a text gives, outright or by affirming or denying the question."""
        stated = claims(text, self.question) or [text]
        side = next((side for opening in (text, stated[0]) if (side := stance(opening)[0]) is not None), None)
        if side is not None or not self.question:
            return side
        found = check_yes_or_no(True, Sources(Library([(1, text)]), self.asked, infer))
        if found.verdict != "unsupported":
            return found.holds
        opening = read(stated[0]).parts[0]
        if opening.terms <= read(affirmed(self.question)).terms and (opening.terms or not opening.quantities):
            return not opening.negator
        return None


def _same(correct: bool, reference: str, *, open: bool = False) -> Outcome:
    return Outcome(
        correct, (reasons.MATCHES if correct else reasons.DIFFERS).fill(text=reasons.excerpt(reference)), open=open
    )


def _swapped(claim: Reading, evidence: Reading) -> bool:
    """Whether the claim's first and last terms have changed places, as in "A reports to B" and "B reports to A"."""
    if len(claim.stems) < 3 or len(claim.parts) > 1 or "、" in claim.text:
        return False
    first, middle, last = claim.stems[0], claim.stems[len(claim.stems) // 2], claim.stems[-1]
    if not {first, middle, last} <= evidence.terms:
        return False
    return evidence.stems.index(first) > evidence.stems.index(middle) and claim.terms == evidence.terms
