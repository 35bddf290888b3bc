"""The preset for OpenAI-compatible chat completions and responses."""

from typing import Any, ClassVar

from chidu.adapters.openai import ReplyStream
from chidu.adapters.outputs import read_output
from chidu.models.trial import Output
from chidu.targets.http.events import DONE, Event
from chidu.targets.http.presets.base import Preset, PresetInput, usage_in


class OpenAi(Preset):
    name = "openai"
    route: ClassVar[str] = "/v1/chat/completions"
    may_repeat = True
    history_fields: ClassVar[frozenset[str]] = frozenset({"messages"})

    @classmethod
    def for_path(cls, path: str) -> type[Preset]:
        return OpenAiResponses if path.rstrip("/").endswith("/responses") else cls

    def __init__(self, given: PresetInput) -> None:
        super().__init__(given)
        self._reply = ReplyStream()

    def own_fields(self) -> dict[str, Any]:
        streaming = {"stream": True, "stream_options": {"include_usage": True}}
        return {"messages": self.turn.messages, **(streaming if self.given.stream else {})}

    def take(self, event: Event) -> None:
        if isinstance(event.data, dict) and (piece := self._reply.take(event.data)) is not None:
            self.buffer.add(piece)
        self.ended |= event.data == DONE or self._reply.ended

    @property
    def has_opened(self) -> bool:
        return self._reply.opened

    def output(self) -> Output:
        reply = self._reply.reply(self.buffer.text)
        return read_output(reply).model_copy(update={"usage": usage_in(reply["usage"])})


class OpenAiResponses(OpenAi):
    route = "/v1/responses"
    history_fields = frozenset({"input"})

    def own_fields(self) -> dict[str, Any]:
        tools = (self.given.request or {}).get("tools") or ()
        searches = any(isinstance(it, dict) and it.get("type") == "file_search" for it in tools)
        return {
            "input": self.turn.messages,
            "stream": self.given.stream or None,
            "include": ["file_search_call.results"] if searches else None,  # It leaves them out unless asked.
        }
