"""Validate and mask recorded spans. In an app this runs off the request's path."""

import contextlib
from collections.abc import Callable
from typing import Any

from chidu.adapters.outputs import UnreadableOutputError, read_contexts
from chidu.models.trace import Span
from chidu.models.trial import Usage
from chidu.tracing.recording import RawSpan
from chidu.utils.system import storable

Mask = Callable[[str], str]

_TEXTS = ("input", "output", "documents", "error", "metadata", "tags", "session")
_SHORTEST_PHONE_NUMBER = 10**6


class Masking:
    """The process's hook. It lives here so that experiments' traces pass through it too."""

    hook: Mask | None = None


def masked(value: Any, mask: Mask | None) -> Any:
    """Raises if the hook does, or returns no text: what cannot be masked must not be kept."""
    if isinstance(value, str):
        if mask and not isinstance(value := mask(value), str):
            raise TypeError(f"the mask returned a {type(value).__name__}, not text")
        return value if value.isascii() else storable(value)
    if mask and type(value) is int and value >= _SHORTEST_PHONE_NUMBER:
        return value if (text := masked(str(value), mask)) == str(value) else text
    if isinstance(value, list):
        return [masked(item, mask) for item in value]
    if isinstance(value, dict):
        return {masked(key, None): masked(item, mask) for key, item in value.items()}
    return value


def finished(raw: RawSpan, project: str, mask: Mask | None) -> Span:
    fields = raw | {name: masked(raw[name], mask) for name in _TEXTS if name in raw}
    fields |= {name: storable(str(fields[name])) for name in ("name", "model", "session") if fields.get(name)}
    read, written = fields.pop("input_tokens", None), fields.pop("output_tokens", None)
    if isinstance(read or written, int | float):
        with contextlib.suppress(ValueError):
            fields["usage"] = Usage(input_tokens=read or 0, output_tokens=written or 0)
    if (documents := fields.pop("documents", None)) is not None:
        with contextlib.suppress(UnreadableOutputError, ValueError, TypeError):
            fields["documents"] = read_contexts(documents, None)
    tags = fields.get("tags")
    fields["tags"] = tuple(map(str, tags if isinstance(tags, list) else [tags])) if tags else None
    fields["metadata"] = fields["metadata"] if isinstance(fields.get("metadata"), dict) else None
    return Span(**{"project": project, **fields})
