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
    def for_path(cls, path: str, *, names_variables: bool) -> type[Preset]:
        return OpenAiResponses if path.rstrip("/").endswith("/responses") else cls

    def __init__(self, given: PresetInput) -> None:
        super().__init__(given)
        self._reply = ReplyStream()
        self._is_a_response = False

    def own_fields(self) -> dict[str, Any]:
        streaming = {"stream": True, "stream_options": {"include_usage": True}}
        return {"messages": self.turn.messages, **(streaming if self.given.stream else {})}

    def take(self, event: Event) -> None:
        if isinstance(event.data, dict):
            self._is_a_response |= str(event.data.get("type")).startswith("response.")
            if (piece := self._reply.take(event.data)) is not None:
                self.buffer.add(piece)
        # A response has a last event of its own. A gateway also sends [DONE] when that never came.
        self.ended |= self._reply.ended or (event.data == DONE and not self._is_a_response)

    @property
    def has_opened(self) -> bool:
        return self._reply.opened

    def output(self) -> Output:
        reply = self._reply.reply(self.buffer.text)
        return read_output(reply).model_copy(update={"usage": usage_in(reply["usage"], reply["model"])})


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
