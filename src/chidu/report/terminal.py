"""Render a document in a terminal."""

import io
from collections.abc import Iterator
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text as RichText

from chidu.report.document import (
    Bar,
    Block,
    Card,
    CaseGroups,
    Cell,
    Document,
    Heading,
    HighlightedText,
    Panels,
    Range,
    Scatter,
    Table,
    Text,
    Tone,
)
from chidu.utils.system import printable

_STYLES: dict[Tone, str] = {
    "plain": "",
    "quiet": "dim",
    "good": "green",
    "bad": "red",
    "warning": "yellow",
    "removed": "red strike",
    "added": "green underline",
}
_CHART_WIDTH, _KEY_WIDTH = 21, 40
_PLOT_WIDTH, _PLOT_HEIGHT = 60, 11
_PROSE_WIDTH, _NARROWEST_PROSE = 24, 12
_DROPPED_IN_TURN = ("chart", "detail", "gloss")


def draw(document: Document, file: TextIO | None = None) -> None:
    _draw(document, Console(file=file, force_jupyter=False))


def _draw(document: Document, console: Console) -> None:
    if document.title:
        console.print(RichText(printable(document.title), "bold"))
    blocks = [it for block in document.blocks for it in _flattened(block, console.width)]
    for previous, block in zip([None, *blocks], blocks, strict=False):
        if previous and not (isinstance(previous, Heading) and previous.tone is None):
            console.print()
        # The terminal wraps a paragraph itself, so a command in it can be copied whole.
        console.print(_block(block, console.width), soft_wrap=isinstance(block, Text | Heading))


def _flattened(block: Block, width: int) -> Iterator[Heading | Text | Table | Scatter | Card]:
    match block:
        case CaseGroups() | Panels():
            yield from block.flattened()
        case Scatter():
            yield from (Heading(block.title), block)
        case Table() if block.keys:
            yield from _parts(block, width)
        case _:
            yield block


def _parts(table: Table, width: int) -> Iterator[Table]:
    needs = [min(it, _KEY_WIDTH) + 2 for it in _widths(table)]
    keys, parts = list(range(table.keys)), list[list[int]]()
    for at in range(table.keys, len(needs)):
        if not parts or sum(needs[it] for it in (*parts[-1], at)) > width + 2:
            parts.append(keys[:])
        parts[-1].append(at)
    for part in parts:
        yield Table([table.columns[at] for at in part], [[row[at] for at in part] for row in table.rows])


def as_text(document: Document) -> str:
    _draw(document, Console(file=(page := io.StringIO()), width=100, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def _block(block: Heading | Text | Table | Scatter | Card, width: int) -> RenderableType:
    match block:
        case Heading():
            return RichText(printable(block.text), f"bold {_STYLES[block.tone or 'plain']}")
        case Text():
            return _cell(block)
        case Table():
            return _table(block, width)
        case Scatter():
            return _scatter(block, width)
        case Card():
            return _card(block, width)


def _widths(table: Table) -> list[int]:
    return [
        max(cell_len(line) for it in [column.title, *cells] for line in _cell(it).plain.split("\n"))
        for column, *cells in zip(table.columns, *table.rows, strict=True)
    ]


def _layout(table: Table, width: int) -> tuple[list[int], bool]:
    """Choose the columns that fit the width, and say whether their labels can stay whole. Figures are never cut."""
    widths = _widths(table)

    def fit(shown: list[int], prose: int) -> bool:
        needs = (min(widths[at], prose) if table.columns[at].kind == "prose" else widths[at] for at in shown)
        return sum(need + 2 for need in needs) <= width

    for count in range(len(_DROPPED_IN_TURN) + 1):
        shown = [index for index, column in enumerate(table.columns) if column.kind not in _DROPPED_IN_TURN[:count]]
        if fit(shown, _PROSE_WIDTH):
            break
    return shown, fit(shown, _NARROWEST_PROSE)


def _table(table: Table, width: int) -> RichTable:
    drawn = RichTable(box=None, pad_edge=False, show_header=any(column.title for column in table.columns))
    shown, labels_fit = _layout(table, width)
    for column in (table.columns[index] for index in shown):
        drawn.add_column(
            RichText(printable(column.title)),
            justify="right" if column.kind in ("number", "detail") else "left",
            no_wrap=labels_fit if column.kind == "label" else column.kind != "prose",
            overflow="fold",
        )
    for row in table.rows:
        drawn.add_row(*(_cell(row[index]) for index in shown))
    return drawn


def _scatter(plot: Scatter, width: int) -> RenderableType:
    """Each point is drawn as its label. One whose place is taken moves to the right."""
    across = max(min(width - 14, _PLOT_WIDTH), 10)
    rows = [[RichText(" ")] * (across + 4) for _ in range(_PLOT_HEIGHT)]
    for point in plot.points:
        row, size = rows[round((1 - point.y) * (_PLOT_HEIGHT - 1))], len(point.label)
        start = round(point.x * across)
        for at in range(start, min(start + 9, len(row) - size + 1)):
            if all(it.plain == " " for it in row[max(at - 1, 0) : at + size + 1]):
                row[at : at + size] = [RichText(it, _STYLES[point.tone]) for it in point.label]
                break
    ticks = {round((1 - share) * (_PLOT_HEIGHT - 1)): text for share, text in plot.y_ticks}
    lines = [RichText.assemble((f"{ticks.get(at, ''):>4} | ", "dim"), *row) for at, row in enumerate(rows)]
    (_, first), *_, (_, last) = plot.x_ticks
    axis = f"{'':>4} +{'-' * (across + 5)}\n{'':>7}{first}{last:>{max(across + 4 - len(first), len(last) + 1)}}"
    return Group(*lines, RichText(printable(axis), "dim"))


def _card(card: Card, width: int) -> RenderableType:
    fields = RichTable.grid(padding=(0, 2))
    fields.add_column(style="dim", no_wrap=True)
    fields.add_column(overflow="fold")
    for label, value in card.fields:
        fields.add_row(_cell(label), _cell(value))
    drawn = RichTable.grid()
    drawn.add_column(overflow="fold")
    drawn.add_row(RichText.assemble((printable(card.title), "bold"), "  ", _cell(card.badge)))
    drawn.add_row(Padding(fields, (0, 0, 0, 2), expand=False))
    return Group(drawn, Padding(_table(card.table, width - 2), (0, 0, 0, 2), expand=False)) if card.table else drawn


def _cell(cell: Cell) -> RichText:
    match cell:
        case str():
            return RichText(printable(cell))
        case Text():
            return RichText(printable(cell.text), _STYLES[cell.tone])
        case HighlightedText():
            return RichText.assemble(*map(_cell, cell.parts))
        case Bar():
            return RichText("#" * max(1, round(cell.share * _CHART_WIDTH)), _STYLES[cell.tone])
        case Range():
            return _range(cell)


def _range(span: Range) -> RichText:
    # ASCII, because Chinese terminals draw box and block characters two cells wide.
    def place(value: float) -> int:
        return round((value - span.start) / (span.end - span.start) * (_CHART_WIDTH - 1))

    low, point, high = place(span.low), place(span.point), place(span.high)
    marks = "=" * (point - low) + "o" + "=" * (high - point)
    style = _STYLES[span.tone] or "cyan"
    return RichText.assemble(("." * low, "dim"), (marks, style), ("." * (_CHART_WIDTH - 1 - high), "dim"))
