"""Split an answer into claims, filler and admissions of not knowing."""

import json
import math
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

from chidu.text.segments import Sentence, clauses, plain_sentences
from chidu.text.words import HAN, OPEN_QUESTION, TOKEN, YES_OR_NO, fold, is_han, size

WEIGHTS = Path(__file__).with_name("phrases.json")
_LONGEST_READ = 300

PHRASE = re.compile(rf"(?:[^，,；;：:—–\s]|[,:–](?=[\d/])|(?<![{HAN}])\s(?!-\s)|\s(?![{HAN}]|-\s))+")
"""The stretch between two pauses."""
_OFFERS = re.compile(
    r"(?:shall|should|may) (?:i|we)\b|(?:would|do) you (?:like|want|wish|confirm)\b"
    r"|(?:请问)?您?(?:是否)?(?:确[认定]|需要我|要不要|要我)",
    re.IGNORECASE,
)
"""A question that offers to do something asserts nothing, even with a figure in it."""
_EDGE = " \t\r\n。.！!，,；;：:—–-"

# A claim that is taken for filler is never checked, so dropping a phrase takes more than even odds.
_FILLER = 0.6
_FILLER_IN_A_SENTENCE = 0.75
_FILLER_AS_A_LABEL = 0.35
_GAP = 0.5


class Roles(NamedTuple):
    """The probabilities that a phrase is a claim, filler or an admission of not knowing."""

    claim: float
    filler: float
    gap: float


def features(phrase: str) -> set[str]:
    """Return a phrase's features: its n-grams of up to three tokens, counting its two ends, and its rough length."""
    words = [re.sub(r"\d[\d.,]*", "0", word) for word in TOKEN.findall(fold(phrase[:_LONGEST_READ]))]
    ends = ["^", *words, "$"]
    pairs = [f"{one} {other}" for one, other in pairwise(ends)]
    triples = [f"{pair} {word}" for pair, word in zip(pairs, ends[2:], strict=False)]
    script = "han" if any(map(is_han, words)) else "latin"
    return {*words, *pairs, *triples, f"#{script} {len(words).bit_length()}"}


def roles(phrase: str) -> Roles:
    found, weights = features(phrase), _weights()
    known = [weights[name] for name in found if name in weights]
    scale = len(found) ** -0.5
    logits = [0.0, *(bias + scale * math.fsum(it[at] for it in known) for at, bias in enumerate(weights[""]))]
    odds = [math.exp(logit - max(logits)) for logit in logits]
    return Roles(*(it / sum(odds) for it in odds))


@cache
def _weights() -> dict[str, list[float]]:
    """Load what each feature adds to the log odds of filler and of a gap, against a claim. The bias's key is empty."""
    weights: dict[str, list[float]] = json.loads(WEIGHTS.read_bytes())
    return weights


class Part(NamedTuple):
    text: str
    """The part as plain text. A table's row includes its headers."""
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
    if asks and _OFFERS.match(text):
        return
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
    """Return the probability that a phrase is filler. A plain yes or no is an answer, however politely it is put."""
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
