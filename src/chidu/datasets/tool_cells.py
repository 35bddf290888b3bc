"""Tool calls as people and other tools write them in a cell."""

import re
from typing import Any

from chidu.core.tools import ExpectedCall
from chidu.datasets.fields import simple_value, to_items, to_labels
from chidu.datasets.list_cells import parse_calls, parse_list, parse_object
from chidu.datasets.problems import BadInputError, excerpt

_NAME = re.compile(r"(?!\d)[\w.:/-]{1,128}")
_NOTHING = ("none", "无", "無", "-")
_NAME_KEYS = ("name", "tool", "tool_name")
_ARGUMENT_KEYS = ("arguments", "args", "kwargs", "input_parameters", "parameters", "input")
_EXAMPLE = 'Write search, refund(order="A7"), or [{"name": "refund", "arguments": {"order": "A7"}}]'


def to_calls(value: object) -> tuple[ExpectedCall, ...]:
    """An inner list is one turn."""
    turns = (item if isinstance(item, list) else [item] for item in _items(value))
    return tuple(_call(item, index > 0) for turn in turns for index, item in enumerate(turn))


def _items(value: object) -> list[Any]:
    cell = simple_value(value)
    if not isinstance(cell, str) or parse_list(cell) is not None:
        return to_items(cell)
    if cell.lower() in _NOTHING:
        return []
    if single := parse_object(cell):
        return [single]
    if "(" in cell or "[" in cell[1:] or "]" in cell[:-1]:
        if (calls := parse_calls(cell)) is None:
            raise _not_a_call(cell)
        return calls
    names = to_labels(re.sub("→|->", ",", cell))
    if not all(map(_NAME.fullmatch, names)):
        raise _not_a_call(cell)
    return names


def _call(item: Any, parallel: bool) -> ExpectedCall:
    if isinstance(item, str) and "(" in item and len(inner := _items(item)) == 1:
        item = inner[0]
    members = (
        {"name": item} if isinstance(item, str) else item.get("function", item) if isinstance(item, dict) else None
    )
    if not isinstance(members, dict):
        raise _not_a_call(item)
    name = next((members[key] for key in _NAME_KEYS if key in members), None)
    arguments = next((members[key] for key in _ARGUMENT_KEYS if members.get(key) not in (None, "")), None)
    if isinstance(arguments, str):  # OpenAI's are JSON text, and a tool with one input may take it bare.
        arguments = {"input": arguments} if (parsed := parse_object(arguments)) is None else simple_value(parsed)
    if not name or not isinstance(name, str) or not isinstance(arguments, dict | None):
        raise _not_a_call(item)
    return ExpectedCall(name=name, arguments=arguments, parallel=parallel or members.get("parallel") is True)


def _not_a_call(written: object) -> BadInputError:
    return BadInputError(f"{excerpt(written)} is not a tool call. {_EXAMPLE}")
