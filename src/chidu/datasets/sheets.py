"""Lay a workbook's sheet out as rows, whichever format it came in."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from chidu.datasets import limits
from chidu.datasets.errors import Location, Notes, excerpt, row_place
from chidu.datasets.values import GridRow, is_blank
from chidu.i18n import Phrase

NOT_A_WORKBOOK = Phrase(
    "this is not a readable workbook: it has a password, is damaged, or is another format renamed. "
    "Save it again as .xlsx without a password",
    "无法作为工作簿读取：文件有密码、已损坏，或是由其他格式改名而来。请另存为不带密码的 .xlsx",
)
CELL_ERROR = Phrase("the cell holds the error {error}. Fix it or clear it", "单元格是错误值 {error}，请改正或清空")

_MERGED = Phrase(
    "A cell merged over several rows counts for each of them.", "跨行合并的单元格，其内容用于所跨的每一行。"
)
_HIDDEN_ROWS = Phrase("Hidden and filtered rows were read too.", "隐藏或被筛选掉的行也已读取。")
_OF_MERGED_CELLS = Phrase("merged cells", "合并的单元格数")
_OF_CELLS = Phrase("cells from A1 to the last value", "从 A1 到最后一个值的单元格数")
_OF_CHARACTERS = Phrase("characters in a sheet", "工作表的字符数")


class Merge(NamedTuple):
    """The first and last rows and columns of a merged range."""

    top: int
    bottom: int
    left: int
    right: int


@dataclass
class SheetCells:
    """A sheet's filled cells, as a format's reader finds them. Rows and columns count from 0."""

    cells_before: int = 0
    """The cells of the sheets read earlier, which count towards the limit."""
    merges: Iterable[Merge] = ()
    hidden_rows: Iterable[int] = ()
    height: int = 0
    width: int = 0
    _characters: int = 0
    _rows: dict[int, dict[int, object]] = field(default_factory=dict)
    _plain_rows: set[int] = field(default_factory=set)

    def add(self, row: int, column: int, value: object, *, bold: bool) -> None:
        if is_blank(value):
            return
        self._rows.setdefault(row, {})[column] = value
        if not bold:
            self._plain_rows.add(row)
        self.height, self.width = max(self.height, row + 1), max(self.width, column + 1)
        self._characters += len(value) if isinstance(value, str) else 0
        limits.check(self.cells_before + self.height * self.width, limits.SHEET_CELLS, _OF_CELLS)
        limits.check(self._characters, limits.UNPACKED_BYTES, _OF_CHARACTERS)

    def grid(self, place: Location, notes: Notes) -> list[GridRow]:
        """The filled rows, each with the values of the merged cells that reach down into it."""
        rows = self._rows
        if any(map(rows.__contains__, self.hidden_rows)):
            notes.add(_HIDDEN_ROWS)
        across: dict[int, list[range]] = {}
        from_above: dict[int, list[int]] = {}
        spanned = 0
        for top, bottom, left, right in self.merges:
            below = range(top + 1, min(bottom + 1, self.height))
            limits.check(spanned := spanned + len(below), limits.SHEET_CELLS, _OF_MERGED_CELLS)
            if (value := rows.get(top, {}).get(left)) is None:
                continue
            if right > left:
                across.setdefault(top, []).append(range(left, right + 1))
            for number in filter(rows.__contains__, below):
                rows[number][left] = value
                from_above.setdefault(number, []).append(left)
                notes.add(_MERGED)
        return [
            GridRow(
                Location(f"{place}, {(row := row_place(n + 1))}", f"{place.zh} {row.zh}"),
                [rows[n].get(column, "") for column in range(self.width)],
                across.get(n, ()),
                from_above.get(n, ()),
                n not in self._plain_rows,
                n - 1 not in rows,
            )
            for n in sorted(rows)
        ]


class Book(Protocol):
    """A workbook in one file format."""

    visible: dict[str, bool]
    """Whether each sheet is shown, by name and in order."""

    def read(self, name: str, cells: SheetCells) -> None: ...


def sheet_place(name: str) -> Location:
    return Location(f"sheet {excerpt(name)}", f"工作表 {excerpt(name)}")
