"""Markdown and plain text."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from markdown_it import MarkdownIt

from chidu.datasets import limits
from chidu.datasets.decoding import TextFile
from chidu.datasets.problems import Notes
from chidu.datasets.values import clean
from chidu.generate.chunking import Block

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
    """Without markup, a heading is one of the known titles, or a short line such as 第二章 or Chapter 2."""
    return (Block(line, heading_level(line, titles)) for line in lines)


def heading_level(line: str, titles: Collection[str] = ()) -> int:
    numbered = (level for level, form in enumerate(_NUMBERED_HEADINGS, 1) if form.fullmatch(line.strip()))
    return next(numbered, int("".join(line.split()) in titles))


def _text_of(path: Path, encoding: str | None, notes: Notes) -> str:
    limits.check(path.stat().st_size, MOST_BYTES, "bytes in a text file")
    return clean("".join(TextFile(path, encoding, notes).lines()))
