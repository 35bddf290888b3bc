"""Handing a turn to a function or a Runnable in the shape that it takes."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from chidu.core.errors import ChiduError
from chidu.targets.conversation import Turn
from chidu.targets.runnables import as_mapping, runnable_call

_EXTRAS = ("history", "case", "conversation_id")


class Caller(NamedTuple):
    call: Callable[[Turn], object]
    follows_conversations: bool
    """It is given the earlier turns, or an id to keep them under."""


def caller_for(app: Any, name: str, input_key: str | None) -> Caller:
    if inspect.isclass(app):
        raise ChiduError(f"The target {name} is a class. Pass an instance of it, or a function.")
    if callable(getattr(app, "invoke", None)):
        return Caller(*runnable_call(app, name, input_key))
    if not callable(app):
        raise ChiduError(f"The target {name} is a {type(app).__name__}; it must be a function or have invoke().")
    if input_key:
        return Caller(lambda turn: app(as_mapping(turn, input_key, ())), input_key == "messages")
    return _function_caller(app, name)


def _function_caller(function: Callable[..., object], name: str) -> Caller:
    try:
        signature = inspect.signature(function)
    except ValueError:  # A built-in.
        return Caller(lambda turn: function(turn.case.question), False)
    extras = [extra for extra in _EXTRAS if extra in signature.parameters]
    first = next((parameter for parameter in signature.parameters.values() if parameter.name not in extras), None)

    def arguments(question: str, offered: dict[str, object]) -> tuple[list[object], dict[str, object]]:
        named = {key: value for key, value in offered.items() if key in extras}
        if first is None and "case" in extras:
            return [], named
        if first is None or first.kind in (first.POSITIONAL_ONLY, first.VAR_POSITIONAL):
            return [question], named
        if first.kind is not first.KEYWORD_ONLY and first.name == next(iter(signature.parameters)):
            return ([], named | {"question": question}) if first.kind is first.VAR_KEYWORD else ([question], named)
        return [], named | {first.name: question}

    own_id = signature.parameters.get("conversation_id")
    always_needs_an_id = own_id is not None and own_id.default is own_id.empty

    def call(turn: Turn) -> object:
        offered: dict[str, object] = {"history": turn.history, "case": turn.case}
        if turn.case.script or always_needs_an_id:  # Its own default may mean "start a new one".
            offered["conversation_id"] = turn.conversation_id
        positional, named = arguments(turn.case.question, offered)
        return function(*positional, **named)

    positional, named = arguments("", dict.fromkeys(_EXTRAS))
    try:
        signature.bind(*positional, **named)
    except TypeError as error:
        raise ChiduError(
            f"The target {name} cannot be called with a question ({error}). "
            "It takes the question, and may also declare `history`, `case` and `conversation_id`."
        ) from None
    return Caller(call, bool(extras))
