"""Reading keys, attributes and messages alike, whichever framework made them."""

import json
import numbers
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from chidu.core.encoding import storable


def field_of(value: Any, *names: str) -> Any:
    """The first of these keys or attributes that is set."""
    is_mapping = type(value) is dict or isinstance(value, Mapping)
    for name in names:
        found = value.get(name) if is_mapping else getattr(value, name, None)
        if found is not None and (isinstance(found, str) or not callable(found)):
            return found
    return None


def role_of(message: Any) -> str | None:
    role = field_of(message, "role", "type")
    roles = {"ai": "assistant", "AIMessageChunk": "assistant", "human": "user", "model": "assistant"}
    role = roles.get(role, role) if isinstance(role, str) else None
    return role if role in ("assistant", "user", "system", "tool") else None


def text_of(value: Any) -> str:
    if role_of(value):
        content = field_of(value, "content", "refusal") or ""
        blocks = content if isinstance(content, list | tuple) else [text_of(content)]
        return "".join(text_of(block if isinstance(block, str) else field_of(block, "text") or "") for block in blocks)
    if isinstance(value, str | numbers.Number):
        return storable(str(value))
    return json.dumps(to_jsonable_python(value), ensure_ascii=False)  # A structured answer.
