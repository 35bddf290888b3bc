"""Refusing bad arguments, and saying why."""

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
    """Without the value, which may be a secret."""
    first = error.errors(include_input=False)[0]
    steps = list(map(str, first["loc"]))
    return Fault("".join(steps[:1]), ".".join(steps), first["msg"].removeprefix("Value error, "))


def checked(model: type[Model], **fields: Any) -> Model:
    try:
        return model(**fields)
    except ValidationError as error:
        fault = first_fault(error)
        raise ChiduError(f"Bad {fault.field}: {fault.rule}.") from None


def check_range(name: str, value: float, lowest: float, highest: float) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not lowest <= value <= highest:
        raise ChiduError(f"{name} must be from {lowest:g} to {highest:g}, not {value!r}.")
