"""The network's input: tokens, each with hints that say what exact comparison found out about it."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from enum import IntFlag, auto
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from chidu.judges.keyless.excerpts import Index
from chidu.text.units import Quantity
from chidu.text.wording import Wording, is_derived, wording
from chidu.text.words import is_han

CLS, SEP, UNKNOWN = 1, 2, 3
_SENTENCE_END = re.compile(r"[。;!?]|\. ")
_CONTEXTS_WEIGHT, _CLEAR_LEAD = 0.3, 0.03


class Hint(IntFlag):
    """What exact comparison found about a token, for which the adapter has a vector.

    A token is compared with its source, which for a claim is the evidence.
    """

    EVIDENCE = auto()
    QUESTION = auto()
    CLAIM = auto()
    STATEMENT = auto()
    ANSWER = auto()
    REFERENCE = auto()
    FIRST = auto()
    """It starts a chunk or a clause."""
    WORD_IN_SOURCE = auto()
    PAIR_IN_SOURCE = auto()
    TRIPLE_IN_SOURCE = auto()
    WORD_IN_QUESTION = auto()
    PAIR_IN_QUESTION = auto()
    NEW_WORD = auto()
    QUANTITY_IN_SOURCE = auto()
    QUANTITY_IN_QUESTION = auto()
    DERIVED_QUANTITY = auto()
    NEW_QUANTITY = auto()
    ABOVE_THE_USERS = auto()
    """The question has a smaller quantity of its kind, as when a limit is not reached."""
    BELOW_THE_USERS = auto()
    WORD_IN_CLOSEST = auto()
    """In the one sentence of the evidence that is most like the claim."""
    OWN_ROW = auto()
    OTHER_ROW = auto()
    """The evidence has this quantity, but a sentence with another of its kind is more like the claim."""


_Mark = tuple[int, int, Hint]
"""A hint for the characters between two places."""


class Passage(NamedTuple):
    """Some pieces of text, tokenised."""

    ids: list[int]
    wording: Wording
    """Of the text as the tokens spell it."""
    owners: list[int]
    """The token of each character of that text."""
    spans: list[tuple[int, int]]
    """The tokens of each piece."""


class Input(NamedTuple):
    ids: tuple[int, ...]
    hints: tuple[int, ...]
    premise: Sequence[tuple[int, int]]
    hypothesis: Sequence[tuple[int, int]]
    """The tokens of each piece."""


class Encoder:
    def __init__(self, file: Path) -> None:
        from tokenizers import Tokenizer

        tokenizer: Any = Tokenizer.from_file(str(file))
        if hasattr(tokenizer, "compile"):  # From version 1.0 on.
            tokenizer.truncation = tokenizer.padding = None
            tokenizer = tokenizer.compile()
        else:
            tokenizer.no_truncation()
            tokenizer.no_padding()
        self._tokenizer = tokenizer
        self.passage = lru_cache(maxsize=64)(self._passage)

    def _passage(self, *pieces: str) -> Passage:
        ids: list[int] = []
        spans = []
        for piece in pieces:
            own = self._tokenizer.encode(piece.encode(errors="replace").decode(), add_special_tokens=False).ids
            if own and is_han(piece) and self._tokenizer.id_to_token(own[0]) == "▁":
                own = own[1:]
            spans.append((len(ids), len(ids) + len(own)))
            ids += [max(it, UNKNOWN) for it in own]  # A user's "[SEP]" is text, not a boundary.
        spelt = ["?" if it == UNKNOWN else self._tokenizer.id_to_token(it).replace("▁", " ") for it in ids]
        owners = [at for at, token in enumerate(spelt) for _ in token]
        return Passage(ids, Wording("".join(spelt)), owners, spans)

    def for_support(self, evidence: Sequence[str], question: str, claims: Sequence[str], role: Hint) -> Input:
        """Encode the question of whether the evidence and the user's own facts support claims or statements."""
        source, asked, said = self.passage(*evidence), self.passage(question), self.passage(*claims)
        return _join(
            (source, _hints(source, Hint.EVIDENCE, None, asked)),
            (asked, _hints(asked, Hint.QUESTION, source, None)),
            (said, _hints(said, role, source, asked)),
        )

    def for_grading(self, question: str, answer: Sequence[str], reference: str) -> Input:
        """Encode the question of whether the answer says what the reference does. The reference may be empty."""
        asked, said, expected = self.passage(question), self.passage(*answer), self.passage(reference)
        return _join(
            (asked, _hints(asked, Hint.QUESTION, None, None)),
            (said, _hints(said, Hint.ANSWER, expected if expected.ids else None, asked)),
            (expected, _hints(expected, Hint.REFERENCE, said, asked)),
        )


def _join(*passages: tuple[Passage, list[int]]) -> Input:
    """The first two are the premise, and the last is the hypothesis."""
    (first, first_hints), (second, second_hints), (last, last_hints) = passages
    start = len(first.ids) + len(second.ids) + 2
    return Input(
        (CLS, *first.ids, *second.ids, SEP, *last.ids, SEP),
        (0, *first_hints, *second_hints, 0, *last_hints, 0),
        [(a + 1, b + 1) for a, b in first.spans],
        [(a + start, b + start) for a, b in last.spans],
    )


def _hints(passage: Passage, role: Hint, source: Passage | None, question: Passage | None) -> list[int]:
    own, hints = passage.wording, [int(role)] * len(passage.ids)
    known, asked = (it.wording if it else None for it in (source, question))
    marks = [*_word_marks(own, known, asked), *_quantity_marks(own, known, asked)]
    if known and asked and role in (Hint.CLAIM, Hint.STATEMENT):
        marks += _closeness_marks(passage, known, asked)
    for start, end, hint in marks:
        for token in set(passage.owners[start:end]):
            hints[token] |= hint.value
    for start, end in passage.spans:
        if start < end:
            hints[start] |= Hint.FIRST.value
    return hints


def _word_marks(own: Wording, source: Wording | None, question: Wording | None) -> Iterator[_Mark]:
    in_source = (Hint.WORD_IN_SOURCE, Hint.PAIR_IN_SOURCE, Hint.TRIPLE_IN_SOURCE)
    for other, found in ((source, in_source), (question, (Hint.WORD_IN_QUESTION, Hint.PAIR_IN_QUESTION))):
        for length, hint in enumerate(found if other else (), 1):
            for at, run in enumerate(own.runs_of(length)):
                if other and run in other.runs:
                    yield own.words[at][1], own.words[at + length - 1][2], hint
                elif hint is Hint.WORD_IN_SOURCE:
                    yield *own.words[at][1:], Hint.NEW_WORD


def _quantity_marks(own: Wording, source: Wording | None, question: Wording | None) -> Iterator[_Mark]:
    results: list[Quantity] = []
    for quantity in own.quantities:
        hint = Hint(0)
        for users in question.quantities if question else ():
            if quantity.equals(users):
                hint |= Hint.QUANTITY_IN_QUESTION
            elif users.kind == quantity.kind not in ("code", "label") and not (users.weak or quantity.weak):
                hint |= Hint.ABOVE_THE_USERS if float(quantity.value) > float(users.value) else Hint.BELOW_THE_USERS
        if source and source.states(quantity):
            hint |= Hint.QUANTITY_IN_SOURCE
        elif source and question and not quantity.weak and not hint & Hint.QUANTITY_IN_QUESTION:
            follows = is_derived(quantity, (question, source), results)
            hint |= Hint.DERIVED_QUANTITY if follows else Hint.NEW_QUANTITY
            results += [quantity] * follows
        yield quantity.start, quantity.end, hint


def _closeness_marks(claims: Passage, evidence: Wording, question: Wording) -> Iterator[_Mark]:
    """Each claim against the sentence most like it. Quantities have no say in which that is."""
    own, sentences = claims.wording, [wording(it) for it in _SENTENCE_END.split(evidence.text)]
    index = Index(sentences)
    on_topic, before = index.scores(question.text), [0.0] * len(sentences)
    for span in claims.spans:
        start, end = (bisect_left(claims.owners, token) for token in span)
        likeness = index.scores(own.without_quantities[start:end])
        scores = [a + _CONTEXTS_WEIGHT * (b + c) for a, b, c in zip(likeness, on_topic, before, strict=True)]
        before = [0.0] * len(sentences) if own.text[start:end].endswith((".", "。")) else likeness
        ranking = sorted(zip(scores, sentences, strict=True), key=lambda it: -it[0])
        closest = ranking[0][1]
        yield from ((a, b, Hint.WORD_IN_CLOSEST) for it, a, b in own.words if start <= a < end and it in closest.stems)
        for quantity in (it for it in own.quantities if start <= it.start < end and not it.weak):
            stating = [score for score, it in ranking if it.states(quantity)]
            rivals = [
                score for score, it in ranking if not it.states(quantity) and any(map(quantity.rivals, it.quantities))
            ]
            if stating and rivals and not question.states(quantity) and abs(stating[0] - rivals[0]) > _CLEAR_LEAD:
                yield quantity.start, quantity.end, Hint.OWN_ROW if stating[0] > rivals[0] else Hint.OTHER_ROW
