"""A request's JSON, in which a placeholder stands for a whole value."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from chidu.core.errors import ChiduError
from chidu.targets.conversation import Turn

PLACEHOLDER = re.compile(r"\{\{\s*([^{}]*?)\s*\}\}")
METADATA = "metadata."
CARRY_HISTORY = frozenset({"history", "messages"})
_VALUES: Mapping[str, Callable[[Turn], object]] = {
    "question": lambda turn: turn.case.question,
    "history": lambda turn: turn.history,
    "messages": lambda turn: turn.messages,
    "conversation_id": lambda turn: turn.conversation_id,
    "case_id": lambda turn: turn.case.id,
    "metadata": lambda turn: turn.case.metadata,
}


def read_template(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ChiduError(
            f'The request is not JSON: {error}. A placeholder goes in quotes, as in {{"query": "{{{{question}}}}"}}.'
        ) from None


def texts_in(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield template
    elif isinstance(template, list):
        for item in template:
            yield from texts_in(item)
    elif isinstance(template, dict):
        for key, item in template.items():
            if found := PLACEHOLDER.search(key):
                raise ChiduError(f"The request has {found[0]} in a key. A placeholder must be a whole value.")
            yield from texts_in(item)


def placeholders_in(template: Any) -> frozenset[str]:
    """Raises for one that is unknown or out of place."""
    names = set()
    for text in texts_in(template):
        if not (found := PLACEHOLDER.search(text)):
            continue
        if found[0] != text:
            raise ChiduError(
                f"The request has {found[0]} inside a longer string. A placeholder must be a whole value, "
                f'as in "{found[0]}": chidu inserts JSON values, and never pastes into text.'
            )
        if found[1] not in _VALUES and not found[1].startswith(METADATA):
            known = ", ".join(f"{{{{{name}}}}}" for name in (*_VALUES, f"{METADATA}COLUMN"))
            raise ChiduError(f"The request has an unknown placeholder, {found[0]}. There are {known}.")
        names.add(found[1])
    return frozenset(names)


def filled(template: Any, turn: Turn, expand: Callable[[str], str]) -> Any:
    """`expand` sees only the template's own text, so a question can never name a variable."""
    if isinstance(template, dict):
        return {key: filled(item, turn, expand) for key, item in template.items()}
    if isinstance(template, list):
        items: list[Any] = []
        for item in template:  # Messages are spliced in, so that a system prompt can stand before them.
            value = filled(item, turn, expand)
            items += value if _name_of(item) in CARRY_HISTORY else [value]
        return items
    if (name := _name_of(template)) is None:
        return expand(template) if isinstance(template, str) else template
    return _VALUES[name](turn) if name in _VALUES else turn.case.metadata.get(name.removeprefix(METADATA))


def _name_of(value: object) -> str | None:
    found = PLACEHOLDER.fullmatch(value) if isinstance(value, str) else None
    return found[1] if found else None
