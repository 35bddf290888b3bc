"""Convert whatever an app returns into an `Output`, without importing its framework."""

import itertools
import math
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from chidu.adapters.json_values import parse_json
from chidu.adapters.messages import (
    calls_in,
    field_of,
    is_from_the_user,
    is_reasoning,
    read_calls,
    reasoning_of,
    role_of,
    steps_in,
    system_prompt_in,
    text_of,
    transcript_of,
)
from chidu.adapters.openai import as_messages, check_langchain_reply, is_an_item, items_in, search_results
from chidu.models.case import Context
from chidu.models.reasoning import joined_reasoning
from chidu.models.trial import Output, Usage
from chidu.utils.system import storable

ANSWER_KEYS = (
    *("answer", "output", "result", "response", "generation", "output_text", "reply", "final_output"),
    *("回答", "答案", "text"),
)
_CONTEXT_KEYS = (
    *("contexts", "context", "retrieved_contexts", "retrieval_context", "source_documents", "source_nodes"),
    *("documents", "docs", "chunks", "上下文"),
)
_CONTEXT_ID_KEYS = ("context_ids", "retrieved_context_ids")
_CHUNK_TEXT_KEYS = ("page_content", "text", "content")
_CHUNK_ID_KEYS = ("id", "chunk_id", "doc_id", "node_id", "segment_id", "id_")
_A_REPLY = re.compile(r'"object": ?"(?:response|chat\.completion)"')
LONGEST_ANSWER, LARGEST_OUTPUT = 1_000_000, 20_000_000
"""In characters. The second also counts the chunks, the calls and the transcript."""
MOST_CHUNKS = 100_000


class UnreadableOutputError(Exception):
    """The app returned something that holds no answer."""


class OutputTooLargeError(UnreadableOutputError):
    """The app returned, or went on streaming, more than chidu keeps."""


def read_output(value: Any) -> Output:
    if isinstance(value, str | numbers.Number):
        return _from_reply(value) or Output(answer=text_of(value))
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], list | tuple):
        said = _from_reply(value[0]) or Output(answer=text_of(value[0]), reasoning=reasoning_of(value[0]))
        return said.model_copy(update={"contexts": read_contexts(value[1], None)})
    if reply := _from_reply(value):
        return reply
    if isinstance(value, list):
        return Output(contexts=read_contexts(value, None))
    if role_of(value):
        return _from_messages([value])
    return _from_fields(value)


def read_piece(piece: Any) -> Output:
    """Read one piece of a stream, which may hold chunks, tokens or thinking and no answer."""
    if is_reasoning(piece):
        return Output(reasoning=reasoning_of(piece))
    try:
        return read_output(piece)
    except UnreadableOutputError:
        if not isinstance(piece, dict):
            raise
        return read_output(piece | {"answer": ""}).model_copy(update={"answer": None})


def _from_reply(value: Any) -> Output | None:
    """Read a completion, a response, or a list of messages and items. Returns None for anything else."""
    if isinstance(value, Output):
        return value
    if isinstance(value, str):
        try:
            return _from_reply(parse_json(value)) if value.startswith("{") and _A_REPLY.search(value) else None
        except ValueError:
            return None
    if isinstance(value, list):
        return _from_messages(value) if value and (role_of(value[-1]) or is_an_item(value[-1])) else None
    if (items := items_in(value)) is None:
        return None
    output = _from_messages(items)
    answer = "" if output.answer is None and field_of(value, "status") else output.answer
    return output.model_copy(update={"answer": answer, "usage": read_usage([value]) or output.usage})


def check_size(output: Output) -> None:
    if (size := len(output.answer or "")) > LONGEST_ANSWER:
        raise OutputTooLargeError(f"The answer has {size:,} characters, and the limit is {LONGEST_ANSWER:,}.")
    size += len(output.reasoning) + sum(len(it.text) + len(it.id or "") for it in output.contexts or ())
    size += len(output.system_prompt) + sum(len(it.text) for own in output.earlier_contexts for it in own or ())
    size += sum(len(it.content) for it in output.transcript) + sum(len(str(it)) for it in output.tool_calls)
    if size > LARGEST_OUTPUT:
        raise OutputTooLargeError(f"The output has {size:,} characters, and the limit is {LARGEST_OUTPUT:,}.")


def _from_fields(value: Any) -> Output:
    messages = field_of(value, "messages")
    base = _from_messages(messages) if messages else Output()
    if isinstance(whole := field_of(value, "transcript"), list | tuple) and whole and all(map(role_of, whole)):
        base = read_conversation(whole)
    answer = field_of(value, *ANSWER_KEYS, "content")
    if reply := _from_reply(answer):
        base, answer = reply, None
    contexts = contexts_in(value)
    if answer is None and base.answer is None:
        retrieval_only = isinstance(value, Mapping) and set(value) <= {*_CONTEXT_KEYS, *_CONTEXT_ID_KEYS, "usage"}
        if contexts is None or not retrieval_only:
            shape = f"a dict with {', '.join(map(str, value))}" if isinstance(value, Mapping) else f"{value!r:.80}"
            raise UnreadableOutputError(
                f"The app returned {shape}, which holds no answer. "
                'Return text, a message, {"answer": ..., "contexts": [...]} or chidu.Output.'
            )
    calls, prompt = list(field_of(value, "tool_calls") or ()), field_of(value, "system_prompt")
    return Output(
        answer=base.answer if answer is None else text_of(answer),
        contexts=base.contexts if contexts is None else contexts,
        tool_calls=read_calls(calls) or base.tool_calls,
        transcript=base.transcript or steps_in(calls),
        system_prompt=storable(prompt) if isinstance(prompt, str) else base.system_prompt,
        usage=read_usage([value]) or read_usage([answer]) or base.usage,
        reasoning=reasoning_of(value) or (role_of(answer) and reasoning_of(answer)) or base.reasoning,
    )


def contexts_in(value: Any) -> tuple[Context, ...] | None:
    return read_contexts(field_of(value, *_CONTEXT_KEYS), field_of(value, *_CONTEXT_ID_KEYS))


def _from_messages(items: Sequence[Any]) -> Output:
    """Read the turn after the last user message. Its retrieval is what file searches and tools' artifacts hold."""
    start = max((index + 1 for index, item in enumerate(items) if is_from_the_user(item)), default=0)
    messages = as_messages(items[start:])
    turn = [(role_of(message), message) for message in messages]
    replies = [message for role, message in turn if role == "assistant"]
    if replies:
        check_langchain_reply(replies[-1])
    artifacts = [field_of(message, "artifact") for role, message in turn if role == "tool"]
    retrievals = [
        artifact
        for artifact in artifacts
        if isinstance(artifact, list) and all(field_of(item, "page_content") is not None for item in artifact)
    ]
    found = [item for artifact in retrievals for item in artifact] if retrievals else search_results(items[start:])
    return Output(
        answer=text_of(replies[-1]) if replies else None,
        contexts=read_contexts(found, None),
        tool_calls=(calls := calls_in(replies)),
        usage=read_usage(replies),
        transcript=transcript_of(messages) if calls else (),
        system_prompt=system_prompt_in(items),
        reasoning=joined_reasoning(*map(reasoning_of, replies)),
    )


def read_conversation(items: Sequence[Any]) -> Output:
    """Read a whole conversation as one output. The answer is the last thing that the assistant said."""
    messages = as_messages(items)
    replies = [message for message in messages if role_of(message) == "assistant"]
    return Output(
        answer=next(filter(None, map(text_of, reversed(replies))), "") if replies else None,
        tool_calls=calls_in(replies),
        usage=read_usage(replies),
        transcript=transcript_of(messages),
        system_prompt=system_prompt_in(items),
        reasoning=joined_reasoning(*map(reasoning_of, replies)),
    )


def read_contexts(chunks: Any, ids: Any) -> tuple[Context, ...] | None:
    if isinstance(chunks, str | Mapping):
        chunks = [chunks]
    contexts = None if chunks is None else tuple(map(_context, _at_most(chunks)))
    if ids is None:
        return contexts
    ids = [str(chunk_id) for chunk_id in ([ids] if isinstance(ids, str) else _at_most(ids))]
    if contexts is None:
        return tuple(Context(id=chunk_id) for chunk_id in ids)
    if len(ids) != len(contexts):
        raise UnreadableOutputError(f"The app returned {len(contexts)} contexts but {len(ids)} context ids.")
    return tuple(it.model_copy(update={"id": chunk_id}) for it, chunk_id in zip(contexts, ids, strict=True))


def _at_most(chunks: Iterable[Any]) -> list[Any]:
    if len(first := list(itertools.islice(chunks, MOST_CHUNKS + 1))) > MOST_CHUNKS:
        raise OutputTooLargeError(f"The app returned over {MOST_CHUNKS:,} chunks.")
    return first


def distinct_contexts(contexts: Iterable[Context]) -> tuple[Context, ...]:
    """Remove duplicate chunks, keeping the first rank and score of each."""
    first: dict[tuple[str | None, str], Context] = {}
    for context in contexts:
        first.setdefault((context.id, context.text), context)
    return tuple(first.values())


def _context(chunk: Any) -> Context:
    if isinstance(chunk, str):
        return Context(text=storable(chunk))
    if isinstance(chunk, tuple | list) and len(chunk) == 2 and isinstance(chunk[1], numbers.Real):  # (document, score)
        return _context(chunk[0]).model_copy(update={"score": _score(chunk[1])})
    if isinstance(chunk, Mapping) and isinstance(node := chunk.get("node"), Mapping):  # LlamaIndex's, as JSON.
        return _context(node).model_copy(update={"score": _score(chunk.get("score"))})
    metadata = field_of(chunk, "metadata") or {}
    text = field_of(chunk, *_CHUNK_TEXT_KEYS)
    # A vector store often makes up a Document's own id, so the one that the user put in its metadata comes first.
    sources = (chunk, metadata) if isinstance(chunk, Mapping) and "page_content" not in chunk else (metadata, chunk)
    chunk_id = next((found for source in sources if (found := field_of(source, *_CHUNK_ID_KEYS)) is not None), None)
    unread_text = isinstance(chunk, Mapping) and not set(chunk) <= {*_CHUNK_ID_KEYS, "score", "metadata"}
    if not isinstance(text, str) and (chunk_id is None or unread_text):
        raise UnreadableOutputError(f'A context is text, a Document or {{"text": ..., "id": ...}}, not {chunk!r:.80}.')
    score = field_of(chunk, "score")
    return Context(
        text=storable(text or ""),
        id=None if chunk_id is None else str(chunk_id),
        score=_score(field_of(metadata, "score", "relevance_score") if score is None else score),
    )


def _score(value: Any) -> float | None:
    return float(value) if isinstance(value, numbers.Real) and math.isfinite(value) else None


def read_usage(messages: Iterable[Any]) -> Usage | None:
    parts = [_usage(count, it) for it in messages if (count := field_of(it, "usage_metadata", "usage"))]
    if not parts or any(min(it.input_tokens, it.output_tokens) < 0 for it in parts):  # -1 means "not counted".
        return None
    return Usage.total(parts)


def _usage(count: Any, message: Any) -> Usage:
    if isinstance(count, Usage):
        return count
    read = field_of(count, "input_tokens", "prompt_tokens") or 0
    written = field_of(count, "output_tokens", "completion_tokens") or 0
    if written > 0:  # Some providers count thinking in the total alone.
        written = max(written, (field_of(count, "total_tokens") or 0) - read)
    cost, currency = _score(field_of(count, "cost")), field_of(count, "currency")
    if cost is None and (cost := _cost_in_dollars(count)) is not None:
        currency = currency or "USD"
    is_priced = cost is not None and cost >= 0
    usage = Usage(
        input_tokens=read,
        output_tokens=written,
        cost=cost if is_priced else None,
        currency=storable(currency.upper()[:8]) if is_priced and isinstance(currency, str) else None,
    )
    places = (count, message, field_of(message, "response_metadata"))
    model = next((name for it in places if isinstance(name := field_of(it, "model", "model_name"), str)), "")
    details = field_of(count, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    cached = _score(field_of(details, "cached_tokens", "cache_read") or field_of(count, "prompt_cache_hit_tokens"))
    return usage.of_model(storable(model[:200]), max(int(cached or 0), 0)) if model or cached else usage


def _cost_in_dollars(count: Any) -> float | None:
    """As LangSmith's SDKs report it."""
    total, read, written = (_score(field_of(count, f"{it}_cost")) for it in ("total", "input", "output"))
    return read + written if total is None and read is not None and written is not None else total
