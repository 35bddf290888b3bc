"""Finding the question in what a traced function was given."""

import re
from typing import Any

from chidu.core.case import Message
from chidu.shapes.fields import role_of, text_of
from chidu.shapes.json_values import PLACEHOLDER

_QUESTION_KEYS = ("question", "query", "input", "user_input", "问题", "q", "message", "prompt", "text", "messages")
_WRAPPER_KEYS = ("inputs", "args", "kwargs", "request", "body", "state")
_HISTORY_KEYS = ("chat_history", "history")
_NAMES_AN_ID = re.compile(r"(?:^|_)(?:uu)?ids?$|[a-z]I[dD]s?$")
_DEEPEST = 5

Asked = tuple[str, tuple[Message, ...]]


def read_input(value: Any, depth: int = 0) -> Asked | None:
    """The question and the turns before it. None where there is none, or no telling which text it is."""
    if isinstance(value, str):
        return (value, ()) if value.strip() and not PLACEHOLDER.fullmatch(value) else None
    if depth > _DEEPEST or not value:
        return None
    if isinstance(value, list):
        turns = _turns(value)
        last = max((index for index, turn in enumerate(turns) if turn.role == "user"), default=None)
        if last is None:
            return read_input(value[0], depth + 1)
        return turns[last].content, tuple(turn for turn in turns[:last] if turn.role in ("user", "assistant"))
    if not isinstance(value, dict):
        return None
    if role_of(value):
        return read_input([value], depth + 1) if role_of(value) == "user" else None
    earlier = next((_turns(value[key]) for key in _HISTORY_KEYS if isinstance(value.get(key), list)), [])
    named = [value[key] for key in (*_QUESTION_KEYS, *_WRAPPER_KEYS) if key in value]
    others = [item for key, item in value.items() if not _NAMES_AN_ID.search(key)]
    texts = [item for item in others if isinstance(item, str)]
    for candidate in named or (texts if len(texts) == 1 else others if len(value) == 1 else []):
        if asked := read_input(candidate, depth + 1):
            return asked[0], (*earlier, *asked[1])
    return None


def _turns(messages: list[Any]) -> list[Message]:
    turns = []
    for message in messages:
        if isinstance(message, list) and len(message) == 2 and isinstance(message[0], str):
            message = {"role": message[0], "content": message[1]}
        if isinstance(message, dict) and (role := role_of(message)):
            turns.append(Message(role=role, content=text_of(message)))
    return turns
