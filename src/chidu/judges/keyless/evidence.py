"""Choosing the few sentences of a long text that bear on a claim."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from chidu.core.language import Language
from chidu.judges.keyless.overlap import Wording
from chidu.text import language_of, sentences
from chidu.text.reading import Reading, read, share, weight
from chidu.text.segments import windows
from chidu.text.words import is_han, size

_WIDEST = {"han": 160, "other": 420}
"""Characters in a passage: about a hundred of the model's tokens in either script."""
_MOST_PASSAGES = 3
_SHORTLIST = 40
_PREMISE = 18
"""Words, beyond the claim's own length. The model's time goes by the token."""
_PHRASE = re.compile(r"(?:[^，；,;]|,(?=\d))+[，；,;]*")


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


def within_budget(passages: Sequence[Passage], claim: Reading) -> Reading:
    """A premise: the passages or, if they would cost the model too much, their phrases that bear most on the claim."""
    if size((whole := joined(passages)).text) <= (budget := _PREMISE + size(claim.text)):
        return whole
    phrases = [it for passage in sorted(passages, key=lambda it: it.place) for it in _PHRASE.findall(passage.text)]
    readings, kept, wanted = list(map(read, phrases)), set[int](), claim.terms

    def merit(index: int) -> tuple[float, float]:
        it, beside = readings[index], bool(kept & {index - 1, index + 1})
        gain = weight(wanted & it.terms) + len(claim.pairs & it.pairs) / 4 + sum(map(it.states, claim.firm_quantities))
        return gain + beside / 2, -index

    while budget > 0 and len(kept) < len(phrases):
        kept.add(best := max(set(range(len(phrases))) - kept, key=merit))
        budget, wanted = budget - size(phrases[best]), wanted - readings[best].terms
    return read(" ".join(phrases[index].strip() for index in sorted(kept)))


class Library:
    """The passages of numbered chunks, indexed by term."""

    def __init__(self, chunks: Iterable[tuple[int, str]]) -> None:
        self.passages: list[Passage] = []
        self._places: dict[object, list[int]] = defaultdict(list)
        self._chunks = dict(chunks)
        for number, chunk in self._chunks.items():
            for text in dict.fromkeys(pieces(chunk)):
                passage = Passage(number, len(self.passages), text, read(text))
                self.passages.append(passage)
                for key in _keys(passage.reading):
                    self._places[key].append(passage.place)

    @property
    def texts(self) -> list[str]:
        return list(self._chunks.values())

    @cached_property
    def wording(self) -> Wording:
        return Wording(passage.reading for passage in self.passages)

    @cached_property
    def size(self) -> float:
        return sum(map(size, self._chunks.values()))

    def chunks_in(self, language: Language) -> set[int]:
        return {number for number, text in self._chunks.items() if language_of(text) == language}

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
