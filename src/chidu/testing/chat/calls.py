"""Standard tests of invoking, streaming and batching a chat model."""

import asyncio
import itertools
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult

from chidu.testing.base import expect, promise
from chidu.testing.chat.base import (
    GREETING,
    MARKERS,
    ChatModelTests,
    expect_own_markers,
    expect_said,
    joined,
    repeat,
    text_of,
)

Event = Mapping[str, Any]

_SENTENCE = "The quick brown fox jumps over the lazy dog, and then it runs far away into the quiet green forest."
_EVENTS_FIX = "Yield AIMessageChunks from _stream and let LangChain make the events, or send your own in this order."
_BATCH_FIX = "Leave batch and abatch to LangChain, or sort the replies by the position of their prompt."

_FIX = "Override _generate and _stream, not invoke or stream, and leave the start and end callbacks to LangChain."

_CONCURRENCY_FIX = "Keep a call's request, response and buffers in local variables, never on the model or its class."

_PARTS = ("今天天气很好", "🌏", "我们去公园散步", "🎉")
_PROMPT = repeat(" ".join(_PARTS))
_STREAM_FIX = "Decode the stream with one incremental UTF-8 decoder, not each network read or token by itself."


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


class CallingTests(ChatModelTests):
    @promise(
        "invoke returns an AIMessage with text.",
        fix="In _generate, return ChatResult(generations=[ChatGeneration(message=AIMessage(text))]).",
    )
    def test_invoke(self, model: BaseChatModel) -> None:
        text_of(model.invoke(GREETING))

    @promise(
        "ainvoke returns an AIMessage with text.",
        fix="Make _agenerate return what _generate does, or remove it: LangChain then runs _generate in a thread.",
    )
    async def test_ainvoke(self, model: BaseChatModel) -> None:
        text_of(await model.ainvoke(GREETING))

    @promise(
        "stream yields AI chunks that add up to a message with text.",
        fix="In _stream, yield ChatGenerationChunk(message=AIMessageChunk(piece)) for each piece.",
    )
    def test_stream(self, model: BaseChatModel) -> None:
        text_of(joined(model.stream(GREETING)))

    @promise(
        "astream yields AI chunks that add up to a message with text.",
        fix="Make _astream yield what _stream does, or remove it: LangChain then runs _stream in a thread.",
    )
    async def test_astream(self, model: BaseChatModel) -> None:
        text_of(joined([chunk async for chunk in model.astream(GREETING)]))

    @promise(
        "A long reply is streamed in several chunks, each with only its new text.",
        fix="Yield each piece as it arrives, not the text so far. If the provider cannot stream, remove _stream.",
        needs="has_streaming",
    )
    def test_stream_yields_only_new_text(self, model: BaseChatModel) -> None:
        pieces = [str(chunk.text) for chunk in model.stream(repeat(_SENTENCE)) if chunk.text]
        expect(len(pieces) > 1, f"the reply came in {len(pieces)} piece: {pieces}")
        growing = all(later.startswith(earlier) for earlier, later in itertools.pairwise(pieces))
        expect(not growing, f"each chunk repeats the one before it: {pieces[:3]}")
        expect(pieces[-1] != "".join(pieces[:-1]), f"the last chunk repeats the whole reply: {pieces[-1]!r}")

    @promise(
        'stream_events(version="v3") opens once, starts and finishes each block, and its deltas add up to the output.',
        fix=_EVENTS_FIX,
        needs="has_streaming",
    )
    def test_stream_events_v3(self, model: BaseChatModel) -> None:
        # Imported here so that the other tests run on a langchain-core from before v3.
        from langchain_core.language_models.chat_model_stream import ChatModelStream

        stream = model.stream_events(GREETING, version="v3")
        expect(isinstance(stream, ChatModelStream), f"it returned a {type(stream).__name__}, not a ChatModelStream")
        expect_text_events(list(stream), stream.output)

    @promise(
        'astream_events(version="v3") opens once, starts and finishes each block, and its deltas add up to the output.',
        fix=_EVENTS_FIX,
        needs="has_async_streaming",
    )
    async def test_astream_events_v3(self, model: BaseChatModel) -> None:
        from langchain_core.language_models.chat_model_stream import AsyncChatModelStream

        stream = await model.astream_events(GREETING, version="v3")
        is_stream = isinstance(stream, AsyncChatModelStream)
        expect(is_stream, f"it returned a {type(stream).__name__}, not an AsyncChatModelStream")
        expect_text_events([event async for event in stream], await stream.output)

    @promise("batch returns one reply for each prompt, in the order of the prompts.", fix=_BATCH_FIX)
    def test_batch(self, model: BaseChatModel) -> None:
        expect_own_markers(model.batch([repeat(marker) for marker in MARKERS]))

    @promise("abatch returns one reply for each prompt, in the order of the prompts.", fix=_BATCH_FIX)
    async def test_abatch(self, model: BaseChatModel) -> None:
        expect_own_markers(await model.abatch([repeat(marker) for marker in MARKERS]))


class _Listener(BaseCallbackHandler):
    def __init__(self) -> None:
        self.steps: list[str] = []
        self.tokens: list[str] = []
        self.final_text = ""

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self.steps.append("start")

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        # A token may be a list of content blocks.
        self.tokens.append(AIMessage(token).text)

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        self.steps.append("end")
        self.final_text = response.generations[0][0].text

    def on_llm_error(self, error: BaseException, **kwargs: Any) -> None:
        self.steps.append("error")

    def expect_one_run(self, reply: AIMessage) -> None:
        expect(self.steps == ["start", "end"], f"the callbacks heard {self.steps}, not one start and one end")
        text = text_of(reply)
        expect(self.final_text == text, f"on_llm_end got {self.final_text!r}, but the caller got {text!r}")


class CallbackTests(ChatModelTests):
    @promise("Callbacks hear invoke start once and end once, with the reply.", fix=_FIX)
    def test_callbacks(self, model: BaseChatModel) -> None:
        listener = _Listener()
        listener.expect_one_run(model.invoke(GREETING, {"callbacks": [listener]}))

    @promise("Callbacks hear ainvoke start once and end once, with the reply.", fix=_FIX)
    async def test_callbacks_async(self, model: BaseChatModel) -> None:
        listener = _Listener()
        listener.expect_one_run(await model.ainvoke(GREETING, {"callbacks": [listener]}))

    @promise(
        "Callbacks hear a stream start once, each of its tokens once, and its end.", fix=_FIX, needs="has_streaming"
    )
    def test_callbacks_when_streaming(self, model: BaseChatModel) -> None:
        listener = _Listener()
        reply = joined(model.stream(GREETING, {"callbacks": [listener]}))
        listener.expect_one_run(reply)
        heard = "".join(listener.tokens)
        expect(heard == reply.text, f"on_llm_new_token got {heard!r}, but the caller got {reply.text!r}")


class ConcurrencyTests(ChatModelTests):
    @promise("Calls from several threads each get their own reply.", fix=_CONCURRENCY_FIX)
    def test_concurrent_threads(self, model: BaseChatModel) -> None:
        all_ready = threading.Barrier(len(MARKERS))

        def ask(marker: str) -> AIMessage:
            all_ready.wait()
            return model.invoke(repeat(marker))

        with ThreadPoolExecutor(len(MARKERS)) as threads:
            expect_own_markers(list(threads.map(ask, MARKERS)))

    @promise("Concurrent async calls each get their own reply.", fix=_CONCURRENCY_FIX)
    async def test_concurrent_tasks(self, model: BaseChatModel) -> None:
        expect_own_markers(await asyncio.gather(*(model.ainvoke(repeat(marker)) for marker in MARKERS)))

    @promise(
        "Two streams that are read in turn each give their own reply.", fix=_CONCURRENCY_FIX, needs="has_streaming"
    )
    def test_interleaved_streams(self, model: BaseChatModel) -> None:
        markers = MARKERS[:2]
        turns = list(itertools.zip_longest(*(model.stream(repeat(marker)) for marker in markers)))
        streams = zip(*turns, strict=True)
        expect_own_markers([joined(chunk for chunk in chunks if chunk is not None) for chunks in streams], markers)


def _expect_intact(reply: AIMessage) -> None:
    text = text_of(reply)
    expect("\ufffd" not in text, f"the reply has replacement characters: {text!r}")
    expect_said(reply, *_PARTS)


class UnicodeTests(ChatModelTests):
    @promise("Chinese and emoji come back intact.", fix="Encode the request and decode the response as UTF-8.")
    def test_chinese_and_emoji(self, model: BaseChatModel) -> None:
        _expect_intact(model.invoke(_PROMPT))

    @promise("Chinese and emoji are intact across the chunks of stream.", fix=_STREAM_FIX, needs="has_streaming")
    def test_chinese_and_emoji_when_streaming(self, model: BaseChatModel) -> None:
        _expect_intact(joined(model.stream(_PROMPT)))

    @promise("Chinese and emoji are intact across the chunks of astream.", fix=_STREAM_FIX, needs="has_async_streaming")
    async def test_chinese_and_emoji_when_streaming_async(self, model: BaseChatModel) -> None:
        _expect_intact(joined([chunk async for chunk in model.astream(_PROMPT)]))
