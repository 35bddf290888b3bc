"""Tool calls out of a trace's tool spans."""

import bisect
from collections.abc import Sequence

from chidu.core.case import Message
from chidu.core.span import Span
from chidu.core.tools import ToolCall
from chidu.shapes.conversations import step
from chidu.shapes.fields import text_of


def calls_of(tools: Sequence[Span], thinking: Sequence[float]) -> tuple[ToolCall, ...]:
    """Calls are one turn if the model was not called between them or, where it is not traced, if they overlap."""

    def is_parallel(before: Span, span: Span) -> bool:
        if thinking:
            turn, turn_before = (bisect.bisect(thinking, it.start or 0) for it in (span, before))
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
