"""Binding tools and schemas, short of calling the model."""

from typing import Any, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool

from chidu.testing.chat.prompts import PERSON_SCHEMA, Person, get_weather
from chidu.testing.chat.suite import ChatModelTests
from chidu.testing.promises import expect, promise


def add(first: int, second: int) -> int:
    """Add two numbers."""
    return first + second


class Book(TypedDict):
    """A book that is mentioned in the text."""

    title: str


def _expect_new_runnable(bound: object, model: BaseChatModel, given: str) -> None:
    expect(isinstance(bound, Runnable), f"given {given}, it returned a {type(bound).__name__}, not a Runnable")
    expect(bound is not model, f"given {given}, it returned the model itself")


class BindingTests(ChatModelTests):
    @promise(
        "bind_tools takes a tool, a function, a pydantic class or an OpenAI tool dict, and returns a new Runnable.",
        fix="Convert each with convert_to_openai_tool, and return self.bind(tools=...).",
        needs="has_tool_calling",
    )
    def test_bind_tools(self, model: BaseChatModel) -> None:
        kinds: dict[str, Any] = {
            "a tool": get_weather,
            "a function": add,
            "a pydantic class": Person,
            "a dict": convert_to_openai_tool(get_weather),
        }
        for kind, tool in kinds.items():
            _expect_new_runnable(model.bind_tools([tool]), model, kind)

    @promise(
        'bind_tools takes "auto", "any" or the name of a tool as tool_choice.',
        fix="Translate each of them into the provider's own form.",
        needs="has_tool_choice",
    )
    def test_bind_tool_choice(self, model: BaseChatModel) -> None:
        for choice in ("auto", "any", get_weather.name):
            _expect_new_runnable(model.bind_tools([get_weather], tool_choice=choice), model, repr(choice))

    @promise(
        "bind_tools leaves the original model without the tools.",
        fix="Return self.bind(tools=...) or a copy, and store nothing on the model.",
        needs="has_tool_calling",
    )
    def test_binding_leaves_the_model_untouched(self, model: BaseChatModel) -> None:
        model.bind_tools([get_weather])
        state = vars(model) | (model.__pydantic_private__ or {})
        holders = [name for name, value in state.items() if get_weather.name in repr(value)]
        expect(not holders, f"the original model now has the tool in {', '.join(holders)}")

    @promise(
        "with_structured_output takes a pydantic class, a TypedDict or a JSON schema, and returns a new Runnable.",
        fix="Convert each with convert_to_json_schema or convert_to_openai_tool.",
        needs="has_structured_output",
    )
    def test_bind_schemas(self, model: BaseChatModel) -> None:
        kinds: dict[str, Any] = {"a pydantic class": Person, "a TypedDict": Book, "a JSON schema": PERSON_SCHEMA}
        for kind, schema in kinds.items():
            bound = model.with_structured_output(schema, **self.setting("structured_output_kwargs"))
            _expect_new_runnable(bound, model, kind)
