"""Whether an answer means what a reference means: the rules' outcome, the wording and the model, weighed together."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from chidu.core.language import Phrase
from chidu.judges.keyless import beliefs, reasons
from chidu.judges.keyless.clashes import Clash, aligned, other_start
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.evidence import within_budget
from chidu.judges.keyless.matching import Answer, Outcome
from chidu.judges.keyless.overlap import Wording, share_of_runs, substance
from chidu.judges.keyless.support import is_fragment
from chidu.judges.keyless.weighing import Weighing, ramp, shortlist, weigh, weights_for
from chidu.text.conclusions import conclusion_of, without_the_outdated
from chidu.text.questions import answered, asks_quantity, offers_choices
from chidu.text.reading import Reading, read
from chidu.text.words import is_han, narrow, size

_BRIEF = 16
"""In words. Where the answer and the reference are no longer than this, a rule that settles the matter is final."""
_A_COPY = 0.7
"""The share of a reference's word pairs from which a difference in the answer is an edit, and no paraphrase."""
_LONGEST_FOR_THE_MODEL = 30
_ALIAS = re.compile(r"(?P<name>[^()]{2,60}?) ?\((?P<alias>[^()]{2,40})\)\W*")
_A_LIST = re.compile(r"[、,和与及&/]|\band\b")


@dataclass(frozen=True, slots=True)
class Candidate:
    reference: str
    outcome: Outcome
    weighing: Weighing
    doubt: Clash | None


def judge_correctness(question: str, answer: str, references: list[str], infer: Infer | None) -> tuple[float, Phrase]:
    """The log odds that it is correct, and why. Any one reference may match."""
    weights = weights_for("correctness", infer is not None)
    found = candidates(question, answer, references, infer)
    nearest = (found[index] for index in shortlist([it.weighing for it in found], weights))
    best, weighed = max(((it, weigh(it.weighing, weights, infer)) for it in nearest), key=lambda it: it[1].log_odds)
    shown = reasons.excerpt(best.reference)
    if weighed.holds and best.doubt:
        return weighed.log_odds, reasons.OTHER_START.fill(answer=best.doubt.found, expected=best.doubt.claimed)
    if weighed.holds == best.outcome.correct:
        return weighed.log_odds, best.outcome.reason
    if not weighed.holds:
        return weighed.log_odds, reasons.IN_PASSING.fill(text=shown)
    is_entailed = any(odds.entailed > 0.5 for odds in weighed.answers.values())
    return weighed.log_odds, (reasons.MEANS if is_entailed else reasons.MOSTLY).fill(text=shown)


def candidates(question: str, answer: str, references: list[str], infer: Infer | None) -> list[Candidate]:
    reader = _Reader(Answer(question, without_the_outdated(answer, question), infer))
    return [reader.against(name) for name in dict.fromkeys(it for reference in references for it in _names(reference))]


def _names(reference: str) -> Iterator[str]:
    """Either half of "copper (Cu)" will do."""
    yield reference
    if (parts := _ALIAS.fullmatch(narrow(reference))) and not read(parts["alias"]).firm_quantities:
        yield parts["name"]
        if re.fullmatch(r"[A-Z][A-Za-z]{1,7}", parts["alias"]) and size(parts["name"]) <= 8:
            yield parts["alias"]


class _Reader:
    def __init__(self, answer: Answer) -> None:
        self._answer, self._asked = answer, answer.asked
        self._passages = [passage.reading for passage in answer.library.passages]
        self._said, self._in_question = Wording(self._passages), Wording([answer.asked])
        self._own = self._said.terms - self._asked.terms
        self._size, self._conclusion = size(answer.text), conclusion_of(answer.text)

    def against(self, reference: str) -> Candidate:
        outcome, claim = self._answer.compare(reference), read(reference)
        length, is_long = size(reference), ramp(self._size, _BRIEF, 8 * _BRIEF)
        explains = ramp(length, 6, 30)
        wording = self._wording(claim)
        verdict = f"{outcome.ground}{' agree' * outcome.correct}"
        signals = {"base": 1.0, "long answer": is_long, "long reference": explains, "both long": is_long * explains}
        signals |= {"in Chinese": float(any(map(is_han, claim.stems + self._asked.stems)))}
        is_brief = max(length, self._size) <= _BRIEF
        signals |= {verdict: 1, f"{verdict}, long answer": is_long, f"{verdict}, long reference": explains}
        signals |= {f"{name}, brief": it * is_brief for name, it in ((verdict, 1), *wording.items())}
        signals |= wording | {f"{name}, long reference": wording[name] * explains for name in ("words", "pairs")}
        signals |= self._quantities(claim) | self._standing(reference, outcome)
        is_edited = outcome.ground in ("doubtful clash", "absent quantity") and wording["pairs"] >= _A_COPY
        is_final = outcome.ground in ("letters", "clash") or (is_brief and not outcome.is_open)
        is_final = is_final or (is_edited and not is_brief)
        settings = {"brief answer": 1 - is_long, "phrase": ramp(length, 2, 6)}
        doubt = other_start(claim, self._answer.evidence_for(claim)) if length <= _BRIEF else None
        weighing = Weighing(signals, {}, settings, outcome.correct if is_final else None, is_in_doubt=bool(doubt))
        if is_final or length > _LONGEST_FOR_THE_MODEL:
            return Candidate(reference, outcome, weighing, doubt)

        evidence = within_budget(
            self._answer.library.evidence(claim, self._asked) or self._answer.library.passages[:1], claim
        )
        is_suspect = is_brief and outcome.ground in ("doubtful clash", "swap")
        is_altered = is_brief and not outcome.correct and (wording["word replaced"] or wording["list left short"])
        turns_away = (
            signals.get("other conclusion on the question", 0) >= beliefs.SAME_SUBJECT
            and length <= beliefs.SHORT_ANSWER
        )
        if turns_away:
            evidence = read(self._conclusion or "")
        proof = beliefs.SURE if is_suspect else beliefs.LIKELY if is_altered or turns_away else 0
        questions = self._questions(claim, evidence, in_full=is_suspect)
        return Candidate(reference, outcome, replace(weighing, questions=questions, needs_proof=proof), doubt)

    def _wording(self, claim: Reading) -> dict[str, float]:
        new = claim.terms - self._asked.terms or claim.terms
        plain = substance(claim).terms & new or new
        found = self._said.share(plain) if plain else 0.0
        last = next((stem for stem in reversed(claim.stems) if stem in new), None)
        kept = Wording([claim]).share(self._own) if self._own else 0.0
        is_a_list = sum(bool(read(item).terms) for item in _A_LIST.split(claim.text)) > 1 and not claim.firm_quantities
        lacks_an_item = is_a_list and not all(self._said.has(term, shortened=False) for term in plain)
        is_replaced = 0 < found < 1 and size(claim.text) <= _LONGEST_FOR_THE_MODEL and self._replaces_a_word(claim)
        return {
            "words": found,
            "any word": float(found > 0),
            "every word": float(found == 1),
            "pairs": share_of_runs(claim.text, [self._answer.text], 2),
            "last word": float(last is not None and not is_han(last) and self._said.has(last)),
            "answer within reference": kept,
            "shorter name": float(kept == 1 and not is_a_list),
            "list left short": float(lacks_an_item and size(claim.text) <= _BRIEF),
            "word replaced": float(is_replaced),
        }

    def _replaces_a_word(self, claim: Reading) -> bool:
        """Maria Chen for Maria Lopez: a word of the reference is missing, and a new one stands in its place."""
        theirs = Wording([claim])
        for first, second in claim.pairs:
            for before, after in self._said.pairs:
                for kept, lost, same, new in ((first, second, before, after), (second, first, after, before)):
                    if kept == same and not (self._said.has(lost) or theirs.has(new) or self._in_question.has(new)):
                        return True
        return False

    def _quantities(self, claim: Reading) -> dict[str, float]:
        wanted = [quantity for quantity in claim.firm_quantities if not self._asked.states(quantity)]
        given = [quantity for passage in self._passages for quantity in passage.firm_quantities]
        if not wanted:
            return {}
        met = [any(map(quantity.equals, given)) for quantity in wanted]
        return {
            "has quantities": 1.0,
            "quantities": sum(met) / len(met),
            "asks a quantity": float(asks_quantity(self._asked.text) and all(met)),
        }

    def _standing(self, reference: str, outcome: Outcome) -> dict[str, float]:
        """Whether what matches is the answer's point, or only turns up in it."""
        claim = read(reference)
        was_asked = claim.terms <= self._asked.terms
        if not outcome.correct or outcome.ground != "words" or len(self._passages) < 2:
            is_a_choice = outcome.correct and was_asked and offers_choices(self._asked.text)
            return {"one of the choices": is_a_choice * ramp(self._size, 6, 30)}

        def agrees(text: str) -> bool:
            return Answer(self._answer.question, text, None).compare(reference).correct

        signals = {"not at the start": float(not agrees(self._passages[0].text))}
        signals["only in the question"] = float(was_asked and all(map(self._asked.states, claim.quantities)))
        if self._conclusion and not agrees(self._conclusion):
            conclusion = read(self._conclusion)
            signals["other conclusion"] = 1.0
            signals["other conclusion on the question"] = Wording([conclusion]).share(self._asked.terms)
            signals["concludes another quantity"] = float(bool(claim.quantities and conclusion.quantities))
        return signals

    def _questions(self, claim: Reading, evidence: Reading, *, in_full: bool) -> dict[str, tuple[str, str]]:
        premise = aligned(evidence, claim)
        if in_full and is_fragment(claim, self._asked):
            return {"statement": (premise, answered(self._answer.question, claim.text))}
        # The question is left out: with it a short answer is mostly question, which the model is too ready to accept.
        is_bare = is_fragment(claim, self._asked) or is_fragment(evidence, self._asked)
        questions = {"fragment" if is_bare else "statement": (premise, claim.text)}
        return questions | ({"backward": (claim.text, premise)} if is_fragment(evidence, self._asked) else {})
