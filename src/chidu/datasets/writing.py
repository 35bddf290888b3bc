"""Write tables and cases to files, whole or not at all."""

import csv
import json
import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final, TextIO

from chidu.datasets import fields, limits
from chidu.datasets.aliases import AGENT_FIELDS, FIELDS, agent_field_named
from chidu.datasets.assertions import ASSERTIONS
from chidu.datasets.builder import APP_ANSWER, case_record
from chidu.datasets.columns import ColumnNames
from chidu.datasets.errors import BadInputError, column_place, excerpt, os_cause, row_place, within
from chidu.datasets.grid import guard
from chidu.datasets.labels import labels_in
from chidu.datasets.nesting import opened
from chidu.errors import DatasetError
from chidu.i18n import Phrase
from chidu.models.case import CaseSet
from chidu.utils.system import expanded, storable

_SHEETS = (".xlsx", ".csv", ".tsv")

Cell = str | int | float | bool | None

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
# XlsxWriter passes <r>…</r> on as XML, and escapes _x0041_x0042_ wrongly. Cut into runs, such text is safe.
_CONTROL = r"[\x00-\x08\x0b-\x1f\ufffe\uffff]"
_MISTAKEN_FOR_MARKUP = re.compile(rf"(?s:^<r>.*</r>\Z)|_x[0-9a-fA-F]{{4}}(?:_x|{_CONTROL})")
_RUN_BREAK = re.compile(r"((?<=^<)r|(?<=_)x(?=[0-9a-fA-F]{4}))")
_USE_JSON_LINES = Phrase("{cause}. Export to JSON Lines (.jsonl) instead", "{cause}。请改为导出 JSON Lines（.jsonl）")
_CELL_TOO_LONG = Phrase(
    f"a spreadsheet cell holds at most {limits.EXCEL_CELL_CHARACTERS:,} characters",
    f"电子表格的单元格最多容纳 {limits.EXCEL_CELL_CHARACTERS:,} 个字符",
)
_TOO_MANY_ROWS = Phrase("a sheet holds at most {rows:,} rows", "工作表最多容纳 {rows:,} 行")
_UNWRITABLE = Phrase("cannot be written: {cause}", "无法写入：{cause}")
_HOLDS_LABELS = Phrase(
    "{path} holds labels that this would overwrite. Name another file, or delete it.",
    "{path} 中有人工标注，写入会覆盖它们。请换一个文件名，或先删除该文件。",
)
_IS_A_BASELINE = Phrase(
    "{path} is a baseline, which this would overwrite. Name another file.",
    "{path} 是基线文件，写入会覆盖它。请换一个文件名。",
)

_DOCUMENT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")
_MOST_METADATA_COLUMNS = 100
_PLAIN_NAME = re.compile(r"(?!feedback|execution|__|assertions$|instruction$|vars$)\w+(?: \w+)*", re.IGNORECASE)
_USUAL_NAMES = ColumnNames()


def is_a_baseline(file: Path) -> bool:
    with file.open("rb") as opened:
        return file.suffix.lower() == ".json" and f'"{FORMAT}"'.encode() in opened.read(200)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that replaces the file if the block succeeds.

    Failures become `DatasetError`. It refuses to overwrite labels or a baseline.
    """
    target = Path(os.path.realpath(expanded(path)))
    try:
        # A folder rather than a temporary file, so that the draft gets ordinary permissions.
        with TemporaryDirectory(prefix=".chidu-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            if target.is_file():
                if target.suffix.lower() in _SHEETS and (held := labels_in(target)) and not held <= labels_in(draft):
                    raise DatasetError(_HOLDS_LABELS.fill(path=os.fspath(path)))
                if is_a_baseline(target) and not is_a_baseline(draft):
                    raise DatasetError(_IS_A_BASELINE.fill(path=os.fspath(path)))
                shutil.copymode(target, draft)
            draft.replace(target)
    except BadInputError as error:
        raise DatasetError(error.at(os.fspath(path)).phrase) from None
    except OSError as error:
        raise DatasetError(BadInputError(_UNWRITABLE.fill(cause=os_cause(error)), os.fspath(path)).phrase) from error


FORMAT: Final = "chidu-run"


def write_table(
    path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[Cell]], *, wrap: bool = False
) -> None:
    """Write all of the table or nothing. No cell becomes a formula, and none is cut short.

    `wrap` lays a workbook out for reading long cells.
    """
    suffix = Path(path).suffix.lower()
    with replacing(path) as draft:
        if suffix not in TABLE_SUFFIXES:
            raise BadInputError(
                Phrase(
                    f"a table is written as one of {', '.join(TABLE_SUFFIXES)}",
                    f"表格只能写成这些格式之一：{', '.join(TABLE_SUFFIXES)}",
                )
            )
        limits.check(len(header), limits.COLUMNS, limits.OF_COLUMNS)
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
                    _USE_JSON_LINES.fill(cause=_CELL_TOO_LONG), within(row_place(number), column_place(column))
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
                    raise BadInputError(_USE_JSON_LINES.fill(cause=_TOO_MANY_ROWS.fill(rows=limits.EXCEL_ROWS)))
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
        raise BadInputError(_UNWRITABLE.fill(cause=error)) from error


def _runs(cell: str, row: int) -> list[str]:
    if re.search(_CONTROL, cell):  # In runs, XlsxWriter escapes these twice.
        cause = Phrase(f"a workbook cannot hold {excerpt(cell)} exactly", f"工作簿无法原样保存 {excerpt(cell)}")
        raise BadInputError(_USE_JSON_LINES.fill(cause=cause), row_place(row + 1))
    return _RUN_BREAK.split(cell)


def write_cases(case_set: CaseSet, path: str | os.PathLike[str]) -> None:
    """Write all of the cases or nothing, in the format that the extension names."""
    has_references = any(case.references for case in case_set.cases)
    answer_name = "answer" if has_references or case_set.answers_may_be_references else APP_ANSWER
    if case_set.answers_may_be_references and any(opened(it.answer) != it.answer for it in case_set.cases):
        answer_name = "output"  # Under `answer`, texts that spell lists would be read back as references.

    says_which = any(case.reference_match == "all" for case in case_set.cases)

    def records() -> Iterator[dict[str, Any]]:
        for case in case_set.cases:
            record = case_record(case, answer_name)
            if says_which:  # Then no default for reading the file can turn the other rows.
                record["reference_match"] = case.reference_match
            if case_set.answers_may_be_references:
                record.setdefault(answer_name, None)
            yield record

    suffix = Path(path).suffix.lower()
    if suffix in TABLE_SUFFIXES:
        table = _ExportTable(records(), answer_name)
        write_table(path, table.header, map(table.row, records()))
        return
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        if suffix not in _DOCUMENT_SUFFIXES:
            known = ", ".join(TABLE_SUFFIXES + _DOCUMENT_SUFFIXES)
            raise BadInputError(Phrase(f"cases are written as one of {known}", f"用例只能写成这些格式之一：{known}"))
        _write_document(file, suffix, records())


def _write_document(file: TextIO, suffix: str, records: Iterable[dict[str, Any]]) -> None:
    if suffix in (".yaml", ".yml"):
        from chidu.datasets.yaml_files import dump_yaml

        file.writelines(dump_yaml([record]) for record in records)
    elif suffix == ".json":
        file.write("[")
        file.writelines(f"{',' if index else ''}\n  {_json(record)}" for index, record in enumerate(records))
        file.write("\n]\n")
    else:
        file.writelines(f"{_json(record)}\n" for record in records)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


class _ExportTable:
    """The columns that a set of records needs, and each record's cells."""

    def __init__(self, records: Iterable[dict[str, Any]], answer_name: str) -> None:
        self._optional = {"answer": answer_name, "contexts": "contexts"}
        self._metadata_columns: dict[str, None] = {}
        used = {"id", "question"}
        unrecorded: set[str] = set()
        for record in map(_with_agent_columns_as_metadata, records):
            for key, value in record.get("metadata", {}).items():
                if len(self._metadata_columns) < _MOST_METADATA_COLUMNS and _suits_a_column(key, value):
                    self._metadata_columns[key] = None
            used.update(self._spread(record))
            unrecorded.update(name for name in self._optional.values() if record.get(name) is None)
        known = [name for field in (*FIELDS, ASSERTIONS) if (name := self._optional.get(field, field)) in used]
        self.header = [*known, *self._metadata_columns, *(["not_recorded"] if unrecorded & used else [])]

    def row(self, record: dict[str, Any]) -> list[str]:
        values = self._spread(record := _with_agent_columns_as_metadata(record))
        values["not_recorded"] = [
            field for field, name in self._optional.items() if name in self.header and record.get(name) is None
        ]
        values.setdefault("answerable", True)
        return [_cell(column, values.get(column)) for column in self.header]

    def _spread(self, record: dict[str, Any]) -> dict[str, Any]:
        """Metadata that is plain text moves to columns of its own."""
        values = dict(record)
        rest: dict[str, Any] = {}
        for key, value in values.pop("metadata", {}).items():
            (values if key in self._metadata_columns and _suits_a_column(key, value) else rest)[key] = value
        return values | ({"metadata": rest} if rest else {})


def _with_agent_columns_as_metadata(record: dict[str, Any]) -> dict[str, Any]:
    """Move the agent fields into the metadata.

    A table then gives those that are plain text a column each, and keeps the rest as JSON.
    """
    if not (agent := {name: record[name] for name in AGENT_FIELDS if name in record}):
        return record
    return {name: it for name, it in record.items() if name not in agent} | {
        "metadata": record.get("metadata", {}) | agent
    }


def _suits_a_column(key: str, value: object) -> bool:
    is_taken = _USUAL_NAMES.field_of(key) or agent_field_named(key) == "tool_calls"  # There, a blank means no calls.
    return isinstance(value, str) and bool(value and _PLAIN_NAME.fullmatch(key)) and not is_taken


def _cell(column: str, value: Any) -> str:
    """Format a value as a cell.

    A list is written plainly where that reads back as the same list, and as JSON otherwise.
    """
    if value is None or value == []:
        return ""
    if isinstance(value, str):
        return value
    with suppress(BadInputError):
        if column in ("tags", "relevant_ids", "not_recorded") and fields.to_labels(", ".join(value)) == value:
            return ", ".join(value)
        if column == "reference" and isinstance(value[0], str) and list(fields.to_references(value[0])) == value:
            return str(value[0])
    return _json(value)
