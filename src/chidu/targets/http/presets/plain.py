"""The default without a preset: an app's own JSON, in any shape that a function target may return."""

import contextlib
from typing import Any

from chidu.adapters.outputs import UnreadableOutputError, read_output
from chidu.models.trial import Output
from chidu.targets.http.events import DONE, Event
from chidu.targets.http.presets.base import Preset, PresetInput, joined

_NAMES_OF_TEXT = (None, "message", "answer", "token", "delta", "data")


class Plain(Preset):
    def __init__(self, given: PresetInput) -> None:
        super().__init__(given)
        self.ended = True  # No last event is known to look for.
        self._outputs: list[Output] = []

    def own_fields(self) -> dict[str, Any]:
        case = self.turn.case
        earlier = {"history": self.turn.history, "conversation_id": self.turn.conversation_id}
        return {"question": case.question, **(earlier if case.history or case.script else {})}

    def body(self) -> Any:
        return self.own_fields() if self.given.request is None else self.given.request

    def take(self, event: Event) -> None:
        if isinstance(event.data, str):
            if event.data != DONE and event.name in _NAMES_OF_TEXT:
                self.buffer.add(event.data)
            return
        output = self._read(event.data)
        self._outputs.append(output)
        if output.answer is not None:
            self.buffer.add(output.answer)

    def output(self) -> Output:
        return Output(
            answer=self.buffer.text,
            contexts=joined([it.contexts for it in self._outputs if it.contexts is not None]),
            tool_calls=[call for it in self._outputs for call in it.tool_calls],
            usage=next((it.usage for it in reversed(self._outputs) if it.usage), None),
            transcript=[message for it in self._outputs for message in it.transcript],
        )

    def _read(self, data: Any) -> Output:
        try:
            return _parts_of(data)
        except (UnreadableOutputError, ValueError, TypeError, LookupError):
            if not self.given.picked - {"error", "done"}:
                raise
        # Expressions say that the shape is the app's own, where a usual name may mean something else.
        with contextlib.suppress(UnreadableOutputError, AttributeError):
            return read_output({key: it for key, it in data.items() if isinstance(it, str)})
        return Output()


def _parts_of(data: Any) -> Output:
    """Read an event as an `Output`, allowing one that holds chunks or tokens but no answer."""
    try:
        return read_output(data)
    except UnreadableOutputError:
        if not isinstance(data, dict):
            raise
        return read_output(data | {"answer": ""}).model_copy(update={"answer": None})
