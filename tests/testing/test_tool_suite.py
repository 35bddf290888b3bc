import pytest
from broken import assert_caught, names_of
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool

from chidu.testing import ToolTests

ARGUMENTS = {"order": "A7", "fields": ["状态"]}


def look_up(order: str, fields: list[str]) -> str:
    """Look up an order."""
    return f"{order}: {fields}"


class TestLookUp(ToolTests):
    tool = StructuredTool.from_function(look_up)
    arguments = ARGUMENTS


async def look_up_later(order: str, fields: list[str]) -> str:
    """Look up an order."""
    return look_up(order, fields)


class TestAnAsyncTool(ToolTests):
    tool = StructuredTool.from_function(coroutine=look_up_later)
    arguments = ARGUMENTS


def changed(kind=StructuredTool, **fields):
    sound = StructuredTool.from_function(look_up)
    return kind(**{name: getattr(sound, name) for name in ("name", "description", "args_schema", "func")} | fields)


def overriding(**methods):
    return changed(type("Broken", (StructuredTool,), {"__module__": __name__, **methods}))


def untyped(order, fields):
    """Look up an order."""


def renamed(number: str, fields: list[str]):
    """Look up an order."""


async def nothing(**arguments):
    pass


async def forgets_to_await(**arguments):
    (unfinished := nothing()).close()
    return unfinished


def popping(self, call, config=None):
    return ToolMessage(call["args"].pop("order"), tool_call_id=call["id"])


UNCHECKED = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
BROKEN = {
    "test_name": [(changed(name="查询订单"), "查询订单")],
    "test_description": [(changed(description=" "), "blank")],
    "test_schema": [(StructuredTool.from_function(untyped), "no type is given for .'order")],
    "test_arguments_fit_the_schema": [(StructuredTool.from_function(renamed), "lacks .'order")],
    "test_invoke": [(changed(func=lambda **arguments: None), "is None")],
    "test_ainvoke": [(changed(coroutine=nothing), "is None")],
    "test_tool_call": [
        (changed(func=lambda **arguments: object()), "object at 0x"),
        (overriding(invoke=lambda self, call: ToolMessage("sent", tool_call_id="1")), "is to '1'"),
        (overriding(invoke=lambda self, call: "sent"), "not a ToolMessage"),
    ],
    "test_async_tool_call": [(changed(coroutine=forgets_to_await), "coroutine object")],
    "test_missing_arguments": [(changed(args_schema=UNCHECKED, func=lambda order=None: f"sent {order}"), "sent None")],
    "test_arguments_are_left_alone": [(overriding(invoke=popping), "became")],
    "test_callbacks": [(overriding(invoke=lambda self, arguments, config: look_up(**arguments)), r"were \[\]")],
}


@pytest.mark.parametrize("test", names_of(ToolTests))
def test_each_catches_a_broken_tool(test):
    for tool, seen in BROKEN[test]:
        assert_caught(ToolTests, test, seen, tool=tool, arguments=ARGUMENTS)
