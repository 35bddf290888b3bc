"""Look inside a row's nested values: objects, dotted paths and conversations."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from chidu.adapters.messages import role_of
from chidu.datasets.errors import BadInputError
from chidu.datasets.values import parse_list, parse_object

_DEEPEST, _MOST_PATHS, _ITEMS_NAMED = 4, 30, 2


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
    spoken = (role_of(it) or it.get("role") == "developer" or {"from", "value"} <= it.keys() for it in items)
    return items if all(spoken) else []
