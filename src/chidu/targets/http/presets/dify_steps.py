"""Read the steps that Dify reports on the way to an answer: an agent's thoughts, and a workflow's nodes."""

import math
from typing import Any

from chidu.adapters.messages import field_of, text_of
from chidu.models.case import Context
from chidu.models.trial import Usage
from chidu.targets.http.events import parsed
from chidu.targets.http.presets.base import Call, chunks, usage_in

_USE_A_MODEL = ("llm", "agent", "question-classifier", "parameter-extractor", "knowledge-retrieval")
_CALL_LABEL = "CALL "


class Steps:
    """Adds tool calls and thinking to a preset's own, and collects chunks and tokens."""

    def __init__(self, calls: dict[object, Call], thoughts: list[str]) -> None:
        self._calls, self._thoughts = calls, thoughts
        self._searches: list[list[Any]] = []
        self._usages: list[dict[str, Any]] = []
        self._running_tools: set[object] = set()
        self._thinking_nodes: set[object] = set()
        self._rounds: set[object] = set()

    def take(self, event: dict[str, Any]) -> None:
        kind, data = event.get("event"), event.get("data") or {}
        if kind == "agent_thought" and event.get("tool"):
            self._take_thought(event)
        elif kind == "agent_log":
            self._take_log(data)
        elif kind == "reasoning_chunk":
            self._think(data.get("node_id"), data.get("reasoning") or "")
        elif kind == "node_started" and data.get("node_type") == "tool" and data.get("id"):
            self._calls.setdefault(data["id"], Call(_title(data), parallel=bool(self._running_tools)))
            self._running_tools.add(data["id"])
        elif kind == "node_finished":
            self._take_node(data)

    @property
    def contexts(self) -> tuple[Context, ...] | None:
        """What the knowledge-retrieval nodes found, or None if none ran."""
        return knowledge(self._searches) if self._searches else None

    def usage(self, total_tokens: int) -> Usage | None:
        """Add up the nodes' tokens. Those of the total that no node accounts for count as input, at no known price."""
        read, written = (sum(it.get(key) or 0 for it in self._usages) for key in ("prompt_tokens", "completion_tokens"))
        rest = max(total_tokens - read - written, 0)
        price = 0 if rest else math.fsum(float(it.get("total_price") or 0) for it in self._usages)
        return priced_usage({"prompt_tokens": read + rest, "completion_tokens": written, "total_price": price})

    def _think(self, node_id: object, text: str) -> None:
        if text:
            self._thoughts.append(text if node_id in self._thinking_nodes else f"\n\n{text}")
            self._thinking_nodes.add(node_id)

    def _take_node(self, node: dict[str, Any]) -> None:
        kind, outputs = node.get("node_type"), node.get("outputs") or {}
        if kind == "tool":
            call = self._calls.setdefault(node.get("id") or object(), Call(_title(node)))
            result = node.get("error") or outputs.get("text") or outputs.get("json") or ""
            call.arguments, call.result = node.get("inputs"), text_of(result) or None
            self._running_tools.discard(node.get("id"))
        elif kind == "knowledge-retrieval" and ("result" in outputs or node.get("error")):
            self._searches.append(outputs.get("result") or [])
        elif kind == "llm" and node.get("node_id") not in self._thinking_nodes:
            self._think(node.get("node_id"), outputs.get("reasoning_content") or "")
        self._thinking_nodes.discard(node.get("node_id"))  # A loop runs it again.
        if kind in _USE_A_MODEL and (usage := outputs.get("usage") or field_of(node.get("process_data"), "usage")):
            self._usages.append(usage)

    def _take_log(self, log: dict[str, Any]) -> None:
        """Read an agent node's log of a call, which comes as the call starts and again as it ends.

        The logs of its rounds and of its model repeat the calls, and are left out.
        """
        label, data, key = log.get("label") or "", log.get("data") or {}, field_of(log, "id", "message_id")
        if not label.startswith(_CALL_LABEL) or not (key or data):
            return
        round_id = log.get("parent_id") or object()
        call = Call(label.removeprefix(_CALL_LABEL), parallel=round_id in self._rounds)
        call = self._calls.setdefault(key or object(), call)
        self._rounds.add(round_id)
        output = data.get("output")
        if isinstance(output, dict) and "tool_call_name" in output:  # Function calling. The other form is ReAct's.
            call.arguments, output = output.get("tool_call_input"), output.get("tool_response")
        else:
            call.arguments = data.get("tool_call_args") or call.arguments
        call.result = text_of(log.get("error") or output or "") or None

    def _take_thought(self, thought: dict[str, Any]) -> None:
        """Read the tool calls in an agent_thought event.

        The event is sent again as it fills. It names its tools between semicolons, and keys their data by name,
        so of a tool that was called twice it has only the last call's arguments and result.
        """
        names = [name for name in thought["tool"].split(";") if name]
        said = [parsed(text_of(thought.get(key) or "")) for key in ("tool_input", "observation")]
        for place, name in enumerate(names):
            by_name = (
                it if isinstance(it, dict) and name in it else {name: it} if len(names) == 1 else {} for it in said
            )
            arguments, result = (None if name in names[place + 1 :] else it.get(name) for it in by_name)
            key = thought.get("id"), thought.get("position"), place
            self._calls[key] = Call(name, arguments, text_of(result or "") or None, parallel=place > 0)


def _title(node: dict[str, Any]) -> str:
    """Dify's events do not name a node's tool."""
    return node.get("title") or "tool"


def knowledge(searches: list[list[Any]]) -> tuple[Context, ...]:
    """Convert the results of knowledge-retrieval nodes."""
    found = ((it.get("content"), it.get("metadata")) for results in searches for it in results)
    return chunks((text, field_of(about, "segment_id"), field_of(about, "score")) for text, about in found)


def is_knowledge(value: Any) -> bool:
    """Whether an output variable holds a knowledge-retrieval node's result."""
    first = value[0] if isinstance(value, list) and value else None
    return bool(field_of(field_of(first, "metadata"), "_source") == "knowledge")


def priced_usage(usage: dict[str, Any]) -> Usage | None:
    """A model without prices is reported as free, so a price of 0 is unknown."""
    return usage_in(usage | {"cost": float(usage.get("total_price") or 0) or None})
