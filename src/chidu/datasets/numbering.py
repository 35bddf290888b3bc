"""A sheet's running numbers, such as its 序号 column. They find a row, but are no id: inserting one shifts the rest."""

import re
from collections.abc import Mapping

from chidu.core.case import ID_LENGTH, Case
from chidu.datasets.aliases import fold
from chidu.datasets.columns import ColumnNames
from chidu.datasets.values import is_blank

_NAMES = "# no no. nr nr. num number s/n serial serial_no seq index idx row 序号 序 题号 行号 序號 題號 行號"
_FOLDED_NAMES = frozenset(map(fold, _NAMES.split()))
_DIGEST = re.compile(rf"[0-9a-f]{{{ID_LENGTH}}}(?:~\d+)?")
_NUMBER = re.compile(r"[\w.-]{0,11}\d")


def running_number(case: Case) -> tuple[str, str] | None:
    """The column's heading and the row's number, unless the sheet gave the case an id to go by."""
    for column, value in case.metadata.items() if _DIGEST.fullmatch(case.id) else ():
        if _is_numbering(column) and _NUMBER.fullmatch(str(value)):
            return column, str(value)
    return None


def case_name(case: Case) -> str:
    """As the sheet's author knows it, such as 序号 12."""
    return " ".join(running_number(case) or [case.id])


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
