import csv
from pathlib import Path

import pytest
import xlsxwriter
import xlwt

from chidu.datasets.reading import read_cases
from chidu.errors import DatasetError


@pytest.fixture
def save():
    def write(name, content, encoding="utf-8"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return name

    return write


def cells_of(rows):
    """Each cell's row, column, value, number of columns and style. A row is a list, or texts between bars.

    In such a text, a cell `<` is merged into the one on its left, and a leading `!` makes a cell bold.
    """
    for number, row in enumerate(rows):
        cells = row.split("|") if isinstance(row, str) else row
        for column, cell in enumerate(cells):
            value, code = cell if isinstance(cell, tuple) else (cell, "General")
            span = next((n for n, it in enumerate(cells[column + 1 :], 1) if it != "<"), len(cells) - column)
            bold = isinstance(value, str) and value.startswith("!")
            if value not in ("", "<"):
                yield number, column, value[1:] if bold else value, span, code, bold


def write_xlsx(path, sheets, hidden, from_1904):
    with xlsxwriter.Workbook(path, {"date_1904": from_1904}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, column, value, span, code, bold in cells_of(rows):
                style = book.add_format({"num_format": code, "bold": bold})
                if span > 1:
                    sheet.merge_range(row, column, row, column + span - 1, "")
                sheet.write(row, column, value, style)
            if name in hidden:
                sheet.hide()


def write_xls(path, sheets, hidden, from_1904):
    book = xlwt.Workbook(style_compression=2)
    book.dates_1904 = from_1904
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        sheet.visibility = int(name in hidden)
        for row, column, value, span, code, bold in cells_of(rows):
            style = xlwt.easyxf(f"font: bold {int(bold)}", code)
            if isinstance(code, int):  # A built-in format, which xlwt has no name for
                book._Workbook__styles._num_formats[code] = code
            sheet.write_merge(row, row, column, column + span - 1, value, style)
    book.save(path)


@pytest.fixture
def book():
    """Save sheets, or one sheet's rows, as a workbook or as the CSV file that Excel would make of it."""

    def write(path, sheets, hidden=(), from_1904=False):
        if path.endswith(".csv"):
            rows = [["" if it == "<" else it.removeprefix("!") for it in row.split("|")] for row in sheets]
            with Path(path).open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(row + [""] * (max(map(len, rows)) - len(row)) for row in rows)
        else:
            named = sheets if isinstance(sheets, dict) else {"Sheet1": sheets}
            (write_xls if path.endswith(".xls") else write_xlsx)(path, named, hidden, from_1904)
        return path

    return write


@pytest.fixture(scope="session")
def read():
    return lambda source, **options: list(read_cases(source, **options).cases)


@pytest.fixture(scope="session")
def notes():
    return lambda source, **options: " ".join(note.en for note in read_cases(source, **options).notes)


@pytest.fixture(scope="session")
def refusal():
    def message(source, **options):
        with pytest.raises(DatasetError) as caught:
            read_cases(source, **options)
        return str(caught.value)

    return message
