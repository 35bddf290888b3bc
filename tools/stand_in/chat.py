"""A chat model just able enough for the standard tests: it repeats, recalls keywords, calls tools and fills schemas."""

import json
import re

_REPEAT = re.compile(r'Repeat\b[^:]*: "(.+)"', re.DOTALL)
_KEYWORD = re.compile(r"keyword is (\w+)")
_JSON_FIELD = re.compile(r'"(\w+)" set to ("[^"]*"|\d+)')


def chat_reply(request: dict) -> dict:
    """The assistant's message, in OpenAI's form."""
    messages = request["messages"]
    last = _text(messages[-1])
    if messages[-1]["role"] == "tool":
        asked = [call["id"] for message in messages for call in message.get("tool_calls") or []]
        if messages[-1]["tool_call_id"] not in asked:
            raise ValueError("a tool result answers no tool call")
        text = f"The tool says: {last}"
    elif tool := _chosen_tool(request, last):
        function = {"name": tool["name"], "arguments": _filled(tool.get("parameters", {}), last)}
        call = {"id": f"call_{len(messages)}", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    else:
        text = _formatted(request.get("response_format") or {}, last) or _said(messages, last)
    stops = request.get("stop") or []
    for stop in [stops] if isinstance(stops, str) else stops:
        text = text.partition(stop)[0]
    return {"role": "assistant", "content": text}


def _text(message: dict) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def _said(messages: list[dict], last: str) -> str:
    if wanted := _REPEAT.match(last):
        return wanted[1]
    if "keyword" in last:
        keywords = [word for message in messages for word in _KEYWORD.findall(_text(message))]
        return f"I know of: {', '.join(keywords) or 'none'}."
    return "Hello! How can I help you?"


def _chosen_tool(request: dict, prompt: str) -> dict | None:
    tools, choice = (
        {it["function"]["name"]: it["function"] for it in request.get("tools") or []},
        request.get("tool_choice"),
    )
    if isinstance(choice, dict):
        return tools[choice["function"]["name"]]
    if choice not in (None, "none", "auto", "required"):
        raise ValueError(f"tool_choice cannot be {choice!r}")
    fitting = [name for name in tools if all(word in prompt.lower() for word in name.lower().split("_"))]
    names = [] if choice == "none" else fitting or list(tools) * (choice == "required")
    return tools[names[0]] if names else None


def _formatted(response_format: dict, prompt: str) -> str | None:
    match response_format.get("type"):
        case "json_schema":
            return _filled(response_format["json_schema"]["schema"], prompt)
        case "json_object":
            fields = {name: json.loads(value) for name, value in _JSON_FIELD.findall(prompt)}
            return json.dumps(fields, ensure_ascii=False)
    return None


def _filled(schema: dict, prompt: str) -> str:
    """Integers are the prompt's numbers, and other fields its quoted phrases, in order."""
    numbers, phrases = map(int, re.findall(r"\d+", prompt)), iter(re.findall(r'"([^"]*)"', prompt))
    fields = {
        name: next(numbers, 0) if field.get("type") == "integer" else next(phrases, "")
        for name, field in schema.get("properties", {}).items()
    }
    return json.dumps(fields, ensure_ascii=False)
