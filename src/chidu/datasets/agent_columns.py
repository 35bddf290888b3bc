"""Read and write an agent's columns: turns, tool calls and the goal."""

import contextlib
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from chidu.adapters.messages import in_turns, name_and_arguments, role_of
from chidu.adapters.openai import is_an_item
from chidu.adapters.outputs import read_conversation
from chidu.datasets import limits
from chidu.datasets.aliases import AGENT_FIELDS, agent_field_named
from chidu.datasets.errors import BadInputError, Location, Notes, column_place, excerpt
from chidu.datasets.fields import simple_value, to_history, to_items
from chidu.datasets.values import parse_list, parse_object, parse_value, to_text
from chidu.i18n import Phrase
from chidu.models.case import Case, ExpectedCall, ToolCall

_NAME = re.compile(r"(?!\d)[\w.:-]{1,128}")
_CALL = re.compile(rf"(?P<name>{_NAME.pattern}) ?(?:\((?P<arguments>.*)\))?", re.DOTALL)
_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_SIGNS = dict(zip("（）【】，；＝", "()[],;=", strict=True))
_STRING_OR_SIGN = re.compile(rf"{_STRING}|“[^“”]*+”|‘[^‘’]*+’|[{''.join(_SIGNS)}]")
_NOTHING = ("none", "no", "n/a", "-", "/", "无", "無", "没有", "不调用", "不需要", "无需", "不用")

_CALL_AS_JSON = '[{"name": "refund", "arguments": {"order": "A7"}}]'

Fields = dict[str, Any]
"""By the names of `Case`."""

_BRACKET = re.compile(r"\w[(（]|^[\[【]")
OWN_FIELDS = ("script", "expected_tools", "forbidden_tools", "goal", "tool_calls", "transcript")
_OF_BRACKETS = Phrase("levels of brackets", "括号的层数")
_ONLY_METADATA = Phrase("Column {column} is kept as metadata only: {cause}.", "{column} 列只保留为元数据：{cause}。")


def to_calls(value: object) -> tuple[ExpectedCall, ...]:
    """Parse a cell of tool calls. An inner list holds calls made in the same turn."""
    return tuple(_call(item, parallel) for item, parallel in in_turns(_items(value)))


def _items(value: object) -> list[Any]:
    cell = simple_value(value)
    if not isinstance(cell, str) or parse_list(cell) is not None:
        return to_items(cell)
    if cell.lower() in _NOTHING:
        return []
    if single := parse_object(cell):
        return [single]
    calls = _written_calls(_STRING_OR_SIGN.sub(_in_ascii, cell))
    return calls[0] if len(calls) == 1 and isinstance(calls[0], list) else calls  # It had brackets of its own.


def _in_ascii(found: re.Match[str]) -> str:
    """Replace full-width punctuation with ASCII, except inside quotes."""
    if found[0][0] in "“‘":
        return json.dumps(found[0][1:-1], ensure_ascii=False)
    return _SIGNS.get(found[0], found[0])


def _written_calls(text: str) -> list[Any]:
    calls: list[Any] = []
    for part in _parts(text, r"[,;、/→\n]|->"):
        if part.startswith("[") and part.endswith("]"):
            calls.append(_written_calls(part[1:-1]))
        elif not (call := _CALL.fullmatch(part)):
            raise _not_a_call(part)
        elif call["arguments"] is None:
            calls.append(call["name"])
        else:
            calls.append({"name": call["name"], "arguments": dict(map(_argument, _parts(call["arguments"], ",")))})
    return calls


def _argument(text: str) -> tuple[str, object]:
    name, equals, value = map(str.strip, text.partition("="))
    if not equals or not _NAME.fullmatch(name):
        raise BadInputError(
            Phrase(
                f"the argument {excerpt(text)} has no name. Write NAME=VALUE",
                f"参数 {excerpt(text)} 没有名称。请写成 名称=值",
            )
        )
    return name, simple_value([parse_value(value.lower() if value.lower() in ("true", "false") else value)])[0]


def _parts(text: str, separator: str) -> list[str]:
    """Cut at each separator that is outside quotes and brackets."""
    parts, depth, start = [], 0, 0
    for sign in re.finditer(rf"{_STRING}|(?P<opens>[(\[{{])|(?P<closes>[)\]}}])|(?P<cuts>{separator})", text):
        depth += bool(sign["opens"]) - bool(sign["closes"])
        limits.check(depth, limits.NESTING, _OF_BRACKETS)
        if sign["cuts"] and not depth:
            parts.append(text[start : sign.start()])
            start = sign.end()
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


def _call(item: Any, parallel: bool) -> ExpectedCall:
    if isinstance(item, str) and "(" in item and len(inner := _items(item)) == 1:
        item = inner[0]
    name, arguments = name_and_arguments(item) if isinstance(item, str | dict) else (None, None)
    if isinstance(arguments, str):  # OpenAI's are JSON text, and a tool with one input may take it bare.
        arguments = {"input": arguments} if (parsed := parse_object(arguments)) is None else simple_value(parsed)
    if not name or not isinstance(name, str) or not isinstance(arguments, dict | None):
        raise _not_a_call(item)
    return ExpectedCall(name=name, arguments=arguments, parallel=parallel)


def _not_a_call(written: object) -> BadInputError:
    return BadInputError(
        Phrase(
            f'{excerpt(written)} is not a tool call. Write search, refund(order="A7"), or {_CALL_AS_JSON}',
            f'{excerpt(written)} 不是工具调用。请写成 search、refund(order="A7") 或 {_CALL_AS_JSON}',
        )
    )


def _turns(value: object, question: str) -> Fields:
    items = to_items(value)
    if len(items) == 1 and isinstance(items[0], str) and isinstance(value, str) and value == items[0]:
        items = items[0].splitlines()
    said = to_history([item if isinstance(item, dict) else {"role": "user", "content": item} for item in items])
    if any(message.role != "user" for message in said):
        raise BadInputError(
            Phrase(
                "turns are what the user says; a recorded conversation goes in `messages` or `history`, as objects "
                "with role and content. Rename the column, or pass --column messages=NAME",
                "turns 只填用户说的话；已有的对话记录请放在 `messages` 或 `history` 列，每轮写明 role 和 content。"
                "请给该列改名，或用 --column messages=列名",
            )
        )
    if not (turns := [message.content for message in said if message.content]) or question not in (
        "",
        turns[0],
        turns[-1],
    ):
        raise BadInputError(
            Phrase(
                "the turns must include the question, first or last. Or leave the question blank",
                "turns 的第一轮或最后一轮必须是问题本身，也可以把问题留空",
            )
        )
    return {"script": tuple(turns[:-1]), "question": turns[-1]}


def _messages(value: object, question: str) -> Fields:
    """Read a `messages` cell.

    In a row without a question, a conversation that ends with the user gives the question and its history. Any other is
    a recording whose user turns can be replayed.
    """
    messages = to_items(value)
    if not messages or not all(
        isinstance(it, dict) and (role_of(it) or it.get("role") == "developer" or is_an_item(it)) for it in messages
    ):
        raise BadInputError(
            Phrase(
                'messages are written as [{"role": "user", "content": "…"}, …]',
                'messages 应写成 [{"role": "user", "content": "…"}, …]',
            )
        )
    try:
        done = read_conversation(messages)
    except (ValueError, TypeError):
        raise BadInputError(
            Phrase("a tool call in the messages has no name", "messages 中有一次工具调用没有名称")
        ) from None
    asked = [message.content for message in done.transcript if message.role == "user"]
    if asked and done.transcript[-1].role == "user" and question in ("", asked[-1]):
        return {} if question else {"question": asked[-1], "history": done.transcript[:-1]}
    fields: Fields = {"answer": done.answer, "tool_calls": done.tool_calls, "transcript": done.transcript}
    return fields | ({"question": asked[-1], "script": tuple(asked[:-1])} if asked and not question else {})


def _tool_calls(value: object, question: str) -> Fields:
    made = (ToolCall(name=it.name, arguments=it.arguments or {}, parallel=it.parallel) for it in to_calls(value))
    return {"tool_calls": tuple(made)}


_READERS: dict[str, Callable[[Any, str], Fields]] = {
    "turns": _turns,
    "messages": _messages,
    "tool_calls": _tool_calls,
    "expected_tools": lambda value, _: {"expected_tools": to_calls(value)},
    "forbidden_tools": lambda value, _: {"forbidden_tools": tuple(call.name for call in to_calls(value))},
    "goal": lambda value, _: {"goal": to_text(value)},
}


class AgentColumns:
    """Reads the agent columns of a file, row by row.

    A column of which no row can be read means something else, and stays metadata. One that is partly unreadable is an
    error.
    """

    def __init__(self, chosen: Mapping[str, str]) -> None:
        """`chosen` has the column that the user named for a field."""
        self._chosen = chosen
        self._read = set(chosen.values())
        self._problems: dict[str, tuple[str, BadInputError]] = {}

    def take_fields(self, metadata: dict[str, Any], question: str, blanks: list[str]) -> Fields:
        """Read the agent's columns, and remove them from the metadata.

        `messages` stays too, since a transcript drops system prompts and shortens results. `blanks` are the row's
        columns with an empty cell. For recorded calls, that means that none was made.
        """
        columns = self._columns(blanks) | self._columns(list(metadata))
        fields: Fields = {}
        for field in (field for field in AGENT_FIELDS if field in columns):
            if (value := metadata.get(column := columns[field], [] if field == "tool_calls" else None)) is None:
                continue
            try:
                fields |= _READERS[field](value, fields.get("question", question))
            except BadInputError as error:
                is_an_attempt = field.endswith("_tools") and isinstance(value, str) and _BRACKET.search(value)
                if is_an_attempt or column in self._read or not (question or fields.get("question")):
                    raise error.at(column_place(column)) from None
                self._problems.setdefault(column, (question, error))
            else:
                self._read |= {column} if column in metadata else set()
                if field != "messages":
                    metadata.pop(column, None)
        return fields

    def recorded_in(self, metadata: Mapping[str, object]) -> list[str]:
        """The column that holds a recorded conversation, if there is one."""
        return [name for field, name in self._columns(list(metadata)).items() if field == "messages"]

    def finish(self, notes: Notes) -> None:
        """Raise for a column that was only partly readable, and add a note for one that never was."""
        for column, (question, error) in self._problems.items():
            if column in self._read:
                place = Location(f"question {excerpt(question)}", f"问题 {excerpt(question)}")
                raise error.at(column_place(column)).at(place)
            notes.add(_ONLY_METADATA, column=excerpt(column), cause=error.cause)

    def _columns(self, names: list[str]) -> dict[str, str]:
        free = [name for name in names if name not in self._chosen.values()]
        found = {field: name for name in reversed(free) if (field := agent_field_named(name))}
        own = {name: name for name in free if name in AGENT_FIELDS}
        return found | own | {field: name for field, name in self._chosen.items() if name in names}


def agent_columns_of(case: Case) -> dict[str, Any]:
    """The columns that read back as the case's agent fields. Those that its `messages` imply are left out."""
    if not any(getattr(case, name) != Case.model_fields[name].default for name in OWN_FIELDS):
        return {}
    implied = AgentColumns({}).take_fields(dict(case.metadata), case.question or " ", [])
    written = case.model_dump(mode="json", include=set(OWN_FIELDS), exclude_defaults=True)
    written |= {"script": [*case.script, case.question]} if case.script else {}
    for name in {"expected_tools", "forbidden_tools"} & written.keys():
        with contextlib.suppress(BadInputError):  # As people write them, where that reads back the same.
            text = ", ".join(map(str, getattr(case, name))) or "none"
            written[name] = text if _READERS[name](text, "")[name] == getattr(case, name) else written[name]
    names = {"script": "turns", "transcript": "messages"}
    return {names.get(name, name): it for name, it in written.items() if implied.get(name) != getattr(case, name)}
