"""Extract the question, answer, chunks, tool calls and tokens from a trace."""

import bisect
import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from chidu.adapters.json_values import PLACEHOLDER
from chidu.adapters.messages import Asked, read_input, step, text_of
from chidu.adapters.outputs import (
    UnreadableOutputError,
    contexts_in,
    distinct_contexts,
    read_contexts,
    read_output,
    read_usage,
)
from chidu.models.case import Case, Context, Message, ToolCall
from chidu.models.trace import CUT_SHORT, Kind, Span
from chidu.models.trial import AppError, Output, Trial, Usage

_KINDS: dict[str, Kind] = {"llm": "llm", "retriever": "retriever", "tool": "tool"}
_SESSION_KEYS = ("session_id", "thread_id", "conversation_id")
_BOOKKEEPING = ("seq:", "map:", "graph:", "branch:", "langsmith:")

_MALFORMED = (UnreadableOutputError, ValueError, TypeError, LookupError, AttributeError, OverflowError)
_WRAPPERS = ("output", "outputs")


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

    return tuple(_call(span, index > 0 and is_parallel(tools[index - 1], span)) for index, span in enumerate(tools))


def steps_of(tools: Sequence[Span]) -> tuple[Message, ...]:
    return tuple(step(_call(span, False), _result(span)) for span in tools)


def _call(span: Span, parallel: bool) -> ToolCall:
    arguments = span.input if isinstance(span.input, dict) else {} if span.input is None else {"input": span.input}
    return ToolCall.model_construct(name=span.name or "tool", arguments=arguments, parallel=parallel)


def _result(span: Span) -> str | None:
    if span.error:
        return span.error.partition("\n")[0]
    output = span.output["output"] if isinstance(span.output, dict) and set(span.output) == {"output"} else span.output
    return None if output is None else text_of(output)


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
        """The question and its history. A model's own input is tried last, since its prompt may hold the chunks too."""
        readers = (
            read_input(span.input) for kinds in ((None, "chain"), ("retriever",), ("llm",)) for span in self._of(kinds)
        )
        return next(filter(None, readers), ("", ()))

    @cached_property
    def output(self) -> Output:
        return self.completed(self.returned)

    @property
    def returned(self) -> Output:
        """The root span's output. A root that recorded nothing is only a wrapper, so its last step's output is used."""
        said = Output()
        if self.root.output is not None or self.root.input is not None:
            said = _output_of(self.root) or said
        elif self.root.kind != "retriever":
            steps = [(depth, span) for depth, span in self.walk if span.kind in (None, "chain", "llm")]
            steps.sort(key=lambda step: (step[0], -(step[1].end or 0)))
            said = next((it for _, span in steps if (it := _output_of(span)) and it.answer is not None), said)
        return said

    def completed(self, output: Output) -> Output:
        """Fill in from the spans whatever the app did not report."""
        found: dict[str, object] = {"usage": output.usage or self.usage}
        if output.contexts is None:
            found["contexts"] = self._retrieved()
        if not output.tool_calls and (tools := self._outermost(("tool",))):
            found |= {"tool_calls": calls_of(tools, self._model_call_times()), "transcript": steps_of(tools)}
        return output.model_copy(update=found)

    @cached_property
    def usage(self) -> Usage | None:
        """The trace's total tokens. Where a step and its parent both report tokens, they count once."""
        counted: list[tuple[int, Usage]] = []
        for index, span in enumerate(self.spans):
            if usage := usage_of(span):
                last = counted[-1][0] if counted else None
                if last is not None and all(it > self.walk[last][0] for it, _ in self.walk[last + 1 : index + 1]):
                    counted.pop()
                counted.append((index, usage))
        if not counted:
            return None
        read, written = sum(it.input_tokens for _, it in counted), sum(it.output_tokens for _, it in counted)
        return Usage(input_tokens=read, output_tokens=written)

    @property
    def latency(self) -> float | None:
        return None if self.root.start is None or self.root.end is None else max(self.root.end - self.root.start, 0)

    def as_trial(self, case: Case | None = None, repeat: int = 0) -> Trial:
        root = self.root
        case = case or Case(id=root.trace_id, question=self.asked[0], history=self.asked[1], tags=root.tags or ())
        error = (
            AppError(kind="Error", message=root.error.partition("\n")[0], traceback=root.error) if root.error else None
        )
        output = self.output
        if CUT_SHORT in (root.metadata or ()):  # Its reader left, so what there is says nothing about the app.
            output = output.model_copy(update={"answer": None})
        return Trial(case, repeat, None if error else output, error, self.latency, root.trace_id)

    def _of(self, kinds: Sequence[str | None]) -> Iterator[Span]:
        shallowest_first = sorted(self.walk, key=lambda step: step[0])
        return (span for _, span in shallowest_first if span.kind in kinds)

    def _outermost(self, kinds: Sequence[str]) -> list[Span]:
        found, inside = [], None
        for depth, span in self.walk:
            if inside is None or depth <= inside:
                inside = None
                if span.kind in kinds and (span.kind == "tool" or documents_of(span) is not None):
                    found.append(span)
                    inside = depth
        return sorted(found, key=lambda span: span.start or 0)

    def _model_call_times(self) -> list[float]:
        """When the agent's model was called. A model inside a tool does not begin a new turn."""
        within_tools, inside = set(), None
        for depth, span in self.walk:
            inside = inside if inside is not None and depth > inside else depth if span.kind == "tool" else None
            if inside is not None:
                within_tools.add(span.id)
        return sorted(span.start or 0 for span in self.spans if span.kind == "llm" and span.id not in within_tools)

    def _retrieved(self) -> tuple[Context, ...] | None:
        """The retrieved chunks. Searches add up, in order. A reranker replaces what was found since the last one."""
        steps = self._outermost(("retriever", "reranker"))
        settled: list[Context] = []
        found: list[Context] = []
        for span in steps:
            if span.kind == "reranker":
                settled, found = [*settled, *(documents_of(span) or ())], []
            else:
                found += documents_of(span) or ()
        return distinct_contexts([*settled, *found]) if steps else None


def documents_of(span: Span) -> tuple[Context, ...] | None:
    if span.documents is not None or span.kind not in ("retriever", "reranker"):
        return span.documents
    found = _unwrapped(span.output)
    with contextlib.suppress(*_MALFORMED):
        return contexts_in(found) if isinstance(found, dict) else read_contexts(found, None)
    return None


def usage_of(span: Span) -> Usage | None:
    if span.usage or span.kind != "llm":
        return span.usage
    with contextlib.suppress(*_MALFORMED):
        return read_usage([_reply_in(span.output)]) or read_usage([span.output]) or read_usage([span.metadata])
    return None


def _output_of(span: Span) -> Output | None:
    output = _read_output(span)
    unknown = output and output.answer and PLACEHOLDER.fullmatch(output.answer)
    return output.model_copy(update={"answer": None}) if output and unknown else output


def _read_output(span: Span) -> Output | None:
    if span.output is None or span.kind in ("retriever", "reranker"):
        return None
    value = _reply_in(span.output)
    with contextlib.suppress(*_MALFORMED):
        if isinstance(value, list) and len(value) == 2 and isinstance(value[1], list):
            value = tuple(value)  # An (answer, contexts) pair, as JSON keeps it.
        return read_output(value)
    texts = list(value.values()) if isinstance(value, dict) else []
    return Output(answer=texts[0]) if len(texts) == 1 and isinstance(texts[0], str) else None


def _reply_in(output: Any) -> Any:
    value = _unwrapped(output)
    if isinstance(value, dict) and (generations := value.get("generations")):  # LangChain's.
        while isinstance(generations, list) and generations:
            generations = generations[0]
        return generations.get("message") or generations if isinstance(generations, dict) else None
    return value


def _unwrapped(value: Any) -> Any:
    while isinstance(value, dict) and len(value) == 1 and (key := next(iter(value))) in _WRAPPERS:
        value = value[key]
    return value
