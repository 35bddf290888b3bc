"""Read CSV and TSV files, and the rows under the header of any grid of cells."""

import codecs
import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from chidu.datasets import limits
from chidu.datasets.columns import ColumnNames
from chidu.datasets.decoding import TextFile
from chidu.datasets.errors import BadInputError, Location, Notes, excerpt, row_place
from chidu.datasets.headers import HEADER_SEARCH_ROWS, find_header, read_header
from chidu.datasets.sections import Sections
from chidu.datasets.values import GridRow, SourceRow, is_blank, to_json_value, to_text
from chidu.i18n import Phrase

_TITLE = Phrase("a title above the header", "表头上方的标题")
_LOWER_HEADER = Phrase("a further row of the header", "多行表头中的一行")
_TO_KEEP_A_FIRST_ROW = Phrase(
    "If one is a case, move it below another case.", "如果其中有用例，请把它移到另一条用例的下面。"
)
_REPEATED_HEADER = Phrase("a repeat of the header", "重复的表头")
_SHORT_ROWS = Phrase(
    "Some rows have fewer cells than the header, such as the one starting {example}. The rest are read as blank.",
    "有些行的单元格比表头少，如以 {example} 开头的那一行；缺少的按空白处理。",
)
_NO_HEADING = Phrase(
    "Column {number} has no heading. Its values are kept as metadata, under 'column {number}'.",
    "第 {number} 列没有列名，其内容作为元数据保留在 'column {number}' 下。",
)
_ONLY_A_HEADER = Phrase("there is a header but no cases below it", "只有表头，下面没有用例")
_NAMED_TWICE = Phrase("two columns are named {name}. Rename or remove one", "有两列都叫 {name}，请改名或删除其中一列")
_SHARED_HEADING = Phrase(
    "the heading {name} is merged over several columns that hold values. Unmerge it, and give each column a heading",
    "表头 {name} 合并了多列，而这几列都有内容。请取消合并，给每列单独写列名",
)
_TOO_WIDE = Phrase(
    "{cells} cells, but the header has {columns}. Put double quotes around text that contains the separator",
    "有 {cells} 个单元格，而表头只有 {columns} 列。含分隔符的文字请加上双引号",
)

_PANDAS_UNNAMED = re.compile(r"Unnamed: \d+(?:\.\d+)?")


Rows = Callable[[], Iterable[SourceRow]]
"""Rows are gone through twice: once to learn the columns, and once to make cases."""

# Apostrophes already in front count too, so that taking one off always gives the original back.
_NEEDS_GUARD = re.compile(r"['\s]*?[=+\-@\t\r＝＋－＠]")
_TEXT_FORMULA = re.compile(r'="([^"]*)"')

_OPEN_QUOTE = Phrase(
    "a quote is not closed where its cell ends ({error}). "
    'Put the whole cell in double quotes, and double any inside it: "say ""yes"""',
    '单元格结束时引号没有闭合（{error}）。请给整个单元格加上双引号，其中的双引号写两遍："回答""是"""',
)
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*[\r\n]*', re.IGNORECASE)


def filled(grid: Iterable[GridRow]) -> Iterator[GridRow]:
    """Skip the blank rows."""
    after_a_gap = False
    for row in grid:
        if not (is_empty := all(map(is_blank, row.cells))):
            yield row._replace(after_a_gap=True) if after_a_gap else row
        after_a_gap = is_empty


def rows_under_header(grid: Iterable[GridRow], names: ColumnNames, notes: Notes) -> Iterator[SourceRow]:
    rows = filled(grid)
    head = list(islice(rows, HEADER_SEARCH_ROWS))
    if not head:
        return
    start, end, headings = read_header(head, names)
    for row in head[:start]:
        notes.left_out.add(row.place, row.text, _TITLE)
    for row in head[start + 1 : end]:
        notes.left_out.add(row.place, row.text, _LOWER_HEADER, _TO_KEEP_A_FIRST_ROW)
    columns = column_names(GridRow(head[start].place, headings), names)
    if len(head) == end:
        raise BadInputError(_ONLY_A_HEADER, head[start].place)
    sections = Sections(columns, names, notes)
    if start and any(columns):
        sections.open_under(head[start - 1])
    levels = [row.cells for row in head[:end][max(start - 1, 0) :] if row is head[start] or row.width > 1]
    shared = {
        index: columns[span.start]
        for span in head[start].merged
        if names.field_of(columns[span.start]) in ("reference", "answer")
        for index in span[1 : len(columns) - span.start]
        if not columns[index]
    }
    first = None
    for row, tags in sections.cases(_without_repeats(chain(head[end:], rows), levels, notes)):
        first = first or row
        cells, usual_width = row.cells, len(first.cells)
        # Blank extra cells are harmless only when every row has them. In one row, they show that cells shifted.
        uneven = len(cells) != usual_width and max(len(cells), usual_width) > len(columns)
        if uneven or not all(map(is_blank, cells[len(columns) :])):
            wide = row if len(cells) > len(columns) else first
            raise BadInputError(_TOO_WIDE.fill(cells=len(wide.cells), columns=len(columns)), wide.place)
        if name := next((name for index, name in shared.items() if not is_blank(cells[index])), None):
            raise BadInputError(_SHARED_HEADING.fill(name=excerpt(name)), head[start].place)
        if len(cells) < len(columns):
            notes.add(_SHORT_ROWS, example=_opening(row))
            cells = [*cells, *[""] * (len(columns) - len(cells))]
        merged = tuple(columns[at] for at in row.from_above if at < len(columns))
        yield SourceRow(row.place, named_cells(columns, cells, notes), tags, from_above=merged)


def _without_repeats(rows: Iterable[GridRow], header: list[Sequence[object]], notes: Notes) -> Iterator[GridRow]:
    for row in rows:
        if row.cells in header:
            notes.left_out.add(row.place, row.text, _REPEATED_HEADER)
        else:
            yield row


def column_names(header: GridRow, names: ColumnNames) -> list[str]:
    """Read the header's names, numbering repeated ones. A column without a heading gets a blank name."""
    limits.check(len(header.cells), limits.COLUMNS, limits.OF_COLUMNS)
    columns: list[str] = []
    uses: dict[str, int] = {}
    for cell in header.cells:
        name = heading = to_text(to_json_value(cell))
        if not heading or _PANDAS_UNNAMED.fullmatch(heading):
            columns.append("")
            continue
        if heading in uses and names.field_of(heading):
            raise BadInputError(_NAMED_TWICE.fill(name=excerpt(heading)), header.place)
        while name in uses:
            uses[heading] += 1
            name = f"{heading} ({uses[heading]})"
        uses[name] = 1
        columns.append(name)
    return columns


def named_cells(columns: Sequence[str], cells: Sequence[object], notes: Notes) -> dict[str, object]:
    values = dict(zip(columns, cells, strict=False))
    if "" in values:
        del values[""]
        for number, (column, cell) in enumerate(zip(columns, cells, strict=False), 1):
            if column or is_blank(cell) or (not any(columns[:number]) and str(cell).strip().isdigit()):
                continue  # Numbers before the first heading are pandas' index.
            notes.add(_NO_HEADING, number=number)
            name = f"column {number}"
            while name in values:
                name += "'"
            values[name] = cell
    return values


def _opening(row: GridRow) -> str:
    return excerpt(next(cell for cell in row.cells if not is_blank(cell)))


def guard(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if _NEEDS_GUARD.match(cell) else cell


def unguard(cell: str, *, exported: bool) -> str:
    """Remove the apostrophe that `guard` adds, and unwrap ="007".

    In a file that is not as chidu exported it, an apostrophe with a partner is a quotation mark, as in '-', and stays.
    """
    if cell.startswith("'") and _NEEDS_GUARD.match(cell, 1) and (exported or cell.count("'") == 1):
        return cell[1:]
    if cell.startswith('="') and (formula := _TEXT_FORMULA.fullmatch(cell)):  # The usual way to keep 007 from Excel.
        return formula[1]
    return cell


def delimited_rows(file: TextFile, names: ColumnNames, notes: Notes) -> Rows:
    delimiter = _delimiter(file, names)
    return lambda: rows_under_header(_grid(file, delimiter), names, notes)


def _delimiter(file: TextFile, names: ColumnNames) -> str:
    """Choose the delimiter that gives the best header. Counting separators, as csv.Sniffer does, is misled by prose."""
    if declared := _SEP_LINE.fullmatch(next(file.lines(), "")):
        return declared[1]

    def merit(delimiter: str) -> tuple[int, int]:
        head: list[GridRow] = []
        with suppress(BadInputError):  # If this delimiter wins, the real reading reports it.
            head.extend(islice(filled(_grid(file, delimiter)), HEADER_SEARCH_ROWS))
        start, known = find_header(head, names)
        return known, len(head[start].cells) if head else 0

    return max(",\t;|，" if file.path.suffix.lower() == ".csv" else "\t,;|，", key=merit)


def _grid(file: TextFile, delimiter: str) -> Iterator[GridRow]:
    with file.path.open("rb") as raw:
        exported = raw.read(4) == codecs.BOM_UTF8 + b'"'
    lines = file.lines()
    first = next(lines, "")
    skipped = 1 if _SEP_LINE.fullmatch(first) else 0
    reader = csv.reader(
        lines if skipped else chain([first], lines), delimiter=delimiter, strict=True, skipinitialspace=True
    )
    number = 0
    while True:
        number += 1
        line = reader.line_num + skipped + 1
        # A spreadsheet counts rows and a text editor counts lines.
        place = row_place(number)
        if line != number:
            place = Location(f"{place} (line {line})", f"{place.zh}（文本的第 {line} 行）")
        usual_limit = csv.field_size_limit(limits.CELL_CHARACTERS)  # Process-wide, so it is put back at once.
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            raise BadInputError(_cause(error), place) from None
        finally:
            csv.field_size_limit(usual_limit)
        yield GridRow(place, [unguard(cell, exported=exported) if cell[:1] in "'=" else cell for cell in cells])


def _cause(error: csv.Error) -> Phrase:
    if "field limit" in str(error):
        return Phrase(
            f"a quote is not closed, or a cell has more than {limits.CELL_CHARACTERS:,} characters, the limit",
            f"引号没有闭合，或单元格的字符数超过上限 {limits.CELL_CHARACTERS:,}",
        )
    return _OPEN_QUOTE.fill(error=error)
