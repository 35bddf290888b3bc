"""Writing rows as CSV, TSV or XLSX."""

import csv
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from chidu.core.encoding import storable
from chidu.datasets import limits
from chidu.datasets.atomic import replacing
from chidu.datasets.formulas import guard
from chidu.datasets.problems import BadInputError, excerpt

Cell = str | int | float | bool | None

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
# XlsxWriter passes <r>…</r> on as XML, and escapes _x0041_x0042_ wrongly. Cut into runs, such text is safe.
_CONTROL = r"[\x00-\x08\x0b-\x1f\ufffe\uffff]"
_MISTAKEN_FOR_MARKUP = re.compile(rf"(?s:^<r>.*</r>\Z)|_x[0-9a-fA-F]{{4}}(?:_x|{_CONTROL})")
_RUN_BREAK = re.compile(r"((?<=^<)r|(?<=_)x(?=[0-9a-fA-F]{4}))")
_USE_JSON_LINES = "Export to JSON Lines (.jsonl) instead"


def write_table(
    path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[Cell]], *, wrap: bool = False
) -> None:
    """Write all of the table or nothing. No cell becomes a formula, and none is cut short.

    `wrap` lays a workbook out for reading long cells.
    """
    suffix = Path(path).suffix.lower()
    with replacing(path) as draft:
        if suffix not in TABLE_SUFFIXES:
            raise BadInputError(f"a table is written as one of {', '.join(TABLE_SUFFIXES)}")
        limits.check(len(header), limits.COLUMNS, "columns")
        if suffix == ".xlsx":
            _write_workbook(draft, _checked(header, rows), wrap)
        else:
            _write_delimited(draft, _checked(header, rows), "," if suffix == ".csv" else "\t")


def _checked(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Iterator[list[Cell]]:
    for number, row in enumerate(chain([header], rows), 1):
        cells = [_for_a_spreadsheet(cell) for cell in row]
        for column, cell in zip(header, cells, strict=False):
            # Excel counts UTF-16 units, and also spills or cuts a longer cell of a CSV file.
            if isinstance(cell, str) and len(cell.encode("utf-16-le")) > 2 * limits.EXCEL_CELL_CHARACTERS:
                raise BadInputError(
                    f"a spreadsheet cell holds at most {limits.EXCEL_CELL_CHARACTERS:,} characters. {_USE_JSON_LINES}",
                    f"row {number}, column {excerpt(column)}",
                )
        yield cells


def _for_a_spreadsheet(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return storable(cell)
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    if isinstance(cell, int) and abs(cell) >= 10**limits.EXCEL_DIGITS:
        return str(cell)
    return cell


def _write_delimited(path: Path, rows: Iterable[list[Cell]], delimiter: str) -> None:
    # The byte-order mark makes Excel read UTF-8. The quotes keep a cell whole where Excel splits on semicolons.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([guard(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def _write_workbook(path: Path, rows: Iterable[list[Cell]], wrap: bool) -> None:
    import xlsxwriter

    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}) as book:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            for row, cells in enumerate(rows):
                if row == limits.EXCEL_ROWS:
                    raise BadInputError(f"a sheet holds at most {limits.EXCEL_ROWS:,} rows. {_USE_JSON_LINES}")
                if row == 0:
                    sheet.set_column(0, len(cells) - 1, 24)
                    if wrap:
                        sheet.set_column(1, len(cells) - 2, 44, book.add_format({"text_wrap": True, "valign": "top"}))
                    sheet.set_row(0, None, book.add_format({"bold": True, "text_wrap": wrap}))
                for column, cell in enumerate(cells):
                    if not isinstance(cell, str):
                        sheet.write(row, column, cell)
                    elif _MISTAKEN_FOR_MARKUP.search(cell):
                        sheet.write_rich_string(row, column, *_runs(cell, row))
                    elif cell:
                        sheet.write_string(row, column, cell)
    except xlsxwriter.exceptions.XlsxFileError as error:
        raise BadInputError(f"cannot be written: {error}") from error


def _runs(cell: str, row: int) -> list[str]:
    if re.search(_CONTROL, cell):  # In runs, XlsxWriter escapes these twice.
        raise BadInputError(f"a workbook cannot hold {excerpt(cell)} exactly. {_USE_JSON_LINES}", f"row {row + 1}")
    return _RUN_BREAK.split(cell)
