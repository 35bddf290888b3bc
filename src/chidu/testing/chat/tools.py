"""Standard tests of tool calling and structured output."""

from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.runnables import Runnable

from chidu.testing.base import expect, promise
from chidu.testing.chat.base import (
    GREETING,
    PERSON_SCHEMA,
    ChatModelTests,
    Person,
    expect_said,
    get_weather,
    joined,
    roll_dice,
)

_TOOLS = (roll_dice, get_weather)
_CALL_FIX = "Send the bound tools, and fill AIMessage.tool_calls with each call's name, parsed arguments and id."

_PROMPT = 'Extract the person from this text: "Mira" is 34 years old.'
_FIX = "Send the schema to the provider, and parse into the class for a pydantic schema and into a dict otherwise."


def _ask_weather(city: str = "Lisbon") -> str:
    return f'Use the tool to get the weather in "{city}" for 3 days. Pass the city exactly as it is written.'


def _call_of(reply: AIMessage, name: str) -> ToolCall:
    expect(not reply.invalid_tool_calls, f"a tool call could not be parsed: {reply.invalid_tool_calls}")
    names = [call["name"] for call in reply.tool_calls]
    expect(names == [name], f"the reply calls {names}, not {name} once. Its text is {reply.text!r}")
    expect(reply.tool_calls[0]["id"], "the tool call has no id")
    return reply.tool_calls[0]


def _expect_weather_call(reply: AIMessage, city: str = "Lisbon") -> None:
    arguments = _call_of(reply, get_weather.name)["args"]
    as_asked = city.lower() in str(arguments.get("city")).lower() and arguments.get("days") == 3
    expect(as_asked, f"the arguments are {arguments}, not {city} and 3 days")


def _after_tool(question: str, result: str, **fields: Any) -> Sequence[BaseMessage]:
    # Nine letters and digits: the strictest form of id that a provider asks for.
    call = ToolCall(name=get_weather.name, args={"city": "Lisbon", "days": 3}, id="call12345")
    return [
        HumanMessage(f"{_ask_weather()} {question}"),
        AIMessage("", tool_calls=[call]),
        ToolMessage(result, tool_call_id=call["id"], name=call["name"], **fields),
    ]


class ToolCallTests(ChatModelTests):
    @promise("A bound tool is called with its name, arguments and an id.", fix=_CALL_FIX, needs="has_tool_calling")
    def test_tool_call(self, model: BaseChatModel) -> None:
        _expect_weather_call(model.bind_tools(_TOOLS).invoke(_ask_weather()))

    @promise("A bound tool is called from ainvoke too.", fix=_CALL_FIX, needs="has_tool_calling")
    async def test_tool_call_async(self, model: BaseChatModel) -> None:
        _expect_weather_call(await model.bind_tools(_TOOLS).ainvoke(_ask_weather()))

    @promise(
        "A stream's chunks add up to a whole tool call.",
        fix="Give the tool_call_chunks of one call the same index, and its name and id on the first of them only.",
        needs=("has_tool_calling", "has_streaming"),
    )
    def test_tool_call_when_streaming(self, model: BaseChatModel) -> None:
        _expect_weather_call(joined(model.bind_tools(_TOOLS).stream(_ask_weather())))

    @promise(
        "A tool that takes no arguments is called with {}.",
        fix="Read absent or empty arguments as {}, and do not drop the call.",
        needs="has_tool_calling",
    )
    def test_tool_call_without_arguments(self, model: BaseChatModel) -> None:
        call = _call_of(model.bind_tools(_TOOLS).invoke("Use the tool to roll the dice once."), roll_dice.name)
        expect(call["args"] == {}, f"the arguments are {call['args']}")

    @promise(
        "Chinese in a tool call's arguments arrives intact.",
        fix="Decode the response as UTF-8, and parse the arguments with json.loads, once.",
        needs="has_tool_calling",
    )
    def test_tool_call_with_chinese_arguments(self, model: BaseChatModel) -> None:
        _expect_weather_call(model.bind_tools(_TOOLS).invoke(_ask_weather("乌鲁木齐")), "乌鲁木齐")

    @promise(
        'tool_choice="any" forces a tool call that the prompt does not ask for.',
        fix='Translate "any" into the provider\'s word for it, often "required".',
        needs="has_tool_choice",
    )
    def test_tool_choice_any(self, model: BaseChatModel) -> None:
        _call_of(model.bind_tools([roll_dice], tool_choice="any").invoke(GREETING), roll_dice.name)

    @promise(
        "A tool's name as tool_choice forces a call to that tool.",
        fix="Translate the name into the provider's form for one named tool.",
        needs="has_tool_choice",
    )
    def test_tool_choice_by_name(self, model: BaseChatModel) -> None:
        _call_of(model.bind_tools(_TOOLS, tool_choice=roll_dice.name).invoke(_ask_weather()), roll_dice.name)

    @promise(
        "The model reads a tool's result.",
        fix="Send AIMessage.tool_calls back to the provider, and each ToolMessage with its tool_call_id.",
        needs="has_tool_calling",
    )
    def test_tool_result(self, model: BaseChatModel) -> None:
        messages = _after_tool("Tell me the temperature in digits.", "It will be 27 degrees on all three days.")
        expect_said(model.bind_tools(_TOOLS).invoke(messages), "27")

    @promise(
        'A ToolMessage with status="error" is accepted and read.',
        fix="Send it like any other result, with the provider's error mark if it has one.",
        needs="has_tool_calling",
    )
    def test_tool_result_with_error_status(self, model: BaseChatModel) -> None:
        question = "If the tool fails, do not try again: tell me the error code."
        reply = model.bind_tools(_TOOLS).invoke(_after_tool(question, "Failed with error code 7319.", status="error"))
        expect_said(reply, "7319")

    @promise(
        "The model's own tool call can be sent back to it with the result, as an agent does.",
        fix="Whatever the reply carries (content blocks, ids, additional_kwargs) must convert back into a request.",
        needs="has_tool_calling",
    )
    def test_tool_loop(self, model: BaseChatModel) -> None:
        bound, question = model.bind_tools(_TOOLS), HumanMessage(_ask_weather())
        asking = bound.invoke([question])
        result = get_weather.invoke(_call_of(asking, get_weather.name))
        expect_said(bound.invoke([question, asking, result]), "sunny")


def _expect_mira(result: Any, kind: type) -> None:
    expect(isinstance(result, kind), f"the result is a {type(result).__name__}, not a {kind.__name__}: {result!r}")
    fields = dict(result)
    as_written = "mira" in str(fields.get("name")).lower() and fields.get("age") == 34
    expect(as_written, f"the result is {result!r}, not Mira aged 34")


class StructuredOutputTests(ChatModelTests):
    supports_json_mode: Any = False

    def _structured(self, model: BaseChatModel, schema: Any, **more: Any) -> Runnable[LanguageModelInput, Any]:
        return model.with_structured_output(schema, **self.setting("structured_output_kwargs") | more)

    @promise("A pydantic schema gives an instance of it.", fix=_FIX, needs="has_structured_output")
    def test_structured_output(self, model: BaseChatModel) -> None:
        _expect_mira(self._structured(model, Person).invoke(_PROMPT), Person)

    @promise("A pydantic schema gives an instance of it from ainvoke too.", fix=_FIX, needs="has_structured_output")
    async def test_structured_output_async(self, model: BaseChatModel) -> None:
        _expect_mira(await self._structured(model, Person).ainvoke(_PROMPT), Person)

    @promise("A JSON schema gives a dict that follows it.", fix=_FIX, needs="has_structured_output")
    def test_structured_output_from_json_schema(self, model: BaseChatModel) -> None:
        _expect_mira(self._structured(model, PERSON_SCHEMA).invoke(_PROMPT), dict)

    @promise(
        "include_raw=True gives a dict of raw, parsed and parsing_error.",
        fix="Return the AIMessage as raw beside the parsed value, as BaseChatModel.with_structured_output does.",
        needs="has_structured_output",
    )
    def test_structured_output_with_raw(self, model: BaseChatModel) -> None:
        result = self._structured(model, Person, include_raw=True).invoke(_PROMPT)
        has_keys = isinstance(result, dict) and result.keys() >= {"raw", "parsed", "parsing_error"}
        expect(has_keys, f"the result is {result!r}, without raw, parsed and parsing_error")
        expect(isinstance(result["raw"], AIMessage), f"raw is {result['raw']!r}, not an AIMessage")
        expect(result["parsing_error"] is None, f"parsing_error is {result['parsing_error']!r}")
        _expect_mira(result["parsed"], Person)

    @promise(
        'method="json_mode" gives the JSON object that the prompt asks for.',
        fix="Turn on the provider's JSON mode, and parse the reply's text.",
        needs="supports_json_mode",
    )
    def test_json_mode(self, model: BaseChatModel) -> None:
        prompt = 'Reply with a JSON object that has "name" set to "Mira" and "age" set to 34.'
        _expect_mira(model.with_structured_output(Person, method="json_mode").invoke(prompt), Person)
