"""Join the pieces of a streamed output."""

import contextlib
import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from chidu.adapters.json_values import parse_json
from chidu.adapters.messages import field_of, text_of
from chidu.adapters.openai import FailedReplyError, ReplyStream, is_an_event
from chidu.adapters.outputs import (
    ANSWER_KEYS,
    LONGEST_ANSWER,
    OutputTooLargeError,
    UnreadableOutputError,
    read_contexts,
    read_output,
    read_piece,
)
from chidu.models.trial import Output
from chidu.utils.system import storable

PIECE_KEYS = ("token", "delta", "chunk")
"""Where a piece of a stream has its text, besides the usual places for an answer."""
_SERVER_SENT = re.compile(r"(?:event: ?(.*)\r?\n)?data: ?(.*?)\r?\n\s*")
_OF_CHUNKS = re.compile(r"sources?|contexts?|citations?|documents|references?")
_NO_PART_OF_THE_ANSWER = re.compile(r"status|progress|log|step|start|meta(?:data)?|tool.*")


def read_result(value: Any) -> Output:
    """Read what an app returned, which may be a stream or hold one in its answer's place."""
    held, around = _stream_in(value)
    if _is_unopened(held, "__enter__"):
        with held as opened:
            return read_output(around(join_stream(opened)))
    return read_output(around(join_stream(held)) if isinstance(held, Iterator) else value)


def read_now_or_later(value: Any) -> Output | Awaitable[Output]:
    """Like `read_result`, but it also takes what has to be awaited."""
    held, _ = _stream_in(value)
    is_async = inspect.isawaitable(value) or isinstance(held, AsyncIterator) or _is_unopened(held, "__aenter__")
    return _read_later(value) if is_async else read_result(value)


async def _read_later(value: Any) -> Output:
    while inspect.isawaitable(value):
        value = await value
    held, around = _stream_in(value)
    if not (isinstance(held, AsyncIterator) or _is_unopened(held, "__aenter__")):
        return read_result(value)
    stream = Stream()
    async with contextlib.nullcontext(held) if isinstance(held, AsyncIterator) else held as opened:
        async for piece in opened:
            stream.add(piece)
    return read_output(around(stream.output))


def _stream_in(value: Any) -> tuple[Any, Callable[[Output], Any]]:
    """What stands in the answer's place, and a function that puts the joined stream there."""
    if isinstance(value, tuple) and len(value) == 2:
        return value[0], lambda output: (output, value[1])
    if isinstance(value, Mapping) and (key := next((it for it in (*ANSWER_KEYS, "content") if it in value), None)):
        return value[key], lambda output: {**value, key: output}
    if hasattr(value, "source_nodes") and not field_of(value, "response"):  # LlamaIndex's streaming responses.
        return field_of(value, "response_gen"), lambda output: (output, value.source_nodes)
    return value, lambda output: output


def _is_unopened(value: Any, method: str) -> bool:
    """Whether this is what an SDK's `stream()` helper returns, which streams once it is entered."""
    return type(value).__name__.endswith("StreamManager") and hasattr(value, method)


def join_stream(pieces: Iterable[Any]) -> Output:
    stream = Stream()
    for piece in pieces:
        stream.add(piece)
    return stream.output


def is_server_sent(piece: Any) -> bool:
    return isinstance(piece, str) and piece.endswith("\n") and bool(_SERVER_SENT.fullmatch(piece))


class Stream:
    """Collects texts, messages, an app's own events, or those of OpenAI's streams."""

    def __init__(self) -> None:
        self._texts: list[str | None] = []
        self._thoughts: list[str] = []
        self._size = 0
        self._whole: dict[str, Any] = {}
        self._events: ReplyStream | None = None
        self._commentary: set[object] = set()
        self._unread: Any = None

    def add(self, piece: Any) -> None:
        piece = _event_in(piece) if is_server_sent(piece) else piece
        if field_of(piece, "type") == "chunk" and is_an_event(inner := field_of(piece, "chunk")):
            piece = inner  # OpenAI's stream helper wraps each chunk, and then says it again in events of its own.
        if "error" in (field_of(piece, "type"), field_of(piece, "event")):
            raise FailedReplyError(text_of(field_of(piece, "message", "error", "content", "data") or "an error"))
        text, thought = piece, ""
        if is_an_event(piece):
            self._events = self._events or ReplyStream()
            text = self._events.take(piece)
        elif self._events and "." in str(field_of(piece, "type")):
            text = None
        elif piece is not None and not isinstance(piece, str):
            text, thought = self._take(piece)
        self._texts.append(text)
        self._thoughts.append(thought)
        self._size += len(text or "") + len(thought)
        if max(self._size, len(self._texts)) > LONGEST_ANSWER:
            raise OutputTooLargeError(f"The stream had not ended after {LONGEST_ANSWER:,} characters or pieces.")

    def _take(self, piece: Any) -> tuple[str | None, str]:
        """Return the text and the thinking of a message or a dict."""
        if isinstance(piece, dict):
            kind = str(field_of(piece, "type", "event") or "").lower()
            lists = [
                it
                for key, it in piece.items()
                if isinstance(it, list) and (_OF_CHUNKS.fullmatch(kind) or key == "sources")
            ]
            if lists:
                with contextlib.suppress(UnreadableOutputError):
                    self._whole["contexts"] = read_contexts(lists[0], None)
            if _OF_CHUNKS.fullmatch(kind) or _NO_PART_OF_THE_ANSWER.fullmatch(kind):
                return None, ""
            if isinstance(text := field_of(piece, *PIECE_KEYS, *["data"] * bool(kind)), str):
                piece = {"content": text} | piece
        output = read_piece(piece)
        self._whole |= {name: it for name in ("contexts", "usage") if (it := getattr(output, name)) is not None}
        if output == Output():
            self._unread = self._unread or piece
        # LangChain marks a block as commentary only in its first chunk.
        blocks = content if isinstance(content := field_of(piece, "content"), list) else ()
        self._commentary |= {field_of(it, "index") for it in blocks if field_of(it, "phase") == "commentary"} - {None}
        if blocks and all(field_of(it, "index") in self._commentary for it in blocks):
            return None, output.reasoning + (output.answer or "")
        return output.answer, output.reasoning

    @property
    def output(self) -> Output:
        text = storable("".join(deltas([it or "" for it in self._texts])))
        if not self._events:
            if self._unread and set(self._texts) == {None}:
                read_output(self._unread)  # Says what it lacks.
            return Output(answer=text, reasoning=storable("".join(self._thoughts)), **self._whole)
        if self._events.opened and not self._events.ended:
            raise FailedReplyError("the stream stopped before its last event")
        return read_output(self._events.reply(text)).model_copy(update=self._whole)


def _event_in(line: str) -> Any:
    """Read what a web handler's generator yields."""
    name, data = re.findall(_SERVER_SENT, line)[0]
    with contextlib.suppress(ValueError):
        data = parse_json(data) if data.startswith(("{", '"')) or _OF_CHUNKS.fullmatch(name) else data
    if data == "[DONE]" or not name:
        return None if data == "[DONE]" else data
    return {"event": name, **(data if isinstance(data, dict) else {"data": data})}


def deltas(pieces: Sequence[str]) -> list[str]:
    """What each piece adds. Some streams send the whole answer so far each time, and some once more at the end."""
    texts = list(filter(None, pieces))
    if len(distinct := set(texts)) < 2:
        return list(pieces)
    is_no_accident = not texts[-1].strip().isdigit() and len(set(texts[-1])) > 1  # 1 and 10 may well be 110.
    if (is_no_accident or len(distinct) > 2) and all(now.startswith(before) for before, now in pairwise(texts)):
        added = (now[len(before) :] for before, now in pairwise(["", *texts]))
    elif is_no_accident and texts[-1] == "".join(texts[:-1]):
        added = (it for it in [*texts[:-1], ""])
    else:
        return list(pieces)
    return [piece and next(added) for piece in pieces]
