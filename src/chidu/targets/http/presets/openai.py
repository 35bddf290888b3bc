"""The preset for OpenAI-compatible chat completions."""

from typing import Any

from chidu.adapters.messages import text_of
from chidu.targets.http.events import DONE, Event
from chidu.targets.http.presets.base import Call, Preset, usage_in


class OpenAi(Preset):
    name = "openai"
    route = "/v1/chat/completions"
    history_fields = frozenset({"messages"})

    def own_fields(self) -> dict[str, Any]:
        streaming = {"stream": True, "stream_options": {"include_usage": True}}
        return {"messages": self.turn.messages, **(streaming if self.given.stream else {})}

    def take(self, event: Event) -> None:
        self.ended |= event.data == DONE
        if not isinstance(event.data, dict):
            return
        self.usage = usage_in(event.data.get("usage")) or self.usage
        for choice in event.data.get("choices") or ():
            if not choice.get("index"):
                self._take_message(choice.get("delta") or choice.get("message") or {})
                self.ended |= bool(choice.get("finish_reason"))
                if choice.get("finish_reason") == "content_filter":
                    raise self.reported("its content filter stopped the answer (finish_reason content_filter)")

    def _take_message(self, message: dict[str, Any]) -> None:
        content = message.get("content") or message.get("refusal") or message.get("content")
        if content is not None:
            self.buffer.add(content if isinstance(content, str) else text_of(message | {"role": "assistant"}))
        for piece in message.get("tool_calls") or ():
            function = piece.get("function") or {}
            # Without an index, a name begins the next call.
            place = piece.get("index", len(self.calls) - (not function.get("name")))
            call = self.calls.setdefault(place, Call(parallel=bool(self.calls)))
            call.name = call.name or function.get("name") or ""
            arguments = function.get("arguments") or ""
            call.arguments = call.arguments + arguments if isinstance(arguments, str) else arguments
