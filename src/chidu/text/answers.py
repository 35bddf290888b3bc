"""What an answer asserts, once markup, courtesies and admissions of not knowing are set aside."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from chidu.text.lexicon import OPEN_QUESTION, YES_OR_NO
from chidu.text.markup import Sentence, plain_sentences
from chidu.text.phrases import roles
from chidu.text.segments import clauses
from chidu.text.words import HAN, TOKEN, size

PHRASE = re.compile(rf"(?:[^，,；;：:—–\s]|[,:–](?=[\d/])|(?<![{HAN}])\s(?!-\s)|\s(?![{HAN}]|-\s))+")
"""The stretch between two pauses."""
_EDGE = " \t\r\n。.！!，,；;：:—–-"

# A claim that is taken for filler is never checked, so dropping a phrase takes more than even odds.
_FILLER = 0.6
_FILLER_IN_A_SENTENCE = 0.75
_FILLER_AS_A_LABEL = 0.35
_GAP = 0.5


class Part(NamedTuple):
    text: str
    """As plain text. A table's row has its headers."""
    start: int
    end: int
    """Its place in the answer."""
    role: Literal["claim", "gap", "heading"]
    """A gap is an admission of not knowing. A heading is kept when it may say what the next claims are about."""
    ends_sentence: bool = True
    cells: str = ""
    """A table's row without its headers, which assert nothing."""


def claims(answer: str) -> list[str]:
    """The answer's factual claims, each a substring of it. A refusal, a greeting or an empty answer has none."""
    return [answer[part.start : part.end] for part in parts(answer) if part.role == "claim"]


def declines(answer: str) -> bool:
    """Whether the answer only declines. Saying no is an answer, and so is a refusal followed by one."""
    return {part.role for part in parts(answer)} - {"heading"} == {"gap"}


@lru_cache(maxsize=256)
def parts(answer: str) -> tuple[Part, ...]:
    """The answer's clauses and table rows, without its filler."""
    found = plain_sentences(answer)
    return tuple(part for it in found for part in _parts(it, introduces=it is not found[-1]))


def _parts(sentence: Sentence, introduces: bool) -> Iterator[Part]:
    text, kind = sentence.text, sentence.kind if introduces or sentence.kind == "row" else "prose"

    def place(start: int, end: int) -> tuple[int, int]:
        return sentence.offsets[start], sentence.offsets[end - 1] + 1

    if kind == "row":
        yield Part(text, *place(0, len(text)), "claim", cells=sentence.cells)
        return
    has_figure = any(map(str.isdigit, text))
    asks = text[-1] in "?？" and size(text) > 2 and len(PHRASE.findall(text)) == 1
    if not has_figure and (asks or (kind != "prose" and _only_introduces(text))):
        return
    if kind == "heading" and not has_figure:
        yield Part(text.strip(_EDGE), *place(0, len(text)), "heading")
        return
    at, end = _without_filler_at_the_ends(text)
    kept: list[Part] = []
    for clause in (it.strip(_EDGE) for it in clauses(text[at:end])):
        at = text.index(clause, at)
        if TOKEN.search(clause) and _filler(clause) < _FILLER:
            is_gap = roles(clause).gap > _GAP
            if is_gap and kept and OPEN_QUESTION.search(kept[-1].text):  # It only names what is not known.
                kept[-1] = kept[-1]._replace(role="gap")
            kept.append(Part(clause, *place(at, at + len(clause)), "gap" if is_gap else "claim", False))
        at += len(clause)
    yield from (part._replace(ends_sentence=part is kept[-1]) for part in kept)


def _filler(phrase: str) -> float:
    """A plain yes or no is an answer, however politely it is put."""
    return 0.0 if YES_OR_NO.match(phrase) else roles(phrase).filler


def _only_introduces(label: str) -> bool:
    return all(_filler(phrase) > _FILLER_AS_A_LABEL for phrase in PHRASE.findall(label))


def _without_filler_at_the_ends(text: str) -> tuple[int, int]:
    phrases = list(PHRASE.finditer(text))
    first, last = 0, len(phrases) - 1
    while first < last and _filler(phrases[first][0]) > _FILLER_IN_A_SENTENCE:
        first += 1
    while first < last and _filler(phrases[last][0]) > _FILLER_IN_A_SENTENCE:
        last -= 1
    return (phrases[first].start(), phrases[last].end()) if phrases else (0, 0)
