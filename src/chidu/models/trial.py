"""A trial: what the app returned for one case."""

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from chidu.models.base import Record
from chidu.models.case import Case, Context, EarlierContexts, Message, ToolCall
from chidu.models.reasoning import joined_reasoning, split_reasoning

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence


_PROMPT_COLUMNS = ("system_prompt", "system", "系统提示词")
_GENERATED_ID = re.compile(r"(?=.*[a-f])[0-9a-f-]{16,}|file[-_][a-z0-9]{20,}", re.IGNORECASE)


Ending = Literal["goal_met", "gave_up", "turn_limit", "simulator_failed"]
"""Why a simulated user stopped. The first two are that user's own opinion."""


class ModelCall(Record):
    """The tokens of one call to a model, by which it is priced."""

    model: str
    input_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that the provider read from its cache."""
    output_tokens: int = 0


class Usage(Record):
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = Field(default=None, ge=0)
    """What the answer cost the app. None is unknown, not zero."""
    currency: str | None = None
    """None where the app, or the user's prices, did not say."""
    calls: tuple[ModelCall, ...] = ()
    """They add up to the whole. Empty if no model or cached count is known. An unknown model is the empty string."""

    @property
    def each_call(self) -> tuple[ModelCall, ...]:
        """The calls, or else the whole as one call to an unknown model."""
        return self.calls or self.of_model("").calls

    def of_model(self, model: str, cached_tokens: int = 0) -> "Usage":
        """The same usage as one call to this model."""
        counts = {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens}
        call = ModelCall(model=model, cached_tokens=min(cached_tokens, self.input_tokens), **counts)
        return self.model_copy(update={"calls": (call,)})

    @classmethod
    def total(cls, parts: "Sequence[Usage]") -> "Usage":
        """Add up several. The cost is unknown unless every part's is known, in one currency."""
        if len(parts) == 1:
            return parts[0]
        costs = [it.cost for it in parts if it.cost is not None]
        is_priced = len(costs) == len(parts) and len({it.currency for it in parts}) == 1
        has_calls = any(it.calls for it in parts)
        return cls(
            input_tokens=sum(it.input_tokens for it in parts),
            output_tokens=sum(it.output_tokens for it in parts),
            cost=math.fsum(costs) if is_priced else None,
            currency=parts[0].currency if is_priced else None,
            calls=tuple(call for it in parts for call in it.each_call) if has_calls else (),
        )


class Output(Record):
    """An app's answer. `contexts=None` means that it reports none; `contexts=[]`, that it retrieved nothing."""

    answer: str | None = None
    """None for a bare retriever."""
    contexts: tuple[Context, ...] | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage | None = None
    transcript: tuple[Message, ...] = ()
    """Where there was more than one question and its answer: all that was said, and each call with its result."""
    first_token: float | None = Field(default=None, ge=0)
    """Seconds until a streamed answer began."""
    held_a_secret: bool = False
    """Set by chidu where it has hidden one in the answer, which no metric can then find."""
    reasoning: str = ""
    """The model's thinking, which is kept to be read and is never judged."""
    cited_nothing: bool = False
    """Set by a preset for an empty list of chunks that the platform would also send with its citations off."""
    earlier_contexts: EarlierContexts = ()
    system_prompt: str = ""
    ending: Ending | None = None
    simulator_error: str = ""

    if TYPE_CHECKING:  # Validation takes more forms than the fields hold.

        def __init__(
            self,
            *,
            answer: str | None = None,
            contexts: Iterable[Context | str | Mapping[str, Any]] | None = None,
            tool_calls: Iterable[ToolCall | Mapping[str, Any]] = (),
            usage: Usage | Mapping[str, Any] | None = None,
            transcript: Iterable[Message | Mapping[str, str]] = (),
            first_token: float | None = None,
            reasoning: str = "",
            system_prompt: str = "",
        ) -> None: ...

    @field_validator("usage", mode="before")
    @classmethod
    def _name_the_model(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and "model" in given):
            return given
        counts = Usage(**{name: it for name, it in given.items() if name != "model"})
        return counts.of_model(given["model"]) if given["model"] else counts

    @model_validator(mode="after")
    def _move_thinking_aside(self) -> Self:
        """Every answer passes through here, whether a function, a URL, a file or a trace gave it."""
        answer, thinking = split_reasoning(self.answer or "")
        turns = [split_reasoning(it.content) if it.role == "assistant" else (it.content, "") for it in self.transcript]
        if answer != (self.answer or "") or any(
            it.content != text for it, (text, _) in zip(self.transcript, turns, strict=True)
        ):
            said = (Message(role=it.role, content=text) for it, (text, _) in zip(self.transcript, turns, strict=True))
            thoughts = dict.fromkeys([self.reasoning, *(thought for _, thought in turns), thinking])
            vars(self).update(
                answer=self.answer and answer,
                transcript=tuple(it for it in said if it.content or it.role != "assistant"),
                reasoning=joined_reasoning(*thoughts),
            )
        return self

    def transcript_after(self, question: str) -> tuple[Message, ...]:
        """Return the transcript with the question and the answer, and with the tool calls if none was kept."""
        said = list(self.transcript or (Message(role="tool", content=str(call)) for call in self.tool_calls))
        if not any(message.role == "user" for message in said):
            said.insert(0, Message(role="user", content=question))
        if self.answer and (answer := Message(role="assistant", content=self.answer)) not in said:
            said.append(answer)
        return tuple(said)


class AppError(Record):
    kind: str
    message: str
    traceback: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    """Those made before the error."""
    transcript: tuple[Message, ...] = ()
    """In a conversation, what was said before it."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}" if self.message else self.kind


@dataclass(frozen=True, slots=True)
class Trial:
    """One case, one repeat: the app's output or its error. This is what a metric sees."""

    case: Case
    repeat: int = 0
    output: Output | None = None
    error: AppError | None = None
    latency: float | None = None
    """Seconds; None for an answer that came with the data."""
    trace_id: str | None = None

    @classmethod
    def recorded(cls, case: Case, repeat: int = 0) -> "Trial":
        """Make a trial from the answer and contexts that came with the data."""
        calls, prompt = case.tool_calls or (), case.system_prompt
        output = Output(
            answer=case.answer,
            contexts=case.contexts,
            tool_calls=calls,
            transcript=case.transcript,
            system_prompt=prompt,
        )
        if case.earlier_contexts:
            output = output.model_copy(update={"earlier_contexts": case.earlier_contexts})
        return cls(case, repeat, output)

    @property
    def question(self) -> str:
        return self.case.question

    @property
    def history(self) -> tuple[Message, ...]:
        """What was said before the question: the case's own turns, then those that were played."""
        if not self.case.is_a_conversation or not self.output:
            return self.case.history
        spoken = [message for message in self.output.transcript if message.role != "tool"]
        asked = max((index for index, message in enumerate(spoken) if message.role == "user"), default=0)
        return (*self.case.history, *spoken[: asked + bool(self.case.user)])

    @property
    def transcript(self) -> tuple[Message, ...]:
        """All that was said and each call with its result, where there was more than a question and its answer."""
        return self.output.transcript if self.output else self.error.transcript if self.error else ()

    @property
    def system_prompt(self) -> str:
        """The app's system prompt as the app, its trace or the data gives it. Empty if none does."""
        in_history = "\n\n".join(it.content for it in self.case.history if it.role == "system")
        column = next((it for name in _PROMPT_COLUMNS if isinstance(it := self.case.metadata.get(name), str)), "")
        return (self.output and self.output.system_prompt) or in_history or column or self.case.system_prompt

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The tool calls of the whole conversation, in order. After an error, those that came before it."""
        return self.output.tool_calls if self.output else self.error.tool_calls if self.error else ()

    @property
    def references(self) -> tuple[str, ...]:
        return self.case.references

    @property
    def answer(self) -> str:
        """The app's answer, or an empty string if there is none."""
        return (self.output and self.output.answer) or ""

    @property
    def contexts(self) -> tuple[Context, ...] | None:
        """The chunks retrieved, best first; None when the app reports none."""
        return self.output.contexts if self.output else None

    @property
    def evidence(self) -> tuple[Context, ...]:
        """The chunks that the answer is held against: those retrieved, else those that the data expects."""
        if self.contexts is not None:
            return self.contexts
        return tuple(Context(text=text) for text in self.case.reference_contexts) or self.case.contexts or ()

    @property
    def retrieved_ids(self) -> list[str] | None:
        """The chunks' ids, best first; None unless every chunk has one."""
        if self.contexts is None:
            return None
        ids = [context.id for context in self.contexts if context.id is not None or context.text.strip()]
        return None if None in ids else [chunk_id for chunk_id in ids if chunk_id is not None]

    @property
    def ids_are_comparable(self) -> bool:
        """Whether both sides have ids of the same kind. A UUID never matches a name, and that is not a miss."""
        retrieved, relevant = self.retrieved_ids, self.case.relevant_ids
        if not relevant or retrieved is None:
            return False
        kinds = [{bool(_GENERATED_ID.fullmatch(it)) for it in ids} for ids in (retrieved, relevant)]
        return not retrieved or not kinds[0].isdisjoint(kinds[1])
