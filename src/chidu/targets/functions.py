"""Call a function or a LangChain Runnable with the input that it expects."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.targets.conversation import Turn

_QUESTION_KEYS = ("input", "question", "query")
_HISTORY_KEYS = ("chat_history", "history")

_EXTRAS = ("history", "case", "conversation_id")


def runnable_call(runnable: Any, name: str, input_key: str | None) -> tuple[Callable[[Turn], object], bool]:
    """Build the function that calls a Runnable, and say whether it lets the app follow a conversation."""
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
    """Invoke a graph with the messages that it last returned, so that it still has its tools' results."""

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
    """Build a dict input with the question under `key`, and the history if the app has a key for it."""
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
    raise ChiduError(
        Phrase(
            f"The target {name} takes {', '.join(keys)}. Say which is the question with --input-key.",
            f"应用 {name} 的输入有 {', '.join(keys)}。请用 --input-key 指定哪一个是问题。",
        )
    )


class AppCaller(NamedTuple):
    call: Callable[[Turn], object]
    follows_conversations: bool
    """It is given the earlier turns, or an id to keep them under."""


def caller_for(app: Any, name: str, input_key: str | None) -> AppCaller:
    if inspect.isclass(app):
        raise ChiduError(
            Phrase(
                f"The target {name} is a class. Pass an instance of it, or a function.",
                f"应用 {name} 是一个类。请传入它的实例，或一个函数。",
            )
        )
    if callable(getattr(app, "invoke", None)):
        return AppCaller(*runnable_call(app, name, input_key))
    if not callable(app):
        raise ChiduError(
            Phrase(
                f"The target {name} is a {type(app).__name__}; it must be a function or have invoke().",
                f"应用 {name} 的类型是 {type(app).__name__}；它必须是函数，或有 invoke() 方法。",
            )
        )
    if input_key:
        return AppCaller(lambda turn: app(as_mapping(turn, input_key, ())), input_key == "messages")
    return _function_caller(app, name)


def _function_caller(function: Callable[..., object], name: str) -> AppCaller:
    try:
        signature = inspect.signature(function)
    except ValueError:  # A built-in.
        return AppCaller(lambda turn: function(turn.case.question), False)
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
            Phrase(
                f"The target {name} cannot be called with a question ({error}). "
                "It takes the question, and may also declare `history`, `case` and `conversation_id`.",
                f"无法用问题调用应用 {name}（{error}）。"
                "它应接收问题，还可以声明 `history`、`case` 和 `conversation_id` 参数。",
            )
        ) from None
    return AppCaller(call, bool(extras))
