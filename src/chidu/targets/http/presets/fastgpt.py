"""The preset for FastGPT's apps. It sets `detail`, to get their chunks, tool calls and tokens."""

import re
from collections.abc import Iterator
from typing import Any

from chidu.adapters.messages import text_of
from chidu.i18n import Phrase
from chidu.targets.http.events import DONE, KEY_ADVICE, Event
from chidu.targets.http.presets.base import Call, Preset, chunks, usage_in

_INNER_NODES = ("toolDetail", "pluginDetail", "loopDetail", "childrenResponses")
_TOKENS = (("inputTokens", "outputTokens"), ("toolCallInputTokens", "toolCallOutputTokens"))
_REFUSED_KEY = ("unAuthApiKey", "unAuthorization")


class FastGpt(Preset):
    name = "fastgpt"
    route = "/api/v1/chat/completions"
    streams = keeps_conversations = True
    citation = re.compile(r" ?\[[\w-]+\]\((?:CITE|QUOTE)\)")
    history_fields = frozenset({"messages", "chatId"})

    def own_fields(self) -> dict[str, Any]:
        # Given a chatId it reads only the last message, so a recorded history goes without one.
        if self.turn.case.script and not self.turn.case.history:
            self.turn.memory["chatId"] = (self.given.request or {}).get("chatId") or self.turn.conversation_id
        chat = self.turn.memory.get("chatId")
        messages = self.turn.messages[-1:] if chat else self.turn.messages
        return {"messages": messages, "chatId": chat, "stream": self.given.stream, "detail": True}

    def is_error(self, event: Event) -> bool:
        return super().is_error(event) or (isinstance(event.data, dict) and event.data.get("code", 200) != 200)

    def advice_on(self, error: Any) -> Phrase | None:
        return KEY_ADVICE if isinstance(error, dict) and error.get("statusText") in _REFUSED_KEY else None

    def take(self, event: Event) -> None:
        data = event.data
        self.ended |= data == DONE  # The details may still follow.
        if event.name == "flowResponses" and isinstance(data, list):
            self._take_nodes(data)
        elif not isinstance(data, dict):
            return
        elif event.name in ("toolCall", "toolParams", "toolResponse"):
            self._take_tool(data["tool"])
        elif event.name in (None, "answer", "fastAnswer"):
            for choice in (data.get("choices") or ())[:1]:
                self._take_content((choice.get("delta") or choice.get("message") or {}).get("content"))
            if "responseData" in data:
                self._take_nodes(data["responseData"] or [])

    def _take_content(self, content: Any) -> None:
        if isinstance(content, str):
            self.buffer.add(content)
        for item in content if isinstance(content, list) else ():
            if (text := item.get("text")) is not None:
                self.buffer.add(text if isinstance(text, str) else text.get("content") or "")
            for tool in item.get("tools") or ():
                self._take_tool(tool)

    def _take_tool(self, tool: dict[str, Any]) -> None:
        key = tool.get("id") or object()
        call = self.calls.setdefault(key, Call(parallel=any(it.result is None for it in self.calls.values())))
        call.name = call.name or tool.get("toolName") or tool.get("functionName") or ""
        call.arguments += text_of(tool.get("params") or "")
        call.result = text_of(tool["response"]) if tool.get("response") else call.result

    def _take_nodes(self, outermost: list[Any]) -> None:
        nodes = list(_walk(outermost))
        searches = [
            node["quoteList"]
            for node in nodes
            if node.get("quoteList") or (node.get("quoteList") == [] and node.get("moduleType") == "datasetSearchNode")
        ]
        if searches:
            self.contexts = chunks(_chunk(quote) for quotes in searches for quote in quotes)
        # The reply's own `usage` is always 1, 1 and 1. A node that writes nothing counts an embedding's tokens.
        counts = [(node.get(read) or 0, node[wrote]) for node in nodes for read, wrote in _TOKENS if node.get(wrote)]
        totals = {"input_tokens": sum(it[0] for it in counts), "output_tokens": sum(it[1] for it in counts)}
        self.usage = usage_in(totals)
        if not self.buffer.text and (failure := next((it["errorText"] for it in nodes if it.get("errorText")), None)):
            raise self.reported(failure)


def _walk(nodes: list[Any]) -> Iterator[dict[str, Any]]:
    for node in nodes:
        yield node
        for key in _INNER_NODES:
            yield from _walk(node.get(key) or [])


def _chunk(quote: dict[str, Any]) -> tuple[object, object, object]:
    score = quote.get("score")
    if isinstance(score, list):  # One for each way of searching.
        score = score[0].get("value") if score else None
    return "\n".join(filter(None, (quote.get("q"), quote.get("a")))), quote.get("id"), score
