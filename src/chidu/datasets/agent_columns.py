"""A case's turns, tools and goal. They are read from its metadata, where programs of the first release find them."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from chidu.core.case import Case
from chidu.core.language import Phrase
from chidu.core.tools import ToolCall
from chidu.datasets.aliases import AGENT_FIELDS, agent_field_named
from chidu.datasets.fields import to_items
from chidu.datasets.history import to_history
from chidu.datasets.problems import BadInputError, Notes, column_place, excerpt
from chidu.datasets.tool_cells import to_calls
from chidu.datasets.values import to_text
from chidu.shapes.fields import role_of
from chidu.shapes.outputs import read_conversation

Fields = dict[str, Any]
"""By the names of `Case`."""

_BRACKET = re.compile(r"\w[(（]|^[\[【]")
OWN_FIELDS = ("script", "expected_tools", "forbidden_tools", "goal", "tool_calls", "transcript")
_ONLY_METADATA = Phrase("Column {column} is kept as metadata only: {cause}.", "{column} 列只保留为元数据：{cause}。")


def _turns(value: object, question: str) -> Fields:
    items = to_items(value)
    if len(items) == 1 and isinstance(items[0], str) and isinstance(value, str) and value == items[0]:
        items = items[0].splitlines()
    said = to_history([item if isinstance(item, dict) else {"role": "user", "content": item} for item in items])
    if any(message.role != "user" for message in said):
        raise BadInputError("turns are what the user says; a recorded conversation goes in `messages` or `history`")
    if not (turns := [message.content for message in said if message.content]) or question not in (
        "",
        turns[0],
        turns[-1],
    ):
        raise BadInputError("the turns must include the question, first or last. Or leave the question blank")
    return {"script": tuple(turns[:-1]), "question": turns[-1]}


def _messages(value: object, question: str) -> Fields:
    """Without a question, one that ends with the user is a prompt, and any other can be played again."""
    messages = to_items(value)
    if not messages or not all(
        isinstance(it, dict) and (role_of(it) or it.get("role") == "developer") for it in messages
    ):
        raise BadInputError('messages are written as [{"role": "user", "content": "…"}, …]')
    try:
        done = read_conversation(messages)
    except (ValueError, TypeError):
        raise BadInputError("a tool call in the messages has no name") from None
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
    """A column of which no row can be read means something else. One that is partly unreadable is an error."""

    def __init__(self, chosen: Mapping[str, str]) -> None:
        """`chosen` has the column that the user named for a field."""
        self._chosen = chosen
        self._read = set(chosen.values())
        self._problems: dict[str, tuple[str, BadInputError]] = {}

    def fields_of(self, metadata: Mapping[str, object], question: str, blanks: list[str]) -> Fields:
        """`blanks` are the row's columns with an empty cell. For recorded calls, that means that none was made."""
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
        return fields

    def recorded_in(self, metadata: Mapping[str, object]) -> list[str]:
        """The columns that record what an agent did."""
        return [name for field, name in self._columns(list(metadata)).items() if field in ("messages", "tool_calls")]

    def finish(self, notes: Notes) -> None:
        for column, (question, error) in self._problems.items():
            if column in self._read:
                raise error.at(column_place(column)).at(f"question {excerpt(question)}")
            notes.add(_ONLY_METADATA, column=excerpt(column), cause=error.cause)

    def _columns(self, names: list[str]) -> dict[str, str]:
        found = {field: name for name in reversed(names) if (field := agent_field_named(name))}
        own = {name: name for name in names if name in AGENT_FIELDS}
        return found | own | {field: name for field, name in self._chosen.items() if name in names}


def as_metadata(case: Case) -> dict[str, Any]:
    """The case's metadata, with whatever else it takes to read its own fields back."""
    if not any(getattr(case, name) != Case.model_fields[name].default for name in OWN_FIELDS):
        return case.metadata
    known = AgentColumns({}).fields_of(case.metadata, case.question or " ", [])
    written = case.model_dump(mode="json", include=set(OWN_FIELDS), exclude_defaults=True)
    written |= {"script": [*case.script, case.question]} if case.script else {}
    names = {"script": "turns", "transcript": "messages"}
    missing = {names.get(name, name): it for name, it in written.items() if known.get(name) != getattr(case, name)}
    return case.metadata | missing
