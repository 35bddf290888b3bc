"""What an endpoint accepts, and the next thing to try when it rejects a request."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import JsonValue

Mode = Literal["schema", "json", "text"]

_FORMAT = re.compile(r"response.?format|json.?(?:schema|object|mode)|structured.output|grammar|guided")
_STREAM_ONLY = re.compile(r"only supports? stream|enable the stream|stream\w* (?:must|is required)|requires? stream")


@dataclass(frozen=True)
class Dialect:
    mode: Mode = "schema"
    temperature: bool = True
    room_field: Literal["max_tokens", "max_completion_tokens"] | None = "max_tokens"
    system_role: bool = True
    stream: bool = False
    extras: Mapping[str, JsonValue] = field(default_factory=dict)

    def plainer(self) -> "Dialect":
        return replace(self, mode="json" if self.mode == "schema" else "text")

    def answering(self, complaint: str) -> Iterator["Dialect"]:
        """Changes that the endpoint's own words point to, likeliest first."""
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
        if self.room_field and self.room_field in complaint:
            renamed = self.room_field == "max_tokens" and re.search("max_completion_tokens|support", complaint)
            yield replace(self, room_field="max_completion_tokens" if renamed else None)
        if "temperature" in complaint:
            yield replace(self, temperature=False)
        if re.search(r"\bsystem\b.*\brole|\brole.*\b(?:system|alternate)\b", complaint):
            yield replace(self, system_role=False)

    def guesses(self) -> Iterator["Dialect"]:
        """For a complaint that names nothing. The temperature goes last, since verdicts are steadier with it."""
        yield self.plainer()
        yield replace(self, extras={})
        yield replace(self, room_field=None)
        yield replace(self, temperature=False)
