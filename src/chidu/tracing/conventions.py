"""Read OpenInference, GenAI, OpenLLMetry and Vercel AI attributes into the fields of a span."""

import contextlib
import re
from typing import Any

from chidu.adapters.json_values import TooDeepError, parse_json, tidied
from chidu.adapters.messages import names_reasoning
from chidu.adapters.openai import is_a_response
from chidu.adapters.outputs import UnreadableOutputError, read_contexts
from chidu.models.case import Context
from chidu.models.trace import Kind
from chidu.models.trial import Usage

_KIND_KEYS = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["llm", "chat", "completion", "text_completion", "generate_content"], "llm"),
    **dict.fromkeys(["retriever", "retrieval", "vector_db_retrieve"], "retriever"),
    **dict.fromkeys(["reranker", "rerank"], "reranker"),
    **dict.fromkeys(["tool", "execute_tool"], "tool"),
}
_INPUT_KEYS = (
    *("input.value", "traceloop.entity.input", "gen_ai.input.messages", "gen_ai.retrieval.query.text"),
    *("gen_ai.tool.call.arguments", "ai.toolCall.args", "ai.prompt.messages", "ai.prompt", "reranker.query"),
)
_OUTPUT_KEYS = (
    *("output.value", "traceloop.entity.output", "gen_ai.output.messages", "gen_ai.tool.call.result"),
    *("ai.toolCall.result", "ai.response.text", "ai.response.object", "ai.response.toolCalls"),
)
_INPUT_LISTS = ("llm.input_messages", "gen_ai.prompt")
_OUTPUT_LISTS = ("llm.output_messages", "gen_ai.completion")
_DOCUMENT_LISTS = ("reranker.output_documents", "retrieval.documents")
_READ_KEYS = (
    *("llm.token_count.prompt", "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    *("ai.usage.inputTokens", "ai.usage.promptTokens"),
)
_WRITTEN_KEYS = (
    *("llm.token_count.completion", "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    *("ai.usage.outputTokens", "ai.usage.completionTokens"),
)
_MODEL_KEYS = ("llm.model_name", "gen_ai.response.model", "gen_ai.request.model", "ai.model.id")
_TOOL_KEYS = ("tool.name", "gen_ai.tool.name", "ai.toolCall.name", "traceloop.entity.name")
_SESSION_KEYS = (
    *("session.id", "gen_ai.conversation.id", "traceloop.association.properties.session_id"),
    "ai.telemetry.metadata.sessionId",
)
_LIST_NAMES = "|".join(map(re.escape, (*_INPUT_LISTS, *_OUTPUT_LISTS, *_DOCUMENT_LISTS)))
_LISTED = re.compile(rf"({_LIST_NAMES})\.(\d{{1,6}})\.(?:message\.|document\.)?(.+)")
_MESSAGE_PART = re.compile(r"contents\.\d+\.message_content\.text")


def read_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Convert attributes to a `Span`'s fields, keeping unknown ones as metadata. This empties `attributes`."""
    lists = _take_lists(attributes)
    kind = _kind(attributes, lists)
    fields: dict[str, Any] = {
        "kind": kind,
        "input": _content(attributes, _INPUT_KEYS, lists, _INPUT_LISTS, kind),
        "output": _content(attributes, _OUTPUT_KEYS, lists, _OUTPUT_LISTS, kind),
        "documents": _documents(attributes, lists),
        "usage": _usage(_take(attributes, _READ_KEYS), _take(attributes, _WRITTEN_KEYS)),
        "model": _as_text(_take(attributes, _MODEL_KEYS)),
        "session": _as_text(_take(attributes, _SESSION_KEYS)),
    }
    if kind == "tool" and (name := _take(attributes, _TOOL_KEYS)):
        fields["name"] = str(name)
    if tags := _decoded(attributes.pop("tag.tags", None)):
        fields["tags"] = tuple(map(str, tags if isinstance(tags, list) else [tags]))
    fields["input"], fields["output"] = _, output = _unwrapped(fields["input"], fields["output"])
    if kind == "chain" and isinstance(output, dict) and output.keys() - {"kwargs", "count"} == {"documents"}:
        fields["kind"] = "retriever"  # OpenLLMetry calls a retriever a task.
    own = _decoded(attributes.pop("metadata", None))
    return fields | {"metadata": (attributes | own if isinstance(own, dict) else attributes) or None}


def _unwrapped(given: Any, returned: Any) -> tuple[Any, Any]:
    """Take a span's input and output out of OpenLLMetry's wrappers.

    A stream's input is known only at its end, so it comes with the output.
    """
    if isinstance(given, dict) and given.keys() >= {"inputs", "tags", "kwargs"}:
        given = given["inputs"]
    if isinstance(returned, dict) and returned.keys() == {"outputs", "kwargs"}:
        late = returned["kwargs"]
        return late.get("inputs", given) if isinstance(late, dict) else given, returned["outputs"]
    return given, returned


def _kind(attributes: dict[str, Any], lists: dict[str, list[dict[str, Any]]]) -> Kind:
    named = [str(attributes.pop(key)).lower() for key in _KIND_KEYS if key in attributes]
    if known := next((_KINDS[name] for name in named if name in _KINDS), None):
        return known
    if operation := str(attributes.get("ai.operationId", "")):
        return (
            "tool"
            if operation == "ai.toolCall"
            else "llm"
            if operation.endswith(("doGenerate", "doStream"))
            else "chain"
        )
    if "retrieval.documents" in lists or "gen_ai.retrieval.documents" in attributes:
        return "retriever"
    return "llm" if not named and (lists or "gen_ai.request.model" in attributes) else "chain"


def _take(attributes: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if key in attributes and (value := attributes.pop(key)) not in (None, ""):
            return value
    return None


def _take_lists(attributes: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """Remove flattened attributes such as retrieval.documents.0.document.id, and return them as lists."""
    found: dict[str, dict[int, dict[str, Any]]] = {}
    for match in filter(None, map(_LISTED.fullmatch, list(attributes))):
        found.setdefault(match[1], {}).setdefault(int(match[2]), {})[match[3]] = attributes.pop(match[0])
    return {name: [items[index] for index in sorted(items)] for name, items in found.items()}


def _content(
    attributes: dict[str, Any], keys: tuple[str, ...], lists: dict[str, Any], names: tuple[str, ...], kind: Kind
) -> Any:
    is_text = attributes.pop(keys[0].replace("value", "mime_type"), None) == "text/plain"
    is_text |= bool(attributes.get("ai.response.text")) and "ai.response.text" in keys
    value = _take(attributes, keys)
    role = "assistant" if names is _OUTPUT_LISTS else "user"
    messages = next((lists[name] for name in names if name in lists), None)
    value = value if is_text else _decoded(value)
    # On a chain, OpenInference lists only the first message. Its list of a response's items lacks their results.
    if messages and (kind == "llm" or value is None) and not is_a_response(value):
        return [_flat_message(message, role) for message in messages]
    return [_without_parts(it, role) for it in value] if isinstance(value, list) else value


def _flat_message(message: dict[str, Any], role: str) -> dict[str, Any]:
    texts, thoughts = list[str](), list[str]()
    for key in sorted(filter(_MESSAGE_PART.fullmatch, message), key=lambda it: (len(it), it)):
        is_thinking = names_reasoning(message.get(key.removesuffix("text") + "type"))
        (thoughts if is_thinking else texts).append(str(message.pop(key)))
    return {"role": role, "content": "".join(texts)} | ({"reasoning": "".join(thoughts)} if thoughts else {}) | message


def _without_parts(message: Any, usual_role: str) -> Any:
    """Convert a GenAI message made of parts to the usual form, with a role and content."""
    if not isinstance(message, dict) or not isinstance(parts := message.get("parts"), list):
        return message
    texts = [part for part in parts if isinstance(part, dict) and part.get("type") == "text"]
    rest = [part for part in parts if part not in texts]
    content = "".join(str(part.get("content", "")) for part in texts)
    role = usual_role if message.get("role") in (None, "unknown") else message["role"]
    return {"role": role, "content": content} | ({"parts": rest} if rest else {})


def _documents(attributes: dict[str, Any], lists: dict[str, Any]) -> tuple[Context, ...] | None:
    items = next((lists[name] for name in _DOCUMENT_LISTS if name in lists), None)
    items = items or _decoded(attributes.pop("gen_ai.retrieval.documents", None))
    if isinstance(items, list):
        for item in items:
            if isinstance(item, dict):
                item["metadata"] = _decoded(item.get("metadata"))
        with contextlib.suppress(UnreadableOutputError, ValueError, TypeError):
            return read_contexts(items, None)
    return None


def _usage(read: Any, written: Any) -> Usage | None:
    with contextlib.suppress(ValueError):
        return Usage(input_tokens=read or 0, output_tokens=written or 0) if read or written else None
    return None


def _as_text(value: Any) -> str | None:
    return None if value is None else str(value)


def _decoded(value: Any) -> Any:
    """Decode an attribute that holds JSON text. One that is cut short, or too deep, stays text."""
    if isinstance(value, str) and value[:1] in '{["':
        with contextlib.suppress(ValueError, TooDeepError):
            return tidied(parse_json(value))
    return value
