"""The chat model's reply as a completion, or as a stream whose writes end in the middle of characters."""

import asyncio
import json
import re

from stand_in.chat import chat_reply

_PIECE = 4
_AFTER_A_LEAD_BYTE = re.compile(rb"(?<=[\xc2-\xf4])")


def chat_response(request: dict) -> dict | list[bytes]:
    message = chat_reply(request)
    finish = "tool_calls" if "tool_calls" in message else "stop"
    read, written = (len(json.dumps(it)) // 4 for it in (request["messages"], message))
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    base = {"id": "stand-in", "object": "chat.completion", "created": 0, "model": request["model"]}
    if not request.get("stream"):
        return base | {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}
    events = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in _deltas(message)]
    events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (request.get("stream_options") or {}).get("include_usage"):
        events.append({"choices": [], "usage": usage})
    base["object"] = "chat.completion.chunk"
    lines = [*(json.dumps(base | event, ensure_ascii=False) for event in events), "[DONE]"]
    return _AFTER_A_LEAD_BYTE.split("".join(f"data: {line}\n\n" for line in lines).encode())


def _deltas(message: dict) -> list[dict]:
    deltas = [{"role": "assistant", "content": ""}, *({"content": it} for it in _pieces(message["content"] or ""))]
    for index, call in enumerate(message.get("tool_calls", [])):
        opening = call | {"function": {"name": call["function"]["name"], "arguments": ""}}
        parts = [opening, *({"function": {"arguments": it}} for it in _pieces(call["function"]["arguments"]))]
        deltas += [{"tool_calls": [{"index": index} | part]} for part in parts]
    return deltas


def _pieces(text: str) -> list[str]:
    return [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]


async def write_stream(writer: asyncio.StreamWriter, writes: list[bytes]) -> None:
    """Each is an HTTP chunk, so that a client gets them one by one even when TCP joins them."""
    writer.write(b"HTTP/1.1 200 -\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
    for data in [*writes, b""]:
        writer.write(b"%x\r\n%b\r\n" % (len(data), data))
        await writer.drain()
