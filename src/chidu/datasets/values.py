"""Single values: how any of them becomes text or metadata without changing what was typed."""

import datetime
import math
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel, JsonValue

from chidu.core.encoding import storable
from chidu.core.language import Phrase
from chidu.datasets import limits
from chidu.datasets.problems import BadInputError, excerpt

_INVISIBLE = "\0\ufeff\u200b\u2060" + "".join(filter(str.isspace, map(chr, range(0x3001))))


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A cell whose value is lost. It is an error in a field; in metadata, `shown` stands in if there is one."""

    cause: str | Phrase
    shown: str | None = None


def clean(text: str) -> str:
    """Stripped, in NFC, with plain line ends, and with U+FFFD for half a surrogate pair."""
    limits.check(len(text), limits.CELL_CHARACTERS, "characters in one value")
    if not text.isascii():
        text = unicodedata.normalize("NFC", storable(text))
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.strip(_INVISIBLE)


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip(_INVISIBLE))


def number_as_typed(typed: str) -> int | float | str:
    """The number, if it prints as it was typed; otherwise (007, 1.10, 1e3) the text."""
    try:
        number = int(typed) if typed.lstrip("-").isdigit() else float(typed)
    except ValueError:
        return typed
    return number if repr(number) == typed and typed not in ("nan", "inf", "-inf") else typed


def to_text(value: object) -> str:
    if isinstance(value, str):
        return clean(value)
    simple = to_json_value(value)
    if isinstance(simple, list | dict):
        kind = "a list" if isinstance(simple, list) else "an object"
        raise BadInputError(f"expected text but found {kind}: {excerpt(simple)}")
    if isinstance(value, Unreadable):
        raise BadInputError(value.cause)
    if isinstance(simple, bool):
        return str(simple).lower()
    return "" if simple is None else str(simple)


def to_json_value(value: Any, depth: int = 0) -> JsonValue:
    """Plain JSON with sorted keys, so that the order of columns is no part of a case. NaN is a blank."""
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, str):
        return clean(str(value))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        limits.check(value.bit_length(), 10_000, "bits in one number")
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else "" if math.isnan(value) else str(value)
    if depth > limits.NESTING:
        raise limits.too_deep()
    if isinstance(value, Mapping):
        members = {to_text(key): to_json_value(member, depth + 1) for key, member in value.items()}
        if len(members) < len(value):
            raise BadInputError(f"an object has the same key twice: {excerpt(list(value))}")
        return dict(sorted(members.items()))
    if isinstance(value, list | tuple):
        return [to_json_value(item, depth + 1) for item in value]
    return to_json_value(_simplified(value), depth + 1)


def _simplified(value: Any) -> object:
    if isinstance(value, Unreadable):
        if value.shown is None:
            raise BadInputError(value.cause)
        return value.shown
    if type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, datetime.datetime):
        midnight = value.time() == datetime.time() and value.tzinfo is None
        return value.date().isoformat() if midnight else value.isoformat(" ")
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | Decimal | UUID | PurePath):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, BaseModel):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return str(value) if type(value).__name__ == "datetime64" else value.tolist()
    raise BadInputError(f"a value of type {type(value).__name__} cannot be stored; pass text, numbers, lists or dicts")
