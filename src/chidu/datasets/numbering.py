"""A sheet's running numbers, such as its 序号 column. They find a row, but are no id: inserting one shifts the rest."""

from collections.abc import Mapping

from chidu.datasets.aliases import fold
from chidu.datasets.columns import ColumnNames
from chidu.datasets.values import is_blank

_NAMES = "# no no. nr nr. num number s/n serial serial_no seq index idx row 序号 序 题号 行号 序號 題號 行號"
_FOLDED_NAMES = frozenset(map(fold, _NAMES.split()))
_LONGEST_NUMBER = 12


def running_number(metadata: Mapping[str, object]) -> str | None:
    numbers = (str(it) for name, it in metadata.items() if _is_numbering(name) and isinstance(it, str | int))
    return next((number for number in numbers if len(number) <= _LONGEST_NUMBER and number[-1:].isdigit()), None)


def is_only_numbered(values: Mapping[str, object], names: ColumnNames) -> bool:
    """Whether a row was numbered ahead of use, and has nothing in it but that or an id."""
    numbered = False
    for column, value in values.items():
        if not is_blank(value):
            field = names.field_of(column)
            if not (numbered := field == "id" or (field is None and _is_numbering(column))):
                break
    return numbered


def _is_numbering(column: str) -> bool:
    return len(column) < 200 and fold(column) in _FOLDED_NAMES
