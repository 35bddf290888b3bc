"""Make trials, spans and scores safe to store: hide secrets, and replace what JSON cannot hold."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any

from chidu.models.case import Case, Context, ExpectedCall, Message, ToolCall
from chidu.models.score import Score
from chidu.models.trace import Batch, Span
from chidu.models.trial import AppError, Output, Trial, Usage
from chidu.utils.secrets import Scrubber
from chidu.utils.system import storable

_LARGEST_FIGURE = 1e15
"""No count or cost is this large, and sums of larger ones could overflow."""
_LONGEST_ERROR = 100_000


def scrubbed_trial(trial: Trial) -> Trial:
    case = trial.case
    wanted = (text for it in case.all_checks for text in it.references)
    scrubber, expected = Scrubber(spared=(case.question, *wanted, *case.relevant_ids)), case.all_expected_tools
    output = trial.output and _output(trial.output, expected, scrubber)
    return dataclasses.replace(trial, output=output, error=trial.error and _error(trial.error, expected, scrubber))


def scrubbed_case(case: Case, columns: Sequence[str]) -> Case:
    """Hide secrets in a case's recorded tool calls, its transcript and these metadata columns.

    The app may need the rest as it is.
    """
    scrubber = Scrubber()
    return case.model_copy(
        update={
            "tool_calls": case.tool_calls and _calls(case.tool_calls, case.all_expected_tools, scrubber),
            "system_prompt": scrubber.prose(case.system_prompt),
            "transcript": _transcript(case.transcript, case.tool_calls or (), scrubber),
            "metadata": case.metadata | {name: scrubber.value(case.metadata[name]) for name in columns},
        }
    )


def scrubbed_batch(batch: Batch) -> Batch:
    scrubber = Scrubber()
    scores = [
        it.model_copy(update={"score": _score(it.score, scrubber), "label": scrubber.value(it.label)})
        for it in batch.scores
    ]
    return dataclasses.replace(batch, spans=[_span(it, scrubber) for it in batch.spans], scores=scores)


def _score(score: Score, scrubber: Scrubber) -> Score:
    return score.model_copy(
        update={"reason": scrubber.text(score.reason), "raw": score.raw and scrubber.error(score.raw)}
    )


def _calls(calls: Sequence[ToolCall], expected: Sequence[ExpectedCall], scrubber: Scrubber) -> tuple[ToolCall, ...]:
    """A value that the case expects is in the dataset already, and hiding it would fail a right call."""
    wanted = [it.arguments for it in expected if it.arguments]
    return tuple(
        ToolCall(
            name=scrubber.prose(it.name),
            arguments=_with_expected_values(scrubber.value(it.arguments), it.arguments, wanted),
            parallel=it.parallel,
        )
        for it in calls
    )


def _transcript(transcript: Sequence[Message], calls: Sequence[ToolCall], scrubber: Scrubber) -> tuple[Message, ...]:
    """A tool's message opens with its call, whose arguments are hidden more surely as data than as text."""
    pairs = zip(calls, _calls(calls, (), scrubber), strict=True) if transcript else ()
    rewritten = [(str(call), str(safe)) for call, safe in pairs if safe != call]

    def content(message: Message) -> str:
        if message.role != "tool":
            return scrubber.prose(message.content)
        opening, safe = next((it for it in rewritten if message.content.startswith(it[0])), ("", ""))
        return safe + scrubber.text(message.content.removeprefix(opening))

    return tuple(Message(role=scrubber.prose(it.role), content=content(it)) for it in transcript)


def _with_expected_values(safe: Any, given: Any, wanted: Sequence[Any]) -> Any:
    """`wanted` holds what each expected call has at this place."""
    if safe == given or not wanted:
        return safe
    if isinstance(safe, dict):
        places = [it for it in wanted if isinstance(it, dict)]
        return {
            key: _with_expected_values(it, given.get(key, it), [place[key] for place in places if key in place])
            for key, it in safe.items()
        }
    if isinstance(safe, list):
        items = [item for it in wanted if isinstance(it, list) for item in it]
        return [_with_expected_values(one, other, items) for one, other in zip(safe, given, strict=True)]
    is_small = not isinstance(given, int) or abs(given) < _LARGEST_FIGURE**2
    return next((it for it in wanted if is_small and _as_text(it) == _as_text(given)), safe)


def _as_text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _output(output: Output, expected: Sequence[ExpectedCall], scrubber: Scrubber) -> Output:
    answer = output.answer and scrubber.prose(output.answer)
    said = [it.content for it in output.transcript if it.role == "assistant"]
    held_a_secret = output.held_a_secret or answer != (output.answer and storable(output.answer))
    held_a_secret |= any(scrubber.prose(it) != storable(it) for it in said)
    safe = Output(
        answer=answer,
        contexts=output.contexts and _chunks(output.contexts, scrubber.prose, scrubber),
        tool_calls=_calls(output.tool_calls, expected, scrubber),
        usage=_usage(output.usage),
        transcript=_transcript(output.transcript, output.tool_calls, scrubber),
        first_token=output.first_token if 0 <= (output.first_token or 0) < _LARGEST_FIGURE else None,
        reasoning=output.reasoning and scrubber.prose(output.reasoning),
        system_prompt=output.system_prompt and scrubber.prose(output.system_prompt),
    )
    flags = {
        "held_a_secret": held_a_secret,
        "cited_nothing": output.cited_nothing,
        "earlier_contexts": tuple(it and _chunks(it, scrubber.prose, scrubber) for it in output.earlier_contexts),
        "ending": output.ending,
        "simulator_error": output.simulator_error and scrubber.error(output.simulator_error),
    }
    return safe.model_copy(update=flags) if any(flags.values()) else safe


def _error(error: AppError, expected: Sequence[ExpectedCall], scrubber: Scrubber) -> AppError:
    return AppError(
        kind=error.kind,
        message=scrubber.error(error.message)[:_LONGEST_ERROR],
        traceback=error.traceback and scrubber.error(error.traceback)[:_LONGEST_ERROR],
        tool_calls=_calls(error.tool_calls, expected, scrubber),
        transcript=_transcript(error.transcript, error.tool_calls, scrubber),
    )


def _chunks(chunks: Sequence[Context], hide: Callable[[str], str], scrubber: Scrubber) -> tuple[Context, ...]:
    return tuple(
        Context(text=hide(it.text), id=it.id and scrubber.text(it.id), score=scrubber.value(it.score)) for it in chunks
    )


def _usage(usage: Usage | None) -> Usage | None:
    figures = (usage.input_tokens, usage.output_tokens, usage.cost or 0) if usage else ()
    return usage if all(0 <= it < _LARGEST_FIGURE for it in figures) else None


def _span(span: Span, scrubber: Scrubber) -> Span:
    return span.model_copy(
        update={
            "name": span.name and scrubber.text(span.name),
            "input": scrubber.value(span.input),
            "output": scrubber.value(span.output),
            "metadata": scrubber.value(span.metadata),
            "documents": span.documents and _chunks(span.documents, scrubber.text, scrubber),
            "session": span.session and scrubber.text(span.session),
            "error": span.error and scrubber.error(span.error),
            "tags": span.tags and tuple(map(scrubber.text, span.tags)),
            "usage": _usage(span.usage),
        }
    )
