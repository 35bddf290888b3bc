"""The base class of stored records, digests, and readable validation errors."""

import hashlib
import json
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from chidu.errors import ChiduError

Model = TypeVar("Model", bound=BaseModel)

_to_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def to_json(self) -> str:
        """The stored form. It has every field, so a later change to a default cannot change what was stored."""
        return self.model_dump_json()

    def canonical_json(self) -> str:
        """The form to digest. It leaves defaults out, so that adding a field changes no digest."""
        return self.model_dump_json(exclude_defaults=True)


def digest(*parts: object) -> str:
    """128 bits of SHA-256 over JSON values, the same on every machine and in every release."""
    return hashlib.sha256(_to_json(parts).encode()).hexdigest()[:32]


class FieldError(NamedTuple):
    field: str
    """The outermost one. Empty where the whole value is at fault, as is the path."""
    path: str
    rule: str


def first_error(error: ValidationError) -> FieldError:
    """Without the value, which may be a secret."""
    first = error.errors(include_input=False)[0]
    steps = list(map(str, first["loc"]))
    return FieldError("".join(steps[:1]), ".".join(steps), first["msg"].removeprefix("Value error, "))


def checked(model: type[Model], **fields: Any) -> Model:
    try:
        return model(**fields)
    except ValidationError as error:
        fault = first_error(error)
        raise ChiduError(f"Bad {fault.field}: {fault.rule}.") from None
