"""Cutting a document into chunks, at its headings and between its sentences."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from chidu.core.language import Language
from chidu.core.record import digest
from chidu.judges.llm.exchange import count_tokens
from chidu.text import language_of, sentences

MOST_TOKENS = 300
"""About 1,200 English characters, or 400 Chinese ones."""
_LONGEST_TITLE = 100
_UP_TO_A_PAUSE = re.compile(r".{1,150}\Z|.{1,150}[\s,;，；、]|.{1,150}", re.DOTALL)


class Block(NamedTuple):
    """What a reader makes of a file: headings, and the text between them."""

    text: str
    level: int = 0
    """A heading's depth, from 1."""


@dataclass(frozen=True, slots=True)
class Chunk:
    id: str
    text: str
    document: str = ""
    headings: tuple[str, ...] = ()
    has_app_id: bool = False
    """The app knows it by this id."""

    @property
    def language(self) -> Language:
        return language_of("\n".join([*self.headings, self.text]))


def chunks_of(document: str, blocks: Iterable[Block]) -> Iterator[Chunk]:
    """An id comes from the chunk's own text, so an edit in one section leaves the others' ids alone."""
    uses: Counter[str] = Counter()
    for headings, section in _sections(blocks):
        for text in _packed(section):
            name = content_id(document, text)
            uses[name] += 1
            yield Chunk(name if uses[name] == 1 else f"{name}~{uses[name]}", text, document, headings)


def content_id(document: str, text: str) -> str:
    return f"{document}#{digest(text.split())[:10]}"


def _sections(blocks: Iterable[Block]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each with the headings above it. One that has no text of its own opens the next section."""
    trail: dict[int, str] = {}
    lines: list[str] = []
    has_body = False
    for text, level in blocks:
        if not text.strip():
            continue
        if level:
            if has_body:
                yield tuple(trail.values()), "\n".join(lines)
                lines = []
            trail = {depth: it for depth, it in trail.items() if depth < level} | {level: text.strip()[:_LONGEST_TITLE]}
        has_body = not level
        lines.append(text.strip())
    if lines:
        yield tuple(trail.values()), "\n".join(lines)


def _packed(section: str) -> Iterator[str]:
    """Of about equal size, so that the last is no stub."""
    left = count_tokens(section)
    start = end = 0
    for following in _places_to_cut(section):
        held = count_tokens(section[start:end])
        is_full = held >= left / max(-(-left // MOST_TOKENS), 1) and left > MOST_TOKENS
        if end > start and (is_full or count_tokens(section[start:following].strip()) > MOST_TOKENS):
            if text := section[start:end].strip():
                yield text
            start, left = end, left - held
        end = following
    yield section[start:].strip()


def _places_to_cut(section: str) -> Iterator[int]:
    end = 0
    for sentence in sentences(section):
        start = section.index(sentence, end)
        end = start + len(sentence)
        if count_tokens(sentence) > MOST_TOKENS:
            yield from (piece.end() for piece in _UP_TO_A_PAUSE.finditer(section, start, end))
        else:
            yield end
