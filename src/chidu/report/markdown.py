"""Render a document as GitHub's Markdown, to post on a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from chidu.report.document import Block, Card, CaseGroups, Cell, Document, Heading, HighlightedText, Panels, Table, Text
from chidu.utils.system import printable

_LONGEST = 60_000
"""The limit on a report's length, since GitHub refuses a comment past 65,536 characters."""
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=#](?![\d.]+$)|^#|(?<=\d)[.)](?=\s|$)")
# A backslash does not stop GitHub from making mentions, issue links, emoji and autolinks. A zero-width space does.
_LINKED = re.compile(r"(?<=@)|(?<=#)(?=\d)|(?<=:)(?=[/\w+-])|(?<=www)(?=\.)|(?<=GH)(?=-\d)", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_TAGS = {"removed": "del", "added": "ins"}


def as_markdown(document: Document) -> str:
    parts, room = [f"## {_escaped(document.title)}"], _LONGEST
    for part in (part for block in document.blocks for part in _block(block)):
        if (room := room - len(part) - 2) < 0:
            parts.append("…")
            break
        parts.append(part)
    return "\n\n".join(parts) + "\n"


def _block(block: Block) -> Iterator[str]:
    match block:
        case Heading(tone=None):
            yield f"### {_escaped(block.text)}"
        case Heading():
            yield f"> <b>{_escaped(block.text)}</b>"
        case Text():
            yield _escaped(block.text.strip())
        case Table():
            shown = [index for index, column in enumerate(block.columns) if column.kind != "chart"]
            rule = ["--:" if block.columns[index].kind == "number" else "---" for index in shown]
            yield _table([block.columns[i].title for i in shown], rule, ([row[i] for i in shown] for row in block.rows))
        case Card():
            yield _table([block.title, block.badge], ["---", "---"], block.fields)
            yield from _block(block.table) if block.table else ()
        case CaseGroups() | Panels():
            yield from (part for inner in block.flattened() for part in _block(inner))


def _table(header: Sequence[Cell], rule: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    lines = [map(_cell, header), rule, *(map(_cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(cell: Cell) -> str:
    if isinstance(cell, HighlightedText):
        # Parts are escaped apart, but a tag stands between any two, so no markup can form across them.
        return "".join(
            f"<{tag}>{_escaped(it.text)}</{tag}>" if (tag := _TAGS.get(it.tone)) else _escaped(it.text)
            for it in cell.parts
        )
    return _escaped(cell if isinstance(cell, str) else cell.text if isinstance(cell, Text) else "")


def _escaped(text: str) -> str:
    plain = _LINKED.sub("\u200b", printable(text)).translate(_ENTITIES)
    return _MARKUP.sub(r"\\\g<0>", plain).replace("\n", "<br>")
