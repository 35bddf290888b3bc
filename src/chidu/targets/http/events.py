"""A reply's bytes as events: server-sent events, lines of JSON, or the whole body as one."""

import codecs
import io
import json
import re
from typing import Any, Literal, NamedTuple

from chidu.targets.http.errors import CutShortError, ReplyError

DONE = "[DONE]"
_FIELD = re.compile(r"(?:data|event|id|retry|error)?:")
_CITATION = re.compile(r"\s*\[[\d, ]+\]\s*")


class Event(NamedTuple):
    data: Any
    """Parsed if it is JSON, else text."""
    name: str | None = None
    is_whole: bool = False
    """It is the whole reply."""


def parsed(text: str) -> Any:
    """A bare number, `true` or `[1]` stays text: in a stream it is a word of the answer."""
    if text.lstrip()[:1] not in ("{", "[", '"') or _CITATION.fullmatch(text):
        return text
    try:
        return json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return text


class EventParser:
    """The first line decides the form, since apps label their streams carelessly."""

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
