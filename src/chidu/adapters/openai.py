"""Read OpenAI's chat completions and Responses objects, whole or streamed, as chat messages."""

from collections.abc import Iterable
from typing import Any

from chidu.adapters.messages import field_of, reasoning_of, role_of, text_of

_CALLS = ("function_call", "custom_tool_call", "mcp_call", "web_search_call", "code_interpreter_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_ITEMS = (*_CALLS, *_RESULTS, "reasoning", "file_search_call")
_LAST_EVENTS = ("response.completed", "response.failed", "response.incomplete", "response.cancelled")
# Those after the first are vLLM's, OpenRouter's, DeepSeek's and Zhipu's.
_STOPPED = ("content_filter", "abort", "error", "insufficient_system_resource", "sensitive", "network_error")


class FailedReplyError(Exception):
    """The reply says that it failed, or was stopped before its end."""


def is_a_response(value: Any) -> bool:
    return bool(field_of(value, "object") == "response")


def is_an_item(value: Any) -> bool:
    """Whether this is an item of the Responses API other than a message."""
    return field_of(value, "type") in _ITEMS


def is_an_event(value: Any) -> bool:
    """Whether this is a piece of a streamed completion or response."""
    kind, choices = field_of(value, "type"), field_of(value, "choices")
    if isinstance(choices, list):
        return field_of(choices[0], "delta") is not None if choices else field_of(value, "answer", "content") is None
    return isinstance(kind, str) and kind.startswith("response.")


def items_in(reply: Any) -> list[Any] | None:
    """The messages and items of a completion or a response, or None for anything else."""
    if choices := field_of(reply, "choices"):
        choice = choices[0] if isinstance(choices, list | tuple) else choices  # Dify's traces give a bare message.
        _check_choice(choice)
        if (message := choice if role_of(choice) else field_of(choice, "message", "delta")) is None:
            return None
        return [message if role_of(message) else {**dict(message), "role": "assistant"}]
    if not is_a_response(reply):
        return None
    _check_status(field_of(reply, "status"), reply)
    return list(field_of(reply, "output") or ())


def check_langchain_reply(message: Any) -> None:
    """LangChain returns half an answer as it does a whole one, and tells of the failure in its metadata."""
    if details := field_of(message, "response_metadata"):
        _check_choice(details)
        if (status := field_of(details, "status")) in ("failed", "incomplete", "cancelled"):
            _check_status(status, details)


def _check_status(status: str | None, response: Any) -> None:
    if status and status != "completed":
        cause = field_of(field_of(response, "error", "incomplete_details"), "message", "reason")
        raise FailedReplyError(f"the response is {status}" + (f": {cause}" if cause else ""))


def _check_choice(choice: Any) -> None:
    if (reason := field_of(choice, "finish_reason")) in _STOPPED:
        by = "its content filter" if reason in ("content_filter", "sensitive") else "its server"
        raise FailedReplyError(f"{by} stopped the answer (finish_reason {reason})")


def as_messages(items: Iterable[Any]) -> list[Any]:
    """Rewrite the Responses API's items as chat messages. Chat messages pass through.

    Calls that follow one another are one turn, unless the server ran one of them in between.
    """
    messages: list[Any] = []
    turn: dict[str, Any] | None = None
    for item in items:
        kind, call_id = field_of(item, "type"), field_of(item, "call_id", "id")
        if kind in _CALLS:
            if turn is None:
                messages.append(turn := {"role": "assistant", "content": "", "tool_calls": []})
            name = field_of(item, "name") or kind.removesuffix("_call")
            turn["tool_calls"].append({"id": call_id, "name": name, "arguments": _arguments(item)})
            if kind in _CALLS[:2]:
                continue
        turn = None
        if kind in (*_CALLS, *_RESULTS):
            result = field_of(item, "output", "outputs", "error") or ""
            messages.append({"role": "tool", "tool_call_id": call_id, "content": text_of(result)})
        elif kind == "reasoning":
            messages.append({"role": "assistant", "content": [item]})
        elif kind == "message" and messages and _goes_on(messages[-1], item):
            messages[-1] = {"role": "assistant", "content": f"{text_of(messages[-1])}\n\n{text_of(item)}"}
        elif kind != "file_search_call":
            messages.append(item)
    return messages


def _arguments(call: Any) -> Any:
    if (action := field_of(call, "action")) is not None:
        return {key: it for key, it in dict(action).items() if it is not None and key not in ("type", "sources")}
    return field_of(call, "arguments", "input", "code")


def _goes_on(before: Any, item: Any) -> bool:
    """Whether a message is the next part of the same answer. A model's commentary on its work is no part of it."""
    both_answer = all(role_of(it) == "assistant" and field_of(it, "phase") != "commentary" for it in (before, item))
    return both_answer and bool(text_of(before))


def search_results(items: Iterable[Any]) -> list[dict[str, Any]] | None:
    """The chunks that file searches found. None if there was no search, or its results were not asked for.

    LangChain keeps the items among a message's content.
    """
    listed = [it for item in items for it in (item, *_content_of(item))]
    searches = [field_of(it, "results") for it in listed if field_of(it, "type") == "file_search_call"]
    if not searches or None in searches:
        return None
    return [
        {
            "text": field_of(it, "text") or "",
            "id": field_of(it, "file_id"),
            "score": field_of(it, "score"),
            "metadata": field_of(it, "attributes"),
        }
        for results in searches
        for it in results
    ]


def _content_of(message: Any) -> list[Any]:
    return content if isinstance(content := field_of(message, "content"), list) else []


class ReplyStream:
    """Collects the events of a streamed completion or response. It also takes a whole one."""

    def __init__(self) -> None:
        self.opened = self.ended = False
        """`opened` says that the stream's first event came, and so its last one is to be expected."""
        self._usage: Any = None
        self._model: Any = None
        self._thoughts: list[str] = []
        self._calls: dict[object, dict[str, Any]] = {}
        self._items: list[Any] = []

    def take(self, event: Any) -> str | None:
        """Returns the text that the event adds to the answer, if it has any."""
        kind = field_of(event, "type")
        if kind == "response.output_item.done":
            self._items.append(field_of(event, "item"))
        elif kind in ("response.output_text.delta", "response.refusal.delta"):
            return str(field_of(event, "delta") or "")
        elif kind in _LAST_EVENTS or is_a_response(event):
            self._take_response(field_of(event, "response") or event, kind)
        self.opened |= kind == "response.created"
        self._usage = field_of(event, "usage") or self._usage
        self._model = field_of(field_of(event, "response") or event, "model") or self._model
        choice = next((it for it in field_of(event, "choices") or () if not field_of(it, "index")), None)
        return None if choice is None else self._take_choice(choice)

    def reply(self, text: str | None) -> dict[str, Any]:
        """The whole reply so far, as a response. `text` is what the pieces add up to."""
        items = self._items
        if (text is not None or self._calls or self._thoughts) and not any(map(role_of, items)):
            said = {"content": text or "", "reasoning": "".join(self._thoughts), "tool_calls": [*self._calls.values()]}
            items = [*items, {"role": "assistant", **said}]
        return {"object": "response", "output": items, "usage": self._usage, "model": self._model}

    def _take_response(self, response: Any, kind: str | None) -> None:
        self._items = list(field_of(response, "output") or self._items)
        self._usage, self.ended = field_of(response, "usage"), True
        _check_status(field_of(response, "status") or (kind or "").removeprefix("response."), response)

    def _take_choice(self, choice: Any) -> str | None:
        message = field_of(choice, "delta") or field_of(choice, "message") or {}
        self._thoughts += filter(None, [reasoning_of(message, separator="")])
        for piece in field_of(message, "tool_calls") or ():
            self._take_call(piece)
        _check_choice(choice)
        content = field_of(message, "content") or field_of(message, "refusal", "content")
        self.opened |= bool(field_of(message, "role")) and not content
        self.ended |= bool(field_of(choice, "finish_reason"))
        # Text is passed on as it is, since an emoji's two halves may come in two pieces.
        return content if isinstance(content, str | None) else text_of({"role": "assistant", "content": content})

    def _take_call(self, piece: Any) -> None:
        name, arguments = (field_of(field_of(piece, "function"), key) or "" for key in ("name", "arguments"))
        place = field_of(piece, "index")
        if place is None:  # Without an index, a name begins the next call.
            place = len(self._calls) - (not name)
        call = self._calls.setdefault(place, {"name": "", "arguments": ""})
        call["name"] = call["name"] or name
        call["arguments"] = call["arguments"] + arguments if isinstance(arguments, str) else arguments
