"""The preset for RAGFlow's chat assistants."""

import re
from typing import Any, ClassVar

from chidu.i18n import Phrase
from chidu.models.reasoning import split_reasoning
from chidu.targets.http.events import KEY_ADVICE, Event, StreamBuffer
from chidu.targets.http.presets.base import Preset, PresetInput, chunks, usage_in

_MODEL_ERROR = "**ERROR**"
_REFUSED_KEY = (109, 401)
# Models write [ID:n] in many ways, which RAGFlow repairs only after the stream.
_CITATION = re.compile(r" ?(?:[\[【]\s{0,3}ID[\s:：]{0,5}\d{1,2}\s{0,3}[\]】]|##\d+\$\$)")
# These may also be ordinary text.
_LOOSE_CITATION = re.compile(
    r" ?(?:[(\[【（]\s{0,3}(?:ID|(?i:ref))[\s:：]{0,5}(\d{1,4})\s{0,3}[)\]】）]"
    r"|(?<![A-Za-z0-9_/#=?&-])(?i:ref) ?(\d{1,4})(?![A-Za-z\d_]|[-./:]\d))"
)


class RagFlow(Preset):
    name = "ragflow"
    route = "/api/v1/chat/completions"
    streams = keeps_conversations = True
    history_fields: ClassVar[frozenset[str]] = frozenset({"messages", "question", "pass_all_history_messages"})
    needs: ClassVar[str | None] = "chat_id"  # Without it, a bare model answers.

    @classmethod
    def for_path(cls, path: str, *, names_variables: bool) -> type[Preset]:
        return OldRagFlow if OldRagFlow.path.search(path) else cls

    def __init__(self, given: PresetInput) -> None:
        super().__init__(given)
        # Only some event's `final` tells deltas from the whole answer so far, so it is read both ways.
        self._deltas = StreamBuffer()
        self._is_thinking = False
        self._chunk_count = 0

    def own_fields(self) -> dict[str, Any]:
        fields = {"stream": self.given.stream, "session_id": self.conversation("session_id")}
        if self.turn.case.history and not self.turn.number:  # Without the flag it reads only the last message.
            return fields | {"messages": self.turn.messages, "pass_all_history_messages": True}
        return fields | {"question": self.turn.case.question}

    def is_error(self, event: Event) -> bool:
        return super().is_error(event) or (isinstance(event.data, dict) and bool(event.data.get("code")))

    def advice_on(self, error: Any) -> Phrase | None:
        return KEY_ADVICE if isinstance(error, dict) and error.get("code") in _REFUSED_KEY else None

    def without_citations(self, answer: str) -> str:
        """A loose mark is a citation only if its number is a chunk's place, as in RAGFlow's own repair."""
        answer = _LOOSE_CITATION.sub(lambda it: "" if int(it[1] or it[2]) < self._chunk_count else it[0], answer)
        return _CITATION.sub("", answer)

    def take(self, event: Event) -> None:
        data = event.data.get("data") if isinstance(event.data, dict) else None
        self.ended |= data is True
        if isinstance(data, dict):
            self.keep_conversation("session_id", data)
            self.usage = usage_in(data.get("usage")) or self.usage
            self._take_reference(data.get("reference"))
            self._take_answer(data)
        if self.ended or event.is_whole:
            # Its model's failure comes as more text, under code 0, even in the middle of its thinking.
            for text in (self.buffer.text or "", "".join(self.thoughts) if self._is_thinking else ""):
                if _MODEL_ERROR in text:
                    raise self.reported(text.partition(_MODEL_ERROR)[2].lstrip(": "))

    def _take_answer(self, data: dict[str, Any]) -> None:
        answer = data.get("answer")
        sends_deltas = "final" in data and not (self.given.request or {}).get("legacy")
        self._is_thinking |= bool(data.get("start_to_think"))
        if isinstance(answer, str):
            if self.buffer is not self._deltas and (answer or self.buffer.text is None):
                self.buffer.replace(answer)
            if data.get("final"):
                self._take_final(answer)
            elif not self._is_thinking:
                self._deltas.add(answer)
            elif sends_deltas:
                self.thoughts.append(answer)
        self._is_thinking &= not data.get("end_to_think")
        if sends_deltas:
            self.buffer = self._deltas

    def _take_final(self, whole: str) -> None:
        """Some releases say everything again in the last event, with the thinking between tags."""
        answer, thinking = split_reasoning(whole)
        if thinking:
            self.thoughts = [thinking]
        if not self._deltas.text or _MODEL_ERROR in answer:
            self._deltas.add(answer)

    def _take_reference(self, reference: Any) -> None:
        # The list is also empty with quoting off. Only a total of 0 says that a search found nothing.
        self.cited_nothing = True
        if isinstance(reference, dict) and (reference.get("chunks") or reference.get("total") == 0):
            found = reference.get("chunks") or ()
            self._chunk_count = len(found)
            self.contexts = chunks((it.get("content"), it.get("id"), it.get("similarity")) for it in found)


class OldRagFlow(RagFlow):
    """The deprecated route. Older releases answer a call that has no session with their greeting."""

    path = re.compile(r"/chats/[^/]+/completions/?$")
    history_fields = frozenset()
    needs = None

    def __init__(self, given: PresetInput) -> None:
        super().__init__(given)
        self._is_opening = "session_id" not in given.turn.memory and not (given.request or {}).get("session_id")

    def _take_answer(self, data: dict[str, Any]) -> None:
        super()._take_answer(data)
        answers_no_message = data.get("id", "") is None and not {"final", "prompt"} & data.keys()
        self.only_greeted = self._is_opening and answers_no_message and bool(data.get("session_id"))
