"""Read human labels from a sheet or any other file that cases come in."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from chidu.datasets.aliases import field_named, fold
from chidu.datasets.errors import BadInputError, excerpt, listing, within
from chidu.datasets.reading import Sheets, read_case_rows
from chidu.datasets.values import to_text
from chidu.errors import DatasetError
from chidu.i18n import Phrase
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
    """One human label, as read from a file."""

    place: str
    row: int
    """Counts cases from 0, labelled or not."""
    id: str
    item: str
    passed: bool
    note: str
    answer: str
    """The answer that the row shows, if it shows one."""


def read_labels(
    path: str | os.PathLike[str], column: str | None, sheet: Sheets, columns: Mapping[str, str] | None = None
) -> list[GivenLabel]:
    """Read a file's labels, skipping blank ones. `column` names the label's column, if it has no usual name."""
    given, seen = [], dict[str, None]()
    for number, (place, values) in enumerate(read_case_rows(path, columns, sheet)):
        seen |= dict.fromkeys(values)
        try:
            cells = _cells(values, column)
            if written := cells.get("label"):
                if (passed := _VERDICTS.get(words.fold(written).rstrip("。.\ufe0f"))) is None:
                    raise BadInputError(
                        Phrase(
                            f"the label {excerpt(written)} is neither yes nor no (是 or 否, 1 or 0)",
                            f"标注应填 是/否（或 yes/no、1/0），实际是 {excerpt(written)}",
                        )
                    )
                where = within(os.fspath(path), place)
                given.append(
                    GivenLabel(
                        where,
                        number,
                        cells.get("id", ""),
                        cells.get("item", ""),
                        passed,
                        cells.get("note", ""),
                        cells.get("answer", ""),
                    )
                )
        except BadInputError as error:
            raise DatasetError(error.at(place).at(os.fspath(path)).phrase) from None
    if not any(_role(name, column) == "label" for name in seen):
        raise DatasetError(
            Phrase(
                f"{os.fspath(path)} has no label column among {listing(seen)}. Name it with --label-column.",
                f"{os.fspath(path)} 的 {listing(seen)} 中没有标注列。请用 --label-column 指定。",
            )
        )
    if not given:
        raise DatasetError(
            Phrase(
                f"{os.fspath(path)} has no labels yet. Fill in its label column with yes or no.",
                f"{os.fspath(path)} 还没有人工标注。请在标注列中填写“是”或“否”。",
            )
        )
    return given


def labels_in(path: str | os.PathLike[str]) -> set[tuple[str, ...]]:
    """Return the item, label and note of each labelled row, valid or not.

    A file that is not a readable label sheet has none.
    """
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
                raise BadInputError(
                    Phrase(
                        "two columns look like the label. Name one with --label-column",
                        "有两列都像是标注列。请用 --label-column 指定一列",
                    )
                )
            cells[role] = str(value) if role == "answer" else to_text(value)
    return cells


def _role(name: str, label_column: str | None) -> str | None:
    if label_column and fold(name) == fold(label_column):
        return "label"
    bare = _HINT.sub("", fold(name))
    roles: Iterable[str] = (role for role, names in _COLUMNS.items() if bare in names.split())
    usual = next((role for role in roles if not (label_column and role == "label")), None)
    return usual or {"id": "id", "answer": "answer"}.get(field_named(name) or "")
