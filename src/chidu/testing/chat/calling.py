"""The ways to call a model: invoke, stream, stream events and batch, and their async twins."""

import itertools

from langchain_core.language_models import BaseChatModel

from chidu.testing.chat.events import expect_text_events
from chidu.testing.chat.prompts import GREETING, MARKERS, expect_own_markers, joined, repeat, text_of
from chidu.testing.chat.suite import ChatModelTests
from chidu.testing.promises import expect, promise

_SENTENCE = "The quick brown fox jumps over the lazy dog, and then it runs far away into the quiet green forest."
_EVENTS_FIX = "Yield AIMessageChunks from _stream and let LangChain make the events, or send your own in this order."
_BATCH_FIX = "Leave batch and abatch to LangChain, or sort the replies by the position of their prompt."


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
