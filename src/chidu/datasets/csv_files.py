"""Read CSV and TSV files, and keep their cells from running as formulas."""

import codecs
import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from chidu.datasets import limits
from chidu.datasets.columns import ColumnNames
from chidu.datasets.decoding import TextFile
from chidu.datasets.errors import BadInputError, Location, Notes
from chidu.datasets.grid import HEADER_SEARCH_ROWS, GridRow, Rows, filled, find_header, rows_under_header
from chidu.i18n import Phrase

# Apostrophes already in front count too, so that taking one off always gives the original back.
_NEEDS_GUARD = re.compile(r"['\s]*?[=+\-@\t\r＝＋－＠]")
_TEXT_FORMULA = re.compile(r'="([^"]*)"')

_OPEN_QUOTE = Phrase(
    "a quote is not closed where its cell ends ({error}). "
    'Put the whole cell in double quotes, and double any inside it: "say ""yes"""',
    '单元格结束时引号没有闭合（{error}）。请给整个单元格加上双引号，其中的双引号写两遍："回答""是"""',
)
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*[\r\n]*', re.IGNORECASE)


def guard(cell: str) -> str:
    return f"'{cell}" if _NEEDS_GUARD.match(cell) else cell


def unguard(cell: str, *, exported: bool) -> str:
    """In a file that is not as chidu exported it, an apostrophe with a partner is a quotation mark: '-' is a sign."""
    if cell.startswith("'") and _NEEDS_GUARD.match(cell, 1) and (exported or cell.count("'") == 1):
        return cell[1:]
    if cell.startswith('="') and (formula := _TEXT_FORMULA.fullmatch(cell)):  # The usual way to keep 007 from Excel.
        return formula[1]
    return cell


def delimited_rows(file: TextFile, names: ColumnNames, notes: Notes) -> Rows:
    delimiter = _delimiter(file, names)
    return lambda: rows_under_header(_grid(file, delimiter), names, notes)


def _delimiter(file: TextFile, names: ColumnNames) -> str:
    """The one that gives the best header. Counting separators, as csv.Sniffer does, is misled by prose."""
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
        place = Location(f"row {number}", f"第 {number} 行")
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


def _cause(error: csv.Error) -> str | Phrase:
    if "field limit" in str(error):
        return f"a quote is not closed, or a cell has more than {limits.CELL_CHARACTERS:,} characters, the limit"
    return _OPEN_QUOTE.fill(error=error)
