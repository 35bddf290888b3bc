"""Read what one span did, whichever framework recorded it: its answer, chunks, tokens or tool call."""

import contextlib
import re
from typing import Any

from chidu.adapters.json_values import PLACEHOLDER, TooDeepError, parse_json
from chidu.adapters.messages import as_an_error, field_of, role_of, text_of
from chidu.adapters.openai import FailedReplyError, is_a_response, is_an_event, search_results
from chidu.adapters.outputs import (
    ANSWER_KEYS,
    UnreadableOutputError,
    contexts_in,
    read_contexts,
    read_output,
    read_usage,
)
from chidu.adapters.streams import PIECE_KEYS, is_server_sent, join_stream
from chidu.models.case import Context, ToolCall
from chidu.models.trace import Kind, Span
from chidu.models.trial import Output, Usage

_MALFORMED = (UnreadableOutputError, TooDeepError, ValueError, TypeError, LookupError, AttributeError, OverflowError)
_WRAPPERS = ("output", "outputs")

_ADDED_BY_DIFY = frozenset({"usage_metadata", "file_list"})
_DIFY_STEPS = ("workflow", "moderation", "suggested_question", "generate_name")
_NODE = re.compile(r"<NodeWithScore\(node=\w+\(id_=(.*)\), score=([^()]*)\)>")
"""OpenInference writes LlamaIndex's nodes like this, with their texts only on the retriever's span."""
_STREAM_FIELDS = frozenset({"response_gen", "async_response_gen", "chat_stream", "achat_stream"})
_NAMES_A_SEARCH = re.compile(r"retriev|search|检索", re.IGNORECASE)
_NAMES_AN_ANSWER = re.compile(r"generat|answer|reply|chat|stream|回答", re.IGNORECASE)
_OF_A_STREAM = ("token", "delta", "done", "end")
_SHORTEST_PASSAGE = 40
_CACHED_KEYS = (
    *("llm.token_count.prompt_details.cache_read", "gen_ai.usage.cache_read.input_tokens"),
    *("gen_ai.usage.cache_read_input_tokens", "ai.usage.cachedInputTokens"),
)


def kind_of_span(span: Span) -> Kind | None:
    """What the step really is.

    Dify calls its workflow, and most nodes in it, tools. LlamaIndex's filters and some of its retrievers are chains.
    """
    if span.kind == "tool" and _is_from_dify(span.input):
        node_type = (span.metadata or {}).get("node_type", "tool")
        return "tool" if node_type == "tool" and span.name not in _DIFY_STEPS else "chain"
    if span.kind == "chain" and isinstance(span.output, list):
        if _are_nodes(field_of(span.input, "nodes")) and (not span.output or _are_nodes(span.output)):
            return "reranker"
        return "retriever" if _are_nodes(span.output) else "chain"
    return span.kind


def _is_from_dify(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() >= _ADDED_BY_DIFY


def _are_nodes(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, str) and first.startswith(("<NodeWithScore(", '{"node": {'))


def call_of(span: Span, parallel: bool) -> ToolCall:
    given = _without_difys_fields(span.input)
    arguments = given if isinstance(given, dict) else {} if given is None else {"input": given}
    name = (_is_from_dify(span.input) and field_of(span.metadata, "node_name")) or span.name or "tool"
    return ToolCall.model_construct(name=str(name), arguments=arguments, parallel=parallel)


def result_of(span: Span) -> str | None:
    if span.error:
        return as_an_error(span.error.partition("\n")[0])
    output = _without_difys_fields(span.output)
    output = output["output"] if isinstance(output, dict) and set(output) == {"output"} else output
    return None if output is None else text_of(output)


def documents_of(span: Span) -> tuple[Context, ...] | None:
    if span.documents is not None:
        return span.documents
    with contextlib.suppress(*_MALFORMED):
        if span.kind == "llm" and is_a_response(reply := _unwrapped(span.output)):
            return read_contexts(search_results(reply["output"]), None)
        if kind_of_span(span) in ("retriever", "reranker"):
            return _chunks_in(_unwrapped(span.output))
    return None


def _chunks_in(found: Any) -> tuple[Context, ...] | None:
    if not isinstance(found, dict):
        return _as_meant(read_contexts(found, None))
    lists = [it for it in found.values() if isinstance(it, list)]
    named = contexts_in(found)
    return _as_meant(read_contexts(lists[0], None) if named is None and len(lists) == len(found) == 1 else named)


def _as_meant(chunks: tuple[Context, ...] | None) -> tuple[Context, ...] | None:
    """Read the nodes that were recorded as text. Any other placeholder leaves the retrieval unknown."""
    read: list[Context] = []
    for chunk in chunks or ():
        if node := _NODE.fullmatch(chunk.text):
            read.append(Context(id=node[1], score=None if node[2] == "None" else float(node[2])))
        elif chunk.text.startswith('{"node": {'):
            read += read_contexts([parse_json(chunk.text)], None) or ()
        elif PLACEHOLDER.fullmatch(chunk.text):
            return None
        else:
            read.append(chunk)
    return chunks and tuple(read)


def usage_of(span: Span) -> Usage | None:
    usage = _reported_usage(span)
    if not (usage and span.model) or any(it.model for it in usage.calls):
        return usage
    said = (span.metadata[it] for it in _CACHED_KEYS if it in span.metadata) if span.metadata else ()
    cached = next((int(it) for it in map(str, said) if it.isdecimal() and len(it) < 16), 0)
    return usage.of_model(span.model, cached or sum(it.cached_tokens for it in usage.calls))


def _reported_usage(span: Span) -> Usage | None:
    if span.usage or span.kind != "llm":
        return span.usage
    with contextlib.suppress(*_MALFORMED):
        reply = _reply_in(span.output)
        reports = (reply, span.output, span.metadata)
        return next(filter(None, (read_usage([it]) for it in reports)), None) or _usage_in_the_reply(span)
    return None


def _usage_in_the_reply(span: Span) -> Usage | None:
    with contextlib.suppress(FailedReplyError):
        return output.usage if (output := output_of(span)) else None
    return None


def returned_a_stream(span: Span) -> bool:
    """Whether the step returned before its answer was written."""
    value = _unwrapped(span.output)
    if isinstance(value, dict):
        return bool(_STREAM_FIELDS & value.keys()) and not field_of(value, "response", "response_txt")
    return isinstance(value, str) and "generator" in value and bool(PLACEHOLDER.fullmatch(value))


def output_of(span: Span, *, may_be_chunks: bool = True) -> Output | None:
    """What the step returned, if that can be read. Raises `FailedReplyError` for a reply that tells of a failure."""
    if span.output is None or kind_of_span(span) in ("retriever", "reranker"):
        return None
    value = _reply_in(span.output)
    try:
        if isinstance(value, list) and len(value) == 2 and isinstance(value[1], list):
            value = tuple(value)  # An (answer, contexts) pair, as JSON keeps it.
        is_a_stream = isinstance(value, list) and _is_a_stream(value, span, may_be_chunks and span.kind != "llm")
        output = join_stream(value) if is_a_stream else read_output(value)
        changes: dict[str, object] = {"contexts": _as_meant(output.contexts)}
    except _MALFORMED:
        texts = list(value.values()) if isinstance(value, dict) else []
        if len(texts) != 1 or not isinstance(texts[0], str):
            return None
        output, changes = Output(answer=texts[0]), {}
    if returned_a_stream(span) or PLACEHOLDER.fullmatch(output.answer or ""):
        changes["answer"] = None
    return output.model_copy(update=changes)


def _is_a_stream(items: list[Any], span: Span, may_be_chunks: bool) -> bool:
    """Whether a list holds what a generator yielded. LangSmith records that as it does a list that was returned."""
    if any(is_an_event(it) or is_server_sent(it) or field_of(it, "tool_call_chunks") is not None for it in items):
        return True
    if not items or role_of(items[-1]):
        return False
    keys = (*PIECE_KEYS, *(key for key in ANSWER_KEYS if key != "text"))
    if any(field_of(it, *keys) is not None or field_of(it, "type", "event") in _OF_A_STREAM for it in items):
        return True
    texts = [it if isinstance(it, str) else field_of(it, "text", "content") for it in items]
    if not all(isinstance(it, str) for it in texts) or any(field_of(it, "id", "score", "metadata") for it in items):
        return False
    searches = bool(_NAMES_A_SEARCH.search(span.name or "")) and not _NAMES_AN_ANSWER.search(span.name or "")
    is_whole = (len(it.encode()) >= _SHORTEST_PASSAGE or (searches and it.endswith(tuple(".。!！?？"))) for it in texts)
    return not (may_be_chunks and all(is_whole) and all(it == it.strip() for it in texts))


def _reply_in(output: Any) -> Any:
    value = _unwrapped(output)
    if isinstance(value, dict) and (generations := value.get("generations")):  # LangChain's.
        while isinstance(generations, list) and generations:
            generations = generations[0]
        return generations.get("message") or generations if isinstance(generations, dict) else None
    return value


def _unwrapped(value: Any) -> Any:
    value = _without_difys_fields(value)
    while isinstance(value, dict) and len(value) == 1 and (key := next(iter(value))) in _WRAPPERS:
        value = value[key]
    return value


def _without_difys_fields(value: Any) -> Any:
    return {key: it for key, it in value.items() if key not in _ADDED_BY_DIFY} if _is_from_dify(value) else value
