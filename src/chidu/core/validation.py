"""Saying what a model refused. No message repeats a value, which may be a secret."""

from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from chidu.core.errors import ChiduError

Model = TypeVar("Model", bound=BaseModel)


class Fault(NamedTuple):
    field: str
    """The outermost one. Empty where the whole value is at fault, as is the path."""
    path: str
    rule: str


def first_fault(error: ValidationError) -> Fault:
    first = error.errors(include_input=False)[0]
    steps = list(map(str, first["loc"]))
    return Fault("".join(steps[:1]), ".".join(steps), first["msg"].removeprefix("Value error, "))


def checked(model: type[Model], **fields: Any) -> Model:
    try:
        return model(**fields)
    except ValidationError as error:
        fault = first_fault(error)
        raise ChiduError(f"Bad {fault.field}: {fault.rule}.") from None
