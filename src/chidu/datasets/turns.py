"""Read a conversation: the turns to play, or the messages that were recorded."""

from collections.abc import Mapping
from typing import Any

from chidu.adapters.messages import (
    field_of,
    in_turns,
    is_from_the_user,
    result_in,
    role_of,
    text_of,
)
from chidu.adapters.openai import is_an_item
from chidu.adapters.outputs import read_conversation
from chidu.datasets.aliases import field_of_a_turn
from chidu.datasets.errors import BadInputError, excerpt
from chidu.datasets.fields import to_contexts, to_history, to_items, to_references
from chidu.datasets.tool_calls import call_items, to_calls
from chidu.datasets.values import is_blank, to_text
from chidu.i18n import Phrase
from chidu.models.case import Context, EarlierContexts, TurnChecks

Fields = dict[str, Any]
"""By the names of `Case`."""

_TURN_KEYS = "user, reference, expected_tools, forbidden_tools"
_OTHER_KEY = Phrase(
    f"a turn has {{key}}, and takes only {_TURN_KEYS}", f"某一轮中有 {{key}}，而每一轮只能包含 {_TURN_KEYS}"
)
_NO_USER = Phrase("a turn lacks `user`, which is what the user says", "某一轮缺少 `user`，即用户说的话")
_GIVEN_TWICE = Phrase(
    "the last turn and the case differ in their `{name}`. Keep one of them",
    "最后一轮和用例的 `{name}` 不一致，请只保留一个",
)


def _has_checks(item: object) -> bool:
    """Whether an item of `turns` is an object in chidu's own form, and not a chat message."""
    return isinstance(item, dict) and item.keys().isdisjoint(("role", "type", "from"))


def _turn(item: Any) -> tuple[str, TurnChecks]:
    given: Fields = {}
    for key, value in (item if _has_checks(item) else {"user": field_of(item, "content") or item}).items():
        if (field := field_of_a_turn(key)) not in ("question", "reference", "expected_tools", "forbidden_tools"):
            raise BadInputError(_OTHER_KEY.fill(key=excerpt(key)))
        given |= {} if is_blank(value) and value != [] else {field: value}
    if not (text := to_text(given.get("question"))):
        raise BadInputError(_NO_USER)
    return text, TurnChecks(
        references=to_references(given.get("reference")),
        expected_tools=to_calls(given["expected_tools"]) if "expected_tools" in given else None,
        forbidden_tools=tuple(it.name for it in to_calls(given.get("forbidden_tools", []))),
    )


def recorded_turn(turn: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The chat messages of a turn that is given by its fields."""
    messages: list[dict[str, Any]] = [{"role": "user", "content": turn["question"]}]
    if "tool_calls" in turn:
        given = call_items(turn["tool_calls"])
        for call, (item, _) in zip(to_calls(given), in_turns(given), strict=True):
            messages.append(
                {"role": "assistant", "tool_calls": [{"name": call.name, "arguments": call.arguments, "id": "1"}]}
            )
            if (result := result_in(item)) is not None:
                messages.append({"role": "tool", "tool_call_id": "1", "content": result})
    chunks = {"contexts": turn["contexts"]} if "contexts" in turn else {}
    return [*messages, {"role": "assistant", "content": turn.get("answer", ""), **chunks}]


def _earlier_contexts(messages: list[Any]) -> EarlierContexts:
    """The chunks that the replies before the last turn's carry."""
    found: list[tuple[Context, ...] | None] = []
    for message in messages:
        if is_from_the_user(message) and text_of(message):
            found.append(None)
        elif found and (chunks := field_of(message, "contexts", "retrieval_context", "retrievalContext")) is not None:
            found[-1] = to_contexts(chunks)
    return tuple(found[:-1]) if any(it is not None for it in found[:-1]) else ()


def read_turns(value: object, question: str) -> Fields:
    items = to_items(value)
    if len(items) == 1 and isinstance(items[0], str) and isinstance(value, str) and value == items[0]:
        items = items[0].splitlines()
    if any(map(_has_checks, items)):
        read = [_turn(it) for it in items]
        return read_turns([text for text, _ in read], question) | {"checks": tuple(checks for _, checks in read)}
    said = to_history([item if isinstance(item, dict) else {"role": "user", "content": item} for item in items])
    if any(message.role != "user" for message in said):
        raise BadInputError(
            Phrase(
                "turns are what the user says; a recorded conversation goes in `messages` or `history`, as objects "
                "with role and content. Rename the column, or pass --column messages=NAME",
                "turns 只填用户说的话；已有的对话记录请放在 `messages` 或 `history` 列，每轮写明 role 和 content。"
                "请给该列改名，或用 --column messages=列名",
            )
        )
    if not (turns := [message.content for message in said if message.content]) or question not in (
        "",
        turns[0],
        turns[-1],
    ):
        raise BadInputError(
            Phrase(
                "the turns must include the question, first or last. Or leave the question blank",
                "turns 的第一轮或最后一轮必须是问题本身，也可以把问题留空",
            )
        )
    return {"script": tuple(turns[:-1]), "question": turns[-1]}


def read_messages(value: object, question: str) -> Fields:
    """Read a `messages` cell.

    In a row without a question, a conversation that ends with the user gives the question and its history. Any other is
    a recording whose user turns can be replayed.
    """
    messages = to_items(value)
    if not messages or not all(
        isinstance(it, dict) and (role_of(it) or it.get("role") == "developer" or is_an_item(it)) for it in messages
    ):
        raise BadInputError(
            Phrase(
                'messages are written as [{"role": "user", "content": "…"}, …]',
                'messages 应写成 [{"role": "user", "content": "…"}, …]',
            )
        )
    try:
        done = read_conversation(messages)
    except (ValueError, TypeError):
        raise BadInputError(
            Phrase("a tool call in the messages has no name", "messages 中有一次工具调用没有名称")
        ) from None
    asked = [message.content for message in done.transcript if message.role == "user"]
    fields: Fields = {"system_prompt": done.system_prompt, "earlier_contexts": _earlier_contexts(messages)}
    recording = {"tool_calls": done.tool_calls, "transcript": done.transcript}
    if asked and done.transcript[-1].role == "user" and question in ("", asked[-1]):
        fields |= {"unanswered": recording} if done.answer else {}
        return fields | ({} if question else {"question": asked[-1], "history": done.transcript[:-1]})
    fields |= recording | {"answer": done.answer}
    return fields | ({"question": asked[-1], "script": tuple(asked[:-1])} if asked and not question else {})


def with_the_last_turn(fields: Fields, references: tuple[str, ...]) -> tuple[Fields, tuple[str, ...]]:
    """Make the last turn's reference the case's own, which is the one that the retrieval metrics use.

    A turn that is the only one gives the case its other checks too.
    """
    if "checks" not in fields:
        return fields, references
    *earlier, last = fields["checks"]
    if references and last.references and not {*references} & {*last.references}:
        raise BadInputError(_GIVEN_TWICE.fill(name="reference"))
    changes: Fields = {"checks": (*earlier, last.model_copy(update={"references": ()})) if earlier else ()}
    if not earlier:
        changes["forbidden_tools"] = tuple(dict.fromkeys([*fields.get("forbidden_tools", ()), *last.forbidden_tools]))
    if not earlier and last.expected_tools is not None:
        if fields.get("expected_tools", last.expected_tools) != last.expected_tools:
            raise BadInputError(_GIVEN_TWICE.fill(name="expected_tools"))
        changes["expected_tools"] = last.expected_tools
    return fields | changes, references or last.references
