"""Read --param flags, and the tables of parameters in chidu.toml."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from chidu.errors import ChiduError
from chidu.i18n import Phrase

_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?|-?\.[0-9]+")
_COMMA = re.compile("[,，]")

_NO_VALUE = Phrase(
    "{flag} takes NAME=VALUE, as in k=5, not {given!r:.80}.", "{flag} 的格式是 名称=值，如 k=5，而不是 {given!r:.80}。"
)
_TWICE = Phrase(
    "{flag} gives {name} several values. `chidu sweep` tries each of them. For a text or a list, write JSON: "
    """{name}='"1,3"' or {name}='[1,3]'.""",
    "{flag} 为 {name} 指定了多个值。如需逐个尝试，请用 `chidu sweep`。如果它是文字或列表，请写成 JSON："
    """{name}='"1,3"' 或 {name}='[1,3]'。""",
)
_WIDE_COMMA = Phrase(
    """{flag} has a full-width comma in {name}. Part values with a plain one, or quote a text, as in '"a，b"'.""",
    """{flag} 的 {name} 中有全角逗号。多个取值请用半角逗号分隔；如果它是一段文字，请加引号，如 '"简洁，礼貌"'。""",
)
_EMPTY = Phrase(
    """{flag} has an empty value for {name}. An empty text is written '""'.""",
    """{flag} 中 {name} 有一个值是空的。空文字请写成 '""'。""",
)


class Unquoted(NamedTuple):
    """A word from the command line. Whether 1.10 is a number or a text depends on what the target declares."""

    text: str

    @property
    def value(self) -> Any:
        if _NUMBER.fullmatch(self.text):
            return int(self.text) if self.text.lstrip("-").isdigit() else float(self.text)
        return _WORDS.get(self.text, self.text)


class FromFile(NamedTuple):
    """A text that is to be read from a file."""

    path: str


def parse_params(flag: str, given: Iterable[str] | Mapping[str, Any]) -> dict[str, Any]:
    """One value for each name."""
    if isinstance(given, Mapping):
        return {name: _from_toml(it) for name, it in given.items()}
    params: dict[str, Any] = {}
    for name, text in _pairs(flag, given):
        value, end = _json_at(text, 0) or (None, 0)
        value = value if end == len(text) else _word(text)
        if params.setdefault(name, value) != value or (_COMMA.search(text) and _are_numbers(text)):
            raise ChiduError(_TWICE.fill(flag=flag, name=name))
    return params


def parse_grid(flag: str, given: Iterable[str] | Mapping[str, Any]) -> dict[str, list[Any]]:
    """The values to try for each name. Commas part them, except inside JSON."""
    if isinstance(given, Mapping):
        return {name: list(map(_from_toml, it if isinstance(it, list) else [it])) for name, it in given.items()}
    grid: dict[str, list[Any]] = {}
    for name, text in _pairs(flag, given):
        values = list(_split(text.replace("，", ",") if _are_numbers(text) else text))
        if any(isinstance(it, Unquoted) and "，" in it.text for it in values):
            raise ChiduError(_WIDE_COMMA.fill(flag=flag, name=name))
        if any(it == Unquoted("") for it in values):
            raise ChiduError(_EMPTY.fill(flag=flag, name=name))
        grid.setdefault(name, []).extend(values)
    return grid


def parse_settings(flag: str, given: list[Any]) -> list[Any]:
    return [parse_params(flag, it) if isinstance(it, Mapping) else it for it in given]


def _pairs(flag: str, given: Iterable[str]) -> Iterator[tuple[str, str]]:
    for item in given:
        name, _, text = (it.strip() for it in item.partition("="))
        if not (name and text):
            raise ChiduError(_NO_VALUE.fill(flag=flag, given=item))
        yield name, text


def _are_numbers(text: str) -> bool:
    return all(_NUMBER.fullmatch(it.strip()) for it in _COMMA.split(text))


def _split(text: str) -> Iterator[Any]:
    at = 0
    while at <= len(text):
        at += len(text[at:]) - len(text[at:].lstrip())
        value, end = _json_at(text, at) or (None, at)
        comma = f"{text},".index(",", end)
        if end > at and not text[end:comma].strip():
            yield value
        else:
            yield _word(text[at:comma].strip())
        at = comma + 1


def _json_at(text: str, at: int) -> tuple[Any, int] | None:
    """The quoted text, list or object that starts here, and where it ends."""
    try:
        return json.JSONDecoder().raw_decode(text, at) if text.startswith(('"', "[", "{"), at) else None
    except (ValueError, RecursionError):
        return None


def _word(text: str) -> Unquoted | FromFile:
    return FromFile(text[1:]) if text.startswith("@") and len(text) > 1 else Unquoted(text)


def _from_toml(value: Any) -> Any:
    is_a_file = isinstance(value, dict) and value.keys() == {"file"} and isinstance(value["file"], str)
    return FromFile(value["file"]) if is_a_file else value
