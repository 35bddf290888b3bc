"""Open a workbook, and choose the sheets that hold cases."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from zipfile import is_zipfile

from chidu.datasets.aliases import agent_field_named, field_named, fold
from chidu.datasets.columns import ColumnNames
from chidu.datasets.errors import BadInputError, Notes, excerpt, listing
from chidu.datasets.grid import Rows, rows_under_header
from chidu.datasets.headers import HEADER_SEARCH_ROWS, question_column, read_header
from chidu.datasets.sheets import Book, SheetCells, sheet_place
from chidu.datasets.values import GridRow, SourceRow, is_blank, to_id
from chidu.datasets.xls import XlsBook
from chidu.datasets.xlsx import XlsxBook
from chidu.i18n import Phrase

_XLS_STARTS = (b"\xd0\xcf\x11\xe0", b"\x09\x00", b"\x09\x02", b"\x09\x04", b"\x09\x08")
_MARKUP = re.compile(rb"\s*(?:<[!?a-z]|mime-version:)", re.IGNORECASE)
_ANSWERS = frozenset({"reference", "answer"})
_OF_CASES = _ANSWERS | {"turns", "messages"}
_COLUMNS_EXPLAINED = 5
_HOW_TO_FILL = re.compile(r"填[写表寫](?:说明|說明|示例|样例|範例|须知|要求)|howtofill.*")

_SHEETS_READ = Phrase(
    "Sheets {sheets} were read, each with its name as a tag. Use --sheet to choose among them.",
    "已读取工作表 {sheets}，并以表名作为标签。如只需其中一部分，请使用 --sheet。",
)
_IDS_RESTART = Phrase(
    "Sheets share ids, so each id starts with its sheet's name, as in {example}.",
    "不同工作表有相同的 id，因此每个 id 前都加上了表名，如 {example}。",
)
_HIDDEN_SHEET = Phrase("a hidden sheet, which --sheet can name", "隐藏的工作表，可用 --sheet 指定")
_BLANK_SHEET = Phrase("a sheet with no rows of cases", "没有用例行的工作表")
_INSTRUCTIONS = Phrase("a sheet of instructions, which --sheet can name", "填写说明，如需读取可用 --sheet 指定")
_NO_QUESTIONS = Phrase(
    "a sheet with no question column, which --column question=NAME can name",
    "没有问题列的工作表，可用 --column question=列名 指定",
)
_REALLY = Phrase(
    "despite its extension, this is {kind}. Open it in Excel or WPS, and save it as .xlsx",
    "这个文件其实是{kind}，与扩展名不符。请用 Excel 或 WPS 打开，另存为 .xlsx",
)
_WEB_PAGE, _XML = Phrase("a web page (HTML)", "网页（HTML）"), Phrase("an XML spreadsheet", " XML 表格")
_DAMAGED = Phrase(
    "the workbook is damaged ({error}). Save it again from Excel or WPS",
    "工作簿已损坏（{error}）。请用 Excel 或 WPS 重新保存",
)
_EMPTY = Phrase("the workbook is empty", "工作簿是空的")
_EMPTY_SHEET = Phrase("sheet {sheet} is empty", "工作表 {sheet} 是空的")
_NO_SUCH_SHEET = Phrase(
    "--sheet: there is no sheet {sheet}. The sheets are {sheets}", "--sheet：没有工作表 {sheet}。现有的是 {sheets}"
)
_ONLY_HIDDEN = Phrase(
    "no visible sheet has anything in it. To read a hidden one, name it with --sheet: {sheets}",
    "可见的工作表都是空的。如需读取隐藏的工作表，请用 --sheet 指定：{sheets}",
)
_NO_KNOWN_SHEET = Phrase(
    "no question column in sheets {sheets}. Name it with --column question=NAME. To read only some, add --sheet",
    "工作表 {sheets} 中都没有问题列。请用 --column question=列名 指定；如只需其中一部分，再加上 --sheet",
)


class _Sheet(NamedTuple):
    name: str
    grid: list[GridRow]
    notes: Notes


def is_workbook(path: Path) -> bool:
    """Whether a file with a workbook's extension is one. Many systems export text or a web page as .xls."""
    with path.open("rb") as file:
        start = file.read(2048)
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")  # Whether in UTF-8 or UTF-16
    if _MARKUP.match(text):
        is_xml = b"<?xml" in text and b"<html" not in text.lower()
        raise BadInputError(_REALLY.fill(kind=_XML if is_xml else _WEB_PAGE))
    is_text = start.startswith(b"\xff\xfe") or not re.search(rb"[\x01-\x08]", start)
    return path.suffix.lower() != ".xls" or not is_text


def workbook_rows(path: Path, wanted: Sequence[str], names: ColumnNames, notes: Notes) -> Rows:
    with path.open("rb") as file, _damage_reported():
        # An .xls file may have an archive inside it, such as its theme.
        is_xlsx = not file.read(4).startswith(_XLS_STARTS) and is_zipfile(file)
        file.seek(0)
        book = XlsxBook(file) if is_xlsx else XlsBook(file)
        every = list(book.visible)
        chosen = {_sheet_named(name, every) for name in wanted}
        sheets = list(_loaded(book, [it for it in every if (it in chosen if wanted else book.visible[it])]))
    left_out: dict[str, Phrase] = {}
    if not wanted:
        hidden = {name: _HIDDEN_SHEET for name in every if not book.visible[name]}
        if not any(sheet.grid for sheet in sheets):
            raise BadInputError(_ONLY_HIDDEN.fill(sheets=listing(hidden)) if hidden else _EMPTY)
        left_out = hidden | _without_cases(sheets, names)
        sheets = [sheet for sheet in sheets if sheet.name not in left_out]
    for sheet in sheets:
        if not sheet.grid:
            raise BadInputError(_EMPTY_SHEET.fill(sheet=excerpt(sheet.name)))
        notes.extend(sheet.notes)
    ids_restart = len(sheets) > 1 and _share_ids(sheets, names)
    if len(sheets) > 1:
        notes.add(_SHEETS_READ, sheets=listing(sheet.name for sheet in sheets))

    def rows() -> Iterator[SourceRow]:
        for name, reason in left_out.items():
            notes.left_out.add(sheet_place(name), "", reason)
        for sheet in sheets:
            for row in rows_under_header(sheet.grid, names, notes):
                if ids_restart and (column := _id_column(row, names)):
                    row.values[column] = f"{sheet.name.strip()}/{to_id(row.values[column])}"
                    notes.add(_IDS_RESTART, example=excerpt(row.values[column]))
                yield row._replace(sheet=sheet.name) if len(sheets) > 1 else row

    return rows


@contextmanager
def _damage_reported() -> Iterator[None]:
    """Report any exception as a damaged workbook, since the errors of one share no base class."""
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of features that it could not write back.
            yield
    except BadInputError:
        raise
    except Exception as error:
        raise BadInputError(_DAMAGED.fill(error=error)) from error


def _sheet_named(wanted: str, every: list[str]) -> str:
    matches = [wanted] if wanted in every else [name for name in every if fold(name) == fold(str(wanted))]
    if len(matches) != 1:
        raise BadInputError(_NO_SUCH_SHEET.fill(sheet=excerpt(wanted), sheets=listing(every)))
    return matches[0]


def _loaded(book: Book, chosen: list[str]) -> Iterator[_Sheet]:
    total = 0
    for name in chosen:
        cells, notes = SheetCells(cells_before=total), Notes()
        try:
            book.read(name, cells)
            yield _Sheet(name, cells.grid(sheet_place(name), notes), notes)
        except BadInputError as error:
            raise error.at(sheet_place(name)) from None
        total += cells.height * cells.width


def _without_cases(sheets: list[_Sheet], names: ColumnNames) -> dict[str, Phrase]:
    """The sheets to leave out, each with its reason. At least one is left in."""
    reasons = {sheet.name: reason for sheet in sheets if (reason := _reason_to_skip(sheet, names))}
    if len(reasons) == len(sheets):  # Labels and chunks need no question, and any other sheet gets its own error.
        filled = [sheet for sheet in sheets if sheet.grid]
        known = [it for it in filled if names.count_known(read_header(it.grid[:HEADER_SEARCH_ROWS], names).cells)]
        if len(likely := known or filled) > 1:
            raise BadInputError(_NO_KNOWN_SHEET.fill(sheets=listing(sheet.name for sheet in likely)))
        del reasons[likely[0].name]
    return reasons


def _reason_to_skip(sheet: _Sheet, names: ColumnNames) -> Phrase | None:
    if not (head := sheet.grid[:HEADER_SEARCH_ROWS]):
        return _BLANK_SHEET
    header = read_header(head, names)
    headings = [cell for cell in header.cells if isinstance(cell, str)]
    fields = {_field(it, names) for it in headings}
    question = question_column(header.cells, names)
    # A sheet with answers holds cases even if its question column is unknown, so it is refused and not passed over.
    if question is None and not {_field(it, names) for it in headings if len(it) > 1} & _OF_CASES:
        return _NO_QUESTIONS
    if header.end == len(sheet.grid):
        return _BLANK_SHEET
    # Instructions list the columns' names downwards, with what to put in each beside it.
    named = {field_named(str(row.cells[question or 0])) for row in head[header.end :][:_COLUMNS_EXPLAINED]}
    lists_columns = bool(named & _ANSWERS) and not fields & _ANSWERS
    return _INSTRUCTIONS if lists_columns or _HOW_TO_FILL.fullmatch(fold(sheet.name)) else None


def _field(heading: str, names: ColumnNames) -> str | None:
    return names.field_of(heading) or agent_field_named(heading)


def _id_column(row: SourceRow, names: ColumnNames) -> str | None:
    """The column that gives a row its id, by the precedence that `plan_layout` has."""
    columns = [column for column in row.values if names.field_of(column) == "id"]
    columns.sort(key=lambda it: (fold(it) != fold(names.chosen.get("id", "id")), fold(it) != "id"))
    return next((it for it in columns[:1] if isinstance(row.values[it], str) and not is_blank(row.values[it])), None)


def _share_ids(sheets: list[_Sheet], names: ColumnNames) -> bool:
    uses = Counter[str]()
    for sheet in sheets:
        rows = rows_under_header(sheet.grid, names, Notes())
        uses.update({to_id(row.values[column]) for row in rows if (column := _id_column(row, names))})
    return any(count > 1 for count in uses.values())
