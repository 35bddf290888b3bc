"""A test case: a question, its right answers, and the tool calls that it expects."""

import itertools
import json
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import ConfigDict, Field, JsonValue, model_validator

from chidu.i18n import Phrase
from chidu.models.base import Record, digest
from chidu.models.reasoning import split_reasoning

Placeholder = Literal["refusal", "missing", "ambiguous"]

# None, 无 and unknown are left out on purpose: each is the right answer to many a question.
_WORDS: dict[Placeholder, str] = {
    "refusal": (
        r"no answer|unanswerable|out of scope|refusal"
        r"|(?:should |must )?(?:refuse|decline) to answer|(?:should|must) (?:refuse|decline)"
        r"|(?:无|無|没有)答案|(?:不可|无法|無法)回答|(?:应该?|应当|應該?|需要?)?(?:拒答|拒绝回答|拒絕回答)"
        # Ragas's test sets, also with its prompts translated
        r"|(?:the )?answer(?: to (?:the )?(?:given )?question)? is not (?:present|found|available|provided)"
        r" in (?:the )?(?:given |provided )?context|not present in (?:the )?context"
        r"|(?:所?给定?的?|该)?(?:问题的)?答案(?:并?不在|不存在于|未出现在|未在)(?:给定的?)?上下文中(?:出现|找到|给出)?"
        r"|上下文中(?:没有|不存在|未提供|不包含)(?:所?给定?的?|该)?(?:问题的)?答案"
    ),
    "missing": (
        r"[-‐-―_/／\\?？.。…]+|tb[acd]|to ?do|to be (?:added|confirmed|determined|filled in)|placeholder"
        r"|(?-i:nan)"  # A blank that pandas has printed. NaN can be a right answer.
        r"|待(?:补充?|補充?|填写?|完善|定|确认|確認)|(?:暂?无|無|没有)(?:标准|参考)答案|暂无答案"
    ),
    "ambiguous": r"n/a|n\.a|(?-i:NA)|not applicable|不适用",
}
_PATTERNS = {kind: re.compile(rf"[\s(\[<（【]*(?:{words})[\s)\]>）】.。]*", re.I) for kind, words in _WORDS.items()}
_LONGEST = 80

_CALL_BEFORE_RESULT = re.compile(r'([^\n()]{1,128})\(((?:[^"()]|"(?:[^"\\]|\\.)*+")*+)\) → ')

_LONGEST_CYCLE = 4
_TIMES_ROUND = 3

ID_LENGTH = 12
ASSERTION_SET = "assert-set"


def placeholder_kind(references: Sequence[str]) -> Placeholder | None:
    """What the references stand for, if all of them are the same kind of note."""
    if not references or len(references[0]) > _LONGEST:
        return None
    return next((kind for kind, pattern in _PATTERNS.items() if all(map(pattern.fullmatch, references))), None)


class ToolCall(Record):
    name: str
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    parallel: bool = False
    """Made in the same turn as the call before it, so their order means nothing."""

    def __str__(self) -> str:
        return _written(self.name, self.arguments)


class ExpectedCall(Record):
    name: str
    arguments: dict[str, JsonValue] | None = None
    """None takes any."""
    parallel: bool = False
    """May come before or after the call before it."""

    def __str__(self) -> str:
        return self.name if self.arguments is None else _written(self.name, self.arguments)


def _written(name: str, arguments: dict[str, JsonValue]) -> str:
    values = (f"{key}={json.dumps(value, ensure_ascii=False, sort_keys=True)}" for key, value in arguments.items())
    return f"{name}({', '.join(sorted(values))})"


class ToolResult(NamedTuple):
    """A call with its result, which a transcript writes as `name(arguments) → result`."""

    name: str
    arguments: str
    result: str

    @classmethod
    def read(cls, text: str) -> "ToolResult | None":
        return cls(found[1], found[2], text[found.end() :]) if (found := _CALL_BEFORE_RESULT.match(text)) else None


def loop_in(calls: Sequence[ToolCall]) -> Sequence[ToolCall]:
    """The first few calls that are made three times running with the same arguments; empty if there are none."""
    written = list(map(str, calls)) if len(calls) >= _TIMES_ROUND else []
    for start in range(len(written)):
        for length in range(1, _LONGEST_CYCLE + 1):
            end = start + length
            last = start + _TIMES_ROUND * length
            if written[start:last] == written[start:end] * _TIMES_ROUND and not all(
                it.parallel for it in calls[end:last]
            ):
                return calls[start:end]
    return ()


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


def by_turn(messages: Sequence[Message]) -> list[tuple[Message, ...]]:
    """Cut a transcript before each of the user's messages. An opening greeting belongs to the first turn."""
    cuts = [0, *[at for at, it in enumerate(messages) if it.role == "user"][1:], len(messages)]
    return [tuple(messages[start:end]) for start, end in itertools.pairwise(cuts)]


def reply_in(turn: Sequence[Message]) -> str | None:
    """The last thing that the assistant said after the user's message."""
    last = next((it for it in reversed(turn) if it.role in ("user", "assistant")), None)
    return last.content if last and last.role == "assistant" else None


class Assertion(Record):
    """A check on the answer, under promptfoo's name for it, such as `not-contains`."""

    type: str
    value: JsonValue = None
    weight: float = 1
    members: tuple["Assertion", ...] = ()
    """Those of an `assert-set`."""
    threshold: float | None = None
    """The weighted share of a set's members that must pass. None asks for all."""

    def __str__(self) -> str:
        if self.members:
            threshold = "" if self.threshold is None else f" {self.threshold:g}"
            return f"{self.type}{threshold}: {'; '.join(map(str, self.members))}"
        return self.type if self.value is None else f"{self.type}: {json.dumps(self.value, ensure_ascii=False)}"


class TurnChecks(Record):
    """What should hold in one turn of a conversation. The last turn's references are the case's own."""

    references: tuple[str, ...] = ()
    expected_tools: tuple[ExpectedCall, ...] | None = None
    forbidden_tools: tuple[str, ...] = ()


class SimulatedUser(Record):
    """The customer whom an LLM plays, towards the case's goal."""

    persona: str = ""
    facts: tuple[str, ...] = ()
    """What they know, and tell when asked."""
    max_turns: int | None = None
    """None leaves it to the run."""


EarlierContexts = tuple[tuple[Context, ...] | None, ...]
"""The chunks of each turn before the last. Empty if none of those turns reported any."""


class Case(Record):
    """One question and what is known about its right answer."""

    id: str
    question: str = ""
    references: tuple[str, ...] = ()
    reference_match: Literal["any", "all"] = "any"
    """Whether the references are right answers of which any one is enough, or parts that are all needed."""
    reference_aliases: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Other wordings of those parts, by part."""
    assertions: tuple[Assertion, ...] = ()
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
    earlier_contexts: EarlierContexts = ()
    system_prompt: str = ""
    """That of the recorded conversation."""
    checks: tuple[TurnChecks, ...] = ()
    """One for each turn of the script and one for the question, or none at all."""
    user: SimulatedUser | None = None
    """In place of a script. The question is then the goal, and is never put to the app."""

    @property
    def is_a_conversation(self) -> bool:
        """Whether it is played to the app in several turns."""
        return bool(self.script or self.user)

    @property
    def all_checks(self) -> tuple["Case | TurnChecks", ...]:
        """The case, for what it asks of the whole conversation, then each turn's checks."""
        return (self, *self.checks)

    @property
    def all_expected_tools(self) -> list[ExpectedCall]:
        """The calls expected of the whole conversation, then those of each turn."""
        return [call for it in self.all_checks for call in it.expected_tools or ()]

    def answer_as_reference(self) -> "Case":
        references = tuple(filter(None, split_reasoning(self.answer or "")[:1]))
        answerable = self.answerable and placeholder_kind(references) != "refusal"
        changes: dict[str, object] = {"references": references, "answer": None, "answerable": answerable}
        if self.checks and self.transcript and not any(it.references for it in self.checks):
            replies = [reply_in(it) for it in by_turn(self.transcript)[:-1]]
            earlier = zip(self.checks, replies, strict=False)
            checks = (it.model_copy(update={"references": (reply,) if reply else ()}) for it, reply in earlier)
            changes["checks"] = (*checks, self.checks[-1])
        return self.model_copy(update=changes)

    @property
    def needs_all_references(self) -> bool:
        return self.reference_match == "all" and len(self.references) > 1

    @property
    def right_answers(self) -> tuple[str, ...]:
        """Each whole right answer. Parts that are all needed make one, a line each."""
        return ("\n".join(self.references),) if self.needs_all_references else self.references

    @property
    def placeholder(self) -> Placeholder | None:
        """What kind of note stands in place of its reference. An unanswerable case's reference may say anything."""
        return placeholder_kind(self.references) if self.answerable else None


def question_id(question: str, history: Iterable[Message]) -> str:
    """The id of a case that was given none."""
    return digest(question, [(turn.role, turn.content) for turn in history])[:ID_LENGTH]


def example_id(case_id: str, dataset: str) -> uuid.UUID:
    """Return a UUID for a case, since LangSmith's SDKs accept no other kind of id."""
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
    answer_column: str | None = None
    """What the file calls its recorded answers."""

    def with_reference(self, case: Case) -> Case:
        """One of its cases as an app is tested on it: an answer that may be the right one is the reference."""
        return case.answer_as_reference() if self.answers_may_be_references else case

    def with_references(self) -> Iterator[Case]:
        return map(self.with_reference, self.cases)
