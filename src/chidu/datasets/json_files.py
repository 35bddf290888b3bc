"""JSON and JSON Lines. People save each under the other's extension, so the content decides."""

import json
import re
from collections.abc import Iterator
from itertools import islice

from chidu.datasets import limits
from chidu.datasets.columns import ColumnNames
from chidu.datasets.decoding import TextFile
from chidu.datasets.documents import document_rows
from chidu.datasets.problems import BadInputError, Notes
from chidu.datasets.rows import Row, Rows, row_from_object
from chidu.datasets.strict_json import DECODER

_SPACE = re.compile(r"\s*")


def json_rows(file: TextFile, names: ColumnNames, notes: Notes) -> Rows:
    if _has_an_object_a_line(file):
        return lambda: _line_rows(file)
    limits.check(file.path.stat().st_size, limits.DOCUMENT_BYTES, "bytes in a JSON file (JSON Lines may be larger)")
    values = list(_values("".join(file.lines(limits.DOCUMENT_BYTES))))
    return lambda: document_rows(values[0] if len(values) == 1 else values, names, notes)


def _has_an_object_a_line(file: TextFile) -> bool:
    head = list(islice(filter(None, map(str.strip, file.lines(limits.DOCUMENT_BYTES))), 2))
    return len(head) == 2 and head[0].startswith("{") and head[0].endswith("}") and head[1].startswith("{")


def _line_rows(file: TextFile) -> Iterator[Row]:
    for number, line in enumerate(file.lines(), 1):
        for value in _values(line.rstrip(), number):
            yield row_from_object(f"line {number}", value)


def _values(text: str, line: int | None = None) -> Iterator[object]:
    """Every value in the text; `jq` writes one after another."""
    position = 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            value, position = DECODER.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            place = f"line {line or error.lineno}, character {error.colno}"
            raise BadInputError(f"not valid JSON: {_cause(error)}", place) from None
        except (RecursionError, BadInputError) as error:
            problem = error if isinstance(error, BadInputError) else limits.too_deep()
            raise (problem.at(f"line {line}") if line else problem) from None
        yield value


def _cause(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos : error.pos + 20]
    if rest.startswith(("//", "/*", "#")):
        return "comments are not allowed"
    if rest.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(","):
        return "remove the comma before the closing bracket"
    return f"{error.msg.removesuffix(' at')}, at {repr(rest) if rest else 'the end'}"
