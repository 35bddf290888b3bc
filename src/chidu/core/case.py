"""What goes into an evaluation."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, Field, JsonValue, model_validator

from chidu.core.language import Phrase
from chidu.core.placeholders import Placeholder, placeholder_kind
from chidu.core.record import Record, digest
from chidu.core.tools import ExpectedCall, ToolCall

ID_LENGTH = 12


class Context(Record):
    """One retrieved chunk. The text is empty where only the id is known."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    text: str = ""
    id: str | None = None
    score: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_plain_text(cls, value: Any) -> Any:
        return {"text": value} if isinstance(value, str) else value


class Message(Record):
    """An earlier turn of a conversation. The role is `user`, `assistant`, `system` or `tool`."""

    role: str
    content: str


class Case(Record):
    """One question and what is known about its right answer."""

    id: str
    question: str = ""
    references: tuple[str, ...] = ()
    """Right answers; matching any one is enough."""
    answer: str | None = None
    """An answer recorded in the data. None when the data has no such column, "" when the cell is blank."""
    contexts: tuple[Context, ...] | None = None
    """Chunks recorded in the data. None when they were not reported, () when nothing was retrieved."""
    reference_contexts: tuple[str, ...] = ()
    """Passages that hold the right answer. Never taken for a retrieval."""
    relevant_ids: tuple[str, ...] = ()
    history: tuple[Message, ...] = ()
    answerable: bool = True
    tags: tuple[str, ...] = ()
    group: str | None = None
    """Cases of one group are correlated, and intervals allow for it."""
    metadata: dict[str, JsonValue] = Field(default_factory=dict)
    script: tuple[str, ...] = ()
    """What the user says before the question. The app answers each, in one conversation."""
    expected_tools: tuple[ExpectedCall, ...] | None = None
    """None when the case does not say; () when no tool should be called."""
    forbidden_tools: tuple[str, ...] = ()
    goal: str = ""
    """What the conversation should bring about."""
    tool_calls: tuple[ToolCall, ...] | None = None
    """Calls recorded in the data, like `answer`."""
    transcript: tuple[Message, ...] = ()
    """A conversation recorded in the data."""

    def answer_as_reference(self) -> "Case":
        references = (self.answer,) if self.answer else ()
        answerable = self.answerable and placeholder_kind(references) != "refusal"
        return self.model_copy(update={"references": references, "answer": None, "answerable": answerable})

    @property
    def placeholder(self) -> Placeholder | None:
        """What kind of note stands in place of its reference. An unanswerable case's reference may say anything."""
        return placeholder_kind(self.references) if self.answerable else None


def question_id(question: str, history: Iterable[Message]) -> str:
    """The id of a case that was given none."""
    return digest(question, [(turn.role, turn.content) for turn in history])[:ID_LENGTH]


def example_id(case_id: str, dataset: str) -> uuid.UUID:
    """LangSmith's SDKs take nothing but UUIDs, so any other id is given one."""
    try:
        return uuid.UUID(case_id)
    except ValueError:
        return uuid.UUID(digest(dataset, case_id))


@dataclass(frozen=True)
class CaseSet:
    """Valid cases with unique ids. `cases` can be iterated many times, and need not be held in memory."""

    cases: Iterable[Case]
    answers_may_be_references: bool = False
    """The data has no reference column, and its answer column's name does not say that an app wrote it."""
    notes: tuple[Phrase, ...] = ()

    def with_reference(self, case: Case) -> Case:
        """One of its cases as an app is tested on it: an answer that may be the right one is the reference."""
        return case.answer_as_reference() if self.answers_may_be_references else case

    def with_references(self) -> Iterator[Case]:
        return map(self.with_reference, self.cases)
