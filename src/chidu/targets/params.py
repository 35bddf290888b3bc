"""Turn the parameters that a user wrote into the values that an app is called with."""

import contextlib
import inspect
import json
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from types import UnionType
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter, ValidationError

from chidu.config.params import FromFile, Unquoted
from chidu.datasets.decoding import read_text
from chidu.errors import ChiduError
from chidu.i18n import Phrase, first_few
from chidu.utils.secrets import Scrubber, is_secret, without_secrets

LONGEST_VALUE = 200_000
"""Characters. Every page that lists a run reads its parameters."""

_BAD_NAME = Phrase(
    "A parameter's name is one short line of text, not {name!r:.80}.",
    "参数名必须是一行简短的文字，不能是 {name!r:.80}。",
)
_NOT_JSON = Phrase(
    "The parameter {name} is stored with the run, so it must be a text, a number, true, false or null, or a list or "
    "table of those, not {value!r:.60}. Pass a name instead, and look the thing up in your app.",
    "参数 {name} 会随运行一起保存，因此只能是文字、数字、true、false、null，或由它们组成的列表和表，"
    "不能是 {value!r:.60}。请改为传入名称，再在应用中查找对应的对象。",
)
_TOO_LONG = Phrase(
    "The parameter {name} is longer than the limit of {most:,} characters.",
    "参数 {name} 超过了 {most:,} 个字符的上限。",
)
_A_SECRET = Phrase(
    "The parameter {name} holds a secret, and parameters are stored with the run. "
    "Have the app read it from the environment.",
    "参数 {name} 含有密钥，而参数会随运行一起保存。请让应用从环境变量读取它。",
)
_WRONG_TYPE = Phrase(
    "The target declares {name} as {kind}, which {text!r:.60} is not.",
    "应用把 {name} 声明为 {kind}，而 {text!r:.60} 不是。",
)
_NOT_TAKEN = Phrase(
    "The target {target} takes no parameter {name}. It takes: {known}.",
    "应用 {target} 不接收参数 {name}。它接收的参数：{known}。",
)
_NONE = Phrase("none", "无")


class Declared(NamedTuple):
    """What a target says of one of its parameters."""

    annotation: Any
    default: Any = None


@dataclass(frozen=True)
class Params:
    values: dict[str, Any]
    """As they are stored."""
    passed: dict[str, Any]
    """As the app gets them, so that a tuple stays one."""
    files: dict[str, str]
    """The file that each was read from, if any. Reports show that in the place of its text."""

    @classmethod
    def read(cls, given: Mapping[str, Any], declared: Mapping[str, Declared]) -> "Params":
        """`declared` says what a word on the command line is."""
        read = {name: _value(name, it, declared.get(name)) for name, it in given.items()}
        values = {name: _checked(name, it) for name, it in read.items()}
        passed = {name: it if isinstance(it, tuple | list | dict) else values[name] for name, it in read.items()}
        return cls(values, passed, {name: it.path for name, it in given.items() if isinstance(it, FromFile)})


def _value(name: str, given: Any, declared: Declared | None) -> Any:
    if isinstance(given, FromFile):
        return read_text(given.path, LONGEST_VALUE)
    if not isinstance(given, Unquoted):
        return given
    if declared is None or not _is_plain(kind := declared.annotation):
        wants_text = declared is not None and isinstance(declared.default, str) and given.value is not None
        return given.text if wants_text and not isinstance(given.value, bool) else given.value
    adapter = TypeAdapter(kind)
    for candidate in (given.value, given.text):
        with contextlib.suppress(ValidationError):
            adapter.validate_python(candidate, strict=True)
            return candidate
    try:
        return adapter.validate_python(given.value)  # As 1 for a bool, or 5.0 for an int.
    except ValidationError:
        raise ChiduError(_WRONG_TYPE.fill(name=name, kind=inspect.formatannotation(kind), text=given.text)) from None


def _is_plain(kind: Any) -> bool:
    if typing.get_origin(kind) in (typing.Union, UnionType):
        return all(map(_is_plain, typing.get_args(kind)))
    return typing.get_origin(kind) is Literal or any(kind is it for it in (int, float, bool, str, type(None)))


def _checked(name: object, value: Any) -> Any:
    """The value as it will read back from the store."""
    if not isinstance(name, str) or not 0 < len(name) <= 100 or not name.isprintable():
        raise ChiduError(_BAD_NAME.fill(name=name))
    try:
        text = json.dumps(value, allow_nan=False, ensure_ascii=False, default=_as_a_number)
        text.encode()
    except (TypeError, ValueError, RecursionError):
        raise ChiduError(_NOT_JSON.fill(name=name, value=value)) from None
    if len(text) > 2 * LONGEST_VALUE or (isinstance(value, str) and len(value) > LONGEST_VALUE):
        raise ChiduError(_TOO_LONG.fill(name=name, most=LONGEST_VALUE))
    if _holds_a_secret(name, value := json.loads(text)) or Scrubber().prose(text) != text:
        raise ChiduError(_A_SECRET.fill(name=name))
    return value


def _as_a_number(value: Any) -> Any:
    """For numpy's numbers, which is what `linspace` gives."""
    if getattr(value, "shape", None) != ():
        raise TypeError
    return value.item()


def _holds_a_secret(name: str, value: Any) -> bool:
    if isinstance(value, dict):
        return any(_holds_a_secret(*it) for it in value.items())
    if isinstance(value, list):
        return any(_holds_a_secret(name, it) for it in value)
    if not isinstance(value, str) or not value:
        return False
    # A prompt may speak of passwords, so only its URLs are searched.
    words = value.split()
    searched = [value] if len(words) <= 2 else [it for it in words if "://" in it]
    return is_secret(name) or any(without_secrets(it) != it for it in searched)


def keywords_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A function's parameters, with their annotations evaluated where that is possible."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # A built-in.
        return {}
    with contextlib.suppress(Exception):  # An annotation may name what is imported only for type checkers.
        signature = inspect.signature(function, eval_str=True)
    return dict(signature.parameters)


def named_in(parameters: Iterable[inspect.Parameter]) -> list[str]:
    return [it.name for it in parameters if it.kind in (it.POSITIONAL_OR_KEYWORD, it.KEYWORD_ONLY)]


def takes_any(parameters: Iterable[inspect.Parameter]) -> bool:
    return any(it.kind is it.VAR_KEYWORD for it in parameters)


def check_taken(target: str, given: Iterable[str], known: Collection[str], *advice: Phrase) -> None:
    """Refuse a parameter that the app would fail on, or silently ignore."""
    if name := next((it for it in given if it not in known), None):
        problem = _NOT_TAKEN.fill(target=target, name=name, known=first_few(list(known)) or _NONE)
        raise ChiduError(problem).followed_by(*advice)
