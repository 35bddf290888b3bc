"""Finding the chunks that best match a text."""

from collections.abc import Sequence
from itertools import pairwise

import bm25s
import numpy as np

from chidu.generate.chunking import Chunk
from chidu.text import tokens
from chidu.text.lexicon import FUNCTION_WORDS
from chidu.text.words import is_han, stem


class Search:
    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self._chunks, self._index = chunks, bm25s.BM25()
        self._numbers: dict[str, int] = {}
        # Numbers take far less memory than strings. The blank term keeps the vocabulary from being empty.
        terms = (["", *_terms("\n".join([*chunk.headings, chunk.text]))] for chunk in chunks)
        indexed = [[self._numbers.setdefault(term, len(self._numbers)) for term in its] for its in terms]
        self._index.index((indexed, self._numbers), show_progress=False)

    def best(self, text: str, count: int) -> list[Chunk]:
        """Only those that share a term with it."""
        known = [self._numbers[term] for term in dict.fromkeys(_terms(text)) if term in self._numbers]
        if not known:
            return []
        scores = self._index.get_scores(known)
        return [self._chunks[at] for at in np.argsort(-scores, kind="stable")[:count] if scores[at] > 0]


def _terms(text: str) -> list[str]:
    """English stems; Chinese characters, singly and in pairs, which needs no dictionary."""
    words = tokens(text)
    pairs = [one + other for one, other in pairwise(words) if is_han(one) and is_han(other)]
    return [stem(word) for word in words if word not in FUNCTION_WORDS] + pairs
