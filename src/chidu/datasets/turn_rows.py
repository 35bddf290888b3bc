"""Gather a table with a row for each turn into a row for each conversation."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from chidu.datasets.aliases import field_named, field_of_a_turn
from chidu.datasets.columns import ColumnNames
from chidu.datasets.errors import BadInputError, Notes, column_place, excerpt
from chidu.datasets.fields import simple_value
from chidu.datasets.tool_calls import to_calls
from chidu.datasets.turns import recorded_turn
from chidu.datasets.values import SourceRow, is_blank, to_text
from chidu.i18n import Phrase
from chidu.text.numerals import value_of

_NUMBER = re.compile(r"(?:第|turn|t|#)? ?(\d{1,4}|[一二三四五六七八九十]{1,3})(?:\.0)? ?[轮輪]?", re.IGNORECASE)
_OF_EACH_TURN = ("reference", "expected_tools", "forbidden_tools")
_RECORDED = ("answer", "contexts", "tool_calls")
_OF_THE_LAST_TURN = ("reference_contexts", "relevant_ids", "context_ids", "reference_match")

_USUAL = {"question": "question", "answer": "response"}

_GATHERED = Phrase(
    "Going by column {column}, {rows} rows are read as {count} conversation(s).",
    "已按 {column} 列把 {rows} 行读作 {count} 段对话。",
)
_KEPT_APART = Phrase(
    "Each row is read as a case of its own. If column {column} numbers the turns of conversations, give the rows of "
    "each the same conversation_id.",
    "每一行都按独立的用例读取。如果 {column} 列是对话的轮次，请给同一段对话的各行填上相同的“对话编号”。",
)
_NOT_A_NUMBER = Phrase("{found} is not a turn's number, such as 1", "{found} 不是轮次编号，应写成 1、2 等")
_TWICE = Phrase("the conversation has turn {number} twice", "这段对话有两个第 {number} 轮")
_NO_WORDS = Phrase("the turn does not have what the user says", "这一轮没有填写用户说的话")
_ONLY_THE_LAST = Phrase("this can be given only for a conversation's last turn", "这一项只能填在对话的最后一轮")


def gathered(rows: Iterable[SourceRow], names: ColumnNames, notes: Notes) -> Iterator[SourceRow]:
    """A sheet without a column of turn numbers passes through."""
    for _, sheet in itertools.groupby(rows, lambda row: row.sheet):
        first = next(sheet)
        own = itertools.chain([first], sheet)  # noqa: B031
        fields = set(_columns([first], names))
        if {"turn", "question"} <= fields and not fields & {"history", "messages", "turns"}:
            yield from _conversations(list(own), names, notes)
        else:
            yield from own


def _columns(rows: Sequence[SourceRow], names: ColumnNames) -> dict[str, str]:
    """By field. A column with a usual name outranks one that is named after a speaker."""
    columns = list(dict.fromkeys(column for row in rows for column in row.values))
    found = {field: it for it in reversed(columns) if (field := field_of_a_turn(it))}
    if (column := found.get("messages")) and not any(str(it.values.get(column)).startswith("[") for it in rows):
        found["conversation_id"] = found.pop("messages")  # Named `conversation`, and holding its name.
    return found | {field: it for it in reversed(columns) if (field := names.field_of(it))}


def _conversations(rows: Sequence[SourceRow], names: ColumnNames, notes: Notes) -> Iterator[SourceRow]:
    columns = _columns(rows, names)
    groups = _groups(rows, columns)
    # The column may count rounds of testing, in which a question is asked again or is alone under its id.
    if not any(len({str(row.values.get(columns["question"])) for row in it}) > 1 for it in groups):
        if len({_number(it, columns) for it in rows}) > 1:
            notes.add(_KEPT_APART, column=excerpt(columns["turn"]))
        yield from rows
        return
    notes.add(_GATHERED, column=excerpt(columns["turn"]), rows=len(rows), count=len(groups))
    for group in groups:
        numbered: dict[int, SourceRow] = {}
        for row in group:
            number = _number(row, columns) if len(group) > 1 else 1
            if number is None or number in numbered:
                cause = (
                    _NOT_A_NUMBER.fill(found=excerpt(row.values.get(columns["turn"])))
                    if number is None
                    else _TWICE.fill(number=number)
                )
                raise BadInputError(cause).at(column_place(columns["turn"])).at(row.place)
            numbered[number] = row
        turns = [numbered[it] for it in sorted(numbered)]
        yield turns[0]._replace(values=_conversation(turns, columns, names))


def _number(row: SourceRow, columns: dict[str, str]) -> int | None:
    found = _NUMBER.fullmatch(to_text(str(row.values.get(columns["turn"]))))
    value = value_of(found[1]) if found else None
    return None if value is None else int(value)


def _groups(rows: Sequence[SourceRow], columns: dict[str, str]) -> list[list[SourceRow]]:
    """A row belongs to the conversation that it names. One that names none goes on from the turn above it."""
    numbers = [_number(it, columns) for it in rows]
    key_column = columns.get("conversation_id") or columns.get("id", "")
    keys = [None if is_blank(key := it.values.get(key_column)) else str(key) for it in rows]
    if not any(it is not None for it in numbers) and field_named(columns["question"]):
        return []
    if "conversation_id" not in columns and None not in keys and len(set(keys)) == len(keys):
        keys = [None] * len(rows)  # Each row has an id of its own.
    first = min((it for it in numbers if it is not None), default=1)
    if not any(keys) and any(b not in (None, first, (a or 0) + 1) for a, b in itertools.pairwise([None, *numbers])):
        return []
    groups: dict[object, list[SourceRow]] = {}
    current: object = None
    for at, (row, key, number) in enumerate(zip(rows, keys, numbers, strict=True)):
        starts = number == first or is_blank(row.values.get(columns["turn"])) or current is None
        current = key or (at if starts else current)
        groups.setdefault(current, []).append(row)
    return list(groups.values())


def _conversation(rows: Sequence[SourceRow], columns: dict[str, str], names: ColumnNames) -> dict[str, object]:
    """The last turn's cells stay in their columns, and so does any other cell that the rows agree on."""
    # A cell that is merged down the whole conversation is the case's own.
    shared = {it for it in _OF_EACH_TURN if rows[1:] and all(columns.get(it) in row.from_above for row in rows[1:])}
    own = {field: column for field, column in columns.items() if field not in shared}
    turns = [_turn(row, own, row is rows[-1]) for row in rows]
    taken = {own.get(it) for it in ("turn", *_OF_EACH_TURN, *_RECORDED, "question")}
    values: dict[str, object] = {}
    for number, row in enumerate(rows, 1):
        for column, value in row.values.items():
            if column in taken or is_blank(value):
                continue
            if values.setdefault(column, value) != value and column != columns.get("id"):
                is_tags = column == columns.get("tags") and isinstance(value, str)
                values |= {column: f"{values[column]};{value}"} if is_tags else {f"{column} ({number})": value}
    if (key := columns.get("conversation_id")) in values and not names.is_chosen(columns.get("id", "")):
        values[columns.get("id", "id")] = values.pop(key)
    last = {field: columns[field] for field in ("question", "reference", "answer", "contexts") if field in columns}
    # A speaker's name is no column's name outside a turn.
    values |= {it if names.field_of(it) else _USUAL[field]: rows[-1].values.get(it) for field, it in last.items()}
    values["turns"] = [
        {"user": it["question"]} | {name: it[name] for name in _OF_EACH_TURN if name in it} for it in turns
    ]
    if any(field in it for it in turns for field in _RECORDED):
        values["messages"] = [message for it in turns for message in recorded_turn(it)]
    return values


def _turn(row: SourceRow, columns: dict[str, str], is_last: bool) -> dict[str, Any]:
    cells = {field: it for field, column in columns.items() if not is_blank(it := row.values.get(column))}
    if "question" not in cells:
        raise BadInputError(_NO_WORDS).at(row.place)
    if not is_last and (field := next((it for it in _OF_THE_LAST_TURN if it in cells), None)):
        raise BadInputError(_ONLY_THE_LAST).at(column_place(columns[field])).at(row.place)
    turn: dict[str, Any] = {}
    for field in ("question", *_OF_EACH_TURN, *_RECORDED):
        try:
            turn |= {field: simple_value(cells[field])} if field in cells else {}
            if field in cells and field.endswith(("_tools", "_calls")):
                to_calls(turn[field])
        except BadInputError as error:
            raise error.at(column_place(columns[field])).at(row.place) from None
    return turn
