"""The preset for FastGPT's apps. It sets `detail`, to get their chunks, tool calls and tokens."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from chidu.adapters.messages import field_of, reasoning_of, text_of
from chidu.i18n import Phrase
from chidu.targets.http.events import DONE, KEY_ADVICE, Event
from chidu.targets.http.presets.base import (
    Call,
    LookUp,
    Preset,
    PresetInput,
    chunks,
    unfinished,
    usage_in,
    waits_for_a_person,
)

_INNER_NODES = ("childrenResponses", "pluginDetail", "toolDetail", "loopDetail", "parallelDetail", "loopRunDetail")
_GO_ON_AFTER_A_FAILURE = ("tools", "agent", "parallelRun")
_STOPPED = ("error", "close", "content_filter")
_CITATION = re.compile(r" ?\[[\w-]+\]\((?:CITE|QUOTE)\)")
_TOKENS = (("inputTokens", "outputTokens"), ("toolCallInputTokens", "toolCallOutputTokens"))
_REFUSED_KEY = ("unAuthApiKey", "unAuthorization")


class FastGpt(Preset):
    name = "fastgpt"
    route = "/api/v1/chat/completions"
    streams = keeps_conversations = True
    own_route = re.compile(r"/v\d/chat/completions/?$")
    params_field = "variables"
    history_fields = frozenset({"messages", "chatId"})

    def __init__(self, given: PresetInput) -> None:
        super().__init__(given)
        self._nodes: list[dict[str, Any]] = []

    def own_fields(self) -> dict[str, Any]:
        # Given a chatId it reads only the last message, so a recorded history goes without one.
        if self.turn.case.is_a_conversation and not self.turn.case.history:
            self.turn.memory["chatId"] = (self.given.request or {}).get("chatId") or self.turn.conversation_id
        chat = self.turn.memory.get("chatId")
        messages = self.turn.messages[-1:] if chat else self.turn.messages
        return {"messages": messages, "chatId": chat, "stream": self.given.stream, "detail": True}

    def is_error(self, event: Event) -> bool:
        return super().is_error(event) or (isinstance(event.data, dict) and event.data.get("code", 200) != 200)

    def advice_on(self, error: Any) -> Phrase | None:
        return KEY_ADVICE if isinstance(error, dict) and error.get("statusText") in _REFUSED_KEY else None

    def without_citations(self, answer: str) -> str:
        return _CITATION.sub("", answer)

    def take(self, event: Event) -> None:
        data = event.data
        self.ended |= data == DONE  # The details may still follow.
        if event.name == "flowResponses" and isinstance(data, list):
            self._nodes = data
        elif not isinstance(data, dict):
            return
        elif event.name == "flowNodeResponse":  # The v2 route sends the nodes one by one.
            self._nodes.append(data)
        elif event.name in ("toolCall", "toolParams", "toolResponse"):
            self._take_tool(data["tool"])
        elif event.name == "interactive":
            self._take_pause()
        elif event.name in (None, "answer", "fastAnswer"):
            for choice in (data.get("choices") or ())[:1]:
                self._take_message(choice.get("delta") or choice.get("message") or {})
            self._nodes = data.get("responseData") or self._nodes

    async def finish(self, look_up: LookUp) -> None:
        self._check_for_a_failure()
        nodes = list(_walk(self._nodes))
        # The reply's own `usage` is always 1, 1 and 1. A node that writes nothing counts an embedding's tokens.
        counts = [(node.get(read) or 0, node[wrote]) for node in nodes for read, wrote in _TOKENS if node.get(wrote)]
        totals = {"input_tokens": sum(it[0] for it in counts), "output_tokens": sum(it[1] for it in counts)}
        self.usage = usage_in(totals)
        searches = [
            node["quoteList"]
            for node in nodes
            if node.get("quoteList") or (node.get("quoteList") == [] and node.get("moduleType") == "datasetSearchNode")
        ]
        if searches and "contexts" not in self.given.picked:
            quotes = [quote for found in searches for quote in found]
            texts = await _texts(quotes, look_up)
            self.contexts = chunks(zip(texts, (it.get("id") for it in quotes), map(_score, quotes), strict=True))

    def _take_message(self, message: dict[str, Any]) -> None:
        content = message.get("content")
        items = content if isinstance(content, list) else ()
        in_items = "\n\n".join(filter(None, map(reasoning_of, items)))
        self.thoughts.append(in_items or reasoning_of(message))
        if isinstance(content, str):
            self.buffer.add(content)
        for item in items:
            if (text := item.get("text")) is not None:
                self.buffer.add(text if isinstance(text, str) else text.get("content") or "")
            for tool in item.get("tools") or ():
                self._take_tool(tool)
            if item.get("interactive"):
                self._take_pause()

    def _take_pause(self) -> None:
        if self.turn.is_surely_last:  # Otherwise the next turn gives the input.
            raise waits_for_a_person()

    def _take_tool(self, tool: dict[str, Any]) -> None:
        key = tool.get("id") or object()
        call = self.calls.setdefault(key, Call(parallel=any(it.result is None for it in self.calls.values())))
        call.name = call.name or tool.get("toolName") or tool.get("functionName") or ""
        call.arguments += text_of(tool.get("params") or "")
        call.result = text_of(tool["response"]) if tool.get("response") else call.result

    def _check_for_a_failure(self) -> None:
        # With no text to show, even a failure that was caught is the likely cause.
        outermost = [it for it in self._nodes if not it.get("parentId")]
        for node in _uncaught(outermost) if self.buffer.text else _walk(self._nodes):
            if failure := node.get("errorText") or node.get("error"):
                raise self.reported(failure)
            if (reason := node.get("finishReason")) in _STOPPED:
                raise unfinished(
                    f"its model was stopped (finishReason {reason}).", f"模型被中止（finishReason {reason}）。"
                )


def _uncaught(nodes: list[Any]) -> Iterator[dict[str, Any]]:
    """The nodes whose failure would be the workflow's. A tool's failure is a result, which the model reads."""
    for node in nodes:
        if not node.get("errorCaptured") and node.get("moduleType") != "tool":
            yield node
            if node.get("moduleType") not in _GO_ON_AFTER_A_FAILURE:
                yield from _uncaught([it for key in _INNER_NODES if key != "toolDetail" for it in node.get(key) or ()])


def _walk(nodes: list[Any]) -> Iterator[dict[str, Any]]:
    for node in nodes:
        yield node
        for key in _INNER_NODES:
            yield from _walk(node.get(key) or [])


async def _texts(quotes: list[dict[str, Any]], look_up: LookUp) -> list[str]:
    """Each quote's text. Newer releases leave it out of the reply, and give it to a key that may read the dataset.

    If one cannot be had, none is given: judged against the others alone, what it supports would look made up.
    """
    by_id = {it.get("id"): it for it in quotes if "q" in it}
    texts = []
    for quote in quotes:
        whole = quote if "q" in quote else by_id.get(quote.get("id"))
        if whole is None:
            whole = field_of(await look_up(f"/core/dataset/data/detail?{urlencode({'id': quote.get('id')})}"), "data")
        if field_of(whole, "q", "a") is None:
            return [""] * len(quotes)
        texts.append("\n".join(filter(None, (whole.get("q"), whole.get("a")))))
    return texts


def _score(quote: dict[str, Any]) -> object:
    score = quote.get("score")
    if isinstance(score, list):  # One for each way of searching.
        return score[0].get("value") if score else None
    return score
