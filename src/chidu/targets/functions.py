"""Call a function or a LangChain Runnable with the input that it expects."""

import copy
import inspect
from collections.abc import Callable, Mapping
from enum import Enum, EnumType
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel

from chidu.errors import ChiduError
from chidu.i18n import Phrase, first_few
from chidu.models.base import digest
from chidu.targets.conversation import Turn
from chidu.targets.params import Declared, check_taken, keywords_of, named_in, takes_any

_QUESTION_KEYS = ("input", "question", "query")
_HISTORY_KEYS = ("chat_history", "history")

_EXTRAS = ("history", "case", "conversation_id")
_CONVERSATION_KEYS = ("thread_id", "session_id")

_DECLARE_IT = Phrase(
    "Declare it with configurable_fields, or in a graph's context_schema.",
    "请用 configurable_fields 声明它，或把它写进图的 context_schema。",
)
_NO_SUCH_OPTION = Phrase(
    "{name} is one of {known}, not {value!r:.60}.", "{name} 只能是 {known}，不能是 {value!r:.60}。"
)
_RESERVED = Phrase(
    "chidu passes {name} to the app itself, so it cannot be a parameter.", "{name} 由 chidu 传给应用，不能作为参数。"
)
_NOT_THE_QUESTION = Phrase(
    "The target's first parameter, {name}, takes the question. To build the app for each setting, "
    "make the target a class whose __init__ takes {name} and whose __call__ takes the question.",
    "应用的第一个参数 {name} 用于接收问题。如需为每组参数构建应用，"
    "请把应用写成类：__init__ 接收 {name}，__call__ 接收问题。",
)
_NOT_CALLABLE = Phrase(
    "The target {name} is a class without __call__. Give it one that takes the question, or pass an instance.",
    "应用 {name} 是一个没有 __call__ 的类。请添加接收问题的 __call__，或传入它的实例。",
)
_CANNOT_BE_MADE = Phrase(
    "The target {name} is a class, and cannot be made ({error}). Pass what it needs with --param, or an instance.",
    "应用 {name} 是一个类，但无法创建（{error}）。请用 --param 传入所需的参数，或传入它的实例。",
)


def runnable_call(
    runnable: Any, name: str, input_key: str | None, params: Mapping[str, Any]
) -> tuple[Callable[[Turn], object], bool]:
    """Build the function that calls a Runnable, and say whether it lets the app follow a conversation."""
    # A graph with an async node has no working invoke, while every LangChain Runnable has a working ainvoke.
    invoke = getattr(runnable, "ainvoke", None) or runnable.invoke
    invoke = _configured(runnable, invoke, name, params) if params else invoke
    keys, required = _input_keys(runnable)
    key = input_key or _question_key(keys, required, name)
    remembers = hasattr(getattr(runnable, "checkpointer", None), "put") or hasattr(runnable, "get_session_history")
    has_own_thread = bool((getattr(runnable, "config", None) or {}).get("configurable"))
    is_a_chat_model = not key and hasattr(runnable, "bind_tools")

    def call(turn: Turn) -> object:
        given = as_mapping(turn, key, keys) if key else turn.messages if is_a_chat_model else turn.case.question
        if remembers and (turn.case.is_a_conversation or not has_own_thread):
            newest = {"messages": turn.messages[-1:]} if key == "messages" and turn.number else given
            return invoke(newest, {"configurable": dict.fromkeys(_CONVERSATION_KEYS, turn.conversation_id)})
        if key == "messages" and turn.case.is_a_conversation:
            return _with_all_messages(invoke, turn)
        return invoke(given)

    return call, remembers or is_a_chat_model or key == "messages" or any(it in keys for it in _HISTORY_KEYS)


def _configured(runnable: Any, invoke: Callable[..., Any], name: str, params: Mapping[str, Any]) -> Callable[..., Any]:
    """Pass the parameters as configurable fields, as a graph's context, or to an `invoke` of the user's by keyword."""
    if not hasattr(runnable, "config_specs"):
        _check_keywords(name, params, list(keywords_of(invoke).values())[1:])
        return lambda *given: invoke(*given, **copy.deepcopy(dict(params)))
    fields, in_context = _configurable(runnable), _in_context(runnable)
    check_taken(name, params, fields | in_context, _DECLARE_IT)
    for key, (kind, _) in fields.items():
        if key in params and get_origin(kind) is Literal and params[key] not in get_args(kind):
            raise ChiduError(
                _NO_SUCH_OPTION.fill(name=key, value=params[key], known=first_few(list(map(str, get_args(kind)))))
            )

    def call(given: object, config: Mapping[str, Any] | None = None) -> object:
        own = copy.deepcopy(dict(params))
        more = {"context": {key: it for key, it in own.items() if key in in_context}} if in_context else {}
        return invoke(given, {"configurable": own | (config or {}).get("configurable", {})}, **more)

    return call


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
    build: Callable[[], object] | None = None
    """Makes the instance of a class, which has to happen before the first call."""


Instances = dict[tuple[type, str], Any]
"""The instances of target classes that have been made, by their arguments."""


def declared_by(app: Any) -> dict[str, Declared]:
    """The parameters that the app is made, configured or called with."""
    if inspect.isclass(app):
        own = keywords_of(app.__call__) | keywords_of(app)
    elif hasattr(app, "config_specs"):
        return _configurable(app) | _in_context(app)
    else:
        own = keywords_of(getattr(app, "invoke", app))
    return {name: Declared(it.annotation, it.default) for name, it in own.items()}


def _configurable(runnable: Any) -> dict[str, Declared]:
    specs = [it for it in runnable.config_specs if it.id not in _CONVERSATION_KEYS]
    return {it.id: Declared(_as_choices(it.annotation), it.default) for it in specs}


def _as_choices(kind: Any) -> Any:
    """LangChain declares the alternatives for a step, and the options for a field, as an enumeration."""
    members: list[Enum] = list(kind) if isinstance(kind, EnumType) else []
    return Literal[tuple(it.value for it in members)] if members else kind


def _in_context(runnable: Any) -> dict[str, Declared]:
    bases = (it for it in getattr(getattr(runnable, "context_schema", None), "__mro__", ()) if it is not BaseModel)
    return {name: Declared(kind) for base in bases for name, kind in inspect.get_annotations(base).items()}


def caller_for(app: Any, name: str, input_key: str | None, params: Mapping[str, Any], made: Instances) -> AppCaller:
    if inspect.isclass(app):
        return _class_caller(app, name, input_key, params, made)
    if callable(getattr(app, "invoke", None)):
        return AppCaller(*runnable_call(app, name, input_key, params))
    if not callable(app):
        raise ChiduError(
            Phrase(
                f"The target {name} is a {type(app).__name__}; it must be a function or have invoke().",
                f"应用 {name} 的类型是 {type(app).__name__}；它必须是函数，或有 invoke() 方法。",
            )
        )
    own = [it for it in keywords_of(app).values() if it.name not in _EXTRAS]
    asks = own[:1] if own and own[0].kind is not own[0].VAR_KEYWORD else []
    if asks and asks[0].name in params and next(iter(keywords_of(app))) == "case" and not input_key:
        asks = []  # It reads the question from the case.
    elif asks and asks[0].name in params:
        raise ChiduError(_NOT_THE_QUESTION.fill(name=asks[0].name))
    _check_keywords(name, params, own[len(asks) :])
    if input_key:
        return AppCaller(
            lambda turn: app(as_mapping(turn, input_key, ()), **copy.deepcopy(dict(params))), input_key == "messages"
        )
    return _function_caller(app, name, params)


def _check_keywords(name: str, params: Mapping[str, Any], own: list[inspect.Parameter]) -> None:
    if reserved := next((it for it in params if it in (*_EXTRAS, "question")), None):
        raise ChiduError(_RESERVED.fill(name=reserved))
    if not takes_any(own):
        check_taken(name, params, named_in(own))


def _class_caller(
    kind: type, name: str, input_key: str | None, params: Mapping[str, Any], made: Instances
) -> AppCaller:
    """A parameter goes to __init__, __call__ or both. Settings with the same ones for __init__ share an instance."""
    if not any("__call__" in vars(it) for it in kind.__mro__):
        raise ChiduError(_NOT_CALLABLE.fill(name=name))
    of_init, of_call = keywords_of(kind).values(), list(keywords_of(kind.__call__).values())[1:]
    to_init = {
        key: it
        for key, it in params.items()
        if key in named_in(of_init) or (takes_any(of_init) and key not in named_in(of_call))
    }
    to_call = {key: it for key, it in params.items() if key in named_in(of_call) or key not in to_init}
    if not takes_any(of_call):
        check_taken(name, to_call, [*named_in(of_init), *(it for it in named_in(of_call)[1:] if it not in _EXTRAS)])
    try:
        inspect.Signature(list(of_init)).bind(**to_init)
    except TypeError as error:
        raise ChiduError(_CANNOT_BE_MADE.fill(name=name, error=error)) from None
    key = kind, digest(to_init)

    def build() -> None:
        if key not in made:
            made[key] = kind(**copy.deepcopy(to_init))

    def call(*positional: object, **named: object) -> object:
        return made[key](*positional, **named)

    call.__signature__ = inspect.Signature(of_call)  # type: ignore[attr-defined]
    return caller_for(call, name, input_key, to_call, made)._replace(build=build)


def _function_caller(function: Callable[..., object], name: str, params: Mapping[str, Any]) -> AppCaller:
    try:
        signature = inspect.signature(function)
    except ValueError:  # A built-in.
        return AppCaller(lambda turn: function(turn.case.question), False)
    extras = [extra for extra in _EXTRAS if extra in signature.parameters]
    first = next(
        (parameter for parameter in signature.parameters.values() if parameter.name not in (*extras, *params)), None
    )

    def arguments(question: str, offered: dict[str, object]) -> tuple[list[object], dict[str, object]]:
        named = {key: value for key, value in offered.items() if key in extras}
        named |= copy.deepcopy(dict(params))  # An app that changes a list must not change the next call's.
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
        if turn.case.is_a_conversation or always_needs_an_id:  # Its own default may mean "start a new one".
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
                "It takes the question, and may also declare `history`, `case` and `conversation_id`. "
                "Pass anything else with --param.",
                f"无法用问题调用应用 {name}（{error}）。"
                "它应接收问题，还可以声明 `history`、`case` 和 `conversation_id` 参数。其他参数请用 --param 传入。",
            )
        ) from None
    return AppCaller(call, bool(extras))
