"""The base class of stored records, digests, and readable validation errors."""

import hashlib
import json
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from chidu.errors import ChiduError
from chidu.i18n import Phrase

Model = TypeVar("Model", bound=BaseModel)

_to_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode

_RULES_IN_CHINESE = {
    "greater_than": "必须大于 {gt}",
    "greater_than_equal": "不能小于 {ge}",
    "less_than": "必须小于 {lt}",
    "less_than_equal": "不能大于 {le}",
    "finite_number": "必须是有限的数字",
    "literal_error": "必须是 {expected}",
    "missing": "缺少这一项",
    "extra_forbidden": "不支持这一项",
    "too_short": "至少要有 {min_length} 项",
    "too_long": "最多只能有 {max_length} 项",
    "string_too_short": "至少要有 {min_length} 个字符",
    "string_too_long": "最多只能有 {max_length} 个字符",
    "string_type": "必须是文字",
    **dict.fromkeys(["int_type", "int_parsing", "int_from_float"], "必须是整数"),
    **dict.fromkeys(["float_type", "float_parsing"], "必须是数字"),
    **dict.fromkeys(["bool_type", "bool_parsing"], "必须是 true 或 false"),
    **dict.fromkeys(["dict_type", "model_type"], "必须是对象"),
    **dict.fromkeys(["list_type", "tuple_type"], "必须是列表"),
}
"""By pydantic's error type."""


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


class InvalidValueError(ValueError):
    """Raised by a validator to state, in both languages, the rule that a value breaks."""

    def __init__(self, phrase: Phrase) -> None:
        super().__init__(phrase.en)
        self.phrase = phrase


class FieldError(NamedTuple):
    field: str
    """The outermost one. Empty where the whole value is at fault, as is the path."""
    path: str
    phrase: Phrase
    """The rule that the value breaks."""

    @property
    def rule(self) -> str:
        return self.phrase.en


def first_error(error: ValidationError) -> FieldError:
    """Describe the first fault that pydantic found. The value is left out, since it may be a secret."""
    first = error.errors(include_input=False)[0]
    steps, context = list(map(str, first["loc"])), first.get("ctx", {})
    en = zh = first["msg"].removeprefix("Value error, ")
    if isinstance(cause := context.get("error"), InvalidValueError):
        zh = cause.phrase.zh
    elif template := _RULES_IN_CHINESE.get(first["type"]):
        zh = template.format(**context).replace(" or ", " 或 ")
    return FieldError("".join(steps[:1]), ".".join(steps), Phrase(en, zh))


def checked(model: type[Model], **fields: Any) -> Model:
    """Build a model from a user's values, raising `ChiduError` for the first bad one."""
    try:
        return model(**fields)
    except ValidationError as error:
        fault = first_error(error)
        message = Phrase("Bad {field}: {rule}.", "{field} 有误：{rule}。")
        raise ChiduError(message.fill(field=fault.field, rule=fault.phrase)) from None
