"""Characters of several bytes, which a network write or a token may cut in two."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage

from chidu.testing.chat.prompts import expect_said, joined, repeat, text_of
from chidu.testing.chat.suite import ChatModelTests
from chidu.testing.promises import expect, promise

_PARTS = ("今天天气很好", "🌏", "我们去公园散步", "🎉")
_PROMPT = repeat(" ".join(_PARTS))
_STREAM_FIX = "Decode the stream with one incremental UTF-8 decoder, not each network read or token by itself."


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
