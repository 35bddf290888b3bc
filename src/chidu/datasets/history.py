"""The earlier turns of a conversation, in the forms that people and chat libraries write them."""

import re
from typing import Any

from chidu.core.case import Message
from chidu.datasets.fields import to_items
from chidu.datasets.problems import BadInputError, excerpt
from chidu.datasets.values import to_text

_NAMES = {
    "user": "user human question q 用户 用戶 客户 问 問",
    "assistant": "assistant ai bot gpt model answer a 助手 客服 机器人 答",
    "system": "system developer 系统 系統",
    "tool": "tool function 工具",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_SPEAKER = re.compile(rf"^({'|'.join(_ROLES)}) *[:：]", re.IGNORECASE | re.MULTILINE)


def to_history(value: object) -> tuple[Message, ...]:
    items = to_items(value)
    if len(items) == 1 and isinstance(items[0], str) and not _SPEAKER.search(items[0]):
        return (Message(role="user", content=items[0]),)
    return tuple(message for item in items for message in _messages(item))


def _messages(item: Any) -> list[Message]:
    match item:
        case {"role": name, "content": content} | {"type": name, "content": content} | {"from": name, "value": content}:
            return [_message(name, content)]
        case {"question": asked, "answer": answered} | {"user": asked, "assistant": answered}:
            return [_message("user", asked), _message("assistant", answered)]
        case [str(name), content] if len(name) > 1 and name.lower() in _ROLES:
            return [_message(name, content)]
        case [str(asked), str(answered)]:
            return [_message("user", asked), _message("assistant", answered)]
        case str() if _SPEAKER.match(item):
            parts = _SPEAKER.split(item)
            return [_message(name, content) for name, content in zip(parts[1::2], parts[2::2], strict=True)]
    raise BadInputError(f'cannot tell who said {excerpt(item)}. Write each turn as {{"role": "user", "content": "…"}}')


def _message(name: object, content: Any) -> Message:
    role = _ROLES.get(to_text(name).lower().removesuffix("message"))
    if role is None:
        raise BadInputError(f"unknown role {excerpt(name)}; use user, assistant, system or tool")
    if isinstance(content, list):  # Content blocks
        content = "\n".join(to_text(part.get("text", part) if isinstance(part, dict) else part) for part in content)
    return Message(role=role, content=to_text(content))
