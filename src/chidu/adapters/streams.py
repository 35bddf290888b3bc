"""Join the pieces of a streamed output."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from chidu.adapters.messages import field_of, is_reasoning, reasoning_of
from chidu.adapters.openai import FailedReplyError, ReplyStream, is_an_event
from chidu.adapters.outputs import LONGEST_ANSWER, OutputTooLargeError, read_output, read_piece
from chidu.models.trial import Output
from chidu.utils.system import storable


def read_result(value: Any) -> Output:
    """Read what an app returned, which may be a stream."""
    return join_stream(value) if isinstance(value, Iterator) else read_output(value)


def join_stream(pieces: Iterable[Any]) -> Output:
    stream = Stream()
    for piece in pieces:
        stream.add(piece)
    return stream.output


class Stream:
    """Collects texts, messages, dicts, or the events of OpenAI's streams."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._thoughts: list[str] = []
        self._size = 0
        self._whole: dict[str, Any] = {}
        self._events: ReplyStream | None = None

    def add(self, piece: Any) -> None:
        text, thought = piece, ""
        if is_an_event(piece):
            self._events = self._events or ReplyStream()
            text = self._events.take(piece)
        elif self._events and field_of(piece, "type") == "error":
            raise FailedReplyError(str(field_of(piece, "message")))
        elif piece is not None and not isinstance(piece, str):
            output = read_piece(piece) if is_reasoning(piece) or reasoning_of(piece) else read_output(piece)
            text, thought = output.answer, output.reasoning
            self._whole |= {name: it for name in ("contexts", "usage") if (it := getattr(output, name)) is not None}
        self._texts.append(text or "")
        self._thoughts.append(thought)
        self._size += len(text or "") + len(thought)
        if max(self._size, len(self._texts)) > LONGEST_ANSWER:
            raise OutputTooLargeError(f"The stream had not ended after {LONGEST_ANSWER:,} characters or pieces.")

    @property
    def output(self) -> Output:
        text = storable("".join(deltas(self._texts)))
        if not self._events:
            return Output(answer=text, reasoning=storable("".join(self._thoughts)), **self._whole)
        if self._events.opened and not self._events.ended:
            raise FailedReplyError("the stream stopped before its last event")
        return read_output(self._events.reply(text)).model_copy(update=self._whole)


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
