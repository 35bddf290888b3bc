"""Differences that wording alone can show: another quantity, a negation, an opposite."""

import itertools
import re
from dataclasses import dataclass

from chidu.core.language import Phrase
from chidu.judges.keyless import reasons
from chidu.text.lexicon import COMPLEMENTS, OPPOSITES
from chidu.text.quantity import Quantity
from chidu.text.reading import Part, Reading, read, share, weight

_SAME_POINT = 0.5
"""The share of a part's terms that another must have before their polarity is compared."""
_ENOUGH_TO_ABRIDGE = 1.5
_A_COPY = 0.8
_PASSIVE = re.compile(r"被|\b(?:is|are|was|were|been) \w+ by\b")
_ROUTE = re.compile(r"(?:从|\bfrom (?:the )?)(\w+?)(?:到|至| to (?:the )?)(\w+)")
_BEFORE_OR_AFTER = re.compile(r"(\w\w)[之以]?([前后])")
_STARTING_POINTS = (
    re.compile(r"\0 (?:from|after|before|of|since) ((?:(?!(?:to|for|if|or|when)\b)[a-z]+\b ?){1,4})"),
    re.compile(r"(\w{2,3}?)(?:之?日|当天)?(?:[之以]?[前后]|起)的? ?\0"),
)
_LONGEST_SWAP = 12
_DATE_PARTS = ("year", "month", "day")


@dataclass(frozen=True, slots=True)
class Clash:
    """What a claim says against what its evidence says. Either is empty when only the other negates."""

    claimed: str
    found: str
    certain: bool
    """If not, the two may be about different things, and a confident model overrules the clash."""

    def against_context(self) -> Phrase:
        return _describe(self.claimed, self.found, reasons.CONTEXT)

    def against_reference(self) -> Phrase:
        """In grading the reference is the claim, and the answer its evidence."""
        return _describe(self.found, self.claimed, reasons.REFERENCE)


def _describe(answer: str, expected: str, source: Phrase) -> Phrase:
    form = reasons.OTHER_QUANTITY if answer and expected else reasons.NEGATED if answer else reasons.AFFIRMED
    return Phrase(
        form.say("en", answer=answer, expected=expected, source=source.en),
        form.say("zh", answer=answer, expected=expected, source=source.zh),
    )


def find_clash(claim: Reading, evidence: Reading, question: Reading) -> Clash | None:
    clashes = [
        clash
        for part in claim.parts
        for clash in (_other_quantity(part, claim, evidence, question), _other_polarity(part, claim, evidence))
        if clash
    ]
    return max(clashes, key=lambda clash: clash.certain, default=None)


def absent_quantities(claim: Reading, evidence: Reading, question: Reading) -> list[Quantity]:
    """Those that neither the evidence nor the question gives. Beside an amount, its "per year" may go unsaid."""
    firm = claim.firm_quantities
    has_amount = any(not quantity.recurring and quantity.kind != "times" for quantity in firm)
    return [
        quantity
        for quantity in firm
        if not (evidence.states(quantity) or question.states(quantity) or (quantity.recurring and has_amount))
    ]


def _other_quantity(part: Part, claim: Reading, evidence: Reading, question: Reading) -> Clash | None:
    for quantity in part.quantities:
        if quantity.weak and quantity.kind != "times":
            continue
        asked = question.states(quantity)
        same = [other for other in evidence.quantities if quantity.equals(other)]
        rivals = [
            (share(part.terms, place.terms), other)
            for place in evidence.parts
            for other in place.quantities
            if quantity.rivals(other)
            and not claim.states(other)
            and (not other.weak or other.kind == "times")
            and (quantity.recurring == other.recurring or not quantity.recurring or len(claim.firm_quantities) == 1)
            and not (asked and other.admits(quantity))
        ]
        closeness, rival = max(rivals, key=lambda pair: pair[0], default=(0, None))
        if rival is None:
            continue
        if not same:
            return Clash(quantity.text, rival.text, certain=not asked or closeness > _SAME_POINT)
        if all(other.ranged for other in same) and not (quantity.ranged or quantity.bound):
            return Clash(quantity.text, same[0].text, certain=closeness == 1)
        # The quantity is there, but a rival stands closer to the claim's words: "A lasts 1 year, B lasts 2".
        own = max(share(part.terms, place.terms) for place in evidence.parts if set(same) & set(place.quantities))
        if closeness > max(own, _SAME_POINT):
            is_edited = any(rival in place.quantities and _is_a_copy(part, place) for place in evidence.parts)
            return Clash(quantity.text, rival.text, certain=is_edited)
    return None


def _is_a_copy(one: Part, other: Part) -> bool:
    """So nearly the same words that both are about the same thing."""
    shared = min(share(one.terms, other.terms), share(other.terms, one.terms))
    return shared >= _A_COPY and weight(one.terms) >= _ENOUGH_TO_ABRIDGE


def _other_polarity(part: Part, claim: Reading, evidence: Reading) -> Clash | None:
    """A clash if every part of the evidence that best matches this one says the reverse."""

    def likeness(other: Part) -> float:
        shared = sum(any(map(quantity.equals, other.quantities)) for quantity in part.quantities)
        return (weight(part.terms & other.terms) + shared) / (weight(part.terms) + len(part.quantities))

    if not part.terms and not part.quantities:
        return None
    scored = [(likeness(other), other) for other in evidence.parts if other.terms or other.quantities]
    best = max((score for score, _ in scored), default=0)
    nearest = [other for score, other in scored if score == best]
    abridged = all(weight(other.terms) >= _ENOUGH_TO_ABRIDGE and other.terms <= part.terms for other in nearest)
    if not nearest or not (best >= _SAME_POINT or abridged or (len(scored) == 1 and _opposites(part, nearest[0]))):
        return None
    reversals = [_reversal(part, other) for other in nearest]
    if not all(reversals) or (first := reversals[0]) is None:
        return None
    same_amount = any(quantity.equals(other) for quantity in part.quantities for other in nearest[0].quantities)
    is_plain = (best == 1 or same_amount) and len(claim.parts) <= 2
    return Clash(*first, certain=is_plain or _is_a_copy(part, nearest[0]))


def _reversal(one: Part, other: Part) -> tuple[str, str] | None:
    """The words that turn one part against the other. Two turns cancel: "not after 7 days" is "within 7 days"."""
    turns = _opposites(one, other) + [
        (mine.text, theirs.text)
        for mine in one.quantities
        for theirs in other.quantities
        if mine.equals(theirs) and {mine.bound, theirs.bound} == {"min", "max"}
    ]
    if bool(one.negator) != bool(other.negator):
        negative, positive = (one, other) if one.negator else (other, one)
        reached = share(negative.negated, positive.terms) >= _SAME_POINT if positive.terms else False
        denied = any(quantity.equals(other) for quantity in negative.denied for other in positive.quantities)
        if (
            turns
            or reached
            or denied
            or (negative.first_negated in positive.terms and positive.terms <= negative.negated)
        ):
            turns.append((one.negator, other.negator))
            # "Not after 15 days" states the limit of 15 days.
            turns += [
                (limit.text, plain.text)
                for limit in negative.quantities
                for plain in positive.quantities
                if limit.bound == "min" and not plain.bound and limit.equals(plain)
            ][:1]
    return turns[0] if len(turns) % 2 else None


def _opposites(one: Part, other: Part) -> list[tuple[str, str]]:
    return _listed_opposites(one, other) or _before_for_after(one, other)


def _before_for_after(one: Part, other: Part) -> list[tuple[str, str]]:
    """前 and 后 stand in too many words to be listed, so they count only after the same word."""
    mine, theirs = ({it.groups(): it[0] for it in _BEFORE_OR_AFTER.finditer(part.text)} for part in (one, other))
    return [
        (mine[key], theirs[rival])
        for key in sorted(mine.keys() - theirs.keys())
        for rival in theirs.keys() - mine.keys()
        if key[0] == rival[0]
    ][:1]


def _listed_opposites(one: Part, other: Part) -> list[tuple[str, str]]:
    return [
        (mine[0], theirs[0])
        for pair in OPPOSITES
        for this, that in (pair, pair[::-1])
        if (mine := this.search(one.text))
        and (theirs := that.search(other.text))
        and not (that.search(one.text) or this.search(other.text))
    ]


def other_start(claim: Reading, evidence: Reading) -> Clash | None:
    """A period that starts at what may be another event: 30 days from purchase, or from delivery."""
    wanted, given = _starting_point(claim), _starting_point(evidence)
    differs = wanted.terms and given.terms and wanted.terms.isdisjoint(evidence.terms)
    return Clash(wanted.text, given.text, certain=False) if differs else None


def _starting_point(text: Reading) -> Reading:
    periods = (part.text for part in text.parts if any(it.kind == "time" for it in part.quantities))
    found = (match[1] for part in periods for pattern in _STARTING_POINTS for match in pattern.finditer(part))
    return read(" ".join(map(str.strip, found)))


def denies_the_opposite(claim: Reading, evidence: Reading) -> bool:
    """Whether a claim of one word, such as "free", is put the other way round: "no fee"."""
    return any(
        this.fullmatch(claim.parts[0].text.strip())
        and part.negator
        and that.search(part.text)
        and not this.search(part.text)
        for pair in COMPLEMENTS
        for this, that in (pair, pair[::-1])
        for part in evidence.parts
    )


def aligned(premise: Reading, hypothesis: Reading) -> str:
    """The premise with equal quantities worded as in the hypothesis, since the model cannot convert units."""
    pieces, place = [], 0
    for quantity in premise.quantities:
        if quantity.start < place or quantity.weak or quantity.ranged or quantity.kind in _DATE_PARTS:
            continue
        for twin in hypothesis.firm_quantities:
            if (
                twin.kind == quantity.kind
                and twin.equals(quantity)
                and not twin.ranged
                and twin.bound == quantity.bound
            ):
                pieces += [premise.text[place : quantity.start], twin.text]
                place = quantity.end
                break
    return "".join([*pieces, premise.text[place:]])


def swapped(claim: Reading, evidence: Reading) -> bool:
    """Whether the same words have other roles, as in "A pays B" against "B pays A" or "A is paid by B"."""
    if len(claim.parts) > 1 or "、" in claim.text or not claim.terms <= evidence.terms:
        return False
    routes = [_ROUTE.search(it.text) for it in (claim, evidence)]
    if routes[0] and routes[1] and routes[0].groups() == routes[1].groups()[::-1] != routes[1].groups():
        return True
    own = [stem for stem in claim.stems if claim.stems.count(stem) == 1 == evidence.stems.count(stem)]
    places = [evidence.stems.index(stem) for stem in own[:_LONGEST_SWAP]]
    is_reversed = any(first > middle > last for first, middle, last in itertools.combinations(places, 3))
    if bool(_PASSIVE.search(claim.text)) == bool(_PASSIVE.search(evidence.text)):
        return is_reversed
    return len(places) > 2 and places == sorted(places) and claim.terms == evidence.terms
