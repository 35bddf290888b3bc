"""Read Markdown and plain text, and cut a document into chunks at headings and sentences."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from chidu.datasets import limits
from chidu.datasets.decoding import TextFile
from chidu.datasets.errors import Notes
from chidu.datasets.values import clean
from chidu.i18n import Language, Phrase
from chidu.judges.llm.messages import count_tokens
from chidu.models.base import digest
from chidu.text.segments import sentences
from chidu.text.words import language_of

MOST_TOKENS = 300
"""About 1,200 English characters, or 400 Chinese ones."""
_LONGEST_TITLE = 100
_UP_TO_A_PAUSE = re.compile(r".{1,150}\Z|.{1,150}[\s,;，；、]|.{1,150}", re.DOTALL)

MOST_BYTES = 8 * limits.MIB
_FRONT_MATTER = re.compile(r"\A---\n(?=[\w-]+:).{0,4000}?\n---(?:\n|\Z)", re.DOTALL)
_EMBEDDED_FILE = re.compile(r"data:[\w/+.-]{1,80};base64,[\w+/=]+")
_NUMBER = "[0-9一二三四五六七八九十百零]{1,5}"
_NUMBERED_HEADINGS = [
    re.compile(rf"(?:{opening})[^。；，：.;,:!?！？]{{0,50}}", re.IGNORECASE)
    for opening in (
        rf"第{_NUMBER}(?:[章篇编]|部分)|(?:chapter|part) (?:\d+|[IVX]+)\b[.:]?",
        rf"第{_NUMBER}节|[一二三四五六七八九十]{{1,3}}、|section \d+(?:\.\d+)*\b[.:]?",
    )
]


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
    """Cut a document into chunks.

    An id comes from the chunk's own text, so an edit in one section leaves the others' ids alone.
    """
    uses: Counter[str] = Counter()
    for headings, section in _sections(blocks):
        for text in _packed(section):
            name = content_id(document, text)
            uses[name] += 1
            yield Chunk(name if uses[name] == 1 else f"{name}~{uses[name]}", text, document, headings)


def content_id(document: str, text: str) -> str:
    return f"{document}#{digest(text.split())[:10]}"


def _sections(blocks: Iterable[Block]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield each section's text with the headings above it. One that has no text of its own opens the next."""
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
    """Split a section into chunks of about equal size, so that the last is not tiny."""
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


def markdown_blocks(path: Path, encoding: str | None, notes: Notes) -> Iterator[Block]:
    text = _EMBEDDED_FILE.sub("", _FRONT_MATTER.sub("", _text_of(path, encoding, notes)))
    lines, done = text.split("\n"), 0
    parsed = MarkdownIt().disable("inline").parse(text)
    for index, token in enumerate(parsed):
        if token.type == "heading_open" and token.map and token.level == 0:
            yield Block("\n".join(lines[done : token.map[0]]))
            yield Block(parsed[index + 1].content, int(token.tag[1]))
            done = token.map[1]
    yield Block("\n".join(lines[done:]))


def text_blocks(path: Path, encoding: str | None, notes: Notes) -> Iterator[Block]:
    return plain_blocks(_text_of(path, encoding, notes).split("\n"))


def plain_blocks(lines: Iterable[str], titles: Collection[str] = ()) -> Iterator[Block]:
    """Find the headings in text without markup: known titles, and short lines such as 第二章 or Chapter 2."""
    return (Block(line, heading_level(line, titles)) for line in lines)


def heading_level(line: str, titles: Collection[str] = ()) -> int:
    numbered = (level for level, form in enumerate(_NUMBERED_HEADINGS, 1) if form.fullmatch(line.strip()))
    return next(numbered, int("".join(line.split()) in titles))


def _text_of(path: Path, encoding: str | None, notes: Notes) -> str:
    limits.check(path.stat().st_size, MOST_BYTES, Phrase("bytes in a text file", "文本文件的字节数"))
    return clean("".join(TextFile(path, encoding, notes).lines()))
