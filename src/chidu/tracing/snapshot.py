"""Copying an app's values as JSON, quickly and without side effects: no iterator is drawn on, no repr is called."""

import dataclasses
import datetime
import enum
import itertools
import math
import numbers
from collections.abc import Mapping
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from chidu.shapes.json_values import fields_of

LARGEST = 4_000_000
"""Characters in one input or output."""
_DEEPEST, _LONGEST_LIST, _COST_OF_AN_ITEM = 20, 1000, 40
_CUT = "…"
_AS_TEXT = (datetime.date, datetime.time, datetime.timedelta, Decimal, UUID, PurePath)
_TELLING_ATTRIBUTES = ("answer", "contexts", "page_content", "text", "content", "id", "score", "role")


class Snapshot:
    __slots__ = ("size", "value")

    def __init__(self, value: object) -> None:
        self.size = 0
        try:
            self.value = self._copy(value, 0)
        except Exception:  # Another thread changed it, or a property raised.
            self.value = f"<{type(value).__name__}>"

    def _copy(self, value: Any, depth: int) -> Any:
        kind, room = type(value), LARGEST - self.size
        self.size += _COST_OF_AN_ITEM
        if kind is str:
            self.size += min(len(value), max(room, 0))
            return value if len(value) <= room else value[: max(room, 0)] + _CUT
        if value is None or kind is bool or (kind is int and value.bit_length() < 200):
            return value
        if kind is float:
            return value if math.isfinite(value) else None
        if depth > _DEEPEST or room < 0:
            return _CUT
        if kind is dict:
            return self._members(fields_of(value), depth + 1)
        if kind is list or isinstance(value, list | tuple | set | frozenset):
            copied = [self._copy(item, depth + 1) for item in itertools.islice(value, _LONGEST_LIST)]
            return [*copied, _CUT] if len(value) > _LONGEST_LIST else copied
        return self._copy(_simplified(value), depth + 1)

    def _members(self, members: dict[Any, Any], depth: int) -> dict[str, Any]:
        copied = {}
        for key, value in members.items() if len(members) <= _LONGEST_LIST else [*members.items()][:_LONGEST_LIST]:
            name = str(key)
            if type(value) is str and (size := self.size + len(value) + _COST_OF_AN_ITEM) < LARGEST:
                copied[name], self.size = value, size  # Most members are short texts, which need no call.
            else:
                copied[name] = self._copy(value, depth)
        return copied


def _simplified(value: Any) -> object:
    if isinstance(value, BaseModel):
        return {name: it for name, it in value.__dict__.items() if it is not None and not _is_empty_dict(it)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, Mapping):
        return dict(itertools.islice(value.items(), _LONGEST_LIST))
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) and abs(value) < 2**64 else float(value)  # type: ignore[operator]
    if isinstance(value, _AS_TEXT):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    own = getattr(value, "__dict__", {})
    return {name: own[name] for name in _TELLING_ATTRIBUTES if name in own} or f"<{type(value).__name__}>"


def _is_empty_dict(value: object) -> bool:
    return type(value) is dict and not value
