"""Markdown as plain sentences, each of which keeps its place in the original text."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

import regex

from chidu.text.segments import sentences
from chidu.text.words import HAN, TOKEN

_CITATION = (
    r"\[{1,2}\^?(?:(?:ID|citation|doc|source|ref|来源|资料|文档)[:： ]{0,2})?"
    r"\d{1,3}(?:[,，、\-] ?\d{1,3}){0,9}\^?\]{1,2}"
    r"(?:\([^()\s]{0,300}\))?|【(?:来源|资料|文档)?\d{1,3}(?:[,，、:†][^【】]{0,20})?】|##\d{1,3}\$\$|<sup>.{1,12}?</sup>"
    r"|[(（\[【](?:(?:see |from )?(?:source|passage|doc|document|ref)s?\b|来源|出处|参见)"
    r"[^()（）\[\]【】]{0,60}[)）\]】]"
)
_LIST_MARKER = r"[-*+>](?=\s)|[•·]|\d{1,2}[.)](?!\d)(?=.*\w)|\d{1,2}、(?!\d)|[(（]\d{1,2}[)）]|[①-⑳]|\d\ufe0f?\u20e3"
_MARKUP = regex.compile(
    rf"^(?:[ \t]*+(?:\*\*)?(?:{_LIST_MARKER}|#{{1,6}}(?= )|[一二三四五六七八九十]、))++| ?(?:{_CITATION})"
    r"|^```.*|\*\*++|`|(?<![\w*])\*(?=\w[^*\n]{0,200}\*)|(?<=\*[^*\n]{0,200}[^\s*])\*(?![\w*])|\[(?=[^\[\]]{1,200}\]\()"
    r"|\]\([^()\s]{0,300}\)|[\ufe0f\u200d]"
    # Chatty bots end a sentence with these, in place of a full stop.
    rf"|(?P<stop>(?![©®™↔])[\p{{Extended_Pictographic}}\p{{Emoji_Modifier}}✓✗]|(?<=[{HAN}])[~～]++(?![\d{HAN}])"
    r"|(?<=[哦呢哈啦呀哟好亲的])[~～]++|<br ?/?>)",
    regex.IGNORECASE | regex.MULTILINE,
)
_TICK = re.compile(r"(?:^|(?<=[:：|]))[ *]*+(?:(?P<yes>[✅✔✓√☑])|[❌✖✗✘×🚫])\ufe0f?[ *]*+(?=\||$)", re.MULTILINE)
_TABLE = re.compile(r"^(?P<header>.*\|.*)\n(?=.*\|)[ \t|:]*+-[-|: \t\r]*+$(?P<rows>(?:\n.*\|.*)*+)", re.MULTILINE)
_HEADING = re.compile(r"\s*(?:#{1,6} |(?:\*\*)?[一二三四五六七八九十]、[^，。；：]{1,16}$)")
_LABEL = re.compile(r"[^\w*]*+(?:\d{1,2}\. )?(?:\*\*[^*]{1,60}\*\*|【[^【】]{1,16}】)\W*$|.*[:：][\s*]*$")


class Sentence(NamedTuple):
    text: str
    offsets: Sequence[int]
    """Where each character stands in the original."""
    kind: Literal["prose", "heading", "label", "row"] = "prose"
    """A label is a line that may only introduce the next: it is all bold, or ends with a colon."""
    cells: str = ""
    """A row without its headers."""


def plain_sentences(text: str) -> list[Sentence]:
    """The sentences without list markers, emphasis, citation marks and emoji. A table's row gets its headers."""
    found: list[Sentence] = []
    start = 0
    for table in _TABLE.finditer(text) if "|" in text else ():
        if table["rows"]:
            found += _prose(text, start, table.start())
            found += _rows(table)
            start = table.end()
    found += _prose(text, start, len(text))
    return [sentence for sentence in found if TOKEN.search(sentence.text)]


def _strip(text: str, start: int, end: int) -> tuple[str, list[int]]:
    """The stretch without its markup, and the offset of each character that is left."""
    stretch = text[start:end]
    characters = list(stretch)
    for mark in _MARKUP.finditer(stretch):
        characters[mark.start() : mark.end()] = ["\n" if mark["stop"] else ""] + [""] * (len(mark[0]) - 1)
    for tick in _TICK.finditer(stretch):  # Alone in its cell or after a colon, it is the answer.
        characters[tick.start() : tick.end()] = [" yes" if tick["yes"] else " no"] + [""] * (len(tick[0]) - 1)
    return "".join(characters), [start + at for at, kept in enumerate(characters) for _ in kept]


def _prose(text: str, start: int, end: int) -> Iterator[Sentence]:
    plain, offsets = _strip(text, start, end)
    at = 0
    for sentence in sentences(plain):
        at = plain.index(sentence, at)
        own = offsets[at : at + len(sentence)]
        at += len(sentence)
        # Only a short line can be a heading, so the search for its ends is bounded.
        before, after = text[max(own[0] - 80, 0) : own[0]], text[own[-1] + 1 : own[-1] + 80]
        line = before.rpartition("\n")[2] + text[own[0] : own[-1] + 1] + after.partition("\n")[0]
        if _HEADING.match(line):
            yield Sentence(sentence, own, "heading")
        else:
            yield Sentence(sentence, own, "label" if _LABEL.match(line) else "prose")


def _rows(table: re.Match[str]) -> Iterator[Sentence]:
    def cells(start: int, end: int) -> list[str]:
        plain = " ".join(_strip(table.string, start, end)[0].split())
        return [cell.strip() for cell in plain.removeprefix("|").removesuffix("|").split("|")]

    headers = cells(*table.span("header"))
    for row in re.compile(r"[^\n]+").finditer(table.string, *table.span("rows")):
        own = cells(*row.span())
        text = ", ".join(f"{header}: {cell}" if header else cell for header, cell in zip_longest(headers, own) if cell)
        yield Sentence(text, [row.start()] * (len(text) - 1) + [row.end() - 1], "row", " ".join(own))
