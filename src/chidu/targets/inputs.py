"""Handing a case to a function or a Runnable in the shape that it takes."""

import inspect
from collections.abc import Callable
from typing import Any

from chidu.core.case import Case
from chidu.core.errors import ChiduError

Caller = Callable[[Case], object]

_QUESTION_KEYS = ("input", "question", "query")
_HISTORY_KEYS = ("chat_history", "history")


def caller_for(app: Any, name: str, input_key: str | None) -> Caller:
    if inspect.isclass(app):
        raise ChiduError(f"The target {name} is a class. Pass an instance of it, or a function.")
    if callable(getattr(app, "invoke", None)):
        return _runnable_caller(app, name, input_key)
    if not callable(app):
        raise ChiduError(f"The target {name} is a {type(app).__name__}; it must be a function or have invoke().")
    if input_key:
        return lambda case: app(_as_mapping(case, input_key, ()))
    return _function_caller(app, name)


def _function_caller(function: Callable[..., object], name: str) -> Caller:
    try:
        signature = inspect.signature(function)
    except ValueError:  # A built-in.
        return lambda case: function(case.question)
    extras = [extra for extra in ("history", "case") if extra in signature.parameters]
    first = next((parameter for parameter in signature.parameters.values() if parameter.name not in extras), None)

    def arguments(question: str, history: object, case: object) -> tuple[list[object], dict[str, object]]:
        named = {key: value for key, value in (("history", history), ("case", case)) if key in extras}
        if first is None and "case" in extras:
            return [], named
        if first is None or first.kind in (first.POSITIONAL_ONLY, first.VAR_POSITIONAL):
            return [question], named
        if first.kind is not first.KEYWORD_ONLY and first.name == next(iter(signature.parameters)):
            return ([], named | {"question": question}) if first.kind is first.VAR_KEYWORD else ([question], named)
        return [], named | {first.name: question}

    def call(case: Case) -> object:
        positional, named = arguments(case.question, _history(case), case)
        return function(*positional, **named)

    positional, named = arguments("", None, None)
    try:
        signature.bind(*positional, **named)
    except TypeError as error:
        raise ChiduError(
            f"The target {name} cannot be called with a question ({error}). "
            "It takes the question, and may also declare `history` and `case`."
        ) from None
    return call


def _runnable_caller(runnable: Any, name: str, input_key: str | None) -> Caller:
    # A graph with an async node has no working invoke, while every LangChain Runnable has a working ainvoke.
    invoke = getattr(runnable, "ainvoke", None) or runnable.invoke
    keys, required = _input_keys(runnable)
    key = input_key or _question_key(keys, required, name)
    if key:
        return lambda case: invoke(_as_mapping(case, key, keys))
    if hasattr(runnable, "bind_tools"):  # A bare chat model takes the whole conversation.
        return lambda case: invoke(_conversation(case))
    return lambda case: invoke(case.question)


def _input_keys(runnable: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The keys of the mapping that a Runnable takes, and those that it requires. None if it takes text."""
    try:
        schema = runnable.get_input_jsonschema()
    except Exception:  # Not LangChain's, or a graph whose state has no JSON schema.
        state = getattr(getattr(runnable, "builder", None), "input_schema", None)
        return tuple(getattr(state, "__annotations__", ())), ()
    if reference := schema.get("$ref"):
        schema = schema["$defs"][reference.rpartition("/")[2]]
    keys = tuple(key for key in schema.get("properties", ()) if key != "root")
    first_step = getattr(runnable := getattr(runnable, "bound", runnable), "first", runnable)
    takes_a_mapping = schema.get("type") == "object" and "root" not in schema.get("properties", ())
    if not keys and (takes_a_mapping or type(first_step).__name__ == "RunnableAssign"):
        return ("input",), ()
    return keys, tuple(key for key in schema.get("required", ()) if key in keys)


def _question_key(keys: tuple[str, ...], required: tuple[str, ...], name: str) -> str | None:
    if not keys:
        return None
    for candidates in (
        [key for key in keys if key in _QUESTION_KEYS],
        [key for key in keys if key == "messages"],
        [key for key in required or keys if key not in _HISTORY_KEYS],
    ):
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            break
    raise ChiduError(f"The target {name} takes {', '.join(keys)}. Say which is the question with --input-key.")


def _as_mapping(case: Case, key: str, known_keys: tuple[str, ...]) -> dict[str, object]:
    if key == "messages":
        return {key: _conversation(case)}
    turns = [(turn.role, turn.content) for turn in case.history]
    return {**{name: turns for name in _HISTORY_KEYS if name in known_keys}, key: case.question}


def _history(case: Case) -> list[dict[str, str]]:
    return [turn.model_dump() for turn in case.history]


def _conversation(case: Case) -> list[dict[str, str]]:
    return [*_history(case), {"role": "user", "content": case.question}]
