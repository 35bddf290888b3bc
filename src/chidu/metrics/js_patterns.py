"""Search with a regular expression that was written for JavaScript, as promptfoo's are."""

import functools
import re
from collections.abc import Callable

_SPACES = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_ESCAPE = r"\\(?:k<\w+>|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|c[A-Za-z]|.)"
_TOKEN = re.compile(rf"{_ESCAPE}|\[(?:\\.|[^\\\]])*+\]|\{{\d+(?:,\d*)?\}}|\(\?(?:[:=!]|<[=!]?|[ims-]+:)?|.", re.DOTALL)
_IN_A_CLASS = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_OUTSIDE_A_CLASS = {".": r"[^\n\r\u2028\u2029]", "$": r"\Z", "{": r"\{", "[]": "(?!)", "[^]": "(?s:.)"}
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


@functools.lru_cache(maxsize=1024)
def searcher(pattern: str, seconds: float) -> Callable[[str], bool]:
    """Raises `ValueError` for a bad pattern. The search raises `TimeoutError` if it takes too long."""
    import regex  # Unlike `re`, it can give up on a pattern that backtracks without end.

    try:
        compiled = regex.compile(_TOKEN.sub(_translated, _in_utf16(pattern)), regex.ASCII)
    except (regex.error, RecursionError) as error:
        raise ValueError(getattr(error, "msg", error)) from None
    return lambda text: bool(compiled.search(_in_utf16(text), timeout=seconds))


def _in_utf16(text: str) -> str:
    """JavaScript counts an emoji as two characters."""
    return _ASTRAL.sub(lambda it: chr(0xD7C0 + (ord(it[0]) >> 10)) + chr(0xDC00 + ord(it[0]) % 1024), text)


def _translated(found: re.Match[str]) -> str:
    token = found[0]
    if token in _OUTSIDE_A_CLASS:
        return _OUTSIDE_A_CLASS[token]
    if token == "(?":
        raise ValueError("JavaScript has no such group or flag")
    if token == "[":
        raise ValueError("a [ is not closed")
    if token in (r"\s", r"\S"):
        return f"[{'^' * token.isupper()}{_SPACES}]"
    if token.startswith(r"\k<"):
        return f"(?P={token[3:-1]})"
    if token.startswith("["):
        return f"[{_IN_A_CLASS.sub(lambda it: _member(it[0]), token[1:-1])}]"
    return _member(token) if token.startswith("\\") and token != r"\B" else token


def _member(token: str) -> str:
    """Translate an escape, or a character of a class."""
    if token in ("[", r"\s"):
        return r"\[" if token == "[" else _SPACES
    if len(token) == 3 and token[1] == "c":
        return rf"\x{ord(token[2]) % 32:02x}"
    is_plain_letter = len(token) == 2 and token[1].isalpha() and token[1] not in "bdDwWSfnrtv"
    return token[1] if is_plain_letter else token
