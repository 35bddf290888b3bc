"""Standard tests for a LangChain tool. They really call it, several times."""

import copy
import json
import re
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langchain_core.utils.function_calling import convert_to_openai_tool

from chidu.testing.base import BaseStandardTests, expect, promise, run_async

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_DEFAULT_REPR = re.compile(r"<[\w. <>]+ at 0x[0-9a-fA-F]+>")
_CALL_ID = "call_7"


class ToolTests(BaseStandardTests):
    tool: Any
    arguments: Mapping[str, Any]
    """The arguments of one call that succeeds, as a model would write them."""

    @property
    def has_required_arguments(self) -> bool:
        return bool(self._parameters().get("required"))

    @property
    def supports_sync(self) -> bool:
        return getattr(self.setting("tool"), "func", True) is not None

    def _invoke(self, *arguments: Any) -> Any:
        tool = self.setting("tool")
        return tool.invoke(*arguments) if self.setting("supports_sync") else run_async(tool.ainvoke(*arguments))

    def _parameters(self) -> dict[str, Any]:
        parameters: dict[str, Any] = convert_to_openai_tool(self.setting("tool"))["function"]["parameters"]
        return parameters

    def _arguments(self) -> dict[str, Any]:
        return copy.deepcopy(dict(self.setting("arguments")))

    def _call(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {"type": "tool_call", "id": _CALL_ID, "name": self.setting("tool").name, "args": arguments}

    @promise(
        "The name is one that providers accept.",
        fix="Use 1 to 64 ASCII letters, digits, _ or -. Chinese belongs in the description.",
    )
    def test_name(self) -> None:
        name = self.setting("tool").name
        expect(_NAME.fullmatch(name), f"the name is {name!r}")

    @promise("A description tells the model when to call it.", fix="Write a docstring, or set description.")
    def test_description(self) -> None:
        expect(self.setting("tool").description.strip(), "the description is blank")

    @promise(
        "The arguments have a JSON schema that gives each one's type.",
        fix="Annotate each parameter with a JSON type, and mark those that the model must not fill InjectedToolArg.",
    )
    def test_schema(self) -> None:
        properties = json.loads(json.dumps(self._parameters(), allow_nan=False))["properties"]
        untyped = [
            name for name, schema in properties.items() if not schema.keys() - {"title", "description", "default"}
        ]
        expect(not untyped, f"no type is given for {untyped}")

    @promise(
        "The example arguments are those of the schema.",
        fix="Bring args_schema and the function's parameters into line.",
    )
    def test_arguments_fit_the_schema(self) -> None:
        parameters, given = self._parameters(), set(self._arguments())
        expect(not (unknown := given - set(parameters["properties"])), f"the schema lacks {sorted(unknown)}")
        expect(not (missing := set(parameters.get("required", ())) - given), f"the schema requires {sorted(missing)}")

    @promise(
        "invoke with plain arguments returns the result itself.",
        fix="Return the result from _run; do not print it.",
        needs="supports_sync",
    )
    def test_invoke(self) -> None:
        _expect_result(self.setting("tool").invoke(self._arguments()))

    @promise(
        "ainvoke with plain arguments returns the result itself.", fix="Return from _arun, or delete it to inherit one."
    )
    async def test_ainvoke(self) -> None:
        _expect_result(await self.setting("tool").ainvoke(self._arguments()))

    @promise(
        "A model's tool call gets a ToolMessage with the call's id and content that a model can read.",
        fix="Override _run rather than invoke, and return text or JSON values.",
        needs="supports_sync",
    )
    def test_tool_call(self) -> None:
        _expect_reply(self.setting("tool").invoke(self._call(self._arguments())))

    @promise(
        "An awaited tool call gets a ToolMessage with the call's id and content that a model can read.",
        fix="Override _arun rather than ainvoke, and await everything before returning.",
    )
    async def test_async_tool_call(self) -> None:
        _expect_reply(await self.setting("tool").ainvoke(self._call(self._arguments())))

    @promise(
        "A call that lacks required arguments is refused.",
        fix="Use a pydantic args_schema; a plain JSON schema is shown to the model but never checked.",
        needs="has_required_arguments",
    )
    def test_missing_arguments(self) -> None:
        try:
            reply = self._invoke(self._call({}))
        except Exception:
            return
        expect(reply.status == "error", f"with no arguments it replied {reply.content!r:.200}")

    @promise("A call leaves its arguments as they were: they belong to the conversation.", fix="Change a copy.")
    def test_arguments_are_left_alone(self) -> None:
        arguments = self._arguments()
        self._invoke(self._call(arguments))
        expect(arguments == self._arguments(), f"the arguments became {arguments!r:.200}")

    @promise(
        "Callbacks see one tool run. Traces get their tool calls this way.", fix="Override _run rather than invoke."
    )
    def test_callbacks(self) -> None:
        tool, collector = self.setting("tool"), RunCollectorCallbackHandler()
        self._invoke(self._arguments(), {"callbacks": [collector]})
        runs = [(run.run_type, run.name) for run in collector.traced_runs]
        expect(runs == [("tool", tool.name)], f"the runs were {runs!r}")


def _expect_result(result: object) -> None:
    expect(result is not None and not isinstance(result, ToolMessage), f"the result is {result!r:.200}")


def _expect_reply(reply: Any) -> None:
    expect(isinstance(reply, ToolMessage), f"the reply is {reply!r:.200}, not a ToolMessage")
    expect(reply.tool_call_id == _CALL_ID, f"the reply is to {reply.tool_call_id!r}, not to {_CALL_ID!r}")
    is_readable = reply.status == "success" and reply.content != "" and not _DEFAULT_REPR.search(str(reply.content))
    expect(is_readable, f"the reply has the status {reply.status} and the content {reply.content!r:.200}")
