"""Prompts, replies and errors of an LLM API, and the request options that an endpoint accepts."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Protocol

from pydantic import JsonValue

from chidu.judges.llm.delays import requested_delay

Mode = Literal["schema", "json", "text"]

_FORMAT = re.compile(r"response.?format|json.?(?:schema|object|mode)|structured.output|grammar|guided")
_STREAM_ONLY = re.compile(r"only supports? stream|enable the stream|stream\w* (?:must|is required)|requires? stream")


ErrorKind = Literal[
    "unreachable", "timeout", "busy", "rate_limited", "rejected", "moderated", "too_long", "key", "model", "balance"
]

_MODERATED = re.compile(r"data_?inspection|content.?(?:filter|policy|management|exists.risk)|moderation|flagged")
_TOO_LONG = re.compile(
    r"context.(?:length|size|window)|input length|(?:prompt|input|messages?|string)\b.{0,30}too.long"
    r"|maximum model length|request too large"
)
_BALANCE = re.compile(
    r"arrearage|freetieronly|billoverdue|insufficient.balance|credit balance|billing_\w|余额不足|欠费"
    r"|exceeded_current_quota|spending limit|(?:insufficient|all available|out of) credits"
)
_GOOGLE_QUOTA = re.compile(r"quota_?[iI]d\W{1,8}([\w-]+)")
_NEVER_LIFTS = re.compile(r"\wperday|\blimit: 0(?!\.?\d)")
"""Google names a delay of seconds even when the day's quota is spent, or the plan has none."""
_LONG_PERIOD = re.compile(r"per.(?:day|month)|\b(?:daily|monthly)\b|[每今当][日天月]")
_SHORT_PERIOD = re.compile(r"per.?(?:min|sec)|\b[rt]pm\b|每分|每秒")
_QUOTA = re.compile(r"insufficient_quota|allocationquota")
_FROM_DASHSCOPE = re.compile(r"dashscope|aliyun|alibabacloud|allocat\w+.?quota")
_NO_MODEL = re.compile(r"model_not_found|(?:invalid|unknown) model|model\b.{0,80}not (?:exist|found)|模型不存在")
_BAD_KEY = re.compile(r"invalid.?api.?key|api key not valid")


@dataclass(frozen=True)
class Dialect:
    mode: Mode = "schema"
    temperature: bool = True
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = "max_tokens"
    system_role: bool = True
    stream: bool = False
    extras: Mapping[str, JsonValue] = field(default_factory=dict)

    def plainer(self) -> "Dialect":
        return replace(self, mode="json" if self.mode == "schema" else "text")

    def answering(self, complaint: str) -> Iterator["Dialect"]:
        """Yield the changes of request format that the endpoint's error message points to, likeliest first."""
        complaint = complaint.lower()
        for name in self.extras:
            if name in complaint:
                yield replace(self, extras={key: value for key, value in self.extras.items() if key != name})
        if "enable_thinking" in complaint and "false" in complaint:
            yield replace(self, extras={**self.extras, "enable_thinking": False})
        if _STREAM_ONLY.search(complaint) or "non-stream" in complaint:
            yield replace(self, stream=True)
        if _FORMAT.search(complaint):
            yield self.plainer()
        if self.max_tokens_field and self.max_tokens_field in complaint:
            renamed = self.max_tokens_field == "max_tokens" and re.search("max_completion_tokens|support", complaint)
            yield replace(self, max_tokens_field="max_completion_tokens" if renamed else None)
        if "temperature" in complaint:
            yield replace(self, temperature=False)
        if re.search(r"\bsystem\b.*\brole|\brole.*\b(?:system|alternate)\b", complaint):
            yield replace(self, system_role=False)

    def guesses(self) -> Iterator["Dialect"]:
        """Yield changes to try when the error names no parameter.

        The temperature goes last, since verdicts are steadier with it.
        """
        yield self.plainer()
        yield replace(self, extras={})
        yield replace(self, max_tokens_field=None)
        yield replace(self, temperature=False)


def count_tokens(text: str) -> int:
    """A rough count, for any tokeniser: four ASCII characters to a token, and three tokens to four Chinese ones."""
    wide = (len(text.encode(errors="replace")) - len(text)) / 2
    return math.ceil((len(text) - wide) / 4 + wide * 0.75)


@dataclass(frozen=True)
class Prompt:
    kind: str
    system: str
    user: str
    schema: Mapping[str, Any]
    expected_tokens: int
    """Of a typical reply."""

    @cached_property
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
    cache_writes: int = 0
    """Like `cached`, a part of the input."""


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    finish_reason: str | None
    tokens: Tokens | None
    refusal: str | None = None
    from_ollama: bool = False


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
        text = str(body)
        codes = [str(details[key]) for key in ("code", "type") if details.get(key)] + _GOOGLE_QUOTA.findall(text)
        delay = requested_delay(status, text, headers)
        return cls(status, str(message), " ".join(dict.fromkeys(codes)), str(details.get("param") or ""), delay)

    def __str__(self) -> str:
        return " ".join(f"{f'HTTP {self.status} {self.code}:' if self.status else ''} {self.message}".split())


class Transport(Protocol):
    """Carries a prompt to a model. It makes one attempt, with no time limit of its own."""

    @property
    def dialect(self) -> Dialect:
        """The request format to try first."""

    @property
    def secrets(self) -> list[str]: ...

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def send(self, prompt: Prompt, dialect: Dialect, max_tokens: int) -> Reply:
        """Send a prompt once, and return a reply of at most `max_tokens` tokens. Raises `RequestError`."""


def classify_error(error: RequestError, endpoint: str) -> ErrorKind:
    """Classify an API error, which decides whether to retry, fail the case or stop the run.

    `endpoint` is any text that tells the provider: its name and address.
    """
    status, said = error.status, f"{error.code} {error.message}".lower()
    if status is None:
        return "timeout" if error.code == "timeout" else "unreachable"
    if status == 402 or _BALANCE.search(said):
        return "balance"
    if _QUOTA.search(said):
        # OpenAI means the account by this; DashScope means tokens a minute, unless it speaks of the free quota.
        by_the_minute = _FROM_DASHSCOPE.search(f"{endpoint} {said}") and not re.search("free|免费", said)
        return "rate_limited" if by_the_minute else "balance"
    if _MODERATED.search(said):
        return "moderated"
    if status == 413 or _TOO_LONG.search(said):
        return "too_long"
    if status == 429:
        for_long = error.retry_after is None and _LONG_PERIOD.search(said) and not _SHORT_PERIOD.search(said)
        return "balance" if for_long or _NEVER_LIFTS.search(said) else "rate_limited"
    if status in (404, 405) or 300 <= status < 400 or _NO_MODEL.search(said):
        return "model"
    if status in (401, 403, 407) or _BAD_KEY.search(said):
        return "key"
    return "busy" if status in (408, 409, 425) or (status >= 500 and status != 501) else "rejected"
