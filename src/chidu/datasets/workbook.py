"""XLSX workbooks."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from chidu.core.language import Phrase
from chidu.datasets import limits
from chidu.datasets.aliases import fold
from chidu.datasets.clock_cells import duration_text, moment_text, shows_a_time, time_text
from chidu.datasets.columns import ColumnNames
from chidu.datasets.grid import HEADER_SEARCH_ROWS, GridRow, find_header, rows_under_header
from chidu.datasets.problems import BadInputError, Notes, Place, excerpt, listing
from chidu.datasets.rows import Rows
from chidu.datasets.values import Unreadable, is_blank, to_text
from chidu.datasets.workbook_xml import EAST_ASIAN_DATE, WorkbookXml

_SHEET_CHOSEN = Phrase(
    "Sheet {sheet} was read, as the only one with known columns. Use --sheet for another.",
    "只有工作表 {sheet} 含可识别的列，已读取该表。如需其他工作表，请使用 --sheet。",
)
_MERGED = Phrase(
    "A cell merged over several rows counts for each of them.", "跨行合并的单元格，其内容用于所跨的每一行。"
)
_HIDDEN_ROWS = Phrase("Hidden and filtered rows were read too.", "隐藏或被筛选掉的行也已读取。")
_NOT_A_WORKBOOK = Phrase(
    "this is not a readable .xlsx workbook: it has a password, is damaged, or is another format renamed. "
    "Save it again as .xlsx without a password",
    "无法作为 .xlsx 工作簿读取：文件有密码、已损坏，或是由其他格式改名而来。请另存为不带密码的 .xlsx",
)
_EMPTY = Phrase("the workbook is empty", "工作簿是空的")
_EMPTY_SHEET = Phrase("sheet {sheet} is empty", "工作表 {sheet} 是空的")
_NO_SUCH_SHEET = Phrase(
    "--sheet: there is no sheet {sheet}. The sheets are {sheets}", "--sheet：没有工作表 {sheet}。现有的是 {sheets}"
)
_SEVERAL_SHEETS = Phrase(
    "several sheets hold cases: {sheets}. Choose one with --sheet",
    "多个工作表都有用例：{sheets}。请用 --sheet 选择一个",
)
_NO_KNOWN_SHEET = Phrase(
    "no known column in sheets {sheets}. Choose one with --sheet, and use --column question=NAME",
    "工作表 {sheets} 中都没有可识别的列。请用 --sheet 选择一个，并用 --column question=列名 指定问题列",
)
_ROUNDED = Phrase(
    "Excel keeps only {digits} digits of a number, so {number:.0f} has been rounded. "
    "Format the column as text and enter it again",
    "Excel 只保留数字的前 {digits} 位，{number:.0f} 已被舍入。请把该列设为文本格式后重新输入",
)


@dataclass
class _Sheet:
    name: str
    grid: list[GridRow]
    notes: Notes


def workbook_rows(path: Path, wanted: str | None, names: ColumnNames, notes: Notes) -> Rows:
    with path.open("rb") as file:
        if not is_zipfile(file):
            raise BadInputError(_NOT_A_WORKBOOK)
    with _damage_reported(), ZipFile(path) as archive:
        xml = WorkbookXml(archive)
        with CalamineWorkbook.from_path(path) as book:
            sheets = [sheet for name in _candidates(book, wanted) if (sheet := _load(book, xml, name)).grid]
    if not sheets:
        raise BadInputError(_EMPTY if wanted is None else _EMPTY_SHEET.fill(sheet=excerpt(wanted)))
    sheet = sheets[0] if len(sheets) == 1 else _only_sheet_of_cases(sheets, names, notes)
    notes.extend(sheet.notes)
    return lambda: rows_under_header(sheet.grid, names, notes)


@contextmanager
def _damage_reported() -> Iterator[None]:
    """Three libraries read the file, and a damaged one fails in each with errors that share no base class."""
    try:
        yield
    except (BadInputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in calamine is not an Exception.
        raise BadInputError(f"the workbook is damaged ({error}). Save it again from Excel or WPS") from error


def _candidates(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    every = [sheet.name for sheet in sheets]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    matches = [wanted] if wanted in every else [name for name in every if fold(name) == fold(str(wanted))]
    if len(matches) != 1:
        raise BadInputError(_NO_SUCH_SHEET.fill(sheet=excerpt(wanted), sheets=listing(every)))
    return matches


def _only_sheet_of_cases(sheets: list[_Sheet], names: ColumnNames, notes: Notes) -> _Sheet:
    known = [sheet for sheet in sheets if find_header(sheet.grid[:HEADER_SEARCH_ROWS], names)[1]]
    if len(known) == 1:
        notes.add(_SHEET_CHOSEN, sheet=excerpt(known[0].name))
        return known[0]
    shown = listing(sheet.name for sheet in known or sheets)
    raise BadInputError((_SEVERAL_SHEETS if known else _NO_KNOWN_SHEET).fill(sheets=shown))


def _load(book: CalamineWorkbook, xml: WorkbookXml, name: str) -> _Sheet:
    place = Place(f"sheet {excerpt(name)}", f"工作表 {excerpt(name)}")
    try:
        facts = xml.sheet_facts(name)
    except BadInputError as error:
        raise error.at(place) from None
    sheet = book.get_sheet_by_name(name)
    rows: list[list[object]] = [
        [
            value if isinstance(value, str) else _shown(value, facts.formats.get((r, c), ""), xml.dates_from_1904)
            for c, value in enumerate(cells)
        ]
        for r, cells in enumerate(sheet.to_python(skip_empty_area=False))
    ]
    height = max([len(rows), *(r + 1 for r, _ in facts.lost)])
    width = max([len(rows[0]) if rows else 0, *(c + 1 for _, c in facts.lost)])
    rows += [[] for _ in range(height - len(rows))]
    for cells in rows:
        cells += [""] * (width - len(cells))
    for (r, c), lost in facts.lost.items():
        rows[r][c] = lost

    notes = Notes()
    in_use = {r for r, cells in enumerate(rows) if not all(map(is_blank, cells))}
    if in_use & facts.hidden_rows:
        notes.add(_HIDDEN_ROWS)
    spanned = 0
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        below = range(top + 1, min(bottom + 1, height)) if left < width else range(0)
        spanned += len(below)
        limits.check(spanned, limits.SHEET_CELLS, "merged cells")
        for r in in_use.intersection(below):
            rows[r][left] = rows[top][left]
            notes.add(_MERGED)
    grid = [GridRow(Place(f"{place}, row {r + 1}", f"{place.zh} 第 {r + 1} 行"), rows[r]) for r in sorted(in_use)]
    return _Sheet(name, grid, notes)


def _shown(value: object, number_format: str, dates_from_1904: bool) -> object:
    """A cell as text, as it would be in a CSV file, but never rounded for display."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.timedelta):
        return duration_text(value, number_format)
    if isinstance(value, datetime.datetime):
        return moment_text(value, number_format)
    if isinstance(value, datetime.time):
        return time_text(value, number_format)
    if not isinstance(value, int | float):
        return to_text(value)
    if number_format == EAST_ASIAN_DATE:
        epoch = datetime.datetime(1904, 1, 1) if dates_from_1904 else datetime.datetime(1899, 12, 30)
        moment = epoch + datetime.timedelta(seconds=round(value * 86_400))
        return time_text(moment.time(), "") if value < 1 else moment_text(moment, "")
    if abs(value) >= 10**limits.EXCEL_DIGITS:
        return Unreadable(_ROUNDED.fill(digits=limits.EXCEL_DIGITS, number=value))
    number = Decimal(f"{value:.{limits.EXCEL_DIGITS}g}")
    if "%" in number_format:
        return f"{(number * 100).normalize():f}%"
    return f"{number:f}".zfill(0 if shows_a_time(number_format) else len(number_format))
