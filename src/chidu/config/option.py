"""The `Option` annotation, and how each type of value is written on the command line and in chidu.toml."""

import dataclasses
import functools
import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, get_args

from chidu.config.params import parse_grid, parse_params, parse_settings
from chidu.errors import ChiduError
from chidu.i18n import Phrase

ANY_MODEL = "*"


def parse_pairs(flag: str, given: Iterable[str] | Mapping[str, object], *, secret: bool = False) -> dict[str, str]:
    """Parse repeated NAME=VALUE flags, or a TOML table. Errors never repeat a `secret` value."""
    if isinstance(given, Mapping):
        return {name: str(value) for name, value in given.items()}
    parsed: dict[str, str] = {}
    for item in given:
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals and value):
            en, zh = ("", "") if secret else (f", not {item!r}", f"，而不是 {item!r}")
            raise ChiduError(Phrase(f"{flag} takes NAME=VALUE{en}.", f"{flag} 的格式是 名称=值{zh}。"))
        if parsed.setdefault(key, value) != value:
            both = "" if secret else f", as {parsed[key]!r} and as {value!r}"
            raise ChiduError(Phrase(f"{flag} gives {key} twice{both}.", f"{flag} 重复指定了 {key}。"))
    return parsed


def _parse_number(flag: str, text: object, example: str) -> float:
    try:
        return float(str(text))
    except ValueError:
        raise ChiduError(
            Phrase(f"{flag} takes {example}, not {text!r}.", f"{flag} 需要数字，而不是 {text!r}。")
        ) from None


def _parse_numbers(flag: str, given: Any) -> dict[str, float]:
    return {key: _parse_number(flag, it, f"a number, as in {key}=0.8") for key, it in parse_pairs(flag, given).items()}


def _parse_prices(flag: str, given: Any) -> dict[str, list[float]] | None:
    """Parse IN,OUT or MODEL=IN,OUT for each use of the flag, or the file's list or table."""
    if isinstance(given, list) and given and all(isinstance(it, str) and re.search("^$|[,，=]", it) for it in given):
        given = {it.rpartition("=")[0].strip() or ANY_MODEL: it.rpartition("=")[2] for it in given}
    elif isinstance(given, list) and len(given) == 1:
        given = given[0]
    found = {}
    for model, prices in (given if isinstance(given, dict) else {ANY_MODEL: given}).items():
        if prices != "":
            parts = prices if isinstance(prices, list) else re.split("[,，]", str(prices))
            found[model] = [_parse_number(flag, it, "two numbers, as in 0.8,2") for it in parts]
    return found or None


def _parse_json(flag: str, given: object) -> object:
    try:
        return json.loads(given or "null") if isinstance(given, str) else given
    except ValueError as error:
        raise ChiduError(
            Phrase(
                f'{flag} takes a JSON object, such as {{"top_p": 1}}: {error}.',
                f'{flag} 需要 JSON 对象，例如 {{"top_p": 1}}：{error}。',
            )
        ) from None


class ValueType(NamedTuple):
    """How a value is written in chidu.toml and on the command line."""

    description: Phrase
    in_file: tuple[type, ...]
    on_command_line: Any
    parse: Callable[[str, Any], Any] = lambda flag, value: value


_TABLE = Phrase("a table", "表")
TEXT = ValueType(Phrase("text in quotes", "带引号的文字"), (str,), str)
WHOLE = ValueType(Phrase("a whole number", "整数"), (int,), int)
NUMBER = ValueType(Phrase("a number", "数字"), (int, float), float)
SWITCH = ValueType(Phrase("true or false", "true 或 false"), (bool,), bool)
NAMES = ValueType(Phrase("a list of names", "名称列表"), (list, str), str)
TEXTS = ValueType(
    Phrase("a list of labels", "标签列表"),
    (list, str),
    list[str],
    lambda flag, value: [value] if isinstance(value, str) else list(map(str, value)),
)
PAIRS = ValueType(_TABLE, (dict,), list[str], parse_pairs)
HEADERS = ValueType(_TABLE, (dict,), list[str], functools.partial(parse_pairs, secret=True))
NUMBERS = ValueType(_TABLE, (dict,), list[str], _parse_numbers)
PRICES = ValueType(
    Phrase("a list of two numbers, or a table of them", "两个数字的列表，或由这种列表组成的表"),
    (list, str, dict),
    list[str],
    _parse_prices,
)
JSON = ValueType(_TABLE, (dict,), str, _parse_json)
PARAMS = ValueType(_TABLE, (dict,), list[str], parse_params)
GRID = ValueType(_TABLE, (dict,), list[str], parse_grid)
SETTINGS = ValueType(Phrase("a list of tables", "表的列表"), (list,), None, parse_settings)
TARGETS = ValueType(TEXT.description, (str,), list[str], lambda flag, it: it[0] if len(it) == 1 else it)
TEMPLATE = ValueType(Phrase("a table, or JSON in quotes", "表，或带引号的 JSON"), (dict, str), str)


@dataclass(frozen=True)
class Option:
    """Puts a field on the command line and in chidu.toml. A field without one is for Python only."""

    metavar: str | None
    help: str
    type: ValueType | None = None
    """By default it follows from the field's annotation."""
    _: KW_ONLY
    flag: str | None = None
    """By default the field's name, with hyphens. Several are written between spaces."""
    is_argument: bool = False
    """It is given by position and not by a flag."""
    in_file: bool = True
    on_command_line: bool = True
    limits: tuple[float, float] | None = None
    variable: str | None = None
    """An environment variable, which outranks the file."""
    part_of: str | None = None
    """The option that it describes. Naming another judge must not send its key to the address in the file."""


def options_of(config: Any) -> dict[str, Option]:
    """The options by field name, each with its flag and type filled in. A subclass's own come first."""
    by_annotation = {bool: SWITCH, int: WHOLE, float: NUMBER}
    fields, options = {it.name: it for it in dataclasses.fields(config)}, {}
    declared = (name for base in config.__mro__ for name in inspect.get_annotations(base))
    for name in filter(fields.__contains__, declared):
        annotation, option = (*get_args(fields[name].type), None, None)[:2]
        if isinstance(option, Option):
            plain = next((by_annotation[it] for it in (annotation, *get_args(annotation)) if it in by_annotation), TEXT)
            flag = option.flag or f"--{name.replace('_', '-')}"
            options[name] = dataclasses.replace(option, type=option.type or plain, flag=flag)
    return options
