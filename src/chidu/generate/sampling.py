"""Decide how many questions of each kind to write, and from which chunks."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice, pairwise, zip_longest
from typing import TypeVar

import bm25s
import numpy as np

from chidu.errors import ChiduError
from chidu.generate.chunking import Chunk
from chidu.i18n import Phrase
from chidu.text.words import FUNCTION_WORDS, is_han, stem, tokens

KINDS = DIRECT, REWORDED, TWO_CHUNK, UNANSWERABLE = "direct", "reworded", "two-chunk", "unanswerable"
_MIX = (*KINDS, DIRECT, REWORDED)

T = TypeVar("T")

_DROPS_THAT_RETIRE = 2
_PARTNERS_CONSIDERED = 6
_QUESTIONS_RECALLED = 30


def choose_kinds(wanted: str | Iterable[str] | None) -> list[str]:
    if wanted is None:
        return list(KINDS)
    given = wanted.replace("，", ",").split(",") if isinstance(wanted, str) else wanted
    names = {str(name).strip().lower().replace("_", "-") for name in given} - {""}
    if not names or names.difference(KINDS):
        raise ChiduError(
            Phrase(
                f"--kinds takes some of {', '.join(KINDS)}, not {wanted!r}.",
                f"--kinds 只能从 {', '.join(KINDS)} 中选择，不能是 {wanted!r}。",
            )
        )
    return [kind for kind in KINDS if kind in names]


def mix(kinds: Sequence[str], count: int) -> list[str]:
    """Choose the kind of each of `count` questions.

    A longer mix starts with a shorter one, so that asking for more cases reuses the replies paid for.
    """
    return list(islice(cycle(kind for kind in _MIX if kind in kinds), count))


class Search:
    """A BM25 index of the chunks."""

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self._chunks, self._index = chunks, bm25s.BM25()
        self._numbers: dict[str, int] = {}
        # Numbers take far less memory than strings. The blank term keeps the vocabulary from being empty.
        terms = (["", *_terms("\n".join([*chunk.headings, chunk.text]))] for chunk in chunks)
        indexed = [[self._numbers.setdefault(term, len(self._numbers)) for term in its] for its in terms]
        self._index.index((indexed, self._numbers), show_progress=False)

    def best(self, text: str, count: int) -> list[Chunk]:
        """The chunks that best match a text, among those that share a term with it."""
        known = [self._numbers[term] for term in dict.fromkeys(_terms(text)) if term in self._numbers]
        if not known:
            return []
        scores = self._index.get_scores(known)
        return [self._chunks[at] for at in np.argsort(-scores, kind="stable")[:count] if scores[at] > 0]


def _terms(text: str) -> list[str]:
    """Split text into English stems, and Chinese characters singly and in pairs, which needs no dictionary."""
    words = tokens(text)
    pairs = [one + other for one, other in pairwise(words) if is_han(one) and is_han(other)]
    return [stem(word) for word in words if word not in FUNCTION_WORDS] + pairs


@dataclass(frozen=True)
class Assignment:
    """One question to write: its kind, and the chunks to write it from."""

    kind: str
    chunks: tuple[Chunk, ...]
    asked: tuple[str, ...]
    """Questions already written from these chunks."""


class Picker:
    """Chooses the chunks to write questions from.

    Documents take turns, and every chunk has its turn before any has a second.
    """

    def __init__(self, chunks: Sequence[Chunk], search: Search) -> None:
        self._search = search
        by_document: defaultdict[str, list[Chunk]] = defaultdict(list)
        for chunk in {chunk.text: chunk for chunk in reversed(chunks)}.values():
            by_document[chunk.document].append(chunk)
        documents = [its[::-1] for its in reversed(by_document.values())]
        turns = zip_longest(*map(_spread, _spread(documents)))
        self._queue = OrderedDict.fromkeys(filter(None, chain.from_iterable(turns)))
        self._neighbours: defaultdict[Chunk, list[Chunk]] = defaultdict(list)
        for one, other in chain.from_iterable(map(pairwise, documents)):
            self._neighbours[one].append(other)
            self._neighbours[other].append(one)
        self._asked: defaultdict[Chunk, list[str]] = defaultdict(list)
        self._drops: Counter[tuple[str, Chunk]] = Counter()
        self._busy: set[Chunk] = set()

    def pick(self, kind: str) -> Assignment | None:
        """Reserve the chunks for a question, or return None if none is free.

        No chunk is given out twice at once, since the second writer has to see the first one's question.
        """
        for chunk in self._queue:
            if chunk in self._busy or self._drops[kind, chunk] >= _DROPS_THAT_RETIRE:
                continue
            partners = self._partners(chunk) if kind == TWO_CHUNK else []
            free = [other for other in partners if other not in self._busy]
            if kind == TWO_CHUNK and not free:
                self._drops[kind, chunk] += 0 if partners else _DROPS_THAT_RETIRE
                continue
            chunks = (chunk, *sorted(free, key=lambda other: len(self._asked[other]))[:1])
            self._busy.update(chunks)
            self._queue.move_to_end(chunk)
            asked = [question for it in chunks for question in self._asked[it][-_QUESTIONS_RECALLED:]]
            return Assignment(kind, chunks, tuple(asked))
        return None

    def give_back(self, assignment: Assignment, question: str, *, kept: bool) -> None:
        """Release an assignment's chunks, and record its question.

        With no question, the chunk is retired for this kind, since the same prompt would only be sent again.
        """
        self._busy.difference_update(assignment.chunks)
        for chunk in assignment.chunks if question else ():
            self._asked[chunk].append(question)
        key = assignment.kind, assignment.chunks[0]
        self._drops[key] = 0 if kept else self._drops[key] + (1 if question else _DROPS_THAT_RETIRE)

    def neighbours(self, chunk: Chunk) -> list[Chunk]:
        return self._neighbours[chunk]

    def _partners(self, chunk: Chunk) -> list[Chunk]:
        related = [*self._search.best(chunk.text, _PARTNERS_CONSIDERED), *self._neighbours[chunk]]
        return [other for other in related if other.text != chunk.text and other.language == chunk.language]


def _spread(items: Sequence[T]) -> Iterator[T]:
    """Yield the middle item, then the middle of each half, and so on, so that even a few span the whole."""
    spans = deque([(0, len(items))])
    while spans:
        start, end = spans.popleft()
        if start < end:
            yield items[middle := (start + end - 1) // 2]
            spans += [(middle + 1, end), (start, middle)]
