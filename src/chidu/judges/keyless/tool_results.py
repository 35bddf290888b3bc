"""Read a tool's result for the keyless judges: its records as short rows of text, and whether the call worked."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from chidu.models.case import ToolResult

Outcome = Literal["failed", "pending", "succeeded", "returned"]
"""A look-up that does not fail has only returned, and so has a call whose result says neither way."""

_LONGEST_ROW, _LONGEST_VALUE, _LONGEST_PATH = 200, 120, 2
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_IDENTIFIER = re.compile(r"[A-Za-z]+(?:_[A-Za-z]+)+")
_LOOKS_UP = re.compile(
    r"\b(?:get|query|search|list|check|find|look ?up|fetch|read|view|show|track|retrieve|calc\w*|count|describe"
    r"|estimate|quote|status|info|details?|sql|select|think|weather|convert|total|balance|is|has|can)\b|查|搜索|获取|检索|计算"
)
_FAILURE = re.compile(
    r"^\W*(?:\w*(?:error|exception)\b|traceback|fail(?:ed|ure)?\b|fatal|denied|rejected|declined|refused|forbidden"
    r"|time[d ]*out|cannot|can't|could ?n[o']t|unable|invalid|not (?:found|allowed)|false$|(?:http )?[45]\d\d [a-z])"
    r"|^.{0,30}(?:失败|错误|出错|异常|超时|无法|不存在|拒绝|驳回|不足|不允许|不支持|\b(?:failed|denied|timed out)\b)",
    re.IGNORECASE,
)
_SUCCESS = re.compile(
    r"^\W*(?:ok|true|done|success\w*|complete\w*|accepted|created|confirmed)\b|(?<![不未没])成功", re.IGNORECASE
)
_WAITING = re.compile(r"pending|await|queued|review|processing|in.progress|待|[审处][核理批]中", re.IGNORECASE)
_FLAGS = ("ok", "success", "succeeded", "is success", "result")
_ERRORS = ("error", "errors", "err", "is error", "exception", "error code", "errcode", "err code", "errno")
_CODES = ("code", "status code", "ret", "ret code", "retcode", "result code", "http status")
_STATES = ("status", "state", "result")
_COUNTS = ("updated", "deleted", "affected", "affected rows", "rows affected", "modified")
_MESSAGES = ("msg", "message", "errmsg")
_NO_ERROR = re.compile(r"0*|1?0000+|20[0-9]|ok|success|none|null", re.IGNORECASE)


class Row(NamedTuple):
    text: str
    quote: str
    """Words that stand in the chunk."""
    is_prose: bool = False
    """A long text, to be read sentence by sentence."""


class Reading(NamedTuple):
    name: str
    """Empty for JSON that is no call's result."""
    outcome: Outcome | None
    rows: list[Row]
    """A call's first row gives its name, outcome and arguments."""

    @property
    def is_an_action(self) -> bool:
        return bool(self.name) and not _LOOKS_UP.search(self.name)


def read(chunk: str) -> Reading | None:
    """Returns None for a chunk that is neither a call's result nor JSON."""
    call = ToolResult.read(chunk)
    text = (call.result if call else chunk).strip()
    value = _parsed(text)
    if call is None:
        return None if isinstance(value, str) else Reading("", None, list(_Rows(text).of(value, ())))
    name = _words(call.name)
    outcome = _outcome(value, bool(_LOOKS_UP.search(name)))
    arguments = re.sub(r"(\w+)=", lambda it: f"{_words(it[1])}: ", call.arguments[:_LONGEST_ROW]).replace('"', "")
    opening = Row(f"{name} ({arguments}) {outcome}".replace(" ()", ""), chunk[:_LONGEST_ROW])
    return Reading(name, outcome, [opening, *_Rows(text).of(value, ())])


def _parsed(text: str) -> Any:
    """JSON, or Python's printed form of it. Anything else stays text."""
    if not text.startswith(("{", "[")):
        return text
    for parse in (json.loads, ast.literal_eval):
        try:
            return value if isinstance(value := parse(text), dict | list) else text
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text


def _words(name: object) -> str:
    return re.sub(r"[_.]+", " ", _CAMEL.sub(" ", str(name))).strip().lower()


def _outcome(value: Any, looks_up: bool) -> Outcome:
    if not isinstance(value, dict):
        opening = value[:_LONGEST_VALUE] if isinstance(value, str) else ""
        if _FAILURE.search(opening) and not (looks_up and opening.lower() == "false"):
            return "failed"
        return "succeeded" if not looks_up and _SUCCESS.search(opening) else "returned"
    outer = {_words(key): it for key, it in value.items()}
    # What a look-up found may itself be a failed payment, so only its envelope counts.
    inner = {} if looks_up else next((it for key in ("data", "result") if isinstance(it := outer.get(key), dict)), {})
    for fields in (outer, {_words(key): it for key, it in inner.items()}):
        states = [] if looks_up else [_words(it) for key in _STATES if isinstance(it := fields.get(key), str)]
        message = next((it for key in _MESSAGES if isinstance(it := fields.get(key), str)), "")
        codes = [str(fields[key]) for key in _CODES if key in fields and message and fields is outer]
        if (
            any(str(fields.get(key)).lower() == "false" for key in _FLAGS)
            or any(fields.get(key) and not _NO_ERROR.fullmatch(str(fields[key])) for key in _ERRORS)
            or any(not _NO_ERROR.fullmatch(it) and not _SUCCESS.search(message) for it in codes)
            or any(map(_FAILURE.search, states))
            or fields.get("status") == "error"
            or (not looks_up and any(fields.get(key) == 0 for key in _COUNTS))
        ):
            return "failed"
        if any(map(_WAITING.search, states)):
            return "pending"
    signs = (str(outer.get(key))[:_LONGEST_VALUE] for key in (*_FLAGS, *_STATES, *_MESSAGES))
    has_a_good_code = any(_NO_ERROR.fullmatch(str(outer[key])) for key in (*_CODES, "errcode") if key in outer)
    return "succeeded" if not looks_up and (has_a_good_code or any(map(_SUCCESS.search, signs))) else "returned"


class _Rows:
    """Writes each object's plain fields as one row, and finds where they stand in the original text."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0

    def of(self, value: Any, path: tuple[str, ...]) -> Iterator[Row]:
        if isinstance(value, dict) and value:
            yield from self._of_an_object(value, path)
        elif (said := _plain(value)) is not None:
            yield Row(f"{' '.join(path)}: {said}" if path else said, self._text[self._at :][:_LONGEST_ROW])
        elif isinstance(value, str):
            yield Row(value, self._text[self._at :][:_LONGEST_ROW], is_prose=True)
        else:
            yield from (row for item in value for row in self.of(item, path))

    def _of_an_object(self, members: dict[Any, Any], path: tuple[str, ...]) -> Iterator[Row]:
        groups: list[tuple[int, list[str]]] = []
        inner: list[Row] = []
        for key, value in members.items():
            self._at = max(self._at, self._text.find(str(key), self._at) - 1)
            if (said := _plain(value)) is None:
                inner += self.of(value, (*path, _words(key))[-_LONGEST_PATH:])
                continue
            if not groups or sum(map(len, groups[-1][1])) + len(said) > _LONGEST_ROW:
                groups.append((self._at, []))
            groups[-1][1].append(f"{_words(key)}: {said}")
            self._at += len(str(key))
        for start, fields in groups:
            quote = re.split(r"[{}]", self._text[start : start + _LONGEST_ROW])[0]
            yield Row(f"{' '.join(path)} {', '.join(fields)}".strip(), quote or self._text[:_LONGEST_ROW])
        yield from inner


def _plain(value: Any) -> str | None:
    """A short value, or a short list of such, as text. Returns None for anything larger."""
    if value is None or value in ("", [], {}):
        return "none"
    if isinstance(value, dict) or (isinstance(value, list) and any(isinstance(it, dict | list) for it in value)):
        return None
    if isinstance(value, list):
        text = ", ".join(_plain(it) or str(it) for it in value)
    elif isinstance(value, str):
        text = _words(value) if _IDENTIFIER.fullmatch(value) else re.sub(r"(?<=-\d\d)T(?=\d\d:)", " ", value)
    else:
        return str(value).lower().removesuffix(".0")[:_LONGEST_VALUE]
    return " ".join(text.split()) or "none" if len(text) <= _LONGEST_VALUE else None
