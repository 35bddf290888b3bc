"""Lists and objects written out inside one cell: as JSON, or as Python or NumPy prints them."""

import ast
import re
import warnings
from typing import Any

from chidu.datasets import limits
from chidu.datasets.problems import BadInputError, excerpt
from chidu.datasets.strict_json import DECODER
from chidu.datasets.values import number_as_typed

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
            f"{excerpt(cell)} starts like a list but is not one; it may have been cut short or lack a quote. "
            'Write it as ["first", "second"]'
        )
    return None


def parse_object(cell: str) -> dict[str, Any] | None:
    value = _parse(cell.strip()) if cell.lstrip().startswith("{") else None
    return value if isinstance(value, dict) else None


def parse_value(text: str) -> object:
    """JSON or a Python literal; any other text stands for itself."""
    value = _parse(f"[{text}]")
    return value[0] if isinstance(value, list) and len(value) == 1 else text


def elided(cell: str) -> BadInputError:
    return BadInputError(
        f"the list {excerpt(cell)} was printed with '...' in place of some items. "
        "Save the data as JSON Lines, or call .tolist() on each array first"
    )


def _parse(cell: str) -> object:
    """None if the cell is neither JSON nor a Python literal."""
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
    """One line of Python, with the commas that NumPy leaves out: Python would join 'a' 'b' into 'ab'."""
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
    """Nothing is run: a call such as `np.str_('a')` or `Document(page_content='a')` stands for its arguments."""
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
