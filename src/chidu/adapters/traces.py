"""Extract the question, answer, chunks, tool calls and tokens from a trace."""

import bisect
import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from chidu.adapters.inputs import Asked, is_a_sentence, messages_in, read_input, texts_given
from chidu.adapters.messages import field_of, is_from_the_user, step, system_prompt_in, transcript_of
from chidu.adapters.openai import FailedReplyError
from chidu.adapters.outputs import distinct_contexts
from chidu.adapters.spans import call_of, documents_of, kind_of_span, output_of, result_of, returned_a_stream, usage_of
from chidu.models.case import Case, Context, Message, ToolCall
from chidu.models.trace import CUT_SHORT, USER, Kind, Span
from chidu.models.trial import AppError, Output, Trial, Usage

_KINDS: dict[str, Kind] = {"llm": "llm", "retriever": "retriever", "tool": "tool"}
_SESSION_KEYS = ("session_id", "thread_id", "conversation_id")
_USER_KEYS = (
    *(USER, "enduser.id", "user_id", "userId", "end_user_id", "langfuse.user.id"),
    *("traceloop.association.properties.user_id", "ai.telemetry.metadata.userId", "ai.telemetry.metadata.user_id"),
)
_ANY_USER_KEY = frozenset(_USER_KEYS)
_BOOKKEEPING = ("seq:", "map:", "graph:", "branch:", "langsmith:")


def kind_of(run_type: str) -> Kind:
    return _KINDS.get(run_type, "chain")


def users_tags(tags: Iterable[object] | None) -> tuple[str, ...]:
    """Drop the tags that LangChain and LangGraph add for their own use."""
    return tuple(tag for tag in map(str, tags or ()) if not tag.startswith(_BOOKKEEPING))


def session_in(metadata: Mapping[str, object]) -> str | None:
    return next((str(metadata[key]) for key in _SESSION_KEYS if metadata.get(key)), None)


def calls_of(tools: Sequence[Span], model_call_times: Sequence[float]) -> tuple[ToolCall, ...]:
    """Convert tool spans to calls.

    Calls are one turn if the model was not called between them or, where it is not traced, if they overlap.
    """

    def is_parallel(before: Span, span: Span) -> bool:
        if model_call_times:
            turn, turn_before = (bisect.bisect(model_call_times, it.start or 0) for it in (span, before))
            if turn or turn_before:
                return turn == turn_before
        return (span.start or 0) < (before.end or 0)

    return tuple(call_of(span, index > 0 and is_parallel(tools[index - 1], span)) for index, span in enumerate(tools))


def steps_of(tools: Sequence[Span]) -> tuple[Message, ...]:
    return tuple(step(call_of(span, False), result_of(span)) for span in tools)


class TraceTree:
    """A trace's spans as a tree. Any spans are accepted: orphans and even loops of parents are shown at the top."""

    def __init__(self, spans: Iterable[Span]) -> None:
        by_id = {span.id: span for span in spans}
        ordered = sorted(by_id.values(), key=lambda span: (span.start or 0, -(span.end or 0)))
        children: defaultdict[str | None, list[Span]] = defaultdict(list)
        for span in ordered:
            children[span.parent_id].append(span)
        orphans = [span for span in ordered if span.parent_id is not None and span.parent_id not in by_id]
        self.walk: list[tuple[int, Span]] = []
        """Each span after its parent, with its depth."""
        waiting = [(0, span) for span in reversed([*children[None], *orphans, *ordered])]
        while by_id:
            depth, span = waiting.pop()
            if by_id.pop(span.id, None):
                self.walk.append((depth, span))
                waiting += [(depth + 1, child) for child in reversed(children[span.id])]
        self.spans = [span for _, span in self.walk]
        self.root = self.spans[0]

    def subtree(self, span_id: str) -> "TraceTree":
        start = next(index for index, span in enumerate(self.spans) if span.id == span_id)
        after = (index for index, (depth, _) in enumerate(self.walk) if index > start and depth <= self.walk[start][0])
        return TraceTree(self.spans[start : next(after, None)])

    @cached_property
    def asked(self) -> Asked:
        """The question and its history. A model's own input is tried last, since its prompt may hold the chunks too.

        A later step may have a rewritten question, so it only helps to choose among the texts that the root was given.
        """
        spans = (span for kinds in ((None, "chain"), ("retriever",), ("llm",)) for span in self._of(kinds))
        readings = ((span, asked) for span in spans if (asked := read_input(span.input)))
        span, asked = next(readings, (None, ("", ())))
        given = texts_given(self.root.input)
        if span is self.root or asked[0] in given or not (sentences := list(filter(is_a_sentence, given))):
            return asked
        used = [asked[0], *(it[0] for _, it in readings)] if len(sentences) > 1 else []
        questions = [it for it in sentences if it.rstrip()[-1] in "?？"]
        choices = (sentences, [it for it in sentences if it in used], questions)
        return next((its[0] for its in choices if len(its) == 1), ""), ()

    @cached_property
    def output(self) -> Output:
        return self.completed(self.returned)

    @property
    def returned(self) -> Output:
        """The root span's output. A root that recorded nothing is only a wrapper, so its last step's output is used."""
        with contextlib.suppress(FailedReplyError):
            return self._returned()
        return Output()

    def _returned(self) -> Output:
        root, models = self.root, [span for span in self.spans if span.kind == "llm"]
        if root.output is None and root.input is None and root.kind != "retriever":
            steps = [(depth, span) for depth, span in self.walk if kind_of_span(span) in (None, "chain", "llm")]
            steps.sort(key=lambda step: (step[0], -(step[1].end or 0)))
            root = next((span for _, span in steps if returned_a_stream(span) or _answer_of(span)), root)
        said = output_of(root, may_be_chunks=not models) or Output()
        if returned_a_stream(root):  # An earlier call may only have rewritten the question.
            streamed = [it for it in models if (it.end or 0) > (root.end or 0) or "stream" in (it.name or "").lower()]
            last = next(filter(None, map(_answer_of, reversed(streamed))), said)
            return said.model_copy(update={"answer": last.answer, "reasoning": last.reasoning})
        if isinstance(field_of(root.output, "output", "outputs") or root.output, list) and not models:
            found = self._retrieved()
            if found and said.answer == "".join(it.text for it in found):  # It returned the chunks themselves.
                return Output(contexts=found)
        return said

    @property
    def error(self) -> str | None:
        """The root's error, or the failure that its reply tells of."""
        try:
            self._returned()
        except FailedReplyError as failure:
            return self.root.error or f"The app reported an error: {failure}"
        return self.root.error

    def completed(self, output: Output) -> Output:
        """Fill in from the spans whatever the app did not report."""
        own, traced = output.usage, self.usage
        found: dict[str, object] = {"usage": own or traced}
        if (
            own
            and traced
            and not own.calls
            and own.input_tokens == traced.input_tokens
            and own.output_tokens == traced.output_tokens
        ):
            found["usage"] = own.model_copy(update={"calls": traced.calls})
        if output.contexts is None:
            found["contexts"] = self._retrieved()
        elif not all(it.text for it in output.contexts):
            found["contexts"] = self._with_texts(output.contexts)
        if not (output.tool_calls and output.transcript) and (tools := self._outermost(("tool",))):
            calls = output.tool_calls or calls_of(tools, self._model_call_times())
            if [it.name for it in calls] == [call_of(it, False).name for it in tools]:
                found |= {"tool_calls": calls, "transcript": steps_of(tools)}
        return output.model_copy(update=found)

    def with_system_prompt(self, output: Output) -> Output:
        """Add the system prompts of the model calls, if the app reported none. Only scoring needs them."""
        prompt = output.system_prompt or system_prompt_in(message for it in self._chats for message in it)
        return output.model_copy(update={"system_prompt": prompt}) if prompt else output

    @cached_property
    def _chats(self) -> list[list[object]]:
        return [messages_in(span.input) for span in self.spans if span is self.root or span.kind == "llm"]

    def _earlier_results(self) -> tuple[Message, ...]:
        """The tool results of earlier turns, which the app or its model was given with the question."""
        for chat in self._chats:
            asked = max((at for at, it in enumerate(chat) if is_from_the_user(it)), default=0)
            with contextlib.suppress(ValueError, TypeError):  # A call may have no name.
                if results := tuple(it for it in transcript_of(chat[:asked]) if it.role == "tool"):
                    return results
        return ()

    @cached_property
    def usages(self) -> list[Usage | None]:
        """What each span reports."""
        return list(map(usage_of, self.spans))

    @cached_property
    def usage(self) -> Usage | None:
        """The trace's total tokens. Where a step and its parent both report tokens, they count once."""
        counted: list[tuple[int, Usage]] = []
        for index, usage in enumerate(self.usages):
            if usage:
                last = counted[-1][0] if counted else None
                if last is not None and all(it > self.walk[last][0] for it, _ in self.walk[last + 1 : index + 1]):
                    counted.pop()
                counted.append((index, usage))
        return Usage.total([it for _, it in counted]) if counted else None

    @property
    def user(self) -> str | None:
        """Who asked, as the first span that names anyone says."""
        named = (it.metadata for it in self.spans if it.metadata and not _ANY_USER_KEY.isdisjoint(it.metadata))
        ids = (metadata.get(key) for metadata in named for key in _USER_KEYS)
        return next(filter(None, (str(it).strip() for it in ids if type(it) in (str, int))), None)

    @property
    def latency(self) -> float | None:
        return None if self.root.start is None or self.root.end is None else max(self.root.end - self.root.start, 0)

    def as_trial(self, case: Case | None = None, repeat: int = 0) -> Trial:
        root = self.root
        if case is None:
            history = (*self._earlier_results(), *(it for it in self.asked[1] if it.role != "tool"))
            case = Case(id=root.trace_id, question=self.asked[0], history=history, tags=root.tags or ())
        error = (
            AppError(kind="Error", message=said.partition("\n")[0], traceback=said) if (said := self.error) else None
        )
        output = self.with_system_prompt(self.output)
        if CUT_SHORT in (root.metadata or ()):  # Its reader left, so what there is says nothing about the app.
            output = output.model_copy(update={"answer": None})
        return Trial(case, repeat, None if error else output, error, self.latency, root.trace_id)

    def _of(self, kinds: Sequence[str | None]) -> Iterator[Span]:
        shallowest_first = sorted(self.walk, key=lambda step: step[0])
        return (span for _, span in shallowest_first if kind_of_span(span) in kinds)

    def _outermost(self, kinds: Sequence[str]) -> list[Span]:
        found, inside = [], None
        for depth, span in self.walk:
            if inside is None or depth <= inside:
                inside = None
                if (kind := kind_of_span(span)) in kinds and (kind == "tool" or documents_of(span) is not None):
                    found.append(span)
                    inside = depth
        return sorted(found, key=lambda span: span.start or 0)

    def _model_call_times(self) -> list[float]:
        """When the agent's model was called. A model inside a tool does not begin a new turn."""
        within_tools, inside = set(), None
        for depth, span in self.walk:
            inside = (
                inside if inside is not None and depth > inside else depth if kind_of_span(span) == "tool" else None
            )
            if inside is not None:
                within_tools.add(span.id)
        return sorted(span.start or 0 for span in self.spans if span.kind == "llm" and span.id not in within_tools)

    def _retrieved(self) -> tuple[Context, ...] | None:
        """The retrieved chunks. Searches add up, in order. A reranker replaces what was found since the last one."""
        steps = self._outermost(("retriever", "reranker", "llm"))
        settled: list[Context] = []
        found: list[Context] = []
        for span in steps:
            if kind_of_span(span) == "reranker":
                settled, found = [*settled, *self._kept_by(span)], []
            else:
                found += documents_of(span) or ()
        return distinct_contexts(self._with_texts([*settled, *found])) if steps else None

    def _kept_by(self, reranker: Span) -> Sequence[Context]:
        """LlamaIndex's filters may also rewrite chunks, and their new texts show only in a later step's input."""
        kept = documents_of(reranker) or ()
        if all(it.text for it in kept):
            return kept
        later = (field_of(span.input, "text_chunks") for span in self.spans[self.spans.index(reranker) :])
        texts = next(filter(None, later), None)
        if not (isinstance(texts, list) and len(texts) == len(kept) and all(isinstance(it, str) for it in texts)):
            return kept
        return [it.model_copy(update={"text": text}) for it, text in zip(kept, texts, strict=True)]

    def _with_texts(self, chunks: Sequence[Context]) -> tuple[Context, ...]:
        """Give the chunks that are known by id alone the texts that another step has for them."""
        if all(it.text for it in chunks):
            return tuple(chunks)
        texts = {it.id: it.text for span in self.spans for it in documents_of(span) or () if it.id and it.text}
        return tuple(it if it.text else it.model_copy(update={"text": texts.get(it.id or "", "")}) for it in chunks)


def _answer_of(span: Span) -> Output | None:
    """The step's output, if it has an answer."""
    return output if (output := output_of(span)) and output.answer is not None else None
