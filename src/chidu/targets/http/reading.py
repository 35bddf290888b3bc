"""Read a reply's events into an `Output`, with a preset and the user's expressions."""

import contextlib
from collections.abc import Mapping
from typing import Any

from chidu.adapters.messages import read_calls, steps_in, text_of
from chidu.adapters.openai import FailedReplyError
from chidu.adapters.outputs import ANSWER_KEYS, UnreadableOutputError, read_contexts
from chidu.models.trial import Output
from chidu.targets.http.events import CutShortError, Event, ReplyError, StreamBuffer, keys_of, null_keys
from chidu.targets.http.expressions import Expression
from chidu.targets.http.presets.base import Preset, joined, usage_in

MALFORMED = (UnreadableOutputError, ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
_MOST_KEYS = 60


class ReplyReader:
    """Builds an `Output` from a reply's events, with the preset and the user's expressions."""

    def __init__(self, preset: Preset, expressions: Mapping[str, Expression]) -> None:
        self._preset, self._expressions = preset, expressions
        self._picked_answer = StreamBuffer(may_repeat=True)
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
        try:
            self._preset.take(event)
        except FailedReplyError as error:
            raise self._preset.reported(str(error)) from None
        for part, expression in self._expressions.items():
            if part == "answer" and not self._preset.may_hold_the_answer(event):
                continue
            if (found := expression.find(event)) is not None:
                self._picked[part].append(found)
                if part == "answer" and found != []:
                    self._picked_answer.add(_as_text(found))
                elif part == "contexts" and found == []:
                    self._unread_chunks += expression.dropped(event)

    def output(self, asked_at: float) -> Output:
        ended = any(self._picked["done"]) if "done" in self._picked else self._preset.ended
        if not (ended or self._is_whole):
            raise CutShortError("The stream stopped before its last event.")
        output = self._so_far()
        if self._unread_chunks and not output.contexts:
            raise ReplyError(
                f"{self._expressions['contexts'].label} found nothing in any of {len(self._unread_chunks)} item(s). "
                f"The first has: {', '.join(keys_of(self._unread_chunks[0])) or 'nothing'}."
            )
        is_a_retriever = not self._preset.name and "answer" not in self._picked and self._only_retrieves(output)
        if output.answer is None and not is_a_retriever:
            raise ReplyError(self._no_answer())
        began = (self._picked_answer if "answer" in self._picked else self._preset.buffer).began
        return output.model_copy(update={"first_token": None if self._is_whole or not began else began - asked_at})

    def calls_so_far(self) -> Output:
        """The tool calls that a failed reply reported, which were made all the same."""
        with contextlib.suppress(*MALFORMED):
            return Output(tool_calls=self._so_far().tool_calls)
        return Output()

    def _check_for_an_error(self, event: Event) -> None:
        if expression := self._expressions.get("error"):
            if found := expression.find(event):
                raise self._preset.reported(event.data if found is True else found)
            if not self._preset.name:
                return
        if self._preset.is_error(event):
            raise self._preset.reported(event.data)

    def _so_far(self) -> Output:
        picked, found = self._picked, dict[str, object]()
        if "answer" in picked:
            found["answer"] = self._picked_answer.text
        if "contexts" in picked:
            found["contexts"] = joined([read_contexts(it, None) or () for it in picked["contexts"]])
        if "tool_calls" in picked:
            given = [call for it in picked["tool_calls"] for call in (it if isinstance(it, list) else [it])]
            found |= {"tool_calls": tuple(read_calls(given)), "transcript": steps_in(given)}
        if "usage" in picked:
            found["usage"] = next(filter(None, map(usage_in, reversed(picked["usage"]))), None)
        if found.get("contexts") is not None:
            found["cited_nothing"] = False
        output = self._preset.output()
        return Output.model_validate(dict(output) | found) if found else output

    def _only_retrieves(self, output: Output) -> bool:
        """Whether the app returns chunks alone.

        Beside any other key, a missing answer is more likely one that chidu failed to find.
        """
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
        advice = "Is the preset right?" if self._preset.name else "Pick it with --target-answer, or name a preset."
        return f"No answer was found. {has} {advice}"


def _as_text(found: Any) -> str:
    """Convert an expression's result to text, joining the list of pieces that a projection gives."""
    pieces = found if isinstance(found, list) and all(isinstance(it, str) for it in found) else [found]
    return "".join(it if isinstance(it, str) else text_of(it) for it in pieces)
