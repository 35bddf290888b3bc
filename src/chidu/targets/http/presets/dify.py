"""The preset for Dify's chat, chatflow and agent apps."""

from typing import Any

from chidu.adapters.messages import text_of
from chidu.i18n import Phrase
from chidu.targets.http.events import Event, cause_in, parsed
from chidu.targets.http.presets.base import Call, Preset, PresetInput, chunks, usage_in


class Dify(Preset):
    name = "dify"
    route = "/v1/chat-messages"
    streams = True  # Its agent apps take nothing else.
    keeps_conversations = True

    def __init__(self, given: PresetInput) -> None:
        super().__init__(given)
        self._is_an_agent = False

    def own_fields(self) -> dict[str, Any]:
        return {
            "query": self.turn.case.question,
            "inputs": {},
            "user": "chidu",
            "response_mode": "streaming" if self.given.stream else "blocking",
            "conversation_id": self.conversation("conversation_id"),
        }

    def advice_on(self, error: Any) -> Phrase | None:
        if not self.given.stream and "blocking" in cause_in(error):
            return Phrase(
                "Dify's agent apps only stream. Pass --target-stream.",
                "Dify 的 Agent 应用只支持流式输出。请加上 --target-stream。",
            )
        return None

    def take(self, event: Event) -> None:
        if not isinstance(data := event.data, dict):
            return
        self.keep_conversation("conversation_id", data)
        kind, answer = data.get("event"), data.get("answer")
        if isinstance(answer, str):
            # An agent's closing `message` repeats the whole answer.
            if event.is_whole or kind == "message_replace" or (kind == "message" and self._is_an_agent):
                self.buffer.replace(answer)
            elif kind in ("message", "agent_message"):
                self._is_an_agent |= kind == "agent_message"
                self.buffer.add(answer)
        if event.is_whole or kind == "message_end":
            self._take_metadata(data.get("metadata") or {})
            self.ended = True
        elif kind == "agent_thought" and data.get("tool"):
            self._take_thought(data)
        elif kind == "workflow_finished" and (data.get("data") or {}).get("status") == "failed":
            raise self.reported(data["data"])

    def _take_metadata(self, metadata: dict[str, Any]) -> None:
        # The list is also empty with citations off, so an empty one is no retrieval.
        if resources := metadata.get("retriever_resources"):
            self.contexts = chunks((it.get("content"), it.get("segment_id"), it.get("score")) for it in resources)
        if usage := metadata.get("usage"):
            # A model without prices is reported as free.
            self.usage = usage_in(usage | {"cost": float(usage.get("total_price") or 0) or None})

    def _take_thought(self, thought: dict[str, Any]) -> None:
        """Read the tool calls in an agent_thought event.

        The event is sent again as it fills. It names its tools between semicolons, and keys their data by name.
        """
        inputs, results = (parsed(text_of(thought.get(key) or "")) for key in ("tool_input", "observation"))
        for place, name in enumerate(filter(None, thought["tool"].split(";"))):
            arguments, result = (it.get(name, it) if isinstance(it, dict) else it for it in (inputs, results))
            key = thought.get("id"), thought.get("position"), place
            self.calls[key] = Call(name, arguments, text_of(result) or None, parallel=place > 0)
