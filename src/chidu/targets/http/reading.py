"""From a reply's events to an Output: what its format finds, and over that what the user's expressions pick."""

import contextlib
from collections.abc import Mapping
from typing import Any

from chidu.adapters.messages import read_calls, text_of
from chidu.adapters.outputs import ANSWER_KEYS, UnreadableOutputError, read_contexts
from chidu.models.trial import Output
from chidu.targets.http.errors import CutShortError, ReplyError, keys_of, null_keys
from chidu.targets.http.events import Event, StreamBuffer
from chidu.targets.http.presets.base import Preset, joined, usage_in
from chidu.targets.http.settings import Expression

MALFORMED = (UnreadableOutputError, ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
_MOST_KEYS = 60


class ReplyReader:
    def __init__(self, form: Preset, expressions: Mapping[str, Expression]) -> None:
        self._form, self._expressions = form, expressions
        self._picked_speech = StreamBuffer(drops_thinking=bool(form.name), may_repeat=True)
        self._picked: dict[str, list[Any]] = {part: [] for part in expressions}
        self._keys: dict[str, None] = {}
        self._is_whole = False
        self._last_data: Any = None
        self._unread_chunks: list[Any] = []

    def take(self, event: Event) -> None:
        if isinstance(event.data, str) and event.data.startswith('{"') and ":" in event.data:
            raise ReplyError(f"The reply is broken JSON: {event.data}")
        self._is_whole, self._last_data = event.is_whole, event.data
        if len(self._keys) < _MOST_KEYS:
            self._keys |= dict.fromkeys(keys_of(event.data))
        self._check_for_an_error(event)
        self._form.take(event)
        for part, expression in self._expressions.items():
            if (found := expression.find(event)) is not None:
                self._picked[part].append(found)
                if part == "answer" and found != []:
                    self._picked_speech.add(_as_text(found))
                elif part == "contexts" and found == []:
                    self._unread_chunks += expression.dropped(event)

    def output(self, asked_at: float) -> Output:
        ended = any(self._picked["done"]) if "done" in self._picked else self._form.ended
        if not (ended or self._is_whole):
            raise CutShortError("The stream stopped before its last event.")
        output = self._so_far()
        if self._unread_chunks and not output.contexts:
            raise ReplyError(
                f"{self._expressions['contexts'].label} found nothing in any of {len(self._unread_chunks)} item(s). "
                f"The first has: {', '.join(keys_of(self._unread_chunks[0])) or 'nothing'}."
            )
        is_a_retriever = not self._form.name and "answer" not in self._picked and self._only_retrieves(output)
        if output.answer is None and not is_a_retriever:
            raise ReplyError(self._no_answer())
        began = (self._picked_speech if "answer" in self._picked else self._form.buffer).began
        return output.model_copy(update={"first_token": None if self._is_whole or not began else began - asked_at})

    def calls_so_far(self) -> Output:
        """For a reply that failed: the calls that it told of were made all the same."""
        with contextlib.suppress(*MALFORMED):
            return Output(tool_calls=self._so_far().tool_calls)
        return Output()

    def _check_for_an_error(self, event: Event) -> None:
        if expression := self._expressions.get("error"):
            if found := expression.find(event):
                raise self._form.reported(event.data if found is True else found)
            if not self._form.name:
                return
        if self._form.is_error(event):
            raise self._form.reported(event.data)

    def _so_far(self) -> Output:
        picked, found = self._picked, dict[str, object]()
        if "answer" in picked:
            found["answer"] = self._picked_speech.text
        if "contexts" in picked:
            found["contexts"] = joined([read_contexts(it, None) or () for it in picked["contexts"]])
        if "tool_calls" in picked:
            lists = (it if isinstance(it, list) else [it] for it in picked["tool_calls"])
            found |= {"tool_calls": tuple(call for it in lists for call in read_calls(it)), "transcript": ()}
        if "usage" in picked:
            found["usage"] = next(filter(None, map(usage_in, reversed(picked["usage"]))), None)
        return self._form.output().model_copy(update=found)

    def _only_retrieves(self, output: Output) -> bool:
        """Beside any other key, a missing answer is more likely one that chidu failed to find."""
        is_alone = len(self._keys.keys() - {"context_ids"}) <= 1
        return output.contexts is not None and (is_alone or "contexts" in self._picked)

    def _no_answer(self) -> str:
        has = f"The reply has: {', '.join(self._keys) or 'nothing'}."
        expression = self._expressions.get("answer")
        names = {expression.last_key} if expression else {*ANSWER_KEYS, "content"}
        if self._is_whole and (null := names & null_keys(self._last_data)):
            return f"The answer was null, under {min(null)!r}. {has}"
        if expression:
            return f"{expression.label} found nothing. {has}"
        way_on = "Is the preset right?" if self._form.name else "Pick it with --target-answer, or name a preset."
        return f"No answer was found. {has} {way_on}"


def _as_text(found: Any) -> str:
    """A projection gives a list of pieces."""
    pieces = found if isinstance(found, list) and all(isinstance(it, str) for it in found) else [found]
    return "".join(it if isinstance(it, str) else text_of(it) for it in pieces)
