"""One model, several calls at once, as in a server or an evaluation run."""

import asyncio
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage

from chidu.testing.chat.prompts import MARKERS, expect_own_markers, joined, repeat
from chidu.testing.chat.suite import ChatModelTests
from chidu.testing.promises import promise

_FIX = "Keep a call's request, response and buffers in local variables, never on the model or its class."


class ConcurrencyTests(ChatModelTests):
    @promise("Calls from several threads each get their own reply.", fix=_FIX)
    def test_concurrent_threads(self, model: BaseChatModel) -> None:
        all_ready = threading.Barrier(len(MARKERS))

        def ask(marker: str) -> AIMessage:
            all_ready.wait()
            return model.invoke(repeat(marker))

        with ThreadPoolExecutor(len(MARKERS)) as threads:
            expect_own_markers(list(threads.map(ask, MARKERS)))

    @promise("Concurrent async calls each get their own reply.", fix=_FIX)
    async def test_concurrent_tasks(self, model: BaseChatModel) -> None:
        expect_own_markers(await asyncio.gather(*(model.ainvoke(repeat(marker)) for marker in MARKERS)))

    @promise("Two streams that are read in turn each give their own reply.", fix=_FIX, needs="has_streaming")
    def test_interleaved_streams(self, model: BaseChatModel) -> None:
        markers = MARKERS[:2]
        turns = list(itertools.zip_longest(*(model.stream(repeat(marker)) for marker in markers)))
        streams = zip(*turns, strict=True)
        expect_own_markers([joined(chunk for chunk in chunks if chunk is not None) for chunks in streams], markers)
