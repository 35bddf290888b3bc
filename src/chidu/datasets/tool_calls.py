"""Parse a cell of tool calls, as people and frameworks write them."""

import json
import re
from typing import Any

from chidu.adapters.messages import (
    in_turns,
    name_and_arguments,
)
from chidu.datasets import limits
from chidu.datasets.errors import BadInputError, excerpt
from chidu.datasets.fields import simple_value, to_items
from chidu.datasets.values import parse_list, parse_object, parse_value
from chidu.i18n import Phrase
from chidu.models.case import ExpectedCall

_NAME = re.compile(r"(?!\d)[\w.:-]{1,128}")
_CALL = re.compile(rf"(?P<name>{_NAME.pattern}) ?(?:\((?P<arguments>.*)\))?", re.DOTALL)
_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_SIGNS = dict(zip("（）【】，；＝", "()[],;=", strict=True))
_STRING_OR_SIGN = re.compile(rf"{_STRING}|“[^“”]*+”|‘[^‘’]*+’|[{''.join(_SIGNS)}]")
_NOTHING = ("none", "no", "n/a", "-", "/", "无", "無", "没有", "不调用", "不需要", "无需", "不用")

_CALL_AS_JSON = '[{"name": "refund", "arguments": {"order": "A7"}}]'
_OF_BRACKETS = Phrase("levels of brackets", "括号的层数")


def to_calls(value: object) -> tuple[ExpectedCall, ...]:
    """Parse a cell of tool calls. An inner list holds calls made in the same turn."""
    return tuple(_call(item, parallel) for item, parallel in in_turns(call_items(value)))


def call_items(value: object) -> list[Any]:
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
    if isinstance(item, str) and "(" in item and len(inner := call_items(item)) == 1:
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
