"""How a call over HTTP goes wrong. A class's name is the kind of the case's app error."""

import json
import re
from typing import Any

from chidu.adapters.messages import field_of

KEY_VARIABLE = "CHIDU_TARGET_API_KEY"
KEY_ADVICE = f"Set {KEY_VARIABLE}, or send the key with --target-header 'NAME=${{VARIABLE}}'."
_MOST_KEYS = 30
_ALL_IS_WELL = re.compile(
    r"(?:0*|200|ok|succe(?:ss(?:ful)?|eded)|none|null|no[ _]?error|(?:操作|请求|调用)?成功|正常|无)[.!。！]?",
    re.IGNORECASE,
)


class CallError(Exception):
    def __init__(self, message: str, advice: str | None = None, *, whatever_the_question: bool = False) -> None:
        """`advice` is given where the fault may lie in the settings, and not in this question."""
        super().__init__(message)
        self.advice, self.whatever_the_question = advice, whatever_the_question


class ConnectError(CallError):
    """The app was not reached."""


class StatusError(CallError):
    """The status was not 2xx."""


class ReportedError(CallError):
    """The app reported an error under a 2xx."""


class CutShortError(CallError):
    """The reply stopped before its end."""


class ReplyError(CallError):
    """The reply cannot be read, or holds no answer."""


def tells_of_a_failure(error: Any) -> bool:
    """Some apps always fill their `error`. A code of 0 alone proves nothing: it is also an exception's default."""
    said = error.values() if isinstance(error, dict) else [error]
    return bool(error) and not all(it in (None, [], {}) or _ALL_IS_WELL.fullmatch(str(it).strip()) for it in said)


def cause_in(data: Any) -> str:
    """The words of an error, out of the envelopes that are common."""
    while isinstance(data, dict):
        inner = (data.get(key) for key in ("error", "message", "detail", "msg"))
        if (said := next((it for it in inner if it and isinstance(it, str | dict | list)), None)) is None:
            break
        if isinstance(said, str) and (code := field_of(data, "code")):
            return f"{said} (code {code})"
        data = said
    return " ".join((data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)).split())


def keys_of(data: Any) -> list[str]:
    """Two levels deep, written as an expression would name them."""
    if not isinstance(data, dict):
        return ["[…]" if isinstance(data, list) else "plain text"]
    paths = []
    for key, value in data.items():
        paths += [f"{key}.{inner}" for inner in value] if isinstance(value, dict) and value else [key]
    return paths[:_MOST_KEYS]


def null_keys(data: Any) -> set[str]:
    """At any depth."""
    if isinstance(data, dict):
        return {key for key, value in data.items() if value is None} | null_keys(list(data.values()))
    return set[str]().union(*map(null_keys, data)) if isinstance(data, list) else set()
