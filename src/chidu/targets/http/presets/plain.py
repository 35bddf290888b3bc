"""The default without a preset: an app's own JSON, in any shape that a function target may return."""

import contextlib
from typing import Any

from chidu.adapters.messages import names_reasoning, reasoning_of
from chidu.adapters.openai import is_an_event
from chidu.adapters.outputs import UnreadableOutputError, read_output, read_piece
from chidu.models.trial import Output
from chidu.targets.http.events import DONE, Event
from chidu.targets.http.presets.base import Preset, PresetInput, joined
from chidu.targets.http.presets.openai import OpenAi

_NAMES_OF_TEXT = (None, "message", "answer", "token", "delta", "data")


class Plain(Preset):
    may_repeat = True

    def __init__(self, given: PresetInput) -> None:
        super().__init__(given)
        self.ended = True  # No last event is known to look for.
        self._outputs: list[Output] = []
        self._passed_on: OpenAi | None = None
        """Reads a model's own stream, which many apps pass on as it is."""

    def own_fields(self) -> dict[str, Any]:
        case = self.turn.case
        earlier = {"history": self.turn.history, "conversation_id": self.turn.conversation_id}
        return {"question": case.question, **(earlier if case.history or case.is_a_conversation else {})}

    def body(self) -> Any:
        return {**self.own_fields(), **self.given.params} if self.given.request is None else self.given.request

    def take(self, event: Event) -> None:
        if names_reasoning(event.name):
            self.thoughts.append(event.data if isinstance(event.data, str) else reasoning_of({"thinking": event.data}))
            return
        if (is_an_event(event.data) and not event.is_whole) or (self._passed_on and event.data == DONE):
            self._passed_on = self._passed_on or OpenAi(self.given)
            self._passed_on.take(event)
            self.buffer, self.ended = self._passed_on.buffer, self._passed_on.ended or not self._passed_on.has_opened
            return
        if isinstance(event.data, str):
            if event.data != DONE and event.name in _NAMES_OF_TEXT:
                self.buffer.add(event.data)
            return
        output = self._read(event.data)
        self._outputs.append(output)
        self.thoughts.append(output.reasoning)
        if output.answer is not None:
            self.buffer.add(output.answer)

    def output(self) -> Output:
        passed_on = [self._passed_on.output()] if self._passed_on else []
        outputs = [*self._outputs, *passed_on]
        return Output(
            answer=passed_on[0].answer if passed_on else self.buffer.text,
            reasoning="".join([*self.thoughts, *(it.reasoning for it in passed_on)]),
            contexts=joined([it.contexts for it in outputs if it.contexts is not None]),
            tool_calls=[call for it in outputs for call in it.tool_calls],
            usage=next((it.usage for it in reversed(outputs) if it.usage), None),
            transcript=[message for it in outputs for message in it.transcript],
            system_prompt=next((it.system_prompt for it in outputs if it.system_prompt), ""),
        )

    def _read(self, data: Any) -> Output:
        try:
            return read_piece(data)
        except (UnreadableOutputError, ValueError, TypeError, LookupError):
            if not self.given.picked - {"error", "done"}:
                raise
        # Expressions say that the shape is the app's own, where a usual name may mean something else.
        with contextlib.suppress(UnreadableOutputError, AttributeError):
            return read_output({key: it for key, it in data.items() if isinstance(it, str)})
        return Output()
