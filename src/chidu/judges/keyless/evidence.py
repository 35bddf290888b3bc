"""Choosing the few sentences of a long text that bear on a claim."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from chidu.text import sentences
from chidu.text.reading import Reading, read, share, weight
from chidu.text.segments import windows
from chidu.text.words import is_han

_WIDEST = {"han": 160, "other": 420}
"""Characters in a passage: about a hundred of the model's tokens in either script."""
_MOST_PASSAGES = 3
_SHORTLIST = 40


@dataclass(frozen=True, slots=True)
class Passage:
    chunk: int
    place: int
    text: str
    """A substring of the chunk."""
    reading: Reading


def pieces(text: str) -> list[str]:
    """Sentences, with any that is too long for the model cut into overlapping windows."""
    return [
        piece
        for sentence in sentences(text)
        for piece in windows(sentence, _WIDEST["han" if any(map(is_han, sentence[:40])) else "other"])
        if piece
    ]


def likeness(wanted: Reading, *texts: Reading) -> float:
    """How much of a text's wording the others have. Pairs count too, as single characters meet by chance."""
    terms = share(wanted.terms, frozenset().union(*(text.terms for text in texts)))
    pairs = [pair for pair in wanted.pairs if is_han(pair[0])]
    if not pairs:
        return terms
    return (terms + sum(any(pair in text.pairs for text in texts) for pair in pairs) / len(pairs)) / 2


def joined(passages: Iterable[Passage]) -> Reading:
    return read("\n".join(passage.text for passage in sorted(passages, key=lambda passage: passage.place)))


class Library:
    """The passages of numbered chunks, indexed by term."""

    def __init__(self, chunks: Iterable[tuple[int, str]]) -> None:
        self.passages: list[Passage] = []
        self._places: dict[object, list[int]] = defaultdict(list)
        for number, chunk in chunks:
            for text in dict.fromkeys(pieces(chunk)):
                passage = Passage(number, len(self.passages), text, read(text))
                self.passages.append(passage)
                for key in _keys(passage.reading):
                    self._places[key].append(passage.place)

    def before(self, passage: Passage) -> list[Passage]:
        """The previous passage of the same chunk, if any, which often names the subject."""
        return [
            other for other in self.passages[max(passage.place - 1, 0) : passage.place] if other.chunk == passage.chunk
        ]

    def evidence(self, claim: Reading, setting: Reading) -> list[Passage]:
        """Passages that together cover the claim, best first. The setting (question, subject) settles ties."""
        candidates = self._shortlist(claim) or self._shortlist(setting)
        terms, quantities = claim.terms, claim.firm_quantities
        chosen: list[Passage] = []

        def gain(passage: Passage) -> float:
            return weight(terms & passage.reading.terms) + sum(map(passage.reading.states, quantities))

        def merit(passage: Passage) -> float:
            in_order = len(claim.pairs & passage.reading.pairs) / max(len(claim.pairs), 1)
            near = any(other.chunk == passage.chunk for other in chosen)
            return gain(passage) + (in_order + share(setting.terms, passage.reading.terms) + near) * 0.45

        while candidates and len(chosen) < _MOST_PASSAGES:
            best = max(candidates, key=merit)
            if chosen and gain(best) < 1:
                break
            chosen.append(best)
            candidates.remove(best)
            terms -= best.reading.terms
            quantities = [quantity for quantity in quantities if not best.reading.states(quantity)]
        return chosen

    def _shortlist(self, wanted: Reading) -> list[Passage]:
        scores: dict[int, int] = defaultdict(int)
        for key in _keys(wanted):
            places = self._places.get(key, [])
            for place in places:
                scores[place] += 10**6 // len(places)
        best = sorted(scores, key=lambda place: (-scores[place], place))[:_SHORTLIST]
        return [self.passages[place] for place in sorted(best)]


def _keys(reading: Reading) -> set[object]:
    keys: set[object] = set(reading.terms)
    for quantity in reading.firm_quantities:
        keys |= {(quantity.kind,), (quantity.kind, quantity.value), quantity.number or quantity.value}
    return keys
