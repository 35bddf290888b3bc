"""Play a case's turns in one conversation, and combine their outputs."""

import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chidu.models.case import Case, Message, by_turn
from chidu.models.dialogue import calls_by_turn
from chidu.models.run import JudgeFailure
from chidu.models.trial import Output, Usage
from chidu.models.verdict import SimulationRequest, UserMove
from chidu.utils.secrets import Scrubber


class Simulator(NamedTuple):
    """Plays the user of a case that has no script."""

    ask: Callable[[SimulationRequest], Awaitable[UserMove | JudgeFailure]]
    max_turns: int
    """For a case that sets no limit of its own."""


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

    @property
    def is_surely_last(self) -> bool:
        return not self.case.user and self.number == len(self.case.script)


class Conversation:
    def __init__(self, case: Case, repeat: int, simulator: Simulator | None) -> None:
        self._case, self._repeat, self._simulator, self._first = case, repeat, simulator, Turn(case)
        self._question = ""
        self._outputs: list[Output] = []
        self._transcript: list[Message] = []
        self._ending: dict[str, str] = {}

    async def next_turn(self) -> Turn | None:
        case, number = self._case, len(self._outputs)
        if not case.is_a_conversation:
            return None if number else self._first
        history = (*case.history, *(it for it in self._transcript if it.role != "tool"))
        scripted = (*case.script, case.question, "")
        self._question = await self._simulated(history) if case.user else scripted[number]
        if not self._question:
            return None
        now = case.model_copy(update={"question": self._question, "history": history})
        return Turn(now, self._first.conversation_id, number, self._first.memory)

    async def _simulated(self, history: Sequence[Message]) -> str:
        """What the user says next. Empty once the conversation has ended."""
        user, simulator = self._case.user, self._simulator
        assert user and simulator, "A run that cannot play the user is refused when it is planned."
        scrubber = Scrubber()  # A key that the app lets slip must not reach the provider or the cache.
        heard = tuple(
            Message(role=it.role, content=scrubber.prose(it.content))
            for it in history
            if it.role in ("user", "assistant")
        )
        found = await simulator.ask(
            SimulationRequest(
                question=self._case.goal, persona=user.persona, facts=user.facts, history=heard, repeat=self._repeat
            )
        )
        if isinstance(found, JudgeFailure):
            self._ending = {"ending": "simulator_failed", "simulator_error": found.message}
        elif found.move != "speak":
            self._ending = {"ending": found.move}
        elif len(self._outputs) >= (user.max_turns or simulator.max_turns):
            self._ending = {"ending": "turn_limit"}
        else:
            return found.message
        return ""

    def add(self, output: Output) -> None:
        if self._case.is_a_conversation:
            # An app may return the whole conversation each time, or reword the question in it.
            parts = by_turn(output.transcript)
            calls = tuple(calls_by_turn(parts, output.tool_calls)[-1])
            asked = next((at + 1 for at, it in enumerate(parts[-1]) if it.role == "user"), 0)
            output = output.model_copy(update={"transcript": parts[-1][asked:], "tool_calls": calls})
            self._transcript += output.transcript_after(self._question)
        self._outputs.append(output)

    @property
    def output(self) -> Output:
        """The output so far: the last turn's answer and chunks, with every turn's tool calls and tokens."""
        *earlier, last = self._outputs or [Output()]
        if not self._case.is_a_conversation:
            return last
        chunks = tuple(it.contexts for it in earlier)
        whole = {
            "tool_calls": tuple(call for output in self._outputs for call in output.tool_calls),
            "usage": _total([it.usage for it in (*earlier, last)]),
            "transcript": tuple(self._transcript),
            "earlier_contexts": chunks if any(it is not None for it in (*chunks, last.contexts)) else (),
            "system_prompt": "\n\n".join(dict.fromkeys(filter(None, (it.system_prompt for it in self._outputs)))),
        }
        return last.model_copy(update=whole | self._ending)


def _total(usages: Sequence[Usage | None]) -> Usage | None:
    """Add up the turns' usage. Returns None unless every turn's is known."""
    known = [usage for usage in usages if usage]
    return Usage.total(known) if len(known) == len(usages) else None
