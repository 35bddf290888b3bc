"""Read an evaluation set from a file or from Python objects."""

import contextlib
import itertools
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, Literal, NamedTuple

from chidu.datasets import limits
from chidu.datasets.builder import APP_ANSWER, CaseBuilder, NoQuestionError, case_record
from chidu.datasets.columns import ColumnNames, is_only_numbered
from chidu.datasets.dotted import unnest
from chidu.datasets.errors import BadInputError, LeftOut, Notes, RowFaults, unreadable
from chidu.datasets.exports import translated
from chidu.datasets.exports.beir import Beir
from chidu.datasets.exports.links import Links
from chidu.datasets.fields import to_match
from chidu.datasets.grid import Rows, column_names, named_cells
from chidu.datasets.json_files import document_rows
from chidu.datasets.layouts import detect_layouts
from chidu.datasets.limits import MIB
from chidu.datasets.turn_rows import gathered
from chidu.datasets.values import GridRow, SourceRow, Unreadable, is_blank
from chidu.errors import DatasetError
from chidu.i18n import Phrase
from chidu.models.case import Case, CaseSet
from chidu.utils.system import expanded

Format = Literal["delimited", "workbook", "json", "yaml"]
Sheets = str | Sequence[str] | None
"""The sheets to read, by name. Without any, every sheet that holds cases is read."""

_FORMATS: dict[str, Format] = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".txt": "delimited",
    ".xlsx": "workbook",
    ".xlsm": "workbook",
    ".xls": "workbook",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".yaml": "yaml",
    ".yml": "yaml",
}
_OTHER_SPREADSHEETS = (".xlsb", ".ods", ".et", ".numbers")
_OTHER_SPREADSHEET = Phrase(
    "{suffix} workbooks are not supported. Save it as .xlsx or .csv", "不支持 {suffix} 工作簿，请另存为 .xlsx 或 .csv"
)
_UNKNOWN_FORMAT = Phrase(
    "the extension does not name a known format. Use one of {known}", "无法从扩展名识别格式，请使用 {known} 之一"
)

SUFFIXES = frozenset(_FORMATS)

_PlacedValues = tuple[str, dict[str, object]]

_LARGEST_EXACT_FLOAT = 2**53

_ROWS_SAMPLED, _COLUMNS_SAMPLED = 50, 200
_ONLY_NUMBERED = Phrase("a row with nothing but a number or an id", "只有序号或编号的空行")
_NO_QUESTIONS = Phrase("no row has a question", "没有任何一行填写了问题")
_NO_FILE = Phrase("there is no such file", "文件不存在")
_A_FOLDER = Phrase("this is a folder, not a file", "这是文件夹，不是文件")
_EMPTY = Phrase("the file is empty", "文件是空的")
_NO_SHEETS = Phrase(
    "--sheet is for workbooks, and this file has no sheets. Leave it out",
    "--sheet 只用于工作簿，这个文件没有工作表，请去掉该选项",
)


def format_of(path: Path) -> Format:
    suffix = path.suffix.lower()
    if suffix in _OTHER_SPREADSHEETS:
        raise BadInputError(_OTHER_SPREADSHEET.fill(suffix=suffix))
    if suffix not in _FORMATS:
        raise BadInputError(_UNKNOWN_FORMAT.fill(known=", ".join(_FORMATS)))
    return _FORMATS[suffix]


class SpooledCases:
    """Holds cases as JSON lines, in a temporary file once there are many.

    Iterations are independent, and may overlap.
    """

    def __init__(self, cases: Iterable[Case]) -> None:
        self._file = SpooledTemporaryFile(max_size=4 * MIB)  # noqa: SIM115 - lives as long as this object
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._count = 0
        for case in cases:
            self._file.write(case.canonical_json().encode() + b"\n")
            self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Case]:
        position = 0
        while True:
            with self._lock:
                self._file.seek(position)
                lines = self._file.readlines(MIB // 16)
                position = self._file.tell()
            if not lines:
                return
            yield from map(Case.model_validate_json, lines)


def is_frame(source: object) -> bool:
    return hasattr(source, "itertuples") and hasattr(source, "columns")


def memory_rows(source: object, names: ColumnNames, notes: Notes) -> Rows:
    if is_frame(source):
        return lambda: _frame_rows(source, names, notes)
    if isinstance(source, Mapping):
        return lambda: document_rows(source, names, notes)
    if not isinstance(source, Iterable) or isinstance(source, bytes | bytearray) or hasattr(source, "read"):
        raise BadInputError(f"expected a path, a list of dicts or a DataFrame, not {type(source).__name__}")
    items = [case_record(i, APP_ANSWER) if isinstance(i, Case) else i for i in islice(source, limits.ROWS + 1)]
    return lambda: document_rows(items, names, notes)


def _frame_rows(frame: Any, names: ColumnNames, notes: Notes) -> Iterator[SourceRow]:
    labels = frame.index
    if any(name is not None and name not in frame.columns for name in labels.names):  # As after set_index("id")
        frame = frame.reset_index(allow_duplicates=True)
    columns = column_names(GridRow("columns", list(frame.columns)), names)
    blanks = frame.isna().itertuples(index=False, name=None)
    for label, values, blank in zip(labels, frame.itertuples(index=False, name=None), blanks, strict=True):
        cells = [_frame_cell(value, missing) for value, missing in zip(values, blank, strict=True)]
        if not all(map(is_blank, cells)):
            yield SourceRow(f"index {label}", named_cells(columns, cells, notes))


def _frame_cell(value: object, missing: bool) -> object:
    if missing:
        return None if value is None else ""
    # One gap in a column of whole numbers makes pandas turn them all into floats.
    if not isinstance(value, float) or not value.is_integer():
        return value
    if abs(value) >= _LARGEST_EXACT_FLOAT:
        return Unreadable(f"{value} is a float, which has lost its last digits. Load the column with dtype=str")
    return int(value)


def read_cases(
    source: object,
    *,
    columns: Mapping[str, str] | None = None,
    sheet: Sheets = None,
    encoding: str | None = None,
    reference_match: str | None = None,
    skip_assertions: str | Sequence[str] | None = None,
    faults: RowFaults | None = None,
    left_out: LeftOut | None = None,
) -> CaseSet:
    """Read and validate all of a file, a list of dicts or cases, a dict of columns or a DataFrame.

    `columns` maps a field to the column that holds it. Any bad input raises `DatasetError`, but with `faults`, rows
    that have no question are put there. `left_out` collects the rows and sheets that are no cases, such as headings.
    """
    path = os.fsdecode(source) if isinstance(source, str | os.PathLike) else None
    label = path if path is not None else "DataFrame" if is_frame(source) else "data"
    notes = Notes(left_out)
    with _as_dataset_errors(label):
        names = ColumnNames(columns)
        try:
            match = to_match(reference_match) or "any"
        except BadInputError as error:
            raise error.at("--reference-match") from None
        skipped = [skip_assertions] if isinstance(skip_assertions, str) else skip_assertions or ()
        rows = _case_rows(source if path is None else path, names, notes, sheet, encoding)
        layouts = detect_layouts(rows, names, notes)
        notes.left_out.clear()  # The second pass meets them all again.
        builder = CaseBuilder(layouts, notes, faults, match, skipped)
        cases = SpooledCases(_cases(_in_use(rows(), names, notes), builder, faults))
        if not len(cases):
            raise BadInputError(_NO_QUESTIONS)
    answer_column = next(filter(None, (it.answer_column for it in layouts.values())), None)
    return CaseSet(cases, any(it.answers_may_be_references for it in layouts.values()), notes.phrases(), answer_column)


def read_rows(path: str | os.PathLike[str], sheet: Sheets, encoding: str | None) -> Iterator[_PlacedValues]:
    """Read a file's rows without making cases of them, for columns that are no part of a case."""
    with _as_dataset_errors(os.fspath(path)):
        for row in _file_rows(os.fspath(path), ColumnNames(), Notes(), sheet, encoding)():
            yield row.place, row.values


def read_case_rows(
    path: str | os.PathLike[str], columns: Mapping[str, str] | None, sheet: Sheets
) -> Iterator[_PlacedValues]:
    """Read only the rows that `read_cases` takes, so that the two count alike."""
    with _as_dataset_errors(os.fspath(path)):
        names, notes = ColumnNames(columns), Notes()
        for row in _in_use(_case_rows(os.fspath(path), names, notes, sheet, None)(), names, notes):
            yield row.place, row.values


class ColumnReading(NamedTuple):
    name: str
    field: str | None
    examples: list[str]


def read_columns(path: Path, columns: Mapping[str, str], sheet: Sheets, encoding: str | None) -> list[ColumnReading]:
    """List each column with its field and sample values.

    If the file's layout is ambiguous, the fields are guessed from the names alone.
    """
    examples: dict[str, list[str]] = {}
    with _as_dataset_errors(str(path)):
        names = ColumnNames(columns)
        rows = _case_rows(str(path), names, Notes(), sheet, encoding)
        for sheet_name, its_rows in itertools.groupby(rows(), lambda row: row.sheet):
            for row in islice(its_rows, _ROWS_SAMPLED):
                for column, value in (unnest(row.values) or row.values).items():
                    examples.setdefault(column, []).extend([] if is_blank(value) else [f"{value!s:.200}"])
            if not sheet_name:
                break
        try:
            layouts = detect_layouts(rows, names, Notes()).values()
            field_of = {column: field for layout in layouts for column, field in layout.fields.items()}.get
        except BadInputError:
            field_of = names.field_of  # type: ignore[assignment]
        return [ColumnReading(name, field_of(name), its[:2]) for name, its in list(examples.items())[:_COLUMNS_SAMPLED]]


@contextlib.contextmanager
def _as_dataset_errors(label: str) -> Iterator[None]:
    try:
        yield
    except BadInputError as error:
        raise DatasetError(error.at(label).phrase) from None
    except OSError as error:
        raise DatasetError(unreadable(error).at(label).phrase) from error


def _case_rows(source: object, names: ColumnNames, notes: Notes, sheet: Sheets, encoding: str | None) -> Rows:
    """The rows of a path or of Python objects, with other tools' shapes rewritten as chidu's."""
    path = expanded(source) if isinstance(source, str) else None
    if path is None:
        rows = memory_rows(source, names, notes)
    elif not sheet and (beir := Beir.at(path)):
        rows = beir.rows(names, notes, encoding)
    else:
        rows = _file_rows(str(source), names, notes, sheet, encoding)
    links = Links(path and path.parent, lambda it: _file_rows(str(it), names, notes, None, encoding), notes)
    return lambda: gathered(translated(rows(), names, notes, links), names, notes)


def _file_rows(name: str, names: ColumnNames, notes: Notes, sheet: Sheets, encoding: str | None) -> Rows:
    path = expanded(name)
    if not path.is_file():
        raise BadInputError(_A_FOLDER if path.is_dir() else _NO_FILE)
    kind = format_of(path)
    size = path.stat().st_size
    if size == 0:
        raise BadInputError(_EMPTY)
    most_bytes = limits.DOCUMENT_BYTES if kind in ("workbook", "yaml") else limits.FILE_BYTES
    limits.check(size, most_bytes, limits.OF_FILE_BYTES)
    # Each format's library is imported only when it is needed.
    wanted = (
        [] if sheet is None else list(sheet) if isinstance(sheet, Sequence) and not isinstance(sheet, str) else [sheet]
    )
    if kind == "workbook":
        from chidu.datasets.workbook import is_workbook, workbook_rows

        if is_workbook(path):
            return workbook_rows(path, wanted, names, notes)
    if wanted:
        raise BadInputError(_NO_SHEETS)

    from chidu.datasets.decoding import TextFile

    file = TextFile(path, encoding, notes)
    if kind == "yaml":
        from chidu.datasets.yaml_files import yaml_rows

        return yaml_rows(file, names, notes)

    from chidu.datasets.grid import delimited_rows
    from chidu.datasets.json_files import json_rows

    return (json_rows if kind == "json" else delimited_rows)(file, names, notes)


def _in_use(rows: Iterable[SourceRow], names: ColumnNames, notes: Notes) -> Iterator[SourceRow]:
    for row in rows:
        if is_only_numbered(row.values, names):
            notes.left_out.add(row.place, GridRow(row.place, list(row.values.values())).text, _ONLY_NUMBERED)
        else:
            yield row


def _cases(rows: Iterable[SourceRow], builder: CaseBuilder, faults: RowFaults | None) -> Iterator[Case]:
    for row in rows:
        try:
            yield builder.build(row)
        except BadInputError as error:
            if not (faults and isinstance(error, NoQuestionError)):
                raise error.at(row.place) from None
            faults.without_question.append((row.place, error.rest))
    builder.finish()
