"""Find the JSON objects in a model's reply, and repair the slips that can be read in only one way.

Libraries that repair JSON always guess: they close a cut-off list, and let text that is quoted in a reason
overwrite the verdict.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_COMMENT = r"(?://|#)[^\n]*+|/\*(?s:.*?)\*/"
_OPENING = re.compile(r"""\{\s*+(?:["'“”‘]|//|/\*|#|[A-Za-z_]++\s*+[:：])""")
_GAP = re.compile(rf"(?:\s++|{_COMMENT})*+")
_BARE_KEY = re.compile(r"[A-Za-z_]+")
_LITERAL = re.compile(r"(?i)(?:true|false|null|none|-?(?:0|[1-9][0-9]{0,20})(?:\.[0-9]+)?)(?![\w.])")
_QUOTES = {'"': '"', "'": "'", "“": "“”", "”": "“”", "‘": "‘’"}
"""The marks that may close a string, by the mark that opens it."""
_ESCAPE_OR_QUOTE = re.compile(r"""(?s)\\.|["“”]|(?<![A-Za-z])['‘’]|['‘’](?![A-Za-z])""")
_AFTER_A_STRING = re.compile(r"""\s*+(?:[,，:：}\]]|//|/\*|\Z)|\s++["'“‘#]|[ \t\r]*+\n""")
_STRUCTURE = re.compile(r"""["'”’]\s*+[:：]|[{}]""")
_TO_ESCAPE = re.compile(r"""(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\?(['“”‘’])|["\\]""")
_MOST_FALSE_STARTS = 200
_DEEPEST, _MOST_INNER_QUOTES = 20, 100

_CUT_OFF = "the JSON stops before its last closing quote or bracket"
STRAY_QUOTE = 'a string holds a quotation mark that is not escaped, or lacks its closing one; write \\" inside strings'


class _SlipError(Exception):
    """A slip with no certain repair. The message goes back to the model, so it repeats none of the reply."""


@dataclass(frozen=True)
class Found:
    start: int
    end: int
    value: dict[str, Any]
    repaired: bool = False
    slip: str = ""
    """Why it cannot be read. Its value is then empty, and its end unknown."""


def find_objects(text: str) -> Iterator[Found]:
    """Yield the outermost objects in a text. One that cannot be read is followed by those inside it."""
    place, false_starts = 0, 0
    while false_starts < _MOST_FALSE_STARTS and (opening := _OPENING.search(text, place)):
        start = opening.start()
        try:
            found = _object_at(text, start)
            place = found.end
        except _SlipError as slip:
            found = Found(start, start + 1, {}, slip=str(slip))
            place, false_starts = start + 1, false_starts + 1
        yield found


def _object_at(text: str, start: int) -> Found:
    try:
        value, end = _decoder.raw_decode(text, start)
        return Found(start, end, value)
    except (ValueError, RecursionError):
        reader = _Reader(text, start)
        value = reader.value()
        return Found(start, reader.place, value, repaired=True)


def balanced_end(text: str, start: int) -> int:
    """Where an object that cannot be read ends, going by its braces alone."""
    depth, place = 1, start + 1
    while depth and (closing := text.find("}", place)) >= 0:
        depth, place = depth + text.count("{", place, closing) - 1, closing + 1
    return len(text) if depth else place


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs) and any(value[key] != item for key, item in pairs):
        raise _SlipError("an object gives one key twice; give each once, and escape quotation marks inside strings")
    return value


# Not strict, since models put real line breaks inside strings.
_decoder = json.JSONDecoder(strict=False, object_pairs_hook=_without_conflicts)


class _Reader:
    def __init__(self, text: str, place: int) -> None:
        self._text, self.place = text, place

    def value(self, depth: int = 0) -> Any:
        if depth > _DEEPEST:
            raise _SlipError("the JSON is nested too deeply")
        if self._take("{"):
            return _without_conflicts([(self._key(), self.value(depth + 1)) for _ in self._items("}")])
        if self._take("["):
            return [self.value(depth + 1) for _ in self._items("]")]
        if self._next() in _QUOTES:
            return self._string()
        if literal := self._match(_LITERAL):
            return json.loads(literal.lower().replace("none", "null"))
        raise _SlipError("a value is missing, or is not one quoted string, number, true, false or null")

    def _items(self, closing: str) -> Iterator[None]:
        """Stop at each item of a list or an object. The comma after one is optional."""
        while not self._take(closing):
            if self._next() in "]}":
                raise _SlipError("the brackets of the JSON do not match")
            yield
            self._take(",，")

    def _key(self) -> str:
        key = self._string() if self._next() in _QUOTES else self._match(_BARE_KEY)
        if not key or not self._take(":："):
            raise _SlipError(f"a quoted key and its colon are missing, or {STRAY_QUOTE}")
        return key

    def _string(self) -> str:
        """Read a string. Unescaped quotes in it must come in pairs, and must not look like more of the JSON."""
        start, closers, inner = self.place + 1, _QUOTES[self._next()], 0
        for mark in _ESCAPE_OR_QUOTE.finditer(self._text, start):
            if mark[0] not in closers:
                continue
            if inner % 2 or not _AFTER_A_STRING.match(self._text, mark.end()):
                if (inner := inner + 1) > _MOST_INNER_QUOTES:
                    break
                continue
            raw, self.place = self._text[start : mark.start()], mark.end()
            if (inner or closers != '"') and _STRUCTURE.search(raw):
                raise _SlipError(STRAY_QUOTE if inner else "strings must be in straight double quotes")
            escaped = _TO_ESCAPE.sub(lambda it: it[1] or it[2] or f"\\{it[0]}", raw)
            return str(_decoder.decode(f'"{escaped}"'))
        raise _SlipError(STRAY_QUOTE if inner else _CUT_OFF)

    def _next(self) -> str:
        """Skip spaces and comments, and return the character after them."""
        if _STRUCTURE.search(self._match(_GAP)):
            raise _SlipError("a comment holds part of the JSON; write no comments")
        if self.place == len(self._text):
            raise _SlipError(_CUT_OFF)
        return self._text[self.place]

    def _take(self, marks: str) -> bool:
        taken = self._next() in marks
        self.place += taken
        return taken

    def _match(self, pattern: re.Pattern[str]) -> str:
        matched = found[0] if (found := pattern.match(self._text, self.place)) else ""
        self.place += len(matched)
        return matched
