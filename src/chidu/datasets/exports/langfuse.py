"""Read the texts out of cells that hold an app's input or output as JSON, as those of Langfuse's exports do."""

import contextlib
import json
import shlex
from collections.abc import Mapping
from typing import Any

from chidu.adapters.inputs import read_input
from chidu.adapters.outputs import ANSWER_KEYS, UnreadableOutputError, read_output
from chidu.datasets.aliases import field_named, sounds_like_a_question
from chidu.datasets.columns import ColumnNames
from chidu.datasets.dotted import unnest
from chidu.datasets.errors import BadInputError, column_place, excerpt
from chidu.datasets.nesting import conversation_in, is_reply, likely_path, opened, text_paths
from chidu.datasets.signs import is_langfuse_item, is_langfuse_trace
from chidu.datasets.values import DECODER, is_blank, to_json_value
from chidu.i18n import Phrase

_CALL_KEYS = frozenset({"messages", "args", "kwargs"})
_ARCHIVED = Phrase("an archived item", "已归档的条目")
_NO_INPUT = Phrase("a trace with no input", "没有输入的链路")
_WHICH_TEXT = Phrase(
    "there is no telling which text of {found} is the question. Name it, as in --column {choice}, "
    "or pass --column {whole} to ask the whole JSON",
    "无法判断 {found} 中哪段文字是问题。请指定，如 --column {choice}；或用 --column {whole} 把整段 JSON 作为问题",
)


def why_left_out(values: Mapping[str, object]) -> Phrase | None:
    if values.get("status") == "ARCHIVED" and is_langfuse_item(values):
        return _ARCHIVED
    is_empty = "input" in values and (is_blank(values["input"]) or values["input"] in ("null", '""'))
    return _NO_INPUT if is_empty and is_langfuse_trace(values) else None


def with_plain_cells(values: dict[str, object], names: ColumnNames) -> dict[str, object]:
    """Replace an input with its question, and the outputs beside it with their answers.

    In a file that may not be Langfuse's, a cell of JSON text stays as it is unless one of its keys names the question.
    """
    column = names.chosen.get("question") or next((it for it in values if field_named(it) == "question"), "")
    if column not in values or (column == "question" and isinstance(values[column], str)) or unnest(values):
        return values
    is_langfuse = is_langfuse_item(values) or is_langfuse_trace(values)
    cell = _decoded(values[column]) if is_langfuse else values[column]
    found = _asked(column, cell, is_langfuse, names)
    is_a_path = "." in column and column.partition(".")[0] in values
    if not (found or is_langfuse or "expectedOutput" in values or is_a_path):
        return values
    plain = values | (found or {column: cell})
    if "history" in found and any(key != "history" and field_named(key) == "history" for key in values):
        del plain["history"]
    for key, value in values.items():
        if (field := names.field_of(key)) in ("reference", "answer") and field_named(key):
            said = _decoded(value) if is_langfuse else value
            plain |= _answered(key, said, field == "answer" and "contexts" not in map(field_named, values))
    return plain


def _decoded(value: object) -> object:
    """Older releases wrote a text into a CSV cell as a JSON string, quotes and all."""
    if isinstance(value, str) and value.startswith('"'):
        with contextlib.suppress(ValueError):
            return DECODER.decode(value)
    return value


def _asked(column: str, cell: object, is_langfuse: bool, names: ColumnNames) -> dict[str, object]:
    inside, is_chosen = opened(cell), names.is_chosen(column)
    if not isinstance(inside, Mapping) and not ((is_langfuse or is_chosen) and conversation_in(inside)):
        return {}
    inside = to_json_value(inside)
    members = inside if isinstance(inside, dict) else {}
    keys = [key for key in members if field_named(key) == "question" or sounds_like_a_question(key)]
    if members and not (keys or is_langfuse or members.keys() & _CALL_KEYS or not isinstance(cell, str)):
        return {}
    if asked := read_input(inside) or (len(keys) == 1 and read_input(members[keys[0]])):
        question, history = asked
        rest = {f"{column}.{key}": it for key, it in members.items() if it != question and _is_plain_metadata(key)}
        return rest | {column: question} | ({"history": [dict(it) for it in history]} if history else {})
    if is_chosen or not text_paths({column: cell}):
        return {column: cell if isinstance(cell, str) else json.dumps(inside, ensure_ascii=False)}
    path = likely_path(column, cell, "question") or f"{column}.KEY"
    choice, whole = (shlex.quote(f"question={it}") for it in (path, column))
    raise BadInputError(_WHICH_TEXT.fill(found=excerpt(inside), choice=choice, whole=whole), column_place(column))


def _is_plain_metadata(key: str) -> bool:
    return key not in _CALL_KEYS and field_named(key) != "history"


def _answered(column: str, cell: object, takes_contexts: bool) -> dict[str, object]:
    inside: Any = opened(cell)
    if is_reply(inside) or (not isinstance(inside, Mapping) and not conversation_in(inside)):
        return {column: cell}
    if isinstance(inside, Mapping):
        key = next((it for it in inside if it in ANSWER_KEYS or field_named(it) in ("reference", "answer")), None)
        if key and not takes_contexts and not isinstance(inside[key], Mapping) and not conversation_in(inside[key]):
            return {column: inside[key]} | {f"{column}.{name}": it for name, it in inside.items() if name != key}
    try:
        output = read_output(inside)
    except (UnreadableOutputError, ValueError, TypeError):  # A structured answer, which is compared as JSON.
        return {column: cell if isinstance(cell, str) else json.dumps(to_json_value(inside), ensure_ascii=False)}
    chunks = [dict(it) for it in output.contexts] if takes_contexts and output.contexts is not None else None
    return {column: output.answer} | ({} if chunks is None else {"contexts": chunks})
