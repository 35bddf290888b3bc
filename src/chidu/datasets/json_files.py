"""Read JSON and JSON Lines, and find the rows in any JSON-like document."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from chidu.datasets import limits
from chidu.datasets.columns import ColumnNames
from chidu.datasets.decoding import TextFile
from chidu.datasets.errors import (
    BadInputError,
    Location,
    Notes,
    excerpt,
    item_place,
    json_cause_in_chinese,
    line_place,
    listing,
)
from chidu.datasets.grid import Rows, rows_under_header
from chidu.datasets.nesting import at_path
from chidu.datasets.signs import is_one_row
from chidu.datasets.values import DECODER, GridRow, SourceRow, row_from_object
from chidu.i18n import Phrase

_SPACE = re.compile(r"\s*")
_NOT_JSON = Phrase("not valid JSON: {cause}", "不是有效的 JSON：{cause}")
_OF_JSON_BYTES = Phrase("bytes in a JSON file (JSON Lines may be larger)", "JSON 文件（JSON Lines 可以更大）的字节数")


class ObjectAtLine(dict[str, Any]):
    """An object that knows where in its file it starts."""

    line = 0


def document_rows(document: object, names: ColumnNames, notes: Notes) -> Iterator[SourceRow]:
    """Find the rows in parsed JSON or YAML, which may be a list of objects, a table or a dict of columns."""
    if isinstance(document, Mapping):
        yield from _object_rows(
            row_from_object(Location("top level", "最外层"), document).values, document, names, notes
        )
    elif not isinstance(document, list):
        raise BadInputError(
            Phrase(
                f"expected a list of cases but found {excerpt(document)}", f"应为用例的列表，实际是 {excerpt(document)}"
            )
        )
    elif all(isinstance(item, list | tuple) for item in document):
        grid = (GridRow(item_place(number), cells) for number, cells in enumerate(document, 1))
        yield from rows_under_header(grid, names, notes)
    else:
        only_questions = all(isinstance(item, str) for item in document)
        for number, item in enumerate(document, 1):
            yield row_from_object(place_of(item, item_place(number)), {"question": item} if only_questions else item)


def place_of(item: object, otherwise: str) -> str:
    return line_place(item.line) if isinstance(item, ObjectAtLine) else otherwise


def _object_rows(members: dict[str, Any], original: object, names: ColumnNames, notes: Notes) -> Iterator[SourceRow]:
    def is_case(item: object) -> bool:
        return isinstance(item, Mapping) and names.count_known(item) > 0

    def holds_a_question(item: object) -> bool:
        keys = map(str, item if isinstance(item, Mapping) else ())
        return any(len(key) > 1 and names.field_of(key) == "question" for key in keys)  # A lone q may label a row.

    fields = {key: names.field_of(key) for key in members}
    leading = [members[key] for key, field in fields.items() if field == "question"] or [
        members[key] for key, field in fields.items() if field == "answer"
    ]
    lists_of_objects = [
        key
        for key, value in members.items()
        if fields[key] in (None, "question") and isinstance(value, list) and value and isinstance(value[0], Mapping)
    ]
    lists_of_cases = [key for key in lists_of_objects if any(map(is_case, members[key]))]
    # One LangSmith example, unlike a column from pandas, has names for keys.
    is_example = isinstance(inputs := members.get("inputs"), Mapping) and not all(str(key).isdigit() for key in inputs)
    # Nor has a table of columns a question inside one of its cells, or plain values beside an object.
    is_nested = any(isinstance(it, Mapping) for it in leading) and (
        not all(map(_is_column, members.values())) or any(map(holds_a_question, leading))
    )
    has_a_path = isinstance(at_path(members, names.chosen.get("question", "")), str)
    if is_example or is_nested or has_a_path or is_one_row(members) or not all(map(_is_column, leading)):
        yield SourceRow(place_of(original, item_place(1)), members)
    elif any(not (isinstance(value, list) and any(map(is_case, value))) for value in leading):
        yield from _column_rows(members)
    elif len(lists_of_cases) > 1:
        raise BadInputError(
            Phrase(
                f"there are several lists of cases: {listing(lists_of_cases)}. Keep one to a file",
                f"有多个用例列表：{listing(lists_of_cases)}。每个文件只能有一个",
            )
        )
    elif isinstance(members.get("columns"), list) and isinstance(members.get("data"), list) and not lists_of_cases:
        for number, cells in enumerate(members["data"], 1):  # pandas' orient="split"
            if not isinstance(cells, list) or len(cells) != len(members["columns"]):
                raise BadInputError(
                    Phrase("expected a list with one value for each column", "应为列表，每列对应一个值"),
                    item_place(number),
                )
        yield from document_rows([members["columns"], *members["data"]], names, notes)
    elif lists_of_objects:
        yield from document_rows(members[(lists_of_cases or lists_of_objects)[0]], names, notes)
    elif members and all(map(is_case, members.values())):
        numbered = all(key.isdigit() for key in members)  # Running numbers are no ids.
        for key, item in members.items():
            row = row_from_object(place_of(item, item_place(str(key))), item)
            has_id = any(names.field_of(column) == "id" for column in row.values)
            yield row if numbered or has_id else SourceRow(row.place, {"id": key} | row.values)
    elif members:
        yield SourceRow(place_of(original, item_place(1)), members)


def _is_column(value: object) -> bool:
    return isinstance(value, Mapping | list | tuple) or getattr(value, "ndim", 0) > 0


def _column_rows(members: dict[str, Any]) -> Iterator[SourceRow]:
    """Turn a dict of columns into rows.

    Columns are lists, or, as pandas writes them, objects from a row's label to its value.
    """
    for name, column in members.items():
        if not _is_column(column):
            raise BadInputError(
                Phrase(
                    f"the other keys hold columns, so {excerpt(name)} must be a list with one value a row",
                    f"其他键的值都是整列数据，因此 {excerpt(name)} 也必须是列表，每行对应一个值",
                )
            )
    if all(isinstance(column, Mapping) for column in members.values()):
        for label in dict.fromkeys(label for column in members.values() for label in column):
            yield SourceRow(
                item_place(str(label)), {name: cells[label] for name, cells in members.items() if label in cells}
            )
        return
    columns: dict[str, Sequence[object]] = {}
    for name, column in members.items():
        if isinstance(column, Mapping):
            raise BadInputError(
                Phrase(
                    f"the other columns are lists, so {excerpt(name)} must be one too",
                    f"其他列都是列表，因此 {excerpt(name)} 也必须是列表",
                )
            )
        columns[name] = list(column)
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{excerpt(name)} has {len(column)}" for name, column in columns.items())
        in_chinese = "，".join(f"{excerpt(name)} 有 {len(column)} 项" for name, column in columns.items())
        raise BadInputError(Phrase(f"the columns differ in length: {lengths}", f"各列的长度不同：{in_chinese}"))
    for number, cells in enumerate(zip(*columns.values(), strict=True), 1):
        yield SourceRow(item_place(number), dict(zip(columns, cells, strict=True)))


def json_rows(file: TextFile, names: ColumnNames, notes: Notes) -> Rows:
    if _has_an_object_a_line(file):
        return lambda: _line_rows(file)
    limits.check(file.path.stat().st_size, limits.DOCUMENT_BYTES, _OF_JSON_BYTES)
    values = list(json_values("".join(file.lines(limits.DOCUMENT_BYTES))))
    return lambda: document_rows(values[0] if len(values) == 1 else values, names, notes)


def _has_an_object_a_line(file: TextFile) -> bool:
    head = list(islice(filter(None, map(str.strip, file.lines(limits.DOCUMENT_BYTES))), 2))
    return len(head) == 2 and head[0].startswith("{") and head[0].endswith("}") and head[1].startswith("{")


def _line_rows(file: TextFile) -> Iterator[SourceRow]:
    for number, line in enumerate(file.lines(), 1):
        for value in json_values(line.rstrip(), number):
            yield row_from_object(line_place(number), value)


def json_values(text: str, line: int | None = None) -> Iterator[object]:
    """Parse every JSON value in the text, since `jq` writes one after another."""
    position = 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            value, position = DECODER.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            number = line or error.lineno
            place = Location(f"line {number}, character {error.colno}", f"第 {number} 行第 {error.colno} 个字符")
            raise BadInputError(_NOT_JSON.fill(cause=_cause(error)), place) from None
        except (RecursionError, BadInputError) as error:
            problem = error if isinstance(error, BadInputError) else limits.too_deep()
            raise (problem.at(line_place(line)) if line else problem) from None
        yield value


def _cause(error: json.JSONDecodeError) -> Phrase:
    rest = error.doc[error.pos : error.pos + 20]
    if rest.startswith(("//", "/*", "#")):
        return Phrase("comments are not allowed", "不能有注释")
    if rest.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(","):
        return Phrase("remove the comma before the closing bracket", "请删除右括号前的逗号")
    return Phrase(
        f"{error.msg.removesuffix(' at')}, at {repr(rest) if rest else 'the end'}",
        f"{json_cause_in_chinese(error)}，位于{f' {rest!r} 处' if rest else '末尾'}",
    )
