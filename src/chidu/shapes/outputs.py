"""Reading whatever an app returns as an Output, by shape, so that no framework has to be imported."""

import json
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from chidu.core.case import Context
from chidu.core.record import storable
from chidu.core.trial import Output, ToolCall, Usage

_ANSWER_KEYS = ("answer", "output", "result", "response", "generation", "output_text", "reply", "回答", "答案", "text")
_CONTEXT_KEYS = (
    *("contexts", "context", "retrieved_contexts", "retrieval_context", "source_documents", "source_nodes"),
    *("documents", "docs", "chunks", "上下文"),
)
_CONTEXT_ID_KEYS = ("context_ids", "retrieved_context_ids")
_CHUNK_TEXT_KEYS = ("page_content", "text", "content")
_CHUNK_ID_KEYS = ("id", "chunk_id", "doc_id", "node_id")


class UnreadableOutputError(Exception):
    """The app returned something that holds no answer."""


def read_output(value: Any) -> Output:
    if isinstance(value, Output):
        return value
    if isinstance(value, Iterator):
        return join_stream(list(value))
    if isinstance(value, str | numbers.Number):
        return Output(answer=text_of(value))
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], list | tuple):
        return Output(answer=text_of(value[0]), contexts=read_contexts(value[1], None))
    if isinstance(value, list):
        return _from_messages(value) if value and role_of(value[-1]) else Output(contexts=read_contexts(value, None))
    if choices := _field(value, "choices"):  # An OpenAI completion.
        return _from_messages([_field(choices[0], "message")]).model_copy(update={"usage": read_usage([value])})
    if role_of(value):
        return _from_messages([value])
    return _from_fields(value)


def join_stream(pieces: Sequence[Any]) -> Output:
    outputs = [read_output(piece) for piece in pieces if piece is not None]
    contexts = next((output.contexts for output in reversed(outputs) if output.contexts is not None), None)
    return Output(answer="".join(output.answer or "" for output in outputs), contexts=contexts)


def _from_fields(value: Any) -> Output:
    messages = _field(value, "messages")
    base = _from_messages(messages) if messages else Output()
    answer = _field(value, *_ANSWER_KEYS, "content")
    contexts = contexts_in(value)
    if answer is None and base.answer is None:
        retrieval_only = isinstance(value, Mapping) and set(value) <= {*_CONTEXT_KEYS, *_CONTEXT_ID_KEYS}
        if contexts is None or not retrieval_only:
            shape = f"a dict with {', '.join(map(str, value))}" if isinstance(value, Mapping) else f"{value!r:.80}"
            raise UnreadableOutputError(
                f"The app returned {shape}, which holds no answer. "
                'Return text, a message, {"answer": ..., "contexts": [...]} or chidu.Output.'
            )
    return Output(
        answer=base.answer if answer is None else text_of(answer),
        contexts=base.contexts if contexts is None else contexts,
        tool_calls=_tool_calls([value]) or base.tool_calls,
        usage=read_usage([value]) or read_usage([answer]) or base.usage,
    )


def contexts_in(value: Any) -> tuple[Context, ...] | None:
    return read_contexts(_field(value, *_CONTEXT_KEYS), _field(value, *_CONTEXT_ID_KEYS))


def _from_messages(messages: Sequence[Any]) -> Output:
    """The turn after the last user message. Documents attached to tool results are its retrieval."""
    roles = [role_of(message) for message in messages]
    start = max((index + 1 for index, role in enumerate(roles) if role == "user"), default=0)
    turn = list(zip(roles[start:], messages[start:], strict=True))
    replies = [message for role, message in turn if role == "assistant"]
    artifacts = [_field(message, "artifact") for role, message in turn if role == "tool"]
    retrievals = [
        artifact
        for artifact in artifacts
        if isinstance(artifact, list) and all(_field(item, "page_content") is not None for item in artifact)
    ]
    return Output(
        answer=text_of(replies[-1]) if replies else None,
        contexts=read_contexts([item for artifact in retrievals for item in artifact], None) if retrievals else None,
        tool_calls=_tool_calls(replies),
        usage=read_usage(replies),
    )


def _field(value: Any, *names: str) -> Any:
    """The first of these keys or attributes that is set."""
    is_mapping = type(value) is dict or isinstance(value, Mapping)
    for name in names:
        found = value.get(name) if is_mapping else getattr(value, name, None)
        if found is not None and (isinstance(found, str) or not callable(found)):
            return found
    return None


def role_of(message: Any) -> str | None:
    role = _field(message, "role", "type")
    roles = {"ai": "assistant", "AIMessageChunk": "assistant", "human": "user", "model": "assistant"}
    role = roles.get(role, role) if isinstance(role, str) else None
    return role if role in ("assistant", "user", "system", "tool") else None


def text_of(value: Any) -> str:
    if role_of(value):
        content = _field(value, "content", "refusal") or ""
        blocks = content if isinstance(content, list | tuple) else [text_of(content)]
        return "".join(text_of(block if isinstance(block, str) else _field(block, "text") or "") for block in blocks)
    if isinstance(value, str | numbers.Number):
        return storable(str(value))
    return json.dumps(to_jsonable_python(value), ensure_ascii=False)  # A structured answer.


def read_contexts(chunks: Any, ids: Any) -> tuple[Context, ...] | None:
    if isinstance(chunks, str | Mapping):
        chunks = [chunks]
    contexts = None if chunks is None else tuple(map(_context, chunks))
    if ids is None:
        return contexts
    ids = [str(chunk_id) for chunk_id in ([ids] if isinstance(ids, str) else ids)]
    if contexts is None:
        return tuple(Context(id=chunk_id) for chunk_id in ids)
    if len(ids) != len(contexts):
        raise UnreadableOutputError(f"The app returned {len(contexts)} contexts but {len(ids)} context ids.")
    return tuple(it.model_copy(update={"id": chunk_id}) for it, chunk_id in zip(contexts, ids, strict=True))


def _context(chunk: Any) -> Context:
    if isinstance(chunk, str):
        return Context(text=storable(chunk))
    if isinstance(chunk, tuple | list) and len(chunk) == 2 and isinstance(chunk[1], numbers.Real):  # (document, score)
        return _context(chunk[0]).model_copy(update={"score": _score(chunk[1])})
    metadata = _field(chunk, "metadata") or {}
    text = _field(chunk, *_CHUNK_TEXT_KEYS)
    # A vector store often makes up a Document's own id, so the one that the user put in its metadata comes first.
    sources = (chunk, metadata) if isinstance(chunk, Mapping) and "page_content" not in chunk else (metadata, chunk)
    chunk_id = next((found for source in sources if (found := _field(source, *_CHUNK_ID_KEYS)) is not None), None)
    unread_text = isinstance(chunk, Mapping) and not set(chunk) <= {*_CHUNK_ID_KEYS, "score", "metadata"}
    if not isinstance(text, str) and (chunk_id is None or unread_text):
        raise UnreadableOutputError(f'A context is text, a Document or {{"text": ..., "id": ...}}, not {chunk!r:.80}.')
    score = _field(chunk, "score")
    return Context(
        text=storable(text or ""),
        id=None if chunk_id is None else str(chunk_id),
        score=_score(_field(metadata, "score", "relevance_score") if score is None else score),
    )


def _score(value: Any) -> float | None:
    return float(value) if isinstance(value, numbers.Real) and math.isfinite(value) else None


def _tool_calls(messages: Iterable[Any]) -> list[ToolCall]:
    calls = [_field(call, "function") or call for message in messages for call in _field(message, "tool_calls") or ()]
    return [
        ToolCall(name=_field(call, "name"), arguments=_arguments(_field(call, "args", "arguments"))) for call in calls
    ]


def _arguments(arguments: Any) -> Any:
    try:
        parsed = json.loads(arguments) if isinstance(arguments, str) else to_jsonable_python(arguments, fallback=str)
    except ValueError:
        parsed = arguments
    return parsed if isinstance(parsed, dict) else {"input": parsed} if parsed else {}


def read_usage(messages: Iterable[Any]) -> Usage | None:
    counts = [count for message in messages if (count := _field(message, "usage_metadata", "usage"))]
    if not counts:
        return None
    return Usage(
        input_tokens=sum(_field(count, "input_tokens", "prompt_tokens") or 0 for count in counts),
        output_tokens=sum(_field(count, "output_tokens", "completion_tokens") or 0 for count in counts),
    )
