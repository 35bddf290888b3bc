"""One request to a model and what can come of it, however it is carried."""

import email.utils
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from chidu.judges.llm.dialect import Dialect


def count_tokens(text: str) -> int:
    """A rough count, for any tokeniser: four ASCII characters to a token, and three tokens to four Chinese ones."""
    wide = (len(text.encode(errors="replace")) - len(text)) / 2
    return math.ceil((len(text) - wide) / 4 + wide * 0.75)


@dataclass(frozen=True, slots=True)
class Prompt:
    kind: str
    system: str
    user: str
    schema: Mapping[str, Any]
    expected_tokens: int
    """Of a typical reply."""

    @property
    def tokens(self) -> int:
        return count_tokens(self.system) + count_tokens(self.user)

    def messages(self, dialect: Dialect) -> list[dict[str, str]]:
        if not dialect.system_role:
            return [{"role": "user", "content": f"{self.system}\n\n{self.user}"}]
        return [{"role": "system", "content": self.system}, {"role": "user", "content": self.user}]


@dataclass(frozen=True, slots=True)
class Tokens:
    input: int
    output: int
    cached: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    finish_reason: str | None
    tokens: Tokens | None
    refusal: str | None = None


@dataclass
class RequestError(Exception):
    """A request that got no reply. The status is None when the endpoint was not reached."""

    status: int | None
    message: str
    code: str = ""
    param: str = ""
    retry_after: float | None = None

    @classmethod
    def from_http(cls, status: int, body: object, headers: Mapping[str, str]) -> "RequestError":
        error = body[0] if isinstance(body, list) and body else body
        if isinstance(error, dict):
            error = error.get("error") or error
        details = error if isinstance(error, dict) else {}
        message = details.get("message") or details.get("detail") or error or ""
        code = " ".join(dict.fromkeys(str(details[key]) for key in ("code", "type") if details.get(key)))
        return cls(status, str(message), code, str(details.get("param") or ""), _retry_after(headers))

    def __str__(self) -> str:
        return " ".join(f"{f'HTTP {self.status} {self.code}:' if self.status else ''} {self.message}".split())


class Channel(Protocol):
    """Carries a prompt to a model. It makes one attempt, with no time limit of its own."""

    @property
    def dialect(self) -> Dialect:
        """The first to try."""

    @property
    def secrets(self) -> list[str]: ...

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def send(self, prompt: Prompt, dialect: Dialect, room: int) -> Reply:
        """`room` bounds the reply, in tokens. Raises `RequestError`."""


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if value := headers.get(name):
            try:
                seconds = float(value) * unit
            except ValueError:
                date = email.utils.parsedate_tz(value)
                seconds = email.utils.mktime_tz(date) - time.time() if date else math.nan
            if math.isfinite(seconds):
                return max(seconds, 0)
    return None
