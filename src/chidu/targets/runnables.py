"""Calling anything with `invoke`: a LangChain Runnable, a chat model or a LangGraph graph."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from chidu.core.errors import ChiduError
from chidu.targets.conversation import Turn

_QUESTION_KEYS = ("input", "question", "query")
_HISTORY_KEYS = ("chat_history", "history")


def runnable_call(runnable: Any, name: str, input_key: str | None) -> tuple[Callable[[Turn], object], bool]:
    """The call, and whether it lets the app follow a conversation."""
    # A graph with an async node has no working invoke, while every LangChain Runnable has a working ainvoke.
    invoke = getattr(runnable, "ainvoke", None) or runnable.invoke
    keys, required = _input_keys(runnable)
    key = input_key or _question_key(keys, required, name)
    remembers = hasattr(getattr(runnable, "checkpointer", None), "put") or hasattr(runnable, "get_session_history")
    has_own_thread = bool((getattr(runnable, "config", None) or {}).get("configurable"))
    is_a_chat_model = not key and hasattr(runnable, "bind_tools")

    def call(turn: Turn) -> object:
        given = as_mapping(turn, key, keys) if key else turn.messages if is_a_chat_model else turn.case.question
        if remembers and (turn.case.script or not has_own_thread):
            newest = {"messages": turn.messages[-1:]} if key == "messages" and turn.number else given
            return invoke(newest, {"configurable": dict.fromkeys(("thread_id", "session_id"), turn.conversation_id)})
        if key == "messages" and turn.case.script:
            return _with_all_messages(invoke, turn)
        return invoke(given)

    return call, remembers or is_a_chat_model or key == "messages" or any(it in keys for it in _HISTORY_KEYS)


def _with_all_messages(invoke: Callable[[object], Any], turn: Turn) -> object:
    """A graph gets back the messages that it returned, so that it still has its tools' results."""

    def keep(state: object) -> object:
        returned = state.get("messages") if isinstance(state, Mapping) else None
        turn.memory["messages"] = returned if returned and len(returned) > len(sent) else None
        return state

    async def keep_later(pending: Any) -> object:
        return keep(await pending)

    sent = [*earlier, turn.messages[-1]] if (earlier := turn.memory.get("messages")) else turn.messages
    result = invoke({"messages": sent})
    return keep_later(result) if inspect.isawaitable(result) else keep(result)


def as_mapping(turn: Turn, key: str, known_keys: tuple[str, ...]) -> dict[str, object]:
    if key == "messages":
        return {key: turn.messages}
    earlier = [(message.role, message.content) for message in turn.case.history]
    return {**{name: earlier for name in _HISTORY_KEYS if name in known_keys}, key: turn.case.question}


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
