"""Read DeepEval's conversational goldens and test cases."""

from collections.abc import Iterator, Mapping
from typing import Any

from chidu.adapters.messages import field_of, role_of, text_of
from chidu.datasets.aliases import agent_field_named, field_named, fold
from chidu.datasets.columns import ColumnNames
from chidu.datasets.nesting import conversation_in, objects_in, opened

_RETRIEVAL, _CALLS = ("retrieval_context", "retrievalContext"), ("tools_called", "toolsCalled")
_OUTCOMES = ("expected_outcome", "expectedOutcome")


def with_plain_turns(values: dict[str, object], names: ColumnNames) -> dict[str, object]:
    """Put the turns under `messages`, the last reply's chunks in a column, and the expected outcome under `goal`."""
    column = names.chosen.get("messages") or ("messages" if "messages" in values else "turns")
    turns = conversation_in(values.get(column))
    if not _is_conversational(values, column, turns):
        return values
    plain = dict(values)
    if "goal" not in {*names.chosen, *map(agent_field_named, values)}:
        plain = {"goal" if key in _OUTCOMES and not names.is_chosen(key) else key: it for key, it in plain.items()}
    if not any(role_of(it) == "user" for it in turns):
        if turns or opened(values.get(column)) == []:  # A greeting answers nothing.
            plain |= {column: None} | ({"history": turns} if turns else {})
        turns = []
        if "scenario" in plain and not names.has_own("question"):  # The user is simulated, and knows the scenario.
            plain["facts" if plain.get("goal") else "goal"] = plain.pop("scenario")
    else:
        if fold(names.chosen.get("question", "")) == "scenario" and "scenario" in plain:
            plain |= {"scenario": None, "description": plain["scenario"]}  # It stands in only for a missing turn.
        if column != "turns" or names.is_chosen(column) or any(role_of(it) != "user" for it in turns):
            del plain[column]
            plain[column if names.is_chosen(column) else "messages"] = [it for turn in turns for it in _messages(turn)]
    if "contexts" not in {*names.chosen, *(field_named(it) for it in values if it != "context")}:
        # Even when it is empty, this column marks `context` as the expected evidence.
        is_answered = turns and role_of(turns[-1]) == "assistant"
        plain[_RETRIEVAL[0]] = field_of(turns[-1], *_RETRIEVAL) if is_answered else None
    return plain


def _is_conversational(values: Mapping[str, object], column: str, turns: list[Mapping[str, Any]]) -> bool:
    if any(key in turn for turn in turns for key in (*_RETRIEVAL, *_CALLS)):
        return True
    if "scenario" not in values and values.keys().isdisjoint(_OUTCOMES) and not (turns and column == "turns"):
        return False
    if "question" in map(field_named, values):
        return False
    if turns and column != "turns":  # Any file of chats may have a category called scenario.
        return not values.keys().isdisjoint(("context", *_OUTCOMES))
    return any(role_of(it) == "assistant" for it in turns) or (
        "scenario" in values and (column in values or not values.keys().isdisjoint(_OUTCOMES))
    )


def _messages(turn: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """A turn in OpenAI's style, in which each call and its result come before the reply."""
    calls = objects_in(field_of(turn, *_CALLS))
    for number, call in enumerate(calls, 1):
        yield {"role": "assistant", "content": "", "tool_calls": [{**call, "id": str(number)}]}
        if call.get("output") is not None:
            yield {"role": "tool", "tool_call_id": str(number), "content": text_of(call["output"])}
    yield {key: it for key, it in turn.items() if not (calls and key in _CALLS)}
