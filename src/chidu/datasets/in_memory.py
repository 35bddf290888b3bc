"""Cases that are Python objects already: dicts, `Case`s and DataFrames."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from chidu.core.case import Case
from chidu.datasets import limits
from chidu.datasets.columns import ColumnNames
from chidu.datasets.documents import document_rows
from chidu.datasets.grid import GridRow, column_names, named_cells
from chidu.datasets.problems import BadInputError, Notes
from chidu.datasets.records import APP_ANSWER, case_record
from chidu.datasets.rows import Row, Rows
from chidu.datasets.values import Unreadable, is_blank

_LARGEST_EXACT_FLOAT = 2**53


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


def _frame_rows(frame: Any, names: ColumnNames, notes: Notes) -> Iterator[Row]:
    labels = frame.index
    if any(name is not None and name not in frame.columns for name in labels.names):  # As after set_index("id")
        frame = frame.reset_index(allow_duplicates=True)
    columns = column_names(GridRow("columns", list(frame.columns)), names)
    blanks = frame.isna().itertuples(index=False, name=None)
    for label, values, blank in zip(labels, frame.itertuples(index=False, name=None), blanks, strict=True):
        cells = [_frame_cell(value, missing) for value, missing in zip(values, blank, strict=True)]
        if not all(map(is_blank, cells)):
            yield Row(f"index {label}", named_cells(columns, cells, notes))


def _frame_cell(value: object, missing: bool) -> object:
    if missing:
        return None if value is None else ""
    # One gap in a column of whole numbers makes pandas turn them all into floats.
    if not isinstance(value, float) or not value.is_integer():
        return value
    if abs(value) >= _LARGEST_EXACT_FLOAT:
        return Unreadable(f"{value} is a float, which has lost its last digits. Load the column with dtype=str")
    return int(value)
