"""Read XLSX workbooks."""

import datetime
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, BinaryIO
from zipfile import ZipFile, is_zipfile

from defusedxml.ElementTree import iterparse
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import ARC_ROOT_RELS, REL_NS, SHARED_STRINGS, SHEET_MAIN_NS

from chidu.datasets import limits
from chidu.datasets.aliases import fold
from chidu.datasets.columns import ColumnNames
from chidu.datasets.errors import BadInputError, Location, Notes, excerpt, listing
from chidu.datasets.grid import HEADER_SEARCH_ROWS, GridRow, Rows, find_header, rows_under_header
from chidu.datasets.values import Unreadable, is_blank, to_text
from chidu.i18n import Phrase

# East Asian versions of Excel have more built-in dates and times, which files refer to by number alone.
_BUILT_IN_FORMATS = dict.fromkeys((*range(27, 37), *range(50, 59)), "yyyy-mm-dd") | BUILTIN_FORMATS
_FORMAT_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_USUAL_NAMESPACES = {b"spreadsheetml/main": SHEET_MAIN_NS.encode(), b"officeDocument/relationships": REL_NS.encode()}
_STRICT_NAMESPACE = re.compile(
    rb'((?:xmlns(?::\w+)?|Type)=")http://purl\.oclc\.org/ooxml/(%s)' % b"|".join(_USUAL_NAMESPACES)
)
_UNCALCULATED = Unreadable(
    Phrase(
        "this formula has never been calculated. Open the workbook in Excel or WPS and save it; "
        "if the cell is meant as text, format it as text",
        "这个公式从未计算过。请用 Excel 或 WPS 打开工作簿并保存；如果内容本来是文字，请把单元格设为文本格式",
    ),
    shown="",
)
_CELL_ERROR = Phrase("the cell holds the error {error}. Fix it or clear it", "单元格是错误值 {error}，请改正或清空")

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
_DAMAGED = Phrase(
    "the workbook is damaged ({error}). Save it again from Excel or WPS",
    "工作簿已损坏（{error}）。请用 Excel 或 WPS 重新保存",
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
_OF_MERGED_CELLS = Phrase("merged cells", "合并的单元格数")
_OF_CELLS = Phrase("cells from A1 to the last value", "从 A1 到最后一个值的单元格数")
_OF_CHARACTERS = Phrase("characters in a sheet", "工作表的字符数")
_ROUNDED = Phrase(
    "Excel keeps only {digits} digits of a number, so {number:.0f} has been rounded. "
    "Format the column as text and enter it again",
    "Excel 只保留数字的前 {digits} 位，{number:.0f} 已被舍入。请把该列设为文本格式后重新输入",
)


def duration_text(span: datetime.timedelta, number_format: str) -> str:
    minutes, seconds = divmod(round(abs(span.total_seconds())), 60)
    sign = "-" if span.days < 0 else ""
    return f"{sign}{minutes // 60}:{minutes % 60:02}{_seconds(seconds, 0, number_format.lower())}"


def time_text(time: datetime.time, number_format: str) -> str:
    code = number_format.lower()
    rest = f"{time.minute:02}{_seconds(time.second, time.microsecond, code)}"
    if "am/pm" in code:
        return f"{time.hour % 12 or 12}:{rest} {'AM' if time.hour < 12 else 'PM'}"
    if code.startswith(("m:s", "mm:s")) and not time.hour:
        return rest
    return f"{time.hour:0{2 if 'hh' in code else 1}}:{rest}"


def moment_text(moment: datetime.datetime, number_format: str) -> str:
    """Format a date and time. The date is always year first, since 3/5 is another day in each country."""
    day = moment.date().isoformat()
    return f"{day} {time_text(moment.time(), number_format)}" if moment.time() != datetime.time() else day


def _seconds(seconds: int, microseconds: int, code: str) -> str:
    fraction = f".{microseconds:06}".rstrip("0") if microseconds else ""
    return f":{seconds:02}{fraction}" if seconds or fraction or "s" in code else ""


@dataclass
class _Sheet:
    name: str
    grid: list[GridRow]
    notes: Notes


def workbook_rows(path: Path, wanted: str | None, names: ColumnNames, notes: Notes) -> Rows:
    with path.open("rb") as file:
        if not is_zipfile(file):
            raise BadInputError(_NOT_A_WORKBOOK)
        with _damage_reported():
            book = _Workbook(file)
            sheets = [sheet for name in book.candidates(wanted) if (sheet := book.load(name)).grid]
    if not sheets:
        raise BadInputError(_EMPTY if wanted is None else _EMPTY_SHEET.fill(sheet=excerpt(wanted)))
    sheet = sheets[0] if len(sheets) == 1 else _only_sheet_of_cases(sheets, names, notes)
    notes.extend(sheet.notes)
    return lambda: rows_under_header(sheet.grid, names, notes)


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


class _StrictArchive(ZipFile):
    """A workbook saved as Strict Open XML, read with the usual namespaces, which are all that openpyxl knows."""

    def open(self, *arguments: Any, **options: Any) -> IO[bytes]:
        with super().open(*arguments, **options) as part:
            return io.BytesIO(_STRICT_NAMESPACE.sub(lambda it: it[1] + _USUAL_NAMESPACES[it[2]], part.read()))


class _SheetParser(WorkSheetParser):
    """Gives a formula's stored result, and also says that the cell has a formula."""

    def parse_cell(self, element: Any) -> Any:
        cell = {**super().parse_cell(element), "is_formula": element.find(FORMULA_TAG) is not None}
        return cell if (text := element.find("{*}is")) is None else cell | {"value": _text_of(text)}


def _text_of(element: Any) -> str:
    """Join the runs of a string element.

    Each run is unescaped by itself, as in Excel. openpyxl would leave a carriage return as _x000D_.
    """
    return "".join(unescape(it.text or "") for it in (*element.findall("{*}t"), *element.findall("{*}r/{*}t")))


class _Workbook:
    """Reads a workbook's sheets with openpyxl's streaming parser.

    `load_workbook` would either drop merges and hidden rows, or build a cell for every merged position before any limit
    could be checked. It also refuses the empty fill styles that some online spreadsheets export.
    """

    def __init__(self, file: BinaryIO) -> None:
        reader: Any = ExcelReader(file, read_only=True, keep_links=False)
        unpacked = sum(it.file_size for it in reader.archive.infolist())
        limits.check(unpacked, limits.UNPACKED_BYTES, limits.OF_UNPACKED_BYTES)
        if _STRICT_NAMESPACE.search(reader.archive.read(ARC_ROOT_RELS)):
            reader.archive = _StrictArchive(file)
        self._archive = reader.archive
        reader.read_manifest()
        reader.read_workbook()
        self._epoch = reader.wb.epoch
        self._sheets = {it.name: (it, part) for it, part in reader.parser.find_sheets() if "chart" not in part.Type}
        if not self._sheets:
            raise BadInputError(_NOT_A_WORKBOOK)
        settings = self._elements(reader.parser.workbook_part_name, "calcPr")
        self._never_calculated = any(it.get("fullCalcOnLoad") in ("1", "true") for it in settings)
        strings = reader.package.find(SHARED_STRINGS)
        self._strings = list(map(_text_of, self._elements(strings and strings.PartName[1:], "si")))
        codes = _BUILT_IN_FORMATS | {
            int(it.get("numFmtId")): it.get("formatCode")
            for group in self._elements("xl/styles.xml", "numFmts")
            for it in group
        }
        styles = (it for group in self._elements("xl/styles.xml", "cellXfs") for it in group)
        self._formats = dict(enumerate(codes.get(int(it.get("numFmtId", 0)), "") for it in styles))

    def candidates(self, wanted: str | None) -> list[str]:
        every = list(self._sheets)
        if wanted is None:
            return [name for name, (sheet, _) in self._sheets.items() if sheet.state == "visible"]
        matches = [wanted] if wanted in every else [name for name in every if fold(name) == fold(str(wanted))]
        if len(matches) != 1:
            raise BadInputError(_NO_SUCH_SHEET.fill(sheet=excerpt(wanted), sheets=listing(every)))
        return matches

    def load(self, name: str) -> _Sheet:
        place, notes = Location(f"sheet {excerpt(name)}", f"工作表 {excerpt(name)}"), Notes()
        dates, spans = (
            {n for n, it in self._formats.items() if test(it)} for test in (is_date_format, is_timedelta_format)
        )
        with self._archive.open(self._sheets[name][1].target) as source:
            parser = _SheetParser(source, self._strings, True, self._epoch, dates, spans)
            try:
                rows = self._filled_rows(parser)
            except BadInputError as error:
                raise error.at(place) from None
        if any(parser.row_dimensions.get(str(number), {}).get("hidden") in ("1", "true") for number in rows):
            notes.add(_HIDDEN_ROWS)
        spanned, height = 0, max(rows, default=0)
        for merged in parser.merged_cells.mergeCell if parser.merged_cells else ():
            below = range(merged.min_row + 1, min(merged.max_row, height) + 1)
            limits.check(spanned := spanned + len(below), limits.SHEET_CELLS, _OF_MERGED_CELLS)
            if (value := rows.get(merged.min_row, {}).get(merged.min_col)) is not None:
                for number in filter(rows.__contains__, below):
                    rows[number][merged.min_col] = value
                    notes.add(_MERGED)
        columns = range(1, max(map(max, rows.values()), default=0) + 1)
        grid = [
            GridRow(Location(f"{place}, row {n}", f"{place.zh} 第 {n} 行"), [rows[n].get(it, "") for it in columns])
            for n in sorted(rows)
        ]
        return _Sheet(name, grid, notes)

    def _filled_rows(self, parser: _SheetParser) -> dict[int, dict[int, object]]:
        """Values by row and column, both from 1."""
        rows: dict[int, dict[int, object]] = {}
        height = width = characters = 0
        for _, cells in parser.parse():
            for cell in cells:
                if is_blank(value := self._value(cell)):
                    continue
                rows.setdefault(cell["row"], {})[cell["column"]] = value
                height, width = max(height, cell["row"]), max(width, cell["column"])
                characters += len(value) if isinstance(value, str) else 0
            limits.check(height * width, limits.SHEET_CELLS, _OF_CELLS)
            limits.check(characters, limits.UNPACKED_BYTES, _OF_CHARACTERS)
        return rows

    def _value(self, cell: dict[str, Any]) -> object:
        value, kind = cell["value"], cell["data_type"]
        if kind == "e":
            return Unreadable(_CELL_ERROR.fill(error=value), shown=value or "")
        # XlsxWriter stores 0 for every formula, and asks for a calculation on opening.
        if cell["is_formula"] and kind == "n" and (value is None or (value == 0 and self._never_calculated)):
            return _UNCALCULATED
        if value is None or isinstance(value, str):
            return value or ""
        return _shown(value, _FORMAT_LITERALS.sub("", self._formats.get(cell["style_id"], "")).partition(";")[0])

    def _elements(self, part: str | None, tag: str) -> Iterator[Any]:
        if part in self._archive.namelist():
            with self._archive.open(part) as source:
                for _, element in iterparse(source):
                    if element.tag == f"{{{SHEET_MAIN_NS}}}{tag}":
                        yield element
                        element.clear()


def _only_sheet_of_cases(sheets: list[_Sheet], names: ColumnNames, notes: Notes) -> _Sheet:
    known = [sheet for sheet in sheets if find_header(sheet.grid[:HEADER_SEARCH_ROWS], names)[1]]
    if len(known) == 1:
        notes.add(_SHEET_CHOSEN, sheet=excerpt(known[0].name))
        return known[0]
    shown = listing(sheet.name for sheet in known or sheets)
    raise BadInputError((_SEVERAL_SHEETS if known else _NO_KNOWN_SHEET).fill(sheets=shown))


def _shown(value: object, number_format: str) -> object:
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
    if abs(value) >= 10**limits.EXCEL_DIGITS:
        return Unreadable(_ROUNDED.fill(digits=limits.EXCEL_DIGITS, number=value))
    number = Decimal(f"{value:.{limits.EXCEL_DIGITS}g}")
    if "%" in number_format:
        return f"{(number * 100).normalize():f}%"
    return f"{number:f}".zfill(len(number_format) if re.fullmatch("00+", number_format) else 0)
