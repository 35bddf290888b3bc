"""Whether an answer means what a reference means. The reference is the claim here, and the answer its evidence."""

from dataclasses import dataclass, replace

from chidu.core.language import Phrase
from chidu.judges.keyless import reasons
from chidu.judges.keyless.choices import answer_letters, hedge, reference_letters
from chidu.judges.keyless.clashes import absent_quantities, aligned, find_clash
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.evidence import Library, joined, likeness
from chidu.judges.keyless.support import LIKELY, SHORT_ANSWER, SURE, Checker
from chidu.text import claims, tokens
from chidu.text.questions import affirmed, answered, asks_quantity, asks_yes_or_no, stance
from chidu.text.reading import Reading, read, share, weight
from chidu.text.words import size

ENOUGH_WORDING = 0.65
"""The share of what a reference adds to its question that makes an answer correct when there is no model."""
LONG_REFERENCE = 8
ENOUGH_OF_A_LONG_REFERENCE = 0.7
_LONGEST_QUESTION = 30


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
        own_side, own_rest = stance(self.text)
        if own_side is not None and not own_rest and asks_yes_or_no(self.question):
            return _same(self._side_of(reference, infer) == own_side, shown, open=True)
        outcomes = [(self._statement(read(text), infer, has_model), size(text)) for text in self._essentials(reference)]
        wrong = [outcome for outcome, _ in outcomes if not outcome.correct]
        total = sum(length for _, length in outcomes)
        met = sum(length for outcome, length in outcomes if outcome.correct)
        # A long reference explains as well as answers, so most of it will do, provided that nothing clashes.
        mostly = total > 3 * LONG_REFERENCE and met >= total / 2 and all(outcome.open for outcome in wrong)
        if not wrong or mostly:
            return Outcome(True, (reasons.MEANS if infer else reasons.MATCHES).fill(text=shown))
        return min(wrong, key=lambda outcome: outcome.open)

    def _essentials(self, reference: str) -> list[str]:
        """The reference's statements; for a question that asks for a quantity, those that give it."""
        statements = claims(reference) or [reference]
        measured = [text for text in statements if self._new_quantities(read(text))]
        if not measured or not asks_quantity(self.question):
            return statements
        if self.asked.text.count("?") > 1 or any(word in self.asked.text for word in ("分别", "各", "和", " and ")):
            return measured
        nearest = max(share(self.asked.terms, read(text).terms) for text in measured)
        return [text for text in measured if share(self.asked.terms, read(text).terms) == nearest]

    def _new_quantities(self, claim: Reading) -> bool:
        found = claim.firm_quantities or (() if claim.terms - self.asked.terms else claim.quantities)
        return any(not self.asked.states(quantity) for quantity in found)

    def _statement(self, claim: Reading, infer: Infer | None, has_model: bool) -> Outcome:
        if not claim.terms and not claim.quantities:
            return _same(
                f" {' '.join(tokens(claim.text)) or claim.text} " in f" {' '.join(tokens(self.text))} ", claim.text
            )
        evidence = joined(self.library.evidence(claim, self.asked) or self.library.passages[:1])
        new = claim.terms - self.asked.terms
        measured = self._new_quantities(claim)
        if not new and not measured:
            new = claim.terms
        wording = share(new, evidence.terms)
        clash = find_clash(claim, evidence, self.asked)
        if not clash and measured and not claim.terms:
            # A bare quantity has to be said of what was asked, not merely appear.
            clash = find_clash(read(answered(self.question, claim.text)), evidence, self.asked)
            clash = clash and replace(clash, certain=False) if clash and clash.claimed in claim.text else None
        if clash and (clash.certain or infer is None):
            return Outcome(False, clash.against_reference(), wording + 0.5, open=not clash.certain)
        absent = absent_quantities(claim, evidence, self.asked)
        if measured and not claim.firm_quantities:
            absent = [quantity for quantity in claim.quantities if not evidence.states(quantity)]
        if any(quantity.kind == "day" and evidence.states(quantity) for quantity in claim.quantities):
            absent = [quantity for quantity in absent if quantity.kind != "year"]
        if absent:
            return Outcome(False, reasons.LACKS.fill(words=reasons.listed(q.text for q in absent)), wording / 2)
        right = Outcome(True, reasons.MATCHES.fill(text=claim.text))
        in_order = likeness(claim, evidence, self.asked) >= 0.8 and not _swapped(claim, evidence)
        if not clash and (
            (wording == 1 and in_order) or (measured and asks_quantity(self.question) and weight(new) <= 3)
        ):
            return right
        if not clash and not has_model and wording >= ENOUGH_WORDING and not _swapped(claim, evidence):
            return right
        if infer and self._entails(claim, evidence, infer, SURE if clash else LIKELY, wording):
            return right
        if clash:
            return Outcome(False, clash.against_reference(), wording + 0.5)
        lacking = claim.words_outside(evidence.terms | (claim.terms - new))
        why = (
            reasons.LACKS.fill(words=reasons.listed(lacking))
            if lacking
            else reasons.DIFFERS.fill(text=reasons.excerpt(claim.text))
        )
        return Outcome(False, why, wording, open=True)

    def _entails(self, claim: Reading, evidence: Reading, infer: Infer, needed: float, wording: float) -> bool:
        premise, hypothesis = self._in_full(aligned(evidence, claim)), self._in_full(claim.text)
        odds = infer(premise, hypothesis)
        if odds.entailed >= needed:
            return True
        if needed == SURE or odds.contradicted >= LIKELY:
            return False
        if weight(claim.terms) >= LONG_REFERENCE:
            return wording >= ENOUGH_OF_A_LONG_REFERENCE
        # A shorter name for the same thing: "Obama" for "US President Barack Obama".
        own = evidence.terms - self.asked.terms
        return bool(own) and own <= claim.terms and len(claim.parts) == 1 and "、" not in claim.text

    def _in_full(self, text: str) -> str:
        """A fragment means little to the model until it is put into its question."""
        if size(text) > SHORT_ANSWER or size(self.question) > _LONGEST_QUESTION:
            return text
        return text if share(self.asked.terms, read(text).terms) >= 0.5 else answered(self.question, text)

    def _yes_or_no(self, expected: bool, rest: str, shown: str, infer: Infer | None) -> Outcome:
        side = self._side_of(self.text, infer)
        if side is None and rest:
            return self._compare(rest, infer, infer is not None)
        if (
            side == expected
            and (
                clash := find_clash(
                    read(rest), read(self.stated[0] if len(self.text) > 2000 else self.text), self.asked
                )
            )
            and clash.certain
        ):
            return Outcome(False, clash.against_reference(), 1)
        return _same(side == expected, shown, open=side is None)

    def _side_of(self, text: str, infer: Infer | None) -> bool | None:
        """The yes or no that a text gives, outright or by affirming or denying the question."""
        stated = claims(text, self.question) or [text]
        side = next((side for opening in (text, stated[0]) if (side := stance(opening)[0]) is not None), None)
        if side is not None or not self.question:
            return side
        found = Checker(Library([(1, text)]), self.question, infer).check("yes")
        if found.verdict != "unsupported":
            return found.holds
        opening = read(stated[0]).parts[0]
        if opening.terms <= read(affirmed(self.question)).terms and (opening.terms or not opening.quantities):
            return not opening.negator
        return None


def _same(correct: bool, reference: str, *, open: bool = False) -> Outcome:
    return Outcome(correct, (reasons.MATCHES if correct else reasons.DIFFERS).fill(text=reference), open=open)


def _swapped(claim: Reading, evidence: Reading) -> bool:
    """Whether the claim's first and last terms have changed places, as in "A reports to B" and "B reports to A"."""
    if len(claim.stems) < 3 or len(claim.parts) > 1 or "、" in claim.text:
        return False
    first, middle, last = claim.stems[0], claim.stems[len(claim.stems) // 2], claim.stems[-1]
    if not {first, middle, last} <= evidence.terms:
        return False
    return evidence.stems.index(first) > evidence.stems.index(middle) and claim.terms == evidence.terms
