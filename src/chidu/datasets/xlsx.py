"""Read the cells of an .xlsx workbook."""

import datetime
import io
import re
from collections.abc import Iterator
from typing import IO, Any, BinaryIO
from zipfile import ZipFile

from defusedxml.ElementTree import iterparse
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.datetime import MAC_EPOCH, to_excel
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import ARC_ROOT_RELS, ARC_STYLE, REL_NS, SHARED_STRINGS, SHEET_MAIN_NS

from chidu.datasets import limits
from chidu.datasets.errors import BadInputError
from chidu.datasets.number_formats import BUILT_IN_FORMATS, ISO_DATE, shown
from chidu.datasets.sheets import CELL_ERROR, NOT_A_WORKBOOK, Merge, SheetCells
from chidu.datasets.values import Unreadable
from chidu.i18n import Phrase

_TRUE = ("1", "true")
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


class XlsxBook:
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
            raise BadInputError(NOT_A_WORKBOOK)
        self.visible = {name: sheet.state == "visible" for name, (sheet, _) in self._sheets.items()}
        settings = self._elements(reader.parser.workbook_part_name, "calcPr")
        self._never_calculated = any(it.get("fullCalcOnLoad") in _TRUE for it in settings)
        strings = reader.package.find(SHARED_STRINGS)
        self._strings = list(map(_text_of, self._elements(strings and strings.PartName[1:], "si")))
        codes = BUILT_IN_FORMATS | {int(it.get("numFmtId")): it.get("formatCode", "") for it in self._listed("numFmts")}
        fonts = enumerate(self._listed("fonts"))
        bold = {number for number, font in fonts if any(it.get("val", "1") in _TRUE for it in font.findall("{*}b"))}
        self._styles = {
            number: (codes.get(int(it.get("numFmtId", 0)), ""), int(it.get("fontId", 0)) in bold)
            for number, it in enumerate(self._listed("cellXfs"))
        }

    def read(self, name: str, cells: SheetCells) -> None:
        with self._archive.open(self._sheets[name][1].target) as source:
            parser = _SheetParser(source, self._strings, data_only=True)
            for _, row in parser.parse():
                for cell in row:
                    code, bold = self._styles.get(cell["style_id"], ("", False))
                    cells.add(cell["row"] - 1, cell["column"] - 1, self._value(cell, code), bold=bold)
        merged: Any = parser.merged_cells.mergeCell if parser.merged_cells else ()
        cells.merges = (Merge(it.min_row - 1, it.max_row - 1, it.min_col - 1, it.max_col - 1) for it in merged)
        cells.hidden_rows = (int(row) - 1 for row, it in parser.row_dimensions.items() if it.get("hidden") in _TRUE)

    def _value(self, cell: dict[str, Any], code: str) -> object:
        value, kind = cell["value"], cell["data_type"]
        if kind == "e":
            return Unreadable(CELL_ERROR.fill(error=value), shown=value or "")
        # XlsxWriter stores 0 for every formula, and asks for a calculation on opening.
        if cell["is_formula"] and kind == "n" and (value is None or (value == 0 and self._never_calculated)):
            return _UNCALCULATED
        if isinstance(value, datetime.date | datetime.time | datetime.timedelta):  # Strict files spell their dates out.
            value = to_excel(value, self._epoch)  # type: ignore[no-untyped-call]
            code = ISO_DATE if code in ("", "General") else code
        return None if value is None else shown(value, code, self._epoch == MAC_EPOCH)

    def _listed(self, kind: str) -> Iterator[Any]:
        """The styles of one kind, such as the fonts."""
        return (it for group in self._elements(ARC_STYLE, kind) for it in group)

    def _elements(self, part: str | None, tag: str) -> Iterator[Any]:
        if part in self._archive.namelist():
            with self._archive.open(part) as source:
                for _, element in iterparse(source):
                    if element.tag == f"{{{SHEET_MAIN_NS}}}{tag}":
                        yield element
                        element.clear()
