"""What calamine does not tell about a workbook: its size before it is loaded, number formats, and lost values.

calamine gives a blank for an error or an uncalculated formula, and 0.15 for 15%.
"""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from xml.parsers import expat
from zipfile import ZipFile

from chidu.core.language import Phrase
from chidu.datasets import limits
from chidu.datasets.clock_cells import shows_a_time
from chidu.datasets.problems import BadInputError
from chidu.datasets.values import Unreadable

Attributes = dict[str, str]

EAST_ASIAN_DATE = "east asian date"
"""Stands for the built-in formats such as 2024年3月5日, which have numbers but no codes."""
_BUILT_IN_FORMATS = {
    **{"9": "0%", "10": "0.00%", "18": "h:mm AM/PM", "19": "h:mm:ss AM/PM", "20": "h:mm", "21": "h:mm:ss"},
    **{"22": "m/d/yy h:mm", "45": "mm:ss", "46": "[h]:mm:ss", "47": "mm:ss.0"},
    **{str(n): EAST_ASIAN_DATE for n in (*range(27, 37), *range(50, 59))},
}
_FORMAT_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_UNCALCULATED = Unreadable(
    Phrase(
        "this formula has never been calculated. Open the workbook in Excel or WPS and save it; "
        "if the cell is meant as text, format it as text",
        "这个公式从未计算过。请用 Excel 或 WPS 打开工作簿并保存；如果内容本来是文字，请把单元格设为文本格式",
    ),
    shown="",
)
_CELL_ERROR = Phrase("the cell holds the error {error}. Fix it or clear it", "单元格是错误值 {error}，请改正或清空")


@dataclass
class SheetFacts:
    """Cells are (row, column), from 0."""

    formats: dict[tuple[int, int], str] = field(default_factory=dict)
    lost: dict[tuple[int, int], Unreadable] = field(default_factory=dict)
    hidden_rows: set[int] = field(default_factory=set)


class WorkbookXml:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._parts = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        limits.check(sum(part.file_size for part in archive.infolist()), limits.UNPACKED_BYTES, "bytes when unpacked")
        if damaged := archive.testzip():  # This also holds each part to the size that it declares.
            raise ValueError(f"{damaged} is damaged")
        targets = {
            link["Id"]: link["Target"] for _, link in self._elements("xl/_rels/workbook.xml.rels", "Relationship")
        }
        self._sheet_parts: dict[str, str] = {}
        self.dates_from_1904 = self.never_calculated = False
        for tag, attributes in self._elements("xl/workbook.xml", "sheet", "workbookPr", "calcPr"):
            if tag == "sheet":
                target = next(targets[value] for name, value in attributes.items() if name.endswith(":id"))
                target = target if target.startswith(("/", "xl/")) else f"xl/{target}"
                self._sheet_parts[attributes["name"]] = posixpath.normpath(target).lstrip("/")
            self.dates_from_1904 |= _is_set(attributes, "date1904")
            self.never_calculated |= _is_set(attributes, "fullCalcOnLoad")
        self.formats = self._formats()
        self.string_lengths = self._string_lengths()

    def sheet_facts(self, name: str) -> SheetFacts:
        scan = _SheetScan(self)
        self._parse(self._sheet_parts[name], scan.start, scan.text, scan.end)
        return scan.facts

    def _formats(self) -> dict[str, str]:
        """The number format of each cell style, where it changes what the number means."""
        codes, styles, in_cell_styles = dict(_BUILT_IN_FORMATS), [], False
        for tag, attributes in self._elements("xl/styles.xml", "numFmt", "cellXfs", "cellStyleXfs", "xf", "dxfs"):
            if tag == "dxfs":
                break
            if tag == "numFmt":
                codes[attributes["numFmtId"]] = _FORMAT_LITERALS.sub("", attributes["formatCode"]).partition(";")[0]
            elif tag != "xf":
                in_cell_styles = tag == "cellXfs"
            elif in_cell_styles:
                styles.append(codes.get(attributes.get("numFmtId", ""), ""))
        return {
            str(style): code
            for style, code in enumerate(styles)
            if "%" in code or code == EAST_ASIAN_DATE or re.fullmatch("00+", code) or shows_a_time(code)
        }

    def _string_lengths(self) -> list[int]:
        lengths = [0]

        def start(tag: str, attributes: Attributes) -> None:
            limits.check(int(attributes.get("uniqueCount", 0)), limits.SHEET_CELLS, "different texts in a workbook")
            if _local(tag) == "si":
                lengths.append(0)

        def text(data: str) -> None:
            lengths[-1] += len(data)

        self._parse("xl/sharedStrings.xml", start, text)
        return lengths[1:]

    def _elements(self, part: str, *tags: str) -> list[tuple[str, Attributes]]:
        found = []

        def start(tag: str, attributes: Attributes) -> None:
            if _local(tag) in tags:
                found.append((_local(tag), attributes))

        self._parse(part, start)
        return found

    def _parse(
        self,
        part: str,
        start: Callable[[str, Attributes], None],
        text: Callable[[str], None] | None = None,
        end: Callable[[str], None] | None = None,
    ) -> None:
        if part.lower() not in self._parts:
            return
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.CharacterDataHandler, parser.EndElementHandler = start, text, end
        parser.StartDoctypeDeclHandler = _refuse_doctype
        with self._archive.open(self._parts[part.lower()]) as stream:
            parser.ParseFile(stream)


class _SheetScan:
    def __init__(self, book: WorkbookXml) -> None:
        self.facts = SheetFacts()
        self._book = book
        self._row = self._column = -1
        self._height = self._width = self._characters = 0
        self._cell: Attributes = {}
        self._children: set[str] = set()
        self._open = self._value = ""

    def start(self, tag: str, attributes: Attributes) -> None:
        self._open = tag = _local(tag)
        if tag == "c":
            self._cell, self._children, self._value = attributes, set(), ""
            if address := attributes.get("r"):
                letters = address.rstrip("0123456789")
                self._row, self._column = int(address[len(letters) :]) - 1, _column_index(letters)
            else:
                self._column += 1
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 2)) - 1, -1
            if _is_set(attributes, "hidden"):
                self.facts.hidden_rows.add(self._row)
        else:
            self._children.add(tag)

    def text(self, data: str) -> None:
        if self._open == "v":
            self._value += data

    def end(self, tag: str) -> None:
        self._open = ""
        if _local(tag) != "c" or not self._children:
            return
        if self._row >= self._height or self._column >= self._width:
            self._height, self._width = max(self._height, self._row + 1), max(self._width, self._column + 1)
            limits.check(self._height * self._width, limits.SHEET_CELLS, "cells from A1 to the last value")
        at, kind, value = (self._row, self._column), self._cell.get("t", "n"), self._value.strip()
        if kind == "s" and value:
            self._characters += self._book.string_lengths[int(value)]
            limits.check(self._characters, limits.UNPACKED_BYTES, "characters in a sheet")
        elif kind == "e":
            self.facts.lost[at] = Unreadable(_CELL_ERROR.fill(error=value), shown=value)
        elif "f" in self._children and self._lacks_result(kind, value):
            self.facts.lost[at] = _UNCALCULATED
        elif code := self._book.formats.get(self._cell.get("s", "0")):
            self.facts.formats[at] = code

    def _lacks_result(self, kind: str, value: str) -> bool:
        if kind in ("str", "inlineStr"):
            return not self._children & {"v", "is"}
        # XlsxWriter stores 0 for every formula, and asks for a calculation on opening.
        return not value or (value == "0" and self._book.never_calculated)


def _local(tag: str) -> str:
    return tag.rpartition(":")[2]


def _is_set(attributes: Attributes, name: str) -> bool:
    return attributes.get(name) in ("1", "true")


@lru_cache(maxsize=1024)
def _column_index(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise ValueError("a cell has no valid address")
    return sum(26**place * (ord(letter) - ord("A") + 1) for place, letter in enumerate(reversed(letters.upper()))) - 1


def _refuse_doctype(*_: object) -> None:
    raise BadInputError("the workbook's XML declares a document type, which no spreadsheet program writes")
