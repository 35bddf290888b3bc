"""Read the cells of an .xls workbook, the format of Excel 97 to 2003."""

import io
from typing import Any, BinaryIO

import xlrd
from xlrd.compdoc import CompDocError
from xlrd.formatting import std_format_strings

from chidu.datasets.errors import BadInputError
from chidu.datasets.number_formats import BUILT_IN_FORMATS, shown
from chidu.datasets.sheets import CELL_ERROR, NOT_A_WORKBOOK, Merge, SheetCells
from chidu.datasets.values import Unreadable


class XlsBook:
    def __init__(self, file: BinaryIO) -> None:
        try:
            # xlrd would print its warnings. Some exporters leave a harmless overlap that it takes for corruption.
            self._book = xlrd.open_workbook(
                file_contents=file.read(),
                logfile=io.StringIO(),
                formatting_info=True,
                on_demand=True,
                ragged_rows=True,
                ignore_workbook_corruption=True,
            )
        except (xlrd.XLRDError, CompDocError):  # An .xlsx file with a password is in the same container.
            raise BadInputError(NOT_A_WORKBOOK) from None
        states = zip(self._book.sheet_names(), self._book._sheet_visibility, strict=True)
        self.visible = {name: not hidden for name, hidden in states}
        codes = BUILT_IN_FORMATS | {
            number: it.format_str
            for number, it in self._book.format_map.items()
            if it.format_str and it.format_str != std_format_strings.get(number)
        }
        bold = {number for number, font in enumerate(self._book.font_list) if font.weight >= 700}
        self._styles = {it.xf_index: (codes.get(it.format_key, ""), it.font_index in bold) for it in self._book.xf_list}

    def read(self, name: str, cells: SheetCells) -> None:
        sheet = self._book.sheet_by_name(name)
        for row in range(sheet.nrows):
            for column, cell in enumerate(sheet.row(row)):
                code, bold = self._styles.get(cell.xf_index, ("", False))
                cells.add(row, column, self._value(cell, code), bold=bold)
        cells.merges = [Merge(top, below - 1, left, beyond - 1) for top, below, left, beyond in sheet.merged_cells]
        cells.hidden_rows = [row for row, it in sheet.rowinfo_map.items() if it.hidden]
        self._book.unload_sheet(name)

    def _value(self, cell: Any, code: str) -> object:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            error = xlrd.error_text_from_code.get(cell.value, "#N/A")
            return Unreadable(CELL_ERROR.fill(error=error), shown=error)
        value = bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value
        return shown(value, code, bool(self._book.datemode))
