"""The settings, prompts and feature detection that both chat model suites share."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import tool
from pydantic import BaseModel, Field

from chidu.testing.base import BaseStandardTests, expect, keeping

GREETING = "Say hello."
MARKERS = ("banana", "tiger", "window", "purple")

ModelClass = type[BaseChatModel]

# Unusual values, so that none is a default already.
_STANDARD_PARAMS = {"temperature": 0.37, "top_p": 0.83, "max_tokens": 173}
_SECRET_NAME = re.compile(r"(api_?key|secret|secret_key|password|(^|api_|auth_|access_|session_|bearer_)token)$")


def repeat(text: str) -> str:
    return f'Repeat this text exactly: "{text}"'


@tool
def get_weather(city: str, days: int) -> str:
    """Get the weather forecast for a city, for a number of days."""
    return f"Sunny in {city} for {days} days."


@tool
def roll_dice() -> int:
    """Roll the dice."""
    return 4


class Person(BaseModel):
    """A person who is mentioned in the text."""

    name: str = Field(description="The person's name")
    age: int = Field(description="The person's age in years")


PERSON_SCHEMA = Person.model_json_schema()


def text_of(reply: object) -> str:
    expect(isinstance(reply, AIMessage), f"the reply is a {type(reply).__name__}, not an AIMessage")
    text = str(reply.text) if isinstance(reply, AIMessage) else ""
    expect(text.strip(), f"the reply has no text: {reply!r}")
    return text


def joined(chunks: Iterable[BaseMessage]) -> AIMessage:
    """Add up a stream's chunks into one message, as callers do. A model that cannot stream yields it whole."""
    pieces = list(chunks)
    expect(pieces, "the stream has no chunks")
    strangers = {type(piece).__name__ for piece in pieces if not isinstance(piece, AIMessage)}
    expect(not strangers, f"the stream yields {', '.join(sorted(strangers))}, not AIMessageChunk")
    whole: AIMessage = sum(pieces[1:], pieces[0])  # type: ignore[assignment]
    return whole


def expect_said(reply: object, *wanted: str, but_not: Iterable[str] = ()) -> None:
    """Check that a reply has every `wanted` word and none of `but_not`.

    Letter case and extra words are ignored, since a real model varies in them harmlessly.
    """
    text = text_of(reply)
    for word in wanted:
        expect(word.lower() in text.lower(), f"{word!r} is missing from the reply {text!r}")
    for word in but_not:
        expect(word.lower() not in text.lower(), f"{word!r} should not be in the reply {text!r}")


def expect_own_markers(replies: Sequence[object], markers: Sequence[str] = MARKERS) -> None:
    expect(len(replies) == len(markers), f"{len(markers)} prompts got {len(replies)} replies")
    for marker, reply in zip(markers, replies, strict=True):
        expect_said(reply, marker, but_not=(other for other in markers if other != marker))


def overrides(model_class: ModelClass, *methods: str) -> bool:
    return any(getattr(model_class, name, None) is not getattr(BaseChatModel, name, None) for name in methods)


def streams(model_class: ModelClass) -> bool:
    return overrides(model_class, "_stream", "_stream_chat_model_events")


def streams_async(model_class: ModelClass) -> bool:
    return overrides(model_class, "_astream", "_astream_chat_model_events")


def takes_tool_choice(model_class: ModelClass) -> bool:
    return "tool_choice" in inspect.signature(model_class.bind_tools).parameters


def field_name(model_class: ModelClass, argument: str) -> str:
    """Return the name of the field that a constructor argument fills. The argument may be the field's alias."""
    fields = getattr(model_class, "model_fields", {})
    return next((name for name, field in fields.items() if field.alias == argument), argument)


def standard_params(model_class: ModelClass) -> dict[str, Any]:
    fields = model_class.model_fields
    return {name: value for name, value in _STANDARD_PARAMS.items() if field_name(model_class, name) in fields}


def secret_params(model_class: ModelClass) -> list[str]:
    """List the constructor arguments that hold secrets.

    They are found by name as well as by type, since a key declared as a plain `str` is the one that leaks.
    """
    return [
        field.alias or name
        for name, field in model_class.model_fields.items()
        if "SecretStr" in str(field.annotation) or (_SECRET_NAME.search(name) and "str" in str(field.annotation))
    ]


def detected(detect: Callable[[ModelClass], object]) -> Any:
    """Declare a setting whose default is read from the model's class."""
    return property(lambda suite: detect(suite.setting("chat_model_class")))


def _has_async_streaming(suite: BaseStandardTests) -> bool:
    """Whether the model streams asynchronously. LangChain runs `_stream` in a thread if there is no `_astream`."""
    return bool(suite.setting("has_streaming")) or streams_async(suite.setting("chat_model_class"))


def _has_tool_choice(suite: BaseStandardTests) -> bool:
    return bool(suite.setting("has_tool_calling")) and takes_tool_choice(suite.setting("chat_model_class"))


def _has_structured_output(suite: BaseStandardTests) -> bool:
    """Whether the model has structured output, either its own or the one that LangChain builds on `bind_tools`."""
    has_its_own = overrides(suite.setting("chat_model_class"), "with_structured_output")
    return has_its_own or bool(suite.setting("has_tool_calling"))


# The suites call beta functions themselves, which must not fail a project that turns warnings into errors.
@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
class ChatModelTests(BaseStandardTests):
    chat_model_class: Any
    chat_model_params: Any = {}  # noqa: RUF012
    has_streaming: Any = detected(streams)
    has_async_streaming: Any = property(_has_async_streaming)
    has_tool_calling: Any = detected(lambda model_class: overrides(model_class, "bind_tools"))
    has_tool_choice: Any = property(_has_tool_choice)
    has_structured_output: Any = property(_has_structured_output)
    structured_output_kwargs: Any = {}  # noqa: RUF012

    @pytest.fixture
    def model(self) -> BaseChatModel:
        return self.new_model()

    def new_model(self, **overrides: Any) -> BaseChatModel:
        __tracebackhide__ = True
        model_class, params = self.setting("chat_model_class"), self.setting("chat_model_params")
        with keeping(
            "The model can be built from chat_model_class and chat_model_params.",
            fix="Give the class itself as chat_model_class, and its required arguments as chat_model_params.",
        ):
            field = functools.partial(field_name, model_class)
            kept = {name: value for name, value in params.items() if field(name) not in map(field, overrides)}
            model: BaseChatModel = model_class(**kept, **overrides)
            return model
