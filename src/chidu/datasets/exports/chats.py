"""Read conversations and instructions: Ragas's multi-turn samples, ShareGPT and Alpaca."""

from collections.abc import Mapping
from typing import Any

from chidu.datasets.aliases import agent_field_named, field_named
from chidu.datasets.columns import ColumnNames
from chidu.datasets.nesting import conversation_in, opened
from chidu.datasets.signs import may_hold_a_conversation
from chidu.datasets.values import to_text

_SHAREGPT_ROLES = {
    **dict.fromkeys(["gpt", "chatgpt", "bing", "bard"], "assistant"),
    **dict.fromkeys(["observation", "function_response"], "tool"),
    "human": "user",
}


def with_plain_chat(values: dict[str, object], names: ColumnNames) -> dict[str, object]:
    """Put a conversation under `messages` in OpenAI's style, or an instruction under `question`."""
    if "instruction" in values and "output" in values:
        return _from_alpaca(values, names)
    for column, value in values.items():
        if isinstance(value, str) and (column == "question" or not value.startswith("[")):
            continue
        if not (may_hold_a_conversation(column) and (said := conversation_in(value))):
            continue
        is_sharegpt, keeps_name = "from" in said[0], names.is_chosen(column) or agent_field_named(column)
        others = {key: it for key, it in values.items() if key != column}
        # Beside a question, it is a column of the team's own.
        if (is_sharegpt or not keeps_name) and not {"question", "messages"} & {*map(names.field_of, others), *others}:
            return others | {column if keeps_name else "messages": list(map(_message, said)) if is_sharegpt else said}
    return values


def _message(turn: Mapping[str, Any]) -> dict[str, object]:
    speaker, said = to_text(turn.get("from")).lower(), turn.get("value")
    if speaker == "function_call":
        calls = opened(said)
        return {"role": "assistant", "content": "", "tool_calls": calls if isinstance(calls, list) else [calls]}
    return {"role": _SHAREGPT_ROLES.get(speaker, speaker), "content": said}


def _from_alpaca(values: dict[str, object], names: ColumnNames) -> dict[str, object]:
    """The question is the instruction, with any input on the next line."""
    parts = ("instruction", "input")
    others = {key: it for key, it in values.items() if key not in parts}
    if names.has_own("question") or any(map(names.is_chosen, parts)) or "question" in map(field_named, others):
        return values
    return {"question": "\n".join(filter(None, (to_text(values.get(it)) for it in parts)))} | others
