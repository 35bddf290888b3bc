"""Read chat messages and tool calls in OpenAI's, Anthropic's or LangChain's style."""

import json
import math
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from chidu.models.case import Message, ToolCall
from chidu.utils.system import storable

_LONGEST_RESULT = 100_000

_NAME_KEYS = ("name", "tool", "tool_name")
_ARGUMENT_KEYS = ("arguments", "args", "kwargs", "input_parameters", "inputParameters", "parameters", "input")
_RESULT_KEYS = ("result", "output", "observation", "response")
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_THOUGHT_KEYS = (*_REASONING_KEYS, "text", "content", "summary", "delta", "answer", "data")
_REASONING_KIND = re.compile(r"(?:reasoning|think(?:ing)?|thought)(?:[_.-](?:delta|content|text|chunk))?", re.I)
_DEEPEST = 5


def field_of(value: Any, *names: str) -> Any:
    """The first of these keys or attributes that is set."""
    if type(value) is dict and value.keys().isdisjoint(names):  # The usual case, in which ingest spends its time.
        return None
    is_mapping = type(value) is dict or isinstance(value, Mapping)
    for name in names:
        found = value.get(name) if is_mapping else getattr(value, name, None)
        if found is not None and (isinstance(found, str) or not callable(found)):
            return found
    return None


def role_of(message: Any) -> str | None:
    role = field_of(message, "role")
    role = role.strip().lower() if isinstance(role, str) else field_of(message, "type")
    roles = {"ai": "assistant", "AIMessageChunk": "assistant", "human": "user", "model": "assistant"}
    role = roles.get(role, role) if isinstance(role, str) else None
    return role if role in ("assistant", "user", "system", "tool") else None


def text_of(value: Any) -> str:
    if role_of(value):
        content = field_of(value, "content", "refusal") or ""
        blocks = content if isinstance(content, list | tuple) else [text_of(content)]
        said = (it if isinstance(it, str) else field_of(it, "text", "refusal") for it in blocks if not is_reasoning(it))
        return "".join(text_of(it or "") for it in said)
    if isinstance(value, str | numbers.Number):
        return storable(str(value))
    return json.dumps(to_jsonable_python(value), ensure_ascii=False)  # A structured answer.


def names_reasoning(kind: object) -> bool:
    return isinstance(kind, str) and bool(_REASONING_KIND.fullmatch(kind))


def is_reasoning(part: Any) -> bool:
    """Whether a content block, an item or a piece of a stream holds nothing but a model's thinking."""
    is_commentary = field_of(part, "phase") == "commentary" and field_of(part, "type") == "text"
    return (
        is_commentary
        or field_of(part, "thought") is True
        or any(names_reasoning(field_of(part, key)) for key in ("type", "event"))
    )


def reasoning_of(message: Any, separator: str = "\n\n") -> str:
    """The thinking that a message gives apart from its text: in a field, or in blocks of its content."""
    if is_reasoning(message):
        return _thought_in(message)
    blocks = content if isinstance(content := field_of(message, "parts", "content"), list | tuple) else ()
    fields = (field_of(it, *_REASONING_KEYS) for it in (message, field_of(message, "additional_kwargs")))
    thoughts = (*map(_thought_in, fields), *(_thought_in(it) for it in blocks if is_reasoning(it)))
    return separator.join(dict.fromkeys(filter(None, thoughts)))


def _thought_in(value: Any, depth: int = 0) -> str:
    if isinstance(value, str):
        return storable(value)
    if value is None or depth > _DEEPEST:
        return ""
    if isinstance(value, list | tuple):
        return "\n\n".join(filter(None, (_thought_in(it, depth + 1) for it in value)))
    return next(filter(None, (_thought_in(field_of(value, key), depth + 1) for key in _THOUGHT_KEYS)), "")


def calls_in(messages: Iterable[Any]) -> list[ToolCall]:
    """Collect the tool calls in messages. One message's calls are one turn."""
    return [call for message in messages for call in read_calls([_raw_calls(message)])]


def read_calls(given: Iterable[Any]) -> list[ToolCall]:
    """Convert calls or bare names to `ToolCall`s, in order. An inner list is one turn."""
    return [_call(item, parallel) for item, parallel in in_turns(given)]


def in_turns(items: Iterable[Any]) -> list[tuple[Any, bool]]:
    """Each call, and whether it shares a turn with the one before it. An inner list is one turn."""
    turns = (item if isinstance(item, list | tuple) else [item] for item in items)
    return [
        (item, index > 0 or field_of(item, "parallel") is True) for turn in turns for index, item in enumerate(turn)
    ]


def name_and_arguments(raw: Any) -> tuple[Any, Any]:
    """Extract the name and arguments from a call in any framework's form, or from a bare name.

    Each is None where the call does not give it.
    """
    if isinstance(raw, str):
        return raw, None
    call = field_of(raw, "function") or raw
    arguments = (field_of(call, key) for key in _ARGUMENT_KEYS)
    return field_of(call, *_NAME_KEYS), next((it for it in arguments if it not in (None, "")), None)


def transcript_of(messages: Sequence[Any]) -> tuple[Message, ...]:
    """Convert messages to a transcript.

    Each call stands where it was made, with its result. System prompts are left out.
    """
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
    """Format a tool call and its shortened result as one message of a transcript."""
    if result and len(result) > _LONGEST_RESULT:
        result = f"{result[:_LONGEST_RESULT]}… [{len(result) - _LONGEST_RESULT} more characters]"
    return Message(role="tool", content=str(call) if result is None else f"{call} → {result}")


def steps_in(given: Iterable[Any]) -> tuple[Message, ...]:
    """The transcript of calls that carry their own results. Empty if none does."""
    items = [item for item, _ in in_turns(given)]
    results = list(map(result_in, items))
    return tuple(map(step, read_calls(items), results)) if any(it is not None for it in results) else ()


def result_in(call: Any) -> str | None:
    result = None if isinstance(call, str) else field_of(call, *_RESULT_KEYS)
    return None if result is None else text_of(result)


def system_prompt_in(messages: Iterable[Any]) -> str:
    prompts = (it for it in messages if role_of(it) == "system" or field_of(it, "role") == "developer")
    texts = (text_of({"role": "system", "content": field_of(it, "content")}) for it in prompts)
    return "\n\n".join(dict.fromkeys(filter(None, texts)))


def is_from_the_user(message: Any) -> bool:
    """Whether the user wrote a message. Anthropic also sends tools' results under the user's role."""
    return role_of(message) == "user" and not _blocks(message, "tool_result")


def _blocks(message: Any, kind: str) -> list[Any]:
    content = field_of(message, "content")
    return [block for block in content if field_of(block, "type") == kind] if isinstance(content, list) else []


def _raw_calls(message: Any) -> list[Any]:
    calls = [*(field_of(message, "tool_calls") or ()), *(field_of(message, "invalid_tool_calls") or ())]
    return calls or _blocks(message, "tool_use")


def _results(message: Any) -> list[tuple[object, str]]:
    if role_of(message) == "tool":
        return [(field_of(message, "tool_call_id"), _result_of(message))]
    return [(field_of(block, "tool_use_id"), _result_of(block)) for block in _blocks(message, "tool_result")]


def _result_of(part: Any) -> str:
    text = text_of({"role": "tool", "content": field_of(part, "content")})
    return as_an_error(text) if field_of(part, "is_error") is True or field_of(part, "status") == "error" else text


def as_an_error(result: str) -> str:
    """A failed call's result, which must say so once its flag is gone."""
    return result if re.match(r"\w*(?:error|exception)\b", result, re.IGNORECASE) else f"Error: {result}"


def _call(raw: Any, parallel: bool) -> ToolCall:
    name, arguments = name_and_arguments(raw)
    return ToolCall(name=name, arguments=_arguments(arguments), parallel=parallel)


def _arguments(arguments: Any) -> Any:
    try:
        parsed = _as_json(json.loads(arguments) if isinstance(arguments, str) else arguments)
    except (ValueError, RecursionError):
        parsed = arguments
    return parsed if isinstance(parsed, dict) else {"input": parsed} if parsed else {}


def _as_json(value: Any) -> Any:
    """Convert a value to plain JSON.

    This goes item by item, since pydantic refuses half an emoji, and a call cannot hold NaN.
    """
    if isinstance(value, dict):
        return {storable(str(key)): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, str):
        return storable(value)
    plain = to_jsonable_python(value, fallback=str, inf_nan_mode="null")
    return None if isinstance(plain, float) and not math.isfinite(plain) else plain
