"""What an agent did, out of messages in OpenAI's, Anthropic's or LangChain's style."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from chidu.core.case import Message
from chidu.core.encoding import storable
from chidu.core.tools import ToolCall
from chidu.shapes.fields import field_of, role_of, text_of

_LONGEST_RESULT = 4000


def calls_in(messages: Iterable[Any]) -> list[ToolCall]:
    """One message's calls are one turn."""
    return [call for message in messages for call in read_calls([_raw_calls(message)])]


def read_calls(given: Iterable[Any]) -> list[ToolCall]:
    """Calls or bare names, in order. An inner list is one turn."""
    turns = (item if isinstance(item, list | tuple) else [item] for item in given)
    return [_call(item, index > 0) for turn in turns for index, item in enumerate(turn)]


def transcript_of(messages: Sequence[Any]) -> tuple[Message, ...]:
    """Each call stands where it was made, with its result. System prompts are left out."""
    said: list[Message] = []
    waiting: dict[object, tuple[int, ToolCall]] = {}
    for message in messages:
        role = role_of(message)
        for call_id, result in _results(message):
            # Ids may be missing, or used again later in the conversation.
            if found := waiting.pop(call_id if call_id in waiting else next(iter(waiting), None), None):
                said[found[0]] = step(found[1], result)
            else:
                said.append(Message(role="tool", content=result))
        if role in ("user", "assistant") and (text := text_of(message)):
            said.append(Message(role=role, content=text))
        for raw in _raw_calls(message):
            waiting[field_of(raw, "id") or object()] = len(said), (call := _call(raw, False))
            said.append(step(call, None))
    return tuple(said)


def step(call: ToolCall, result: str | None) -> Message:
    if result and len(result) > _LONGEST_RESULT:
        result = f"{result[:_LONGEST_RESULT]}… [{len(result) - _LONGEST_RESULT} more characters]"
    return Message(role="tool", content=str(call) if result is None else f"{call} → {result}")


def is_from_the_user(message: Any) -> bool:
    """Anthropic sends tools' results under the user's role."""
    return role_of(message) == "user" and not _blocks(message, "tool_result")


def _blocks(message: Any, kind: str) -> list[Any]:
    content = field_of(message, "content")
    return [block for block in content if field_of(block, "type") == kind] if isinstance(content, list) else []


def _raw_calls(message: Any) -> list[Any]:
    calls = [*(field_of(message, "tool_calls") or ()), *(field_of(message, "invalid_tool_calls") or ())]
    return calls or _blocks(message, "tool_use")


def _results(message: Any) -> list[tuple[object, str]]:
    if role_of(message) == "tool":
        return [(field_of(message, "tool_call_id"), text_of(message))]
    return [
        (field_of(block, "tool_use_id"), text_of({"role": "tool", "content": field_of(block, "content")}))
        for block in _blocks(message, "tool_result")
    ]


def _call(raw: Any, parallel: bool) -> ToolCall:
    if isinstance(raw, str):
        return ToolCall(name=raw, parallel=parallel)
    call = field_of(raw, "function") or raw
    arguments = _arguments(field_of(call, "args", "arguments", "input", "kwargs", "parameters"))
    parallel = parallel or field_of(raw, "parallel") is True
    return ToolCall(name=field_of(call, "name"), arguments=arguments, parallel=parallel)


def _arguments(arguments: Any) -> Any:
    try:
        parsed = _as_json(json.loads(arguments) if isinstance(arguments, str) else arguments)
    except (ValueError, RecursionError):
        parsed = arguments
    return parsed if isinstance(parsed, dict) else {"input": parsed} if parsed else {}


def _as_json(value: Any) -> Any:
    """Item by item, since pydantic refuses half an emoji, and a call cannot hold NaN."""
    if isinstance(value, dict):
        return {storable(str(key)): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, str):
        return storable(value)
    plain = to_jsonable_python(value, fallback=str, inf_nan_mode="null")
    return None if isinstance(plain, float) and not math.isfinite(plain) else plain
