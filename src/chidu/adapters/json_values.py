"""Parse JSON from outside, and make it safe to store."""

import json
import math
import re
from typing import Any

from chidu.errors import ChiduError
from chidu.models.trace import DEEPEST
from chidu.utils.system import storable

MOST_VALUES = 1_000_000
PLACEHOLDER = re.compile(r"<[\w.]+(?:\(.*\)| object(?:(?: \S+)? at 0x\w+)?)?>")
"""What stands for an object that could not be copied."""
_ROLES = {"HumanMessage": "human", "AIMessage": "ai", "SystemMessage": "system", "ToolMessage": "tool"}


class TooDeepError(ChiduError):
    def __init__(self) -> None:
        super().__init__(f"A value is nested more than {DEEPEST} levels deep.")


def parse_json(text: str | bytes) -> Any:
    """Parse JSON of limited size, without changing its values. Raises `ValueError` or `TooDeepError`."""
    if isinstance(text, str) and len(text) > MOST_VALUES and sum(map(text.count, ",[{")) > MOST_VALUES:
        raise ValueError(f"it has over {MOST_VALUES:,} values")
    try:
        return json.loads(text)
    except RecursionError:
        raise TooDeepError from None


def tidied(value: Any, depth: int = 0) -> Any:
    """Replace broken surrogate pairs and NaN, and reduce LangChain's serialised objects to their fields."""
    if isinstance(value, str):
        return value if value.isascii() else storable(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if depth > DEEPEST:
        raise TooDeepError
    if isinstance(value, list):
        return [tidied(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    value = fields_of(value)
    return {tidied(key): tidied(it, depth + 1) for key, it in value.items()}


def fields_of(value: dict[str, Any]) -> dict[str, Any]:
    """Unwrap an object that LangChain has serialised.

    LangChain writes a message as {"type", "data"}, or any object as {"lc", "id", "kwargs"}.
    """
    if len(value) == 2 and isinstance(data := value.get("data"), dict) and "content" in data and "type" in data:
        return data if data["type"] == value.get("type") else value
    if (
        "lc" not in value
        or not isinstance(fields := value.get("kwargs"), dict)
        or not isinstance(value.get("id"), list)
    ):
        return value
    role = _ROLES.get("".join(map(str, value["id"][-1:])).removesuffix("Chunk"))
    return fields | {"type": role} if role else fields
