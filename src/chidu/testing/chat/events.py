"""The order and shape that the events of `stream_events(version="v3")` must have."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage

from chidu.testing.chat.prompts import text_of
from chidu.testing.promises import expect

Event = Mapping[str, Any]


def expect_text_events(events: Sequence[Event], output: AIMessage) -> None:
    kinds = [event["event"] for event in events]
    expect(kinds[:1] == ["message-start"], f"the events open with {kinds[:1]}, not message-start")
    expect("message-start" not in kinds[1:], "message-start comes more than once")
    expect("message-finish" not in kinds[:-1], "events follow message-finish")

    blocks: dict[int, list[Event]] = {}
    for event in events:
        if event["event"].startswith("content-block-"):
            blocks.setdefault(event["index"], []).append(event)
    expect(list(blocks) == list(range(len(blocks))), f"the blocks are numbered {list(blocks)}, not from 0 in order")
    streamed = "".join(_text_of_block(index, block) for index, block in blocks.items())

    expect(streamed == text_of(output), f"the blocks say {streamed!r}, but the output says {output.text!r}")
    version = output.response_metadata.get("output_version")
    expect(version == "v1", f"the output's output_version is {version!r}, not 'v1'")


def _text_of_block(index: int, events: Sequence[Event]) -> str:
    steps = [event["event"].removeprefix("content-block-") for event in events]
    in_order = steps == ["start", *["delta"] * (len(steps) - 2), "finish"]
    expect(in_order, f"block {index} goes {steps}, not start, deltas, finish")
    finished = events[-1]["content"]
    if (kind := finished["type"]) not in ("text", "reasoning"):
        return ""
    whole: str = finished.get(kind, "")
    if deltas := [event["delta"][kind] for event in events[1:-1] if event["delta"]["type"] == f"{kind}-delta"]:
        added = events[0]["content"].get(kind, "") + "".join(deltas)
        expect(added == whole, f"the deltas of block {index} add up to {added!r}, but it finishes as {whole!r}")
    return whole if kind == "text" else ""
