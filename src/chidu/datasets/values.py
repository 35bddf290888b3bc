"""Convert cells to text, lists and objects without changing what was typed."""

import ast
import datetime
import json
import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import BaseModel, JsonValue

from chidu.datasets import limits
from chidu.datasets.errors import BadInputError, excerpt, listing
from chidu.i18n import Phrase
from chidu.utils.system import storable

_INVISIBLE = "\0\ufeff\u200b\u2060" + "".join(filter(str.isspace, map(chr, range(0x3001))))

_OPENS_LIST = re.compile(
    r"""(?:array\()?\[[\s\[(]*+(?:["'{]|[“‘][^“‘”’]*+[”’]\s*+[,，]|(?:np\.\w+|Document|\w+Message)\()"""
)
_OPENS_TUPLE = re.compile(r"""\(\s*["']""")
_BETWEEN_ITEMS = re.compile(r"""["'”’}]\s*[,，、]\s*["'“‘{]|["']\s+["']""")
# The closing quote is optional so that an unclosed string is scanned once, not once for each quote in it.
_TOKEN = re.compile(
    r"""(?P<item>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[}\]])(?P<gap>\s*+(?=["'{\[]))?|(?P<cut>\.\.\.)|\s+""",
    re.DOTALL,
)
_NAMES = {"nan": "", "null": None, "true": True, "false": False}
_OF_CHARACTERS = Phrase("characters in one value", "单个值的字符数")
_OF_BITS = Phrase("bits in one number", "单个数字的二进制位数")


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A cell whose value is lost. It is an error in a field; in metadata, `shown` stands in if there is one."""

    cause: str | Phrase
    shown: str | None = None


class ShownNumber(str):
    """A workbook's number as its format shows it. It is one value, whatever commas it has."""

    __slots__ = ("as_id",)
    as_id: str
    """The same without thousands separators."""


def clean(text: str) -> str:
    """Strip text, normalise it to NFC and plain line ends, and replace half a surrogate pair with U+FFFD."""
    limits.check(len(text), limits.CELL_CHARACTERS, _OF_CHARACTERS)
    if not text.isascii():
        text = unicodedata.normalize("NFC", storable(text))
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.strip(_INVISIBLE)


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip(_INVISIBLE))


def number_as_typed(typed: str) -> int | float | str:
    """Parse a number if it prints as it was typed. Otherwise, as for 007, 1.10 or 1e3, keep the text."""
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
        kind = Phrase("a list", "列表") if isinstance(simple, list) else Phrase("an object", "对象")
        raise BadInputError(
            Phrase(
                f"expected text but found {kind.en}: {excerpt(simple)}", f"应为文字，实际是{kind.zh}：{excerpt(simple)}"
            )
        )
    if isinstance(value, Unreadable):
        raise BadInputError(value.cause)
    if isinstance(simple, bool):
        return str(simple).lower()
    return "" if simple is None else str(simple)


def to_id(value: object) -> str:
    return value.as_id if isinstance(value, ShownNumber) else to_text(value)


def to_json_value(value: Any, depth: int = 0) -> JsonValue:
    """Convert a value to plain JSON, with NaN as a blank.

    Keys are sorted, so that the order of columns is no part of a case.
    """
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, str):
        return clean(str(value))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        limits.check(value.bit_length(), 10_000, _OF_BITS)
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else "" if math.isnan(value) else str(value)
    if depth > limits.NESTING:
        raise limits.too_deep()
    if isinstance(value, Mapping):
        members = {to_text(key): to_json_value(member, depth + 1) for key, member in value.items()}
        if len(members) < len(value):
            raise BadInputError(
                Phrase(
                    f"an object has the same key twice: {excerpt(list(value))}",
                    f"对象中有重复的键：{excerpt(list(value))}",
                )
            )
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


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        first = next(value for name, value in pairs if name == key)
        raise BadInputError(
            Phrase(
                f"the key {excerpt(key)} appears twice in one object, first with {excerpt(first)}",
                f"键 {excerpt(key)} 在同一个对象中出现了两次，第一次的值是 {excerpt(first)}",
            )
        )
    return members


DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_int=number_as_typed,
    parse_float=number_as_typed,
    parse_constant=lambda name: "" if name == "NaN" else name,  # NaN is how a blank cell leaves pandas.
    strict=False,
)


def parse_list(cell: str) -> list[Any] | None:
    """The items of a cell that is a list of quoted texts or objects. None for plain text, such as `[1] 见第三条`."""
    if not cell.startswith(("[", "(", "array(")):
        return None
    if re.fullmatch(r"\[\s*\]", cell):
        return []
    bracketed = bool(_OPENS_LIST.match(cell))
    if not bracketed and not _OPENS_TUPLE.match(cell):
        return None
    value = _parse(cell)
    if isinstance(value, list):
        return value
    if bracketed and (cell.endswith("]") or "]" not in cell or _BETWEEN_ITEMS.search(cell)):
        raise BadInputError(
            Phrase(
                f"{excerpt(cell)} starts like a list but is not one; it may have been cut short or lack a quote. "
                'Write it as ["first", "second"]',
                f'{excerpt(cell)} 开头像列表，但格式不对，可能被截断或缺少引号。请写成 ["甲", "乙"]',
            )
        )
    return None


def parse_object(cell: str) -> dict[str, Any] | None:
    value = _parse(cell.strip()) if cell.lstrip().startswith("{") else None
    return value if isinstance(value, dict) else None


def parse_value(text: str) -> object:
    """Parse JSON or a Python literal. Any other text is returned as it is."""
    value = _parse(f"[{text}]")
    return value[0] if isinstance(value, list) and len(value) == 1 else text


def elided(cell: str) -> BadInputError:
    """The error for a list that was printed with '...' in place of some items."""
    return BadInputError(
        Phrase(
            f"the list {excerpt(cell)} was printed with '...' in place of some items. "
            "Save the data as JSON Lines, or call .tolist() on each array first",
            f"列表 {excerpt(cell)} 中有些项被省略成了 '...'。请把数据存为 JSON Lines，或先对每个数组调用 .tolist()",
        )
    )


def _parse(cell: str) -> object:
    """Parse a cell as JSON or a Python literal. Returns None if it is neither."""
    try:
        return DECODER.decode(cell)
    except RecursionError:
        raise limits.too_deep() from None
    except ValueError:
        pass
    try:
        source = _TOKEN.sub(_respelled, cell).encode()
        with warnings.catch_warnings(action="ignore"):  # Python warns of escapes such as \d, and keeps them.
            return _literal(ast.parse(source, mode="eval").body, source)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def _respelled(token: re.Match[str]) -> str:
    """Rewrite a token so that the cell becomes one line of Python.

    It adds the commas that NumPy leaves out, since Python would join 'a' 'b' into 'ab'.
    """
    if token["cut"]:
        if token.string[token.end() :].lstrip(" ,\n").startswith(("'", '"', "{", "]")):
            raise elided(token.string)
        raise ValueError("dots outside a string")
    if not token["item"]:
        return " "
    if token["gap"] == "":
        raise ValueError("two items touch")
    return token["item"].replace("\n", "\\n") + ("," if token["gap"] else "")


def _literal(node: ast.expr | None, source: bytes) -> object:
    """Evaluate a literal's syntax tree.

    Nothing is run: a call such as `np.str_('a')` or `Document(page_content='a')` stands for its arguments.
    """
    match node:
        case ast.Constant(value=str() | bool() | None as value):
            return value
        case ast.Constant(value=int() | float()) | ast.UnaryOp(operand=ast.Constant(value=int() | float())):
            return number_as_typed(source[node.col_offset : node.end_col_offset].decode())
        case ast.Name(id=name) if name in _NAMES:
            return _NAMES[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item, source) for item in items]
        case ast.Dict(keys=keys, values=values):
            pairs = [(_literal(key, source), _literal(value, source)) for key, value in zip(keys, values, strict=True)]
            if len(members := dict(pairs)) == len(pairs):
                return members
        case ast.Call(func=ast.Name(id="array") | ast.Attribute(value=ast.Name(id="np")), args=[argument]):
            return _literal(argument, source)
        case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
            return {"type": name} | {str(keyword.arg): _literal(keyword.value, source) for keyword in keywords}
    raise ValueError("not a literal")


class GridRow(NamedTuple):
    """A table's row, before its columns have names. Only a workbook knows more than the cells."""

    place: str
    cells: Sequence[object]
    merged: Sequence[range] = ()
    """The columns that each merged cell lies across."""
    from_above: Sequence[int] = ()
    """The columns whose values are those of merged cells that start in an earlier row."""
    is_bold: bool = False
    after_a_gap: bool = False
    """The row above it is blank."""

    @property
    def width(self) -> int:
        """How many cells are filled."""
        return sum(not is_blank(cell) for cell in self.cells)

    @property
    def text(self) -> str:
        values = (cell.shown if isinstance(cell, Unreadable) else cell for cell in self.cells)
        return " | ".join(str(value).strip() for value in values if not is_blank(value))


class SourceRow(NamedTuple):
    place: str
    """Where the user finds it, such as "row 7"."""
    values: dict[str, object]
    tags: tuple[str, ...] = ()
    """The headings of the sections that it stands in."""
    sheet: str = ""
    """Its sheet's name, if several sheets are read."""
    from_above: tuple[str, ...] = ()
    """The columns whose values are those of merged cells that start in an earlier row."""


def row_from_object(place: str, item: object) -> SourceRow:
    try:
        if not isinstance(item, Mapping):
            raise BadInputError(
                Phrase(
                    f'expected an object such as {{"question": "…"}} but found {excerpt(item)}',
                    f'应为形如 {{"question": "…"}} 的对象，实际是 {excerpt(item)}',
                )
            )
        values = {to_text(key): value for key, value in item.items()}
        if len(values) < len(item):
            raise BadInputError(
                Phrase(f"the same key appears twice among {listing(item)}", f"{listing(item)} 中有重复的键")
            )
    except BadInputError as error:
        raise error.at(place) from None
    return SourceRow(place, values)
