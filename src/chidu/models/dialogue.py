"""Split a trial into its turns, each with its own calls, checks and evidence."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from chidu.models.case import (
    Context,
    Message,
    ToolCall,
    ToolResult,
    TurnChecks,
    by_turn,
    placeholder_kind,
    reply_in,
)
from chidu.models.trial import Output, Trial

_NOTHING_CALLED = Context(text="No tool has been called yet.")
_NO_CHECKS = TurnChecks()


@dataclass(frozen=True, slots=True)
class Turn:
    """One message of the user's, and what the app did about it."""

    number: int
    """From 1."""
    messages: tuple[Message, ...]
    """Empty for a turn that an error kept from being played."""
    trial: Trial
    """This turn as a trial of its own, with the earlier turns as its history."""
    evidence: tuple[Context, ...] | None
    """What its claims are held against: its chunks, then all else that the app had seen. None if that is not known."""

    @property
    def spoken(self) -> str:
        """All that the assistant said, also between its calls."""
        return "\n".join(it.content for it in self.messages if it.role == "assistant")


def is_a_dialogue(trial: Trial) -> bool:
    return trial.case.is_a_conversation or sum(it.role == "user" for it in trial.transcript) > 1


def turns_of(trial: Trial) -> list[Turn]:
    """A question with its answer is one turn, whose trial is the trial itself."""
    parts = by_turn(_messages(trial))
    if trial.output and trial.output.answer is not None and trial.latency is None:
        while len(parts) > 1 and len(parts[-1]) == 1:  # A recording may end with a goodbye that got no reply.
            parts.pop()
    trials = list(_trials(trial, parts)) if is_a_dialogue(trial) else [trial]
    parts += [()] * (len(trials) - len(parts))
    each = zip(parts, trials, _evidence(trial, parts, trials), strict=True)
    return [Turn(number, *it) for number, it in enumerate(each, 1)]


def last_evidence(trial: Trial) -> tuple[Context, ...]:
    """What the last answer is held against."""
    return (turns_of(trial)[-1].evidence or ()) if trial.transcript or trial.case.history else trial.evidence


def calls_by_turn(parts: Sequence[Sequence[Message]], calls: Sequence[ToolCall]) -> list[list[ToolCall]]:
    """Give each call to the turn whose transcript shows it. The last turn gets any that none shows."""
    found: list[list[ToolCall]] = [[] for _ in parts]
    at = 0
    for own, messages in zip(found, parts, strict=True):
        for message in messages:
            if message.role == "tool" and at < len(calls) and message.content.startswith(f"{calls[at].name}("):
                own.append(calls[at])
                at += 1
    found[-1] += calls[at:]
    return found


def results_in(messages: Iterable[Message]) -> list[str]:
    """The tool entries that hold a result. One whose call was not recorded is given a nameless call."""
    entries = (it.content for it in messages if it.role == "tool" and it.content.strip())
    return [it if ToolResult.read(it) else f"tool() → {it}" for it in entries if not _is_only_a_call(it)]


def _is_only_a_call(text: str) -> bool:
    call = ToolResult.read(f"{text} → ")
    return call is not None and not call.result and " " not in call.name[-1:]


def _messages(trial: Trial) -> tuple[Message, ...]:
    if trial.case.user:  # Its question is the goal, which no one said.
        return trial.transcript
    if trial.output:  # Of a script that was played elsewhere, only the last answer may be known.
        unanswered = () if trial.transcript else (Message(role="user", content=it) for it in trial.case.script)
        return (*unanswered, *trial.output.transcript_after(trial.question))
    return trial.transcript or Output(tool_calls=trial.tool_calls).transcript_after(trial.question)


def _trials(trial: Trial, parts: Sequence[Sequence[Message]]) -> Iterator[Trial]:
    case, output = trial.case, trial.output
    planned = (*case.script, case.question)
    count = max(len(parts), len(planned)) if trial.error and trial.transcript else len(parts)
    calls, history = calls_by_turn(parts, trial.tool_calls), case.history
    for at in range(count):
        messages, is_last = parts[at] if at < len(parts) else (), at == count - 1
        checks = case.checks[at] if at < len(case.checks) else _NO_CHECKS
        question = next((it.content for it in messages if it.role == "user"), planned[min(at, len(planned) - 1)])
        changes: dict[str, object] = {
            # A recording's own question is the one that its reference answers.
            "question": case.question if is_last and case.references and not case.user else question,
            "history": history,
            "expected_tools": checks.expected_tools,
            "forbidden_tools": (*case.forbidden_tools, *checks.forbidden_tools),
            **{"script": (), "checks": (), "user": None},
        }
        if not is_last:
            changes |= {
                "references": () if placeholder_kind(checks.references) == "missing" else checks.references,
                "answerable": placeholder_kind(checks.references) != "refusal",
                **{"reference_match": "any", "reference_aliases": {}, "relevant_ids": ()},
                **{"reference_contexts": (), "contexts": None},
            }
        own = dataclasses.replace(trial, case=case.model_copy(update=changes))
        made = tuple(calls[at]) if at < len(parts) else ()
        if trial.error and at >= len(parts) - 1:
            yield dataclasses.replace(own, error=trial.error.model_copy(update={"tool_calls": made, "transcript": ()}))
        elif is_last and output:
            yield dataclasses.replace(own, output=output.model_copy(update={"tool_calls": made, "transcript": ()}))
        else:
            chunks = output.earlier_contexts[at] if output and at < len(output.earlier_contexts) else None
            if not trial.transcript:
                own = dataclasses.replace(own, case=own.case.model_copy(update={"tool_calls": None}), latency=None)
            answer = reply_in(messages) or (None if own.latency is None else "")
            said = Output().model_copy(update={"answer": answer, "contexts": chunks, "tool_calls": made})
            yield dataclasses.replace(own, output=said, error=None)
        history = (*history, *(it for it in messages if it.role != "tool"))


def _evidence(
    whole: Trial, parts: Sequence[Sequence[Message]], trials: Sequence[Trial]
) -> Iterator[tuple[Context, ...] | None]:
    before = results_in(whole.case.history)
    results = [_besides(results_in(messages), it.contexts or ()) for messages, it in zip(parts, trials, strict=True)]
    uses_tools = bool(before or any(results))
    # An agent's rules stand in its system prompt. A RAG app's stand in its chunks, which its prompt only repeats.
    rules = [whole.system_prompt] if uses_tools and whole.system_prompt else []
    seen = [Context(text=text) for text in (*rules, *before)]
    lacks_chunks = whole.contexts is not None and not (whole.output and whole.output.earlier_contexts)
    for trial, own in zip(trials, results, strict=True):
        chunks, new = trial.evidence, [Context(text=text) for text in own]
        known = {it.text for it in chunks}
        others = {it.text: it for it in (*seen, *new) if it.text.strip() and it.text not in known}
        if chunks or own or trial.contexts is not None:
            yield (*chunks, *others.values())
        else:
            yield (tuple(others.values()) or (_NOTHING_CALLED,)) if uses_tools and not lacks_chunks else None
        seen += [*chunks, *new]


def _besides(results: Sequence[str], chunks: Sequence[Context]) -> list[str]:
    """Leave out a search tool's result that mostly repeats the chunks."""
    return [
        it
        for it in results
        if 2 * sum(len(chunk.text) for chunk in chunks if chunk.text in it) <= len(it.rpartition(" → ")[2])
    ]
