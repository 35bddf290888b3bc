"""Reading people's labels from a sheet or any other file that cases come in."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from chidu.datasets.aliases import field_named, fold
from chidu.datasets.errors import BadInputError, excerpt, listing
from chidu.datasets.reading import read_case_rows
from chidu.datasets.values import to_text
from chidu.errors import DatasetError
from chidu.text import words

_COLUMNS = {
    "label": "label humanlabel human iscorrect 标注 人工标注 人工判定 人工评判 是否正确 標註 人工標註",
    "item": "item 条目",
    "note": "note notes comment 备注 備註",
}
_YES = "1 1.0 yes y true t pass passed ok correct right faithful 是 对 對 正确 正確 通过 通過 合格 ✓ ✔ √"
_NO = "0 0.0 no n false f fail failed incorrect wrong unfaithful 否 不 错 錯 错误 錯誤 不对 不正确 不通过 不合格 ✗ ✘ ×"
_VERDICTS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_HINT = re.compile(r"\(.*")


@dataclass(frozen=True)
class GivenLabel:
    place: str
    row: int
    """Counts cases from 0, labelled or not."""
    id: str
    item: str
    passed: bool
    note: str


def read_labels(
    path: str | os.PathLike[str], column: str | None, sheet: str | None, columns: Mapping[str, str] | None = None
) -> list[GivenLabel]:
    """Rows whose label is blank are left out. `column` names the label's column, if it has no usual name."""
    given, seen = [], dict[str, None]()
    for number, (place, values) in enumerate(read_case_rows(path, columns, sheet)):
        seen |= dict.fromkeys(values)
        try:
            cells = _cells(values, column)
            if written := cells.get("label"):
                if (passed := _VERDICTS.get(words.fold(written).rstrip("。.\ufe0f"))) is None:
                    raise BadInputError(f"the label {excerpt(written)} is neither yes nor no (是 or 否, 1 or 0)")
                where = f"{os.fspath(path)}, {place}"
                given.append(
                    GivenLabel(where, number, cells.get("id", ""), cells.get("item", ""), passed, cells.get("note", ""))
                )
        except BadInputError as error:
            raise DatasetError(str(error.at(place).at(os.fspath(path)))) from None
    if not any(_role(name, column) == "label" for name in seen):
        raise DatasetError(f"{os.fspath(path)} has no label column among {listing(seen)}. Name it with --label-column.")
    if not given:
        raise DatasetError(f"{os.fspath(path)} has no labels yet. Fill in its label column with yes or no.")
    return given


def labels_in(path: str | os.PathLike[str]) -> set[tuple[str, ...]]:
    """Each filled label cell with what it is about, whatever it says. Empty for a file that is no such sheet."""
    try:
        rows = [_cells(values, None) for _, values in read_case_rows(path, None, None)]
    except (DatasetError, BadInputError):
        return set()
    return {(it.get("item", ""), it["label"], it.get("note", "")) for it in rows if it.get("label")}


def _cells(values: dict[str, object], column: str | None) -> dict[str, str]:
    cells: dict[str, str] = {}
    for name, value in values.items():
        if (role := _role(name, column)) and value is not None:
            if role == "label" and role in cells:
                raise BadInputError("two columns look like the label. Name one with --label-column")
            cells[role] = to_text(value)
    return cells


def _role(name: str, label_column: str | None) -> str | None:
    if label_column and fold(name) == fold(label_column):
        return "label"
    bare = _HINT.sub("", fold(name))
    roles: Iterable[str] = (role for role, names in _COLUMNS.items() if bare in names.split())
    usual = next((role for role in roles if not (label_column and role == "label")), None)
    return usual or ("id" if field_named(name) == "id" else None)
