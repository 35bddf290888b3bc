"""Parse a reply into events, join a streamed answer, and name the ways in which a call fails."""

import codecs
import io
import json
import re
import time
from typing import Any, Literal, NamedTuple

from chidu.adapters.messages import field_of
from chidu.adapters.streams import deltas
from chidu.i18n import Phrase
from chidu.models.reasoning import answer_start

KEY_VARIABLE = "CHIDU_TARGET_API_KEY"
KEY_ADVICE = Phrase(
    f"Set {KEY_VARIABLE}, or send the key with --target-header 'NAME=${{VARIABLE}}'.",
    f"请设置 {KEY_VARIABLE}，或用 --target-header 'NAME=${{VARIABLE}}' 发送密钥。",
)
_MOST_KEYS = 30
_ALL_IS_WELL = re.compile(
    r"(?:0*|200|ok|succe(?:ss(?:ful)?|eded)|none|null|no[ _]?error|(?:操作|请求|调用)?成功|正常|无)[.!。！]?",
    re.IGNORECASE,
)


DONE = "[DONE]"
_FIELD = re.compile(r"(?:data|event|id|retry|error)?:")
_CITATION = re.compile(r"\s*\[[\d, ]+\]\s*")


class CallError(Exception):
    """A call to the app failed."""

    def __init__(
        self, message: str | Phrase, advice: Phrase | None = None, *, affects_every_case: bool = False
    ) -> None:
        """`advice` is given where the fault may lie in the settings, and not in this question."""
        self.phrase = message if isinstance(message, Phrase) else Phrase(message, message)
        super().__init__(self.phrase.en)
        self.advice, self.affects_every_case = advice, affects_every_case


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
    """Whether an `error` field reports a failure.

    Some apps always fill their `error`. A code of 0 alone proves nothing: it is also an exception's default.
    """
    said = error.values() if isinstance(error, dict) else [error]
    return bool(error) and not all(it in (None, [], {}) or _ALL_IS_WELL.fullmatch(str(it).strip()) for it in said)


def cause_in(data: Any) -> str:
    """Extract an error's message from the common JSON envelopes."""
    while isinstance(data, dict):
        inner = (data.get(key) for key in ("error", "message", "detail", "msg"))
        if (said := next((it for it in inner if it and isinstance(it, str | dict | list)), None)) is None:
            break
        if isinstance(said, str) and (code := field_of(data, "code")):
            return f"{said} (code {code})"
        data = said
    return " ".join((data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)).split())


def keys_of(data: Any) -> list[str]:
    """List the keys, two levels deep, as an expression would name them."""
    if not isinstance(data, dict):
        return ["[…]" if isinstance(data, list) else "plain text"]
    paths = []
    for key, value in data.items():
        paths += [f"{key}.{inner}" for inner in value] if isinstance(value, dict) and value else [key]
    return paths[:_MOST_KEYS]


def null_keys(data: Any) -> set[str]:
    """The keys whose value is null, at any depth."""
    if isinstance(data, dict):
        return {key for key, value in data.items() if value is None} | null_keys(list(data.values()))
    return set[str]().union(*map(null_keys, data)) if isinstance(data, list) else set()


class Event(NamedTuple):
    data: Any
    """Parsed if it is JSON, else text."""
    name: str | None = None
    is_whole: bool = False
    """It is the whole reply."""


def parsed(text: str) -> Any:
    """Parse text as JSON if it is a JSON object, list or string.

    A bare number, `true` or `[1]` stays text: in a stream it is a word of the answer.
    """
    if text.lstrip()[:1] not in ("{", "[", '"') or _CITATION.fullmatch(text):
        return text
    try:
        return json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return text


class EventParser:
    """Parses server-sent events, JSON lines or one whole body.

    The first line decides the form, since apps label their streams carelessly.
    """

    def __init__(self, *, may_stream: bool, may_be_lines: bool, encoding: str = "utf-8-sig") -> None:
        self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), translate=True)
        self._form: Literal["events", "lines", "whole"] | None = None if may_stream else "whole"
        self._may_be_lines = may_be_lines
        self._partial_line: list[str] = []
        self._lines: list[str] = []
        """The data of the event being read, or the whole body."""
        self._name: str | None = None

    def feed(self, chunk: bytes) -> list[Event]:
        return self._split(self._decoder.decode(chunk))

    def finish(self) -> list[Event]:
        events = self._split(self._decoder.decode(b"", final=True))
        rest = "".join(self._partial_line)
        self._form = self._form or self._form_of(rest) or "whole"
        if self._form == "whole":
            return [Event(parsed("\n".join([*self._lines, rest])), is_whole=True)]
        if self._form == "lines":
            unclosed = [Event(parsed(rest))] if rest.strip() else []
        else:
            unclosed = [*self._event_line(rest), *self._event_line("")]
        # Many apps leave out the last line break. What is whole JSON, or had its own line's end, was not cut.
        stray = self._form == "events" and rest.strip() and not _FIELD.match(rest)
        if stray or (rest and any(isinstance(it.data, str) and it.data != DONE for it in unclosed)):
            raise CutShortError("The stream stopped in the middle of an event.")
        return [*events, *unclosed]

    def _split(self, text: str) -> list[Event]:
        *ended, rest = text.split("\n")
        if ended:
            ended[0], self._partial_line = "".join([*self._partial_line, ended[0]]), []
        self._partial_line.append(rest)
        return [event for line in ended for event in self._line(line)]

    def _form_of(self, line: str) -> Literal["events", "lines", "whole"] | None:
        if not line.strip():
            return None
        if _FIELD.match(line):
            return "events"
        return "lines" if self._may_be_lines and isinstance(parsed(line), dict) else "whole"

    def _line(self, line: str) -> list[Event]:
        self._form = self._form or self._form_of(line)
        if self._form == "events":
            return self._event_line(line)
        if self._form == "whole":
            self._lines.append(line)
        elif line.strip():
            if (data := parsed(line)) is line and line != DONE:
                raise ReplyError(f"A line of the stream is not JSON: {line}")
            return [Event(data)]
        return []

    def _event_line(self, line: str) -> list[Event]:
        if not line:
            name, lines, self._name, self._lines = self._name, self._lines, None, []
            return [Event(parsed("\n".join(lines)), name)] if lines or name else []
        field, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if field == "event":
            self._name = value or None
        elif field == "data":
            self._lines.append(value)
        elif field == "error":  # Not in the standard, but llama.cpp has sent it.
            self._name, self._lines = "error", [value]
        return []


class StreamBuffer:
    """Joins the pieces of a streamed answer, and records when each arrived."""

    def __init__(self, *, may_repeat: bool = False) -> None:
        """`may_repeat` is for a stream whose pieces may say again what came before."""
        self._may_repeat = may_repeat
        self._pieces: list[tuple[float, str]] = []

    def add(self, piece: str) -> None:
        self._pieces.append((time.perf_counter(), piece))

    def replace(self, whole: str) -> None:
        """Replace the whole answer, keeping the time at which it began."""
        if whole.startswith(said := self._said()):
            self.add(whole[len(said) :])
        else:
            self._pieces = [(self.began or time.perf_counter(), whole)]

    @property
    def text(self) -> str | None:
        """The text so far, with any thinking in it, or None if nothing came, not even an empty piece."""
        return self._said() if self._pieces else None

    @property
    def began(self) -> float | None:
        """When the answer's first visible character came, by `time.perf_counter`."""
        before = answer_start(self._said())
        for (moment, _), piece in zip(self._pieces, self._deltas(), strict=True):
            if (before := before - len(piece)) < 0:
                return moment
        return None

    def _said(self) -> str:
        return "".join(self._deltas())

    def _deltas(self) -> list[str]:
        texts = [text for _, text in self._pieces]
        return deltas(texts) if self._may_repeat else texts
