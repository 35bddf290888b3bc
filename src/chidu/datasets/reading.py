"""Reading an evaluation set from wherever it is."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from chidu.core.case import Case, CaseSet
from chidu.core.errors import DatasetError
from chidu.core.language import Phrase
from chidu.core.paths import expanded
from chidu.datasets import langsmith, limits
from chidu.datasets.builder import CaseBuilder, NoQuestionError
from chidu.datasets.columns import ColumnNames, Layout, plan_layout
from chidu.datasets.formats import format_of
from chidu.datasets.in_memory import is_frame, memory_rows
from chidu.datasets.numbering import is_only_numbered
from chidu.datasets.problems import BadInputError, Notes, in_both
from chidu.datasets.row_faults import RowFaults
from chidu.datasets.rows import Row, Rows
from chidu.datasets.spool import SpooledCases
from chidu.datasets.values import is_blank

_ROWS_SAMPLED, _COLUMNS_SAMPLED = 50, 200
_ONLY_NUMBERED = Phrase(
    "{count} row(s) with nothing but a number or an id were skipped, starting at {place}.",
    "已跳过 {count} 个只有序号或编号的空行，第一个在{place}。",
)
_NO_QUESTIONS = Phrase("no row has a question", "没有任何一行填写了问题")
_NO_CASES = Phrase("there are no cases in it", "其中没有用例")
_NO_FILE = Phrase("there is no such file", "文件不存在")
_A_FOLDER = Phrase("this is a folder, not a file", "这是文件夹，不是文件")
_EMPTY = Phrase("the file is empty", "文件是空的")
_NO_SHEETS = Phrase("--sheet is for workbooks, and this file has no sheets", "--sheet 只用于工作簿，这个文件没有工作表")


def read_cases(
    source: object,
    *,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    faults: RowFaults | None = None,
) -> CaseSet:
    """Read and validate all of a file, a list of dicts or cases, a dict of columns or a DataFrame.

    `columns` maps a field to the column that holds it. Any bad input raises `DatasetError`, but with `faults`, rows
    that have no question are put there.
    """
    path = os.fsdecode(source) if isinstance(source, str | os.PathLike) else None
    label = path if path is not None else "DataFrame" if is_frame(source) else "data"
    notes = Notes()
    with _explained(label):
        names = ColumnNames(columns)
        rows = memory_rows(source, names, notes) if path is None else _file_rows(path, names, notes, sheet, encoding)
        layout = _survey(rows, names, notes)
        cases = SpooledCases(_cases(_in_use(rows(), names, notes), CaseBuilder(layout, notes, faults), faults))
        if not len(cases):
            raise BadInputError(_NO_QUESTIONS)
    return CaseSet(cases, layout.answers_may_be_references, notes.phrases())


def read_rows(path: str | os.PathLike[str], sheet: str | None, encoding: str | None) -> Iterator[Row]:
    """A file's rows as they stand, for columns that are no part of a case."""
    with _explained(os.fspath(path)):
        yield from _file_rows(os.fspath(path), ColumnNames(), Notes(), sheet, encoding)()


def read_case_rows(path: str | os.PathLike[str], columns: Mapping[str, str] | None, sheet: str | None) -> Iterator[Row]:
    """Only the rows that `read_cases` takes, so that the two count alike."""
    with _explained(os.fspath(path)):
        names, notes = ColumnNames(columns), Notes()
        yield from _in_use(_file_rows(os.fspath(path), names, notes, sheet, None)(), names, notes)


class ColumnReading(NamedTuple):
    name: str
    field: str | None
    examples: list[str]


def read_columns(
    path: Path, columns: Mapping[str, str], sheet: str | None, encoding: str | None
) -> list[ColumnReading]:
    """How each column is taken. Where the file has no clear reading, as far as their names tell."""
    examples: dict[str, list[str]] = {}
    with _explained(str(path)):
        names = ColumnNames(columns)
        rows = _file_rows(str(path), names, Notes(), sheet, encoding)
        for _, values in itertools.islice(rows(), _ROWS_SAMPLED):
            for column, value in (langsmith.unnest(values) or values).items():
                examples.setdefault(column, []).extend([] if is_blank(value) else [f"{value!s:.200}"])
        try:
            field_of = _survey(rows, names, Notes()).fields.get
        except BadInputError:
            field_of = names.field_of  # type: ignore[assignment]
        return [ColumnReading(name, field_of(name), its[:2]) for name, its in list(examples.items())[:_COLUMNS_SAMPLED]]


@contextlib.contextmanager
def _explained(label: str) -> Iterator[None]:
    try:
        yield
    except BadInputError as error:
        raise DatasetError(error.at(label).phrase) from None
    except OSError as error:
        raise DatasetError(str(BadInputError(f"cannot be read: {error.strerror or error}", label))) from error


def _file_rows(name: str, names: ColumnNames, notes: Notes, sheet: str | None, encoding: str | None) -> Rows:
    path = expanded(name)
    if not path.is_file():
        raise BadInputError(_A_FOLDER if path.is_dir() else _NO_FILE)
    kind = format_of(path)
    size = path.stat().st_size
    if size == 0:
        raise BadInputError(_EMPTY)
    limits.check(size, limits.DOCUMENT_BYTES if kind in ("workbook", "yaml") else limits.FILE_BYTES, "bytes in a file")
    # Each format's library is imported only when it is needed.
    if kind == "workbook":
        from chidu.datasets.workbook import workbook_rows

        return workbook_rows(path, sheet, names, notes)
    if sheet is not None:
        raise BadInputError(_NO_SHEETS)

    from chidu.datasets.decoding import TextFile

    file = TextFile(path, encoding, notes)
    if kind == "yaml":
        from chidu.datasets.yaml_files import yaml_rows

        return yaml_rows(file, names, notes)

    from chidu.datasets.delimited import delimited_rows
    from chidu.datasets.json_files import json_rows

    return (json_rows if kind == "json" else delimited_rows)(file, names, notes)


def _survey(rows: Rows, names: ColumnNames, notes: Notes) -> Layout:
    """What a column means can depend on another that only a later row has."""
    shapes: dict[tuple[str, ...], None] = {}
    columns: set[str] = set()
    nested = False
    for count, (place, values) in enumerate(rows(), 1):
        try:
            limits.check(count, limits.ROWS, "rows")
            flat = langsmith.unnest(values)
            nested = nested or flat is not None
            if (shape := tuple(flat or values)) not in shapes:
                shapes[shape] = None
                columns.update(shape)
                limits.check(len(columns), limits.COLUMNS, "columns")
        except BadInputError as error:
            raise error.at(place) from None
    if not shapes:
        raise BadInputError(_NO_CASES)
    return plan_layout(shapes, names, notes, nested=nested)


def _in_use(rows: Iterable[Row], names: ColumnNames, notes: Notes) -> Iterator[Row]:
    skipped, first = 0, ""
    for row in rows:
        if is_only_numbered(row.values, names):
            skipped, first = skipped + 1, first or row.place
        else:
            yield row
    if skipped:
        notes.add(_ONLY_NUMBERED, count=skipped, place=in_both(first))


def _cases(rows: Iterable[Row], builder: CaseBuilder, faults: RowFaults | None) -> Iterator[Case]:
    for place, values in rows:
        try:
            yield builder.build(langsmith.unnest(values) or values)
        except BadInputError as error:
            if not (faults and isinstance(error, NoQuestionError)):
                raise error.at(place) from None
            faults.without_question.append((place, error.rest))
    builder.finish()
