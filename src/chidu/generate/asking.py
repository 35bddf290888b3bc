"""The one way to the model: each reply is saved before another is paid for, and none is bought twice."""

import asyncio
import time
from collections import defaultdict

from chidu.core.record import digest
from chidu.core.spend import Spend
from chidu.generate.prompts import Request
from chidu.generate.replies import R, read_reply
from chidu.judges.llm.judge import PromptedJudge
from chidu.store.verdicts import Verdicts, VerdictWriter


class Asker:
    """`job` identifies the work, so that its cost and its budget span every attempt at it."""

    def __init__(
        self, model: PromptedJudge, cache: Verdicts, writer: VerdictWriter, job: str, concurrency: int, fresh: bool
    ) -> None:
        self._model, self._cache, self._writer = model, cache, writer
        self._scope = model.cache_scope("questions")  # Covers the model, its settings and its address.
        self._ledger, self._since = digest("generation", self._scope, job), time.time() if fresh else 0
        self._slots = asyncio.Semaphore(concurrency)
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._reused = 0
        self.spent_before = cache.recall(Spend, self._ledger, self._since) or Spend()

    @property
    def spend(self) -> Spend:
        return self._model.spend.model_copy(update={"reused": self._reused})

    async def ask(self, request: Request, shape: type[R]) -> R:
        prompt = request.prompt
        key = digest(self._scope, prompt.system, prompt.user, prompt.schema)
        async with self._turns[key]:
            if known := self._cache.recall(shape, key, self._since):
                self._reused += 1
                return known
            async with self._slots:
                self._writer.check_working()
                try:
                    reply = await self._model.ask(
                        prompt, lambda text, _: read_reply(text, request, shape), request.language
                    )
                    self._writer.verdict(key, reply)
                    return reply
                finally:
                    self._writer.verdict(self._ledger, self.spent_before + self._model.spend)
                    await self._writer.saved()
