"""Read and write an agent's columns: turns, tool calls, the goal and the simulated user."""

import contextlib
import re
from collections.abc import Callable, Mapping
from typing import Any

from chidu.adapters.messages import (
    in_turns,
    result_in,
    step,
    text_of,
)
from chidu.datasets.aliases import AGENT_FIELDS, agent_field_named
from chidu.datasets.errors import BadInputError, Location, Notes, column_place, excerpt
from chidu.datasets.fields import simple_value, to_items
from chidu.datasets.tool_calls import call_items, to_calls
from chidu.datasets.turns import Fields, read_messages, read_turns
from chidu.datasets.values import parse_object, to_text
from chidu.i18n import Phrase
from chidu.models.case import Case, SimulatedUser, ToolCall, TurnChecks

_BRACKET = re.compile(r"\w[(（]|^[\[【]")
_NAMES_THE_USER = re.compile(r"""["']user["'] ?:""")
OWN_FIELDS = (
    *("script", "expected_tools", "forbidden_tools", "goal", "tool_calls", "transcript"),
    *("earlier_contexts", "system_prompt", "checks", "user"),
)
_MOST_TURNS = 100
_OTHER_TURNS = Phrase(
    "there are {turns} turns, but the user speaks {recorded} times in the recorded messages",
    "turns 有 {turns} 轮，而对话记录中用户发言 {recorded} 次",
)
_BAD_LIMIT = Phrase(
    f"{{found}} is not a whole number from 1 to {_MOST_TURNS}", f"{{found}} 不是 1 到 {_MOST_TURNS} 之间的整数"
)
_NOT_SIMULATED = Phrase(
    "Cases with a question or turns are played as written, so column {column} is only metadata there. "
    "To have the user simulated, leave those blank.",
    "填了问题或 turns 的用例按原样执行，其 {column} 列只是元数据。如需模拟用户，请把问题和 turns 留空。",
)
_ONLY_METADATA = Phrase("Column {column} is kept as metadata only: {cause}.", "{column} 列只保留为元数据：{cause}。")


def _tool_calls(value: object, question: str) -> Fields:
    made = (ToolCall(name=it.name, arguments=it.arguments or {}, parallel=it.parallel) for it in to_calls(value))
    calls = tuple(made)
    results = [result_in(item) for item, _ in in_turns(call_items(value))]
    steps = {"steps": tuple(map(step, calls, results))} if any(it is not None for it in results) else {}
    return {"tool_calls": calls, **steps}


def _facts(value: object) -> tuple[str, ...]:
    """Text with a fact a line, a list, or an object of names and values."""
    cell = simple_value(value)
    items = [members] if isinstance(cell, str) and (members := parse_object(cell)) else to_items(cell)
    if items == [cell] and isinstance(cell, str):
        items = cell.splitlines()
    lines = (
        [f"{key}: {text_of(it)}" for key, it in item.items()] if isinstance(item, dict) else [text_of(item)]
        for item in items
    )
    return tuple(it.strip() for own in lines for it in own if it.strip())


def _max_turns(value: object) -> int:
    if not re.fullmatch(r"\d{1,3}", text := to_text(value).removesuffix(".0")) or not 1 <= int(text) <= _MOST_TURNS:
        raise BadInputError(_BAD_LIMIT.fill(found=excerpt(text)))
    return int(text)


_OF_THE_USER: dict[str, Callable[[object], object]] = {
    "persona": lambda value: "\n".join(_facts(value)),
    "facts": _facts,
    "max_turns": _max_turns,
}


_READERS: dict[str, Callable[[Any, str], Fields]] = {
    "turns": read_turns,
    "messages": read_messages,
    "tool_calls": _tool_calls,
    "expected_tools": lambda value, _: {"expected_tools": to_calls(value)},
    "forbidden_tools": lambda value, _: {"forbidden_tools": tuple(call.name for call in to_calls(value))},
    "goal": lambda value, _: {"goal": to_text(value)},
}


def _is_an_attempt(field: str, value: object) -> bool:
    """Whether an unreadable cell was plainly meant for this field."""
    if field == "turns":
        return bool(_NAMES_THE_USER.search(str(value)))
    return field.endswith("_tools") and isinstance(value, str) and bool(_BRACKET.search(value))


class AgentColumns:
    """Reads the agent columns of a file, row by row.

    A column of which no row can be read means something else, and stays metadata. One that is partly unreadable is an
    error.
    """

    def __init__(self, chosen: Mapping[str, str]) -> None:
        """`chosen` has the column that the user named for a field."""
        self._chosen = chosen
        self._read = set(chosen.values())
        self._not_simulated: str | None = None
        self._problems: dict[str, tuple[str, BadInputError]] = {}

    def take_fields(self, metadata: dict[str, Any], question: str, blanks: list[str]) -> Fields:
        """Read the agent's columns, and remove them from the metadata.

        `messages` stays too, since a transcript drops some of what it holds. `blanks` are the row's
        columns with an empty cell. For recorded calls, that means that none was made.
        """
        columns = self._columns(blanks) | self._columns(list(metadata))
        fields: Fields = {}
        for field in (field for field in _READERS if field in columns):
            if (value := metadata.get(column := columns[field], [] if field == "tool_calls" else None)) is None:
                continue
            try:
                fields |= _READERS[field](value, fields.get("question", question))
            except BadInputError as error:
                if _is_an_attempt(field, value) or column in self._read or not (question or fields.get("question")):
                    raise error.at(column_place(column)) from None
                self._problems.setdefault(column, (question, error))
            else:
                self._read |= {column} if column in metadata else set()
                if field != "messages" and not (field == "tool_calls" and "steps" in fields):
                    metadata.pop(column, None)
        if steps := fields.pop("steps", None):
            fields.setdefault("transcript", steps)
        recorded = sum(it.role == "user" for it in fields.get("transcript", ()))
        if "checks" in fields and recorded not in (0, len(fields["checks"])):
            raise BadInputError(_OTHER_TURNS.fill(turns=len(fields["checks"]), recorded=recorded))
        if fields.get("goal") and not (question or fields.get("question") or fields.get("transcript")):
            fields |= {"question": fields["goal"], "user": _simulated_user(metadata, columns)}
        elif fields.get("goal") and columns.get("facts") in metadata:
            self._not_simulated = columns["facts"]
        return fields

    def recorded_in(self, metadata: Mapping[str, object]) -> list[str]:
        """The columns that hold a recorded conversation or recorded results."""
        return [name for field, name in self._columns(list(metadata)).items() if field in ("messages", "tool_calls")]

    def finish(self, notes: Notes) -> None:
        """Raise for a column that was only partly readable, and add a note for one that never was."""
        for column, (question, error) in self._problems.items():
            if column in self._read:
                place = Location(f"question {excerpt(question)}", f"问题 {excerpt(question)}")
                raise error.at(column_place(column)).at(place)
            notes.add(_ONLY_METADATA, column=excerpt(column), cause=error.cause)
        if self._not_simulated:
            notes.add(_NOT_SIMULATED, column=excerpt(self._not_simulated))

    def _columns(self, names: list[str]) -> dict[str, str]:
        free = [name for name in names if name not in self._chosen.values()]
        found = {field: name for name in reversed(free) if (field := agent_field_named(name))}
        own = {name: name for name in free if name in AGENT_FIELDS}
        return found | own | {field: name for field, name in self._chosen.items() if name in names}


def _simulated_user(metadata: dict[str, Any], columns: Mapping[str, str]) -> SimulatedUser:
    fields: Fields = {}
    for field, read in _OF_THE_USER.items():
        if (column := columns.get(field, "")) in metadata and (value := metadata.pop(column)) is not None:
            try:
                fields[field] = read(value)
            except BadInputError as error:
                raise error.at(column_place(column)) from None
    return SimulatedUser(**fields)


def _written_tools(checks: Case | TurnChecks) -> dict[str, Any]:
    """As people write them, where that reads back the same."""
    written = checks.model_dump(mode="json", include={"expected_tools", "forbidden_tools"}, exclude_defaults=True)
    for name in written:
        with contextlib.suppress(BadInputError):
            text = ", ".join(map(str, getattr(checks, name))) or "none"
            written[name] = text if _READERS[name](text, "")[name] == getattr(checks, name) else written[name]
    return written


def agent_columns_of(case: Case) -> dict[str, Any]:
    """The columns that read back as the case's agent fields. Those that its `messages` imply are left out."""
    if not any(getattr(case, name) != Case.model_fields[name].default for name in OWN_FIELDS):
        return {}
    implied = AgentColumns({}).take_fields(dict(case.metadata), case.question or " ", [])
    implied |= implied.get("unanswered", {})
    written = case.model_dump(mode="json", include={"goal", "tool_calls", "transcript"}, exclude_defaults=True)
    written = {
        "messages" if name == "transcript" else name: it
        for name, it in (_written_tools(case) | written).items()
        if implied.get(name) != getattr(case, name)
    }
    turns: list[object] = [*case.script, case.question] if case.script or case.checks else []
    for at, it in enumerate(case.checks):
        reference = {"reference": list(it.references)} if it.references else {}
        turns[at] = {"user": turns[at], **reference, **_written_tools(it)}
    user = case.user.model_dump(mode="json", exclude_defaults=True) if case.user else {}
    return ({"turns": turns} if turns else {}) | written | user
