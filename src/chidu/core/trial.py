"""What the app gave for a case."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import Field, JsonValue

from chidu.core.case import Case, Context
from chidu.core.record import Record

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping


class ToolCall(Record):
    name: str
    arguments: dict[str, JsonValue] = Field(default_factory=dict)


class Usage(Record):
    input_tokens: int = 0
    output_tokens: int = 0


class Output(Record):
    """An app's answer. `contexts=None` means that it reports none; `contexts=[]`, that it retrieved nothing."""

    answer: str | None = None
    """None for a bare retriever."""
    contexts: tuple[Context, ...] | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage | None = None

    if TYPE_CHECKING:  # Validation takes more forms than the fields hold.

        def __init__(
            self,
            *,
            answer: str | None = None,
            contexts: Iterable[Context | str | Mapping[str, Any]] | None = None,
            tool_calls: Iterable[ToolCall | Mapping[str, Any]] = (),
            usage: Usage | Mapping[str, int] | None = None,
        ) -> None: ...


class AppError(Record):
    kind: str
    message: str
    traceback: str | None = None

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
        """From the answer and contexts that came with the data."""
        return cls(case, repeat, Output(answer=case.answer, contexts=case.contexts))

    @property
    def question(self) -> str:
        return self.case.question

    @property
    def references(self) -> tuple[str, ...]:
        return self.case.references

    @property
    def answer(self) -> str:
        """Empty when there is none."""
        return (self.output and self.output.answer) or ""

    @property
    def contexts(self) -> tuple[Context, ...] | None:
        """The chunks retrieved, best first; None when the app reports none."""
        return self.output.contexts if self.output else None

    @property
    def evidence(self) -> tuple[Context, ...]:
        """What the answer is held against: the chunks retrieved, else those that the data expects."""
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
