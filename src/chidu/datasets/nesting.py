"""Look inside a row's nested values: objects, dotted paths and conversations."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from chidu.adapters.messages import is_reasoning, names_reasoning, role_of
from chidu.adapters.openai import is_a_response, is_an_item
from chidu.datasets.aliases import field_named, fold
from chidu.datasets.errors import BadInputError
from chidu.datasets.values import parse_list, parse_object

_DEEPEST, _MOST_PATHS, _ITEMS_NAMED = 4, 30, 2
_TEXT_KEYS = ("text", "content", "value", "message", "文本", "内容")
_BOOKKEEPING = re.compile(
    r"(?:.*[_.-])?(?:role|from|(?:uu)?ids?|type|kind|object|status|model|name|lang(?:uage)?|locale|version|reason|url|source"
    r"|date|time(?:stamp)?|at|format|system|instructions|fingerprint|tier)|(?-i:.*[a-z]I[dD])|角色|类型|编号|来源",
    re.IGNORECASE,
)


def opened(value: object) -> Any:
    """The object or list that a cell spells in JSON or Python. Any other value is returned as it is."""
    if not isinstance(value, str):
        return value.tolist() if getattr(value, "ndim", 0) and hasattr(value, "tolist") else value
    with contextlib.suppress(BadInputError):
        inside = parse_object(value) if value.lstrip().startswith("{") else parse_list(value.strip())
        return value if inside is None else inside
    return value


def at_path(value: object, path: str) -> object:
    """Follow a path such as `vars.q` or `turns.0.text`. Returns None where it leads nowhere."""
    inside = opened(value)
    if isinstance(inside, list):
        step, _, rest = path.partition(".")
        item = inside[int(step)] if step.isdecimal() and len(step) < 10 and int(step) < len(inside) else None
        return at_path(item, rest) if rest else item
    if not isinstance(inside, Mapping):
        return None
    if path in inside:
        return inside[path]
    keys = (key for key in inside if path.startswith(f"{key}."))  # A key may have a dot of its own.
    return next((it for key in keys if (it := at_path(inside[key], path[len(f"{key}.") :])) is not None), None)


def with_paths(values: dict[str, object], wanted: Iterable[str]) -> dict[str, object]:
    """Add a column for each dotted name that leads to a value."""
    paths = (path for path in wanted if "." in path and path not in values)
    found = {path: it for path in paths if (it := at_path(values, path)) is not None}
    return values | found if found else values


def text_paths(values: Mapping[str, object]) -> list[str]:
    """The first paths that lead to a text inside a column, for an error to offer."""
    paths = (path for column, value in values.items() for path in _paths(column, opened(value), 0))
    return list(itertools.islice(paths, _MOST_PATHS))


def likely_path(column: str, value: object, field: str) -> str | None:
    """The path that most plausibly leads to a field's text. Keys such as `role`, and a model's thinking, never do."""

    def rank(path: str) -> int | None:
        steps = path.removeprefix(f"{column}.").split(".")
        key = next((it for it in reversed(steps) if not it.isdecimal()), "")
        named = field_named(key) if len(key) > 1 else None
        if named == field or {named, field} == {"answer", "reference"}:
            return 0 if named == field else 1
        holders = [at_path(value, ".".join(steps[:end])) if end else opened(value) for end in range(len(steps))]
        if any(is_reasoning(it) or role_of(it) == "system" for it in holders) or any(map(names_reasoning, steps)):
            return None
        if field in ("id", "group"):
            return 2 if key == "name" or fold(key).endswith("id") else None
        return None if named or _BOOKKEEPING.fullmatch(key) else 2 if fold(key) in _TEXT_KEYS else 3

    ranks = {path: it for path in text_paths({column: value}) if (it := rank(path)) is not None}
    return min(ranks, key=ranks.__getitem__, default=None)


def _paths(path: str, value: object, depth: int) -> Iterator[str]:
    if isinstance(value, str) and depth:
        yield path
    elif isinstance(value, Mapping | list) and depth < _DEEPEST:
        for key, member in value.items() if isinstance(value, Mapping) else enumerate(value[:_ITEMS_NAMED]):
            yield from _paths(f"{path}.{key}", member, depth + 1)


def objects_in(value: object) -> list[Mapping[str, Any]]:
    """The items of a list that holds only objects. Anything else has none."""
    items = opened(value)
    return items if isinstance(items, list) and all(isinstance(it, Mapping) for it in items) else []


def conversation_in(value: object) -> list[Mapping[str, Any]]:
    """The messages of a cell that holds a conversation, in OpenAI's, Ragas's or ShareGPT's style."""
    items = objects_in(value)
    spoken = [role_of(it) or it.get("role") == "developer" or {"from", "value"} <= it.keys() for it in items]
    return items if any(spoken) and all(said or is_an_item(it) for said, it in zip(spoken, items, strict=True)) else []


def is_reply(value: object) -> bool:
    """Whether a value is a model's message, a completion, a response, or a list of messages and items."""
    if isinstance(value, Mapping):
        is_message = role_of(value) == "assistant" and not value.keys().isdisjoint(("content", "tool_calls"))
        return is_message or is_a_response(value) or any("message" in it for it in objects_in(value.get("choices")))
    items = objects_in(value) if isinstance(value, list) else []
    return bool(items) and (is_an_item(items[-1]) or any(role_of(it) == "assistant" for it in items))
