"""Structured output and JSON mode."""

from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable

from chidu.testing.chat.prompts import PERSON_SCHEMA, Person
from chidu.testing.chat.suite import ChatModelTests
from chidu.testing.promises import expect, promise

_PROMPT = 'Extract the person from this text: "Mira" is 34 years old.'
_FIX = "Send the schema to the provider, and parse into the class for a pydantic schema and into a dict otherwise."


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
