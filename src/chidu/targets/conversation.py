"""Play a case's turns in one conversation, and combine their outputs."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from chidu.models.case import Case, Message
from chidu.models.trial import Output, Usage


@dataclass
class Turn:
    """One question to a target, with the conversation so far."""

    case: Case
    """With this turn's question, and everything said before it as the history."""
    conversation_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    number: int = 0
    """From 0. An app that keeps its own conversations has already heard the turns before."""
    memory: dict[str, Any] = field(default_factory=dict)
    """The target's own, from one turn to the next."""

    @property
    def history(self) -> list[dict[str, str]]:
        return [message.model_dump() for message in self.case.history]

    @property
    def messages(self) -> list[dict[str, str]]:
        return [*self.history, {"role": "user", "content": self.case.question}]


class Conversation:
    def __init__(self, case: Case) -> None:
        self._case, self._first = case, Turn(case)
        self._questions = (*case.script, case.question)
        self._outputs: list[Output] = []

    def next_turn(self) -> Turn | None:
        if (number := len(self._outputs)) == len(self._questions):
            return None
        if not self._case.script:
            return self._first
        spoken = [it for it in self._transcript() if it.role != "tool"]
        now = self._case.model_copy(
            update={"question": self._questions[number], "history": (*self._case.history, *spoken)}
        )
        return Turn(now, self._first.conversation_id, number, self._first.memory)

    def add(self, output: Output) -> None:
        self._outputs.append(output)

    @property
    def output(self) -> Output:
        """The output so far: the last turn's answer and chunks, with every turn's tool calls and tokens."""
        if not self._case.script or not self._outputs:
            return self._outputs[0] if self._outputs else Output()
        whole = {
            "tool_calls": tuple(call for output in self._outputs for call in output.tool_calls),
            "usage": _total([output.usage for output in self._outputs]),
            "transcript": self._transcript(),
        }
        return self._outputs[-1].model_copy(update=whole)

    def _transcript(self) -> tuple[Message, ...]:
        turns = zip(self._questions, self._outputs, strict=False)
        return tuple(message for question, output in turns for message in output.transcript_after(question))


def _total(usages: Sequence[Usage | None]) -> Usage | None:
    """Add up the turns' usage. Returns None unless every turn's is known."""
    known = [usage for usage in usages if usage]
    return Usage.total(known) if len(known) == len(usages) else None
