"""Tool calls as people and other tools write them in a cell."""

import json
import re
from typing import Any

from chidu.core.tools import ExpectedCall
from chidu.datasets import limits
from chidu.datasets.fields import simple_value, to_items
from chidu.datasets.list_cells import parse_list, parse_object, parse_value
from chidu.datasets.problems import BadInputError, excerpt

_NAME = re.compile(r"(?!\d)[\w.:-]{1,128}")
_CALL = re.compile(rf"(?P<name>{_NAME.pattern}) ?(?:\((?P<arguments>.*)\))?", re.DOTALL)
_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_SIGNS = dict(zip("（）【】，；＝", "()[],;=", strict=True))
_STRING_OR_SIGN = re.compile(rf"{_STRING}|“[^“”]*+”|‘[^‘’]*+’|[{''.join(_SIGNS)}]")
_NOTHING = ("none", "no", "n/a", "-", "/", "无", "無", "没有", "不调用", "不需要", "无需", "不用")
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
    calls = _written_calls(_STRING_OR_SIGN.sub(_in_ascii, cell))
    return calls[0] if len(calls) == 1 and isinstance(calls[0], list) else calls  # It had brackets of its own.


def _in_ascii(found: re.Match[str]) -> str:
    """Signs typed on a Chinese keyboard, except inside quotes."""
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
        raise BadInputError(f"the argument {excerpt(text)} has no name. Write NAME=VALUE")
    return name, simple_value([parse_value(value.lower() if value.lower() in ("true", "false") else value)])[0]


def _parts(text: str, separator: str) -> list[str]:
    """Cut at each separator that is outside quotes and brackets."""
    parts, depth, start = [], 0, 0
    for sign in re.finditer(rf"{_STRING}|(?P<opens>[(\[{{])|(?P<closes>[)\]}}])|(?P<cuts>{separator})", text):
        depth += bool(sign["opens"]) - bool(sign["closes"])
        limits.check(depth, limits.NESTING, "levels of brackets")
        if sign["cuts"] and not depth:
            parts.append(text[start : sign.start()])
            start = sign.end()
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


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
