"""Cut long texts down to what the network reads in one pass, since its time grows with every token."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Generic, NamedTuple, TypeVar

from chidu.judges.keyless import tool_results
from chidu.models.verdict import JudgeRequest
from chidu.text.answers import Part, parts
from chidu.text.segments import plain_sentences, windows
from chidu.text.wording import Wording, wording
from chidu.text.words import is_han, language_of

# In tokens, as `length` estimates them.
PREMISE, HYPOTHESIS, QUESTION = 420, 200, 140
_LONGEST_SENTENCE = 240
"""In characters."""
_MOST_OUTCOMES = 2
"""The latest actions that the network always reads, since a false claim shares few words with an error."""


class Excerpt(NamedTuple):
    """A sentence or a table's row in a chunk."""

    text: str
    chunk: int
    quote: str
    """As it stands there."""
    is_record: bool = False
    """It is a call, or fields of its result, and not prose."""
    tells_outcome: bool = False
    """It says whether an action worked."""


_Piece = TypeVar("_Piece", bound=Excerpt | Part | Wording)


def length(text: str) -> float:
    return len(text.encode(errors="replace")) / 3.8


def excerpts(chunks: Sequence[str]) -> list[Excerpt]:
    found: list[Excerpt] = []
    for number, chunk in enumerate(chunks, 1):
        if not (reading := tool_results.read(chunk)):
            found += _of_prose(chunk, number)
            continue
        for at, row in enumerate(reading.rows):
            if row.is_prose:  # JSON may have escaped it.
                found += (
                    it if it.quote in chunk else it._replace(quote=row.quote) for it in _of_prose(row.text, number)
                )
            else:
                found.append(Excerpt(row.text, number, row.quote, True, not at and reading.is_an_action))
    return found


def _of_prose(text: str, chunk: int) -> Iterator[Excerpt]:
    for sentence in plain_sentences(text):
        at = -1
        for piece in filter(None, windows(sentence.text, _LONGEST_SENTENCE)):
            at = sentence.text.index(piece, at + 1)
            own = sentence.offsets if sentence.kind == "row" else sentence.offsets[at : at + len(piece)]
            yield Excerpt(piece, chunk, text[own[0] : own[-1] + 1])


def by_chunk(found: Iterable[Excerpt]) -> dict[int, str]:
    def ended(text: str) -> str:
        return text + _pause(text, True) if text[-1].isalnum() else text

    grouped = groupby(found, lambda it: it.chunk)
    return {chunk: " ".join(ended(it.text) for it in own).replace("。 ", "。") for chunk, own in grouped}


def short_parts(text: str) -> list[Part]:
    """Split an answer or a reference into parts, cutting any overlong part into pieces."""
    found = []
    for part in parts(text):
        pieces = list(windows(part.text, _LONGEST_SENTENCE))
        found += [part] if len(pieces) == 1 else [part._replace(text=it, cells="") for it in pieces if it]
    return found


def spoken(found: Sequence[Part]) -> list[str]:
    """Normalise the parts' punctuation and capitals, so that no trace is left of the filler around them."""
    starts = [True, *(part.ends_sentence for part in found)]
    return [
        (part.text[0].upper() + part.text[1:] if first else part.text)
        + (":" if part.role == "heading" else _pause(part.text, part.ends_sentence))
        for part, first in zip(found, starts, strict=False)
    ]


def _pause(text: str, ends_sentence: bool) -> str:
    return "," if not ends_sentence else "。" if any(map(is_han, text)) else "."


def asked(request: JudgeRequest) -> str:
    """Return what the user has said, ending with the question. A long message is cut to its two ends.

    Of a long conversation, the earlier sentences that are most like the answer are kept.
    """
    earlier = [turn.content for turn in request.history if turn.role == "user"]
    room = QUESTION - min(length(request.question), QUESTION / 2)
    if length(" ".join(earlier)) > room and (answer := getattr(request, "answer", "")):
        sentences = [it for text in earlier for it in _of_prose(text, 0)]
        earlier = [it.text for it in Index(sentences).most_relevant([answer], limit=room)]
    said = " ".join([*earlier, request.question]).strip()
    kept = int(len(said) * QUESTION / max(length(said), 1))
    return said if kept >= len(said) else f"{said[: kept // 3]} … {said[-(kept * 2 // 3) :]}"


def batches(pieces: Sequence[_Piece], limit: float) -> Iterator[list[_Piece]]:
    """Group the pieces, in order, into the fewest batches of about equal length that keep near the limit."""
    total = sum(length(piece.text) for piece in pieces)
    each, done = total / math.ceil(total / limit or 1), 0.0

    def place(piece: _Piece) -> int:
        nonlocal done
        done += length(piece.text)
        return int((done - length(piece.text) / 2) / each)

    return (list(batch) for _, batch in groupby(pieces, place))


class Index(Generic[_Piece]):
    """Ranks pieces of text by the words and pairs of words that they share with a query."""

    def __init__(self, pieces: Sequence[_Piece]) -> None:
        self.pieces = pieces
        self._lengths = [length(piece.text) for piece in pieces]

    @cached_property
    def _places(self) -> dict[tuple[str, ...], list[int]]:
        places = defaultdict(list)
        for at, piece in enumerate(self.pieces):
            for run in _runs(piece.text):
                places[run].append(at)
        return dict(places)

    def scores(self, query: str) -> list[float]:
        """The share of the query that each piece has, with rarer words counting for more."""
        found = [self._places.get(run, []) for run in _runs(query)]
        weights = [math.log(1 + len(self.pieces) / max(len(places), 1)) for places in found]
        scores, whole = [0.0] * len(self.pieces), sum(weights)
        for places, weight in zip(found, weights, strict=True):
            for at in places:
                scores[at] += weight / whole
        return scores

    def most_relevant(self, queries: Sequence[str], always: Sequence[int] = (), limit: float = PREMISE) -> list[_Piece]:
        """Choose the pieces that fit in one premise, in their original order.

        If not all fit, take each query's best two, then the best of the rest.
        """
        if sum(self._lengths) <= limit:
            return list(self.pieces)
        scores = [self.scores(query) for query in queries]
        best = [ranked(own) for own in scores]
        total = [0.0, *map(sum, zip(*scores, strict=True)), 0.0]
        # A sentence often takes its subject from a neighbour, or has its exception there.
        rest = ranked([total[at + 1] + (total[at] + total[at + 2]) / 2 for at in range(len(self.pieces))])
        kept, tokens_left = [], float(limit)
        for at in dict.fromkeys([*always, *(it[0] for it in best), *(at for it in best for at in it[1:2]), *rest]):
            if self._lengths[at] <= tokens_left:
                kept.append(at)
                tokens_left -= self._lengths[at]
        return [self.pieces[at] for at in sorted(kept)]


def _runs(text: str) -> list[tuple[str, ...]]:
    return list(dict.fromkeys([*wording(text).runs_of(1), *wording(text).runs_of(2)]))


def ranked(scores: Sequence[float]) -> list[int]:
    return sorted(range(len(scores)), key=scores.__getitem__, reverse=True)


def premises(evidence: Index[Excerpt], claims: Sequence[str], question: str) -> list[list[Excerpt]]:
    """Choose the excerpts that the network reads for these claims.

    Shared wording cannot rank them across languages, so there everything is read in turn.
    """
    if language_of(" ".join(claims)) != language_of(" ".join(it.text for it in evidence.pieces[:20])):
        return list(batches(evidence.pieces, PREMISE))
    outcomes = [at for at, it in enumerate(evidence.pieces) if it.tells_outcome][-_MOST_OUTCOMES:]
    return [evidence.most_relevant([*claims, question], outcomes)]


def gist(answer: str, question: str, reference: str) -> list[str]:
    """Choose the parts of an answer that are read to grade it. A long one keeps its opening and its conclusion."""
    if not (found := short_parts(answer)):
        return [answer[:_LONGEST_SENTENCE]]  # A title, such as "Thank You", can look like filler.
    return spoken(Index(found).most_relevant([reference, question], always=(0, len(found) - 1)))
