"""Chat models with one planted fault each."""

import asyncio
import json
import threading

from chat_models import SoundModel, result_of, usage_of
from langchain_core.language_models._compat_bridge import chunks_to_events
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import LLMResult
from pydantic import PrivateAttr

from chidu.testing.chat.base import MARKERS


def changing(method, change):
    """The sound model, with what one method returns passed through `change`."""

    def changed(self, *args, **kwargs):
        return change(getattr(super(twin, self), method)(*args, **kwargs))

    twin = type("Changed", (SoundModel,), {method: changed, "__module__": __name__})
    return twin


def without_option(name):
    return changing("request", lambda request: request | {name: None})


def with_messages(change):
    return changing("request", lambda request: request | {"messages": change(request["messages"])})


def without_role(role):
    return with_messages(lambda messages: [it for it in messages if it["role"] != role])


def with_reply(**changes):
    """Each change is a function of the field's sound value."""
    return changing(
        "reply", lambda reply: reply.model_copy(update={name: it(getattr(reply, name)) for name, it in changes.items()})
    )


def with_calls(change):
    return with_reply(tool_calls=lambda calls: [call | change(call) for call in calls])


def with_chunks(change):
    return changing("chunks", lambda chunks: change(list(chunks)))


def with_events(change):
    class OwnEvents(SoundModel):
        def _stream_chat_model_events(self, messages, **kwargs):
            yield from change(list(chunks_to_events(self._stream(messages))))

        async def _astream_chat_model_events(self, messages, **kwargs):
            for event in self._stream_chat_model_events(messages):
                yield event

    return OwnEvents


def with_async_reply(change):
    class OwnAsync(SoundModel):
        async def _agenerate(self, messages, stop=None, run_manager=None, **kwargs):
            return result_of(change(self.reply(messages, stop=stop, **kwargs)))

    return OwnAsync


def as_latin_1(text):
    return text.encode().decode("latin-1")


class DecodesEachRead(SoundModel):
    def chunks(self, reply):
        data = reply.content.encode()
        return (AIMessageChunk(data[at : at + 4].decode(errors="replace")) for at in range(0, len(data), 4))


class StreamsTheTextSoFar(SoundModel):
    def chunks(self, reply):
        return (AIMessageChunk(reply.content[:end]) for end in range(1, len(reply.content) + 1))


class StreamsRunningTotals(SoundModel):
    def chunks(self, reply):
        for count, character in enumerate(reply.content, 1):
            read = reply.usage_metadata["input_tokens"] if count == 1 else 0
            yield AIMessageChunk(character, usage_metadata=usage_of(read, count))


class StreamsStringsAsync(SoundModel):
    async def astream(self, prompt):
        async for chunk in super().astream(prompt):
            yield chunk.content


class ReversesAsyncBatches(SoundModel):
    async def abatch(self, prompts):
        return (await super().abatch(prompts))[::-1]


class MergesTheSystemMessageInPlace(SoundModel):
    def request(self, messages, **options):
        messages[-1].content = f"{messages[0].content}\n{messages[-1].content}"
        return super().request(messages[1:], **options)


class KeepsHistory(SoundModel):
    _history: list = PrivateAttr(default_factory=list)

    def request(self, messages, **options):
        self._history += messages
        return super().request(self._history, **options)


class KeepsStopSequences(SoundModel):
    _stop: list = PrivateAttr(default_factory=list)

    def request(self, messages, stop, **options):
        self._stop += stop or []
        return super().request(messages, stop=self._stop, **options)


class StreamsPastStop(SoundModel):
    def _stream(self, messages, stop=None, **kwargs):
        return super()._stream(messages, **kwargs)


class AddsUpUsage(SoundModel):
    _read: int = 0

    def reply(self, messages, **options):
        reply = super().reply(messages, **options)
        self._read += reply.usage_metadata["input_tokens"]
        return reply.model_copy(update={"usage_metadata": usage_of(self._read, 1)})


class NamesEveryToolChunk(SoundModel):
    def chunks(self, reply):
        for call in reply.tool_calls:
            for character in json.dumps(call["args"]):
                yield AIMessageChunk("", tool_call_chunks=[call | {"args": character, "index": 0}])


class DropsFailedResults(SoundModel):
    def request(self, messages, **options):
        blanked = [
            it.model_copy(update={"content": ""}) if getattr(it, "status", "") == "error" else it for it in messages
        ]
        return super().request(blanked, **options)


class CannotResendItsOwnReply(SoundModel):
    def reply(self, messages, **options):
        json.dumps([message.additional_kwargs for message in messages])
        return super().reply(messages, **options).model_copy(update={"additional_kwargs": {"raw": b"response"}})


class IgnoresIncludeRaw(SoundModel):
    def with_structured_output(self, schema, include_raw):
        return super().with_structured_output(schema)


class InvokesWithoutCallbacks(SoundModel):
    def invoke(self, prompt, config):
        return super().invoke(prompt)


class EndsTheRunItself(SoundModel):
    async def _agenerate(self, messages, stop=None, run_manager=None):
        result = self._generate(messages)
        await run_manager.on_llm_end(LLMResult(generations=[result.generations]))
        return result


class ReportsTokensTwice(SoundModel):
    def stream(self, prompt, config):
        for chunk in super().stream(prompt, config):
            config["callbacks"][0].on_llm_new_token(chunk.content)
            yield chunk


class SharesItsReply(SoundModel):
    """Each call waits for the others, as it would for the network, so that the race is always lost."""

    _reply: AIMessage
    _threads = PrivateAttr(default_factory=lambda: threading.Barrier(len(MARKERS), timeout=60))
    _tasks = PrivateAttr(default_factory=lambda: asyncio.Barrier(len(MARKERS)))

    def _generate(self, messages, **kwargs):
        self._reply = self.reply(messages)
        self._threads.wait()
        return result_of(self._reply)

    async def _agenerate(self, messages, **kwargs):
        self._reply = self.reply(messages)
        await asyncio.wait_for(self._tasks.wait(), 60)
        return result_of(self._reply)


class SharesItsStream(SoundModel):
    _unsent: list

    def chunks(self, reply):
        self._unsent = list(super().chunks(reply))
        while self._unsent:
            yield self._unsent.pop(0)
