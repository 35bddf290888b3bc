"""The base class of presets."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from chidu.adapters.messages import is_reasoning, names_reasoning, read_calls, step
from chidu.adapters.outputs import distinct_contexts, read_contexts, read_usage
from chidu.i18n import Phrase
from chidu.models.case import Context
from chidu.models.trial import Output, Usage
from chidu.targets.conversation import Turn
from chidu.targets.http.events import Event, ReplyError, ReportedError, StreamBuffer, cause_in, tells_of_a_failure

LookUp = Callable[[str], Awaitable[Any]]
"""Gets the JSON at another route of the platform, or None if the platform does not give it."""


@dataclass(frozen=True)
class PresetInput:
    turn: Turn
    stream: bool
    request: Any
    """The user's template, filled in; None without one."""
    picked: frozenset[str]
    """The parts that the user's expressions pick."""
    variables: Mapping[str, str]
    """The names that the user gave for the app's `input` and `output`."""
    params: Mapping[str, Any]
    """The run's parameters, except those that the template has a place for."""


@dataclass
class Call:
    """A tool call, which a stream gives bit by bit."""

    name: str = ""
    arguments: Any = ""
    result: str | None = None
    parallel: bool = False


class Preset(ABC):
    """Builds one request for a platform and reads its reply. A subclass with a `name` is a --target-preset."""

    name: ClassVar[str] = ""
    route: ClassVar[str] = ""
    streams: ClassVar[bool] = False
    """Unless the user says otherwise."""
    may_repeat: ClassVar[bool] = False
    """Many servers speak its format, and some of them send again what they have sent."""
    keeps_conversations: ClassVar[bool] = False
    history_fields: ClassVar[frozenset[str]] = frozenset()
    """Those by which earlier turns get through. They do not if there are none, or if the user sets one."""
    needs: ClassVar[str | None] = None
    """A field that the user has to give."""
    variables: ClassVar[frozenset[str]] = frozenset()
    """Which of the settings `input` and `output` it takes."""
    params_field: ClassVar[str | None] = None
    """The object in the body that takes the run's parameters. Without one, they are fields of the body itself."""
    own_route: ClassVar[re.Pattern[str] | None] = None
    """The end of the URL's path that a look-up replaces with its own route."""

    @classmethod
    def for_path(cls, path: str, *, names_variables: bool) -> type["Preset"]:
        """The class that serves this URL, for a platform that has several routes."""
        return cls

    def __init__(self, given: PresetInput) -> None:
        self.given, self.turn = given, given.turn
        self.buffer = StreamBuffer(may_repeat=self.may_repeat)
        self.thoughts: list[str] = []
        """Pieces of thinking that come apart from the answer's text."""
        self.cited_nothing = False
        """An empty list of chunks came, which may also mean that citations are off. The run decides which."""
        self.contexts: tuple[Context, ...] | None = None
        self.usage: Usage | None = None
        self.calls: dict[object, Call] = {}
        self.ended = False
        self.only_greeted = False
        """The app opened a conversation, and did not take the question."""

    @abstractmethod
    def own_fields(self) -> dict[str, Any]: ...

    @abstractmethod
    def take(self, event: Event) -> None: ...

    def body(self) -> Any:
        """Build the request's body from the preset's fields and the user's.

        The conversation's id comes last, since a request copied from a platform's manual has a blank one.
        """
        own = self.own_fields()
        fields = own | (self.given.request or {}) | self.turn.memory
        if (params := self.given.params) and (place := self.params_field):
            fields[place] = {**(fields[place] if isinstance(fields.get(place), dict) else {}), **params}
        else:
            fields |= params
        blank_ids = {name for name, it in own.items() if it is None and fields[name] == ""}
        return {name: it for name, it in fields.items() if it is not None and name not in blank_ids}

    async def check_settings(self, look_up: LookUp) -> None:
        """Before the first calls, raise a `CallError` if the platform would silently ignore a setting."""
        return

    async def finish(self, look_up: LookUp) -> None:
        """After the reply, read what needs all of it, and get what it only referred to."""
        return

    def may_hold_the_answer(self, event: Event) -> bool:
        """Whether the user's answer expression is put to this event."""
        return not (names_reasoning(event.name) or is_reasoning(event.data))

    def without_citations(self, answer: str) -> str:
        """Remove the platform's marks, which its own pages turn into links."""
        return answer

    def is_error(self, event: Event) -> bool:
        fields = event.data if isinstance(event.data, dict) else {}
        kinds = (event.name, *map(fields.get, ("event", "type", "object")))
        return tells_of_a_failure(fields.get("error")) or "error" in kinds

    def advice_on(self, error: Any) -> Phrase | None:
        """Suggest a fix, if the settings are to blame for this error of the platform's."""
        return None

    def reported(self, error: Any) -> ReportedError:
        message = Phrase(f"The app reported an error: {cause_in(error)}", f"应用报告了错误：{cause_in(error)}")
        return ReportedError(message, self.advice_on(error), affects_every_case=True)

    def output(self) -> Output:
        made = [call for call in self.calls.values() if call.name]
        calls = read_calls({"name": it.name, "arguments": it.arguments or {}, "parallel": it.parallel} for it in made)
        steps = [step(call, it.result) for call, it in zip(calls, made, strict=True)]
        answer = "" if self.buffer.text is None and calls else self.buffer.text
        return Output(
            answer=answer and self.without_citations(answer),
            contexts=self.contexts,
            tool_calls=calls,
            usage=self.usage,
            transcript=steps if any(it.result for it in made) else (),
            reasoning="".join(self.thoughts).strip(),
        ).model_copy(update={"cited_nothing": self.cited_nothing and self.contexts is None})

    def conversation(self, field: str) -> str | None:
        """The platform's own id for this conversation, once it has given one."""
        if self.turn.number and field not in self.turn.memory:
            raise ReplyError(f"The last reply had no {field}, so the conversation cannot go on.")
        return self.turn.memory.get(field)

    def keep_conversation(self, field: str, data: dict[str, Any]) -> None:
        if data.get(field):
            self.turn.memory[field] = data[field]


def unfinished(english: str, chinese: str) -> ReportedError:
    return ReportedError(Phrase(f"The app did not finish its answer: {english}", f"应用没有完成回答：{chinese}"))


def waits_for_a_person() -> ReportedError:
    return unfinished("its workflow paused for a person's input.", "工作流已暂停，等待人工输入。")


def chunks(found: Iterable[tuple[object, object, object]]) -> tuple[Context, ...]:
    """Build contexts from (text, id, score) triples, without duplicates."""
    listed = [{"text": text or "", "id": chunk_id, "score": score} for text, chunk_id, score in found]
    return distinct_contexts(read_contexts(listed, None) or ())


def joined(retrievals: Sequence[tuple[Context, ...]]) -> tuple[Context, ...] | None:
    """Merge a stream's retrievals without duplicates, since it may give its chunks one by one or repeat them."""
    if len(retrievals) <= 1:
        return retrievals[0] if retrievals else None
    return tuple(dict.fromkeys(chunk for retrieval in retrievals for chunk in retrieval))


def usage_in(counts: Any, model: Any = None) -> Usage | None:
    """Read token counts. All zeros give None, since a platform sends them when it has not counted."""
    usage = read_usage([{"usage": counts, "model": model}])
    return usage if usage and (usage.input_tokens or usage.output_tokens or usage.cost is not None) else None
