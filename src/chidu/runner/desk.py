"""The one way to a judge: nothing is asked twice, and what is paid for is saved before more is."""

import asyncio
import time
from collections.abc import Mapping
from typing import NamedTuple

from chidu.core.errors import ChiduError, JudgeError
from chidu.core.experiment import Failure
from chidu.core.findings import Inquiry, Judge
from chidu.core.record import Record, digest
from chidu.core.spend import Spend
from chidu.core.user_code import describe
from chidu.judges.llm.judge import PromptedJudge
from chidu.judges.obvious import obvious_finding
from chidu.store.verdicts import Verdicts, VerdictWriter


class Found(NamedTuple):
    finding: Record
    """Or a `Failure`."""
    key: str | None
    """The same wherever this judge meets this inquiry. None when no judge was needed."""


class JudgeDesk:
    """`fresh` sets aside earlier runs' verdicts. `known` holds findings by `Found.key`, and outranks the cache."""

    def __init__(
        self,
        judge: Judge,
        concurrency: int,
        cache: Verdicts | None,
        *,
        fresh: bool = False,
        known: Mapping[str, Record] | None = None,
    ) -> None:
        self.judge = judge
        self._fingerprint = judge.fingerprint
        self._cache, self._since, self._known = cache, time.time() if fresh else 0, {} if fresh else known or {}
        self._slots = asyncio.Semaphore(concurrency)
        self._being_asked: dict[str, asyncio.Event] = {}
        self._opening = asyncio.Lock()
        self._is_open = False
        self._reused = 0

    @property
    def spend(self) -> Spend:
        paid = self.judge.spend if isinstance(self.judge, PromptedJudge) else Spend()
        return paid.model_copy(update={"reused": self._reused})

    async def open(self) -> None:
        async with self._opening:
            if not self._is_open:
                await self.judge.open()
                self._is_open = True

    async def close(self) -> None:
        if self._is_open:
            self._is_open = False
            await self.judge.close()

    def keys_of(self, inquiry: Inquiry) -> tuple[str, str]:
        """Its `Found.key`, and its key in the cache, which also tells one endpoint from another."""
        asked = digest(inquiry.kind, inquiry.to_json())
        scope = self.judge.cache_scope(inquiry.kind) if isinstance(self.judge, PromptedJudge) else self._fingerprint
        return digest(self._fingerprint, asked), digest(scope, asked)

    def recall(self, kind: str, key: str, cache_key: str) -> Record | None:
        return self._known.get(key) or (self._cache.find(kind, cache_key, self._since) if self._cache else None)

    async def find(self, inquiry: Inquiry, writer: VerdictWriter | None) -> Found:
        """Without a writer, the verdict is not kept."""
        if obvious := obvious_finding(inquiry):
            return Found(obvious, None)
        key, cache_key = self.keys_of(inquiry)
        while twin := self._being_asked.get(key):
            await twin.wait()
        if finding := self.recall(inquiry.kind, key, cache_key):
            self._reused += 1
            return Found(finding, key)
        self._being_asked[key] = asyncio.Event()
        try:
            if not self._is_open:
                await self.open()
            async with self._slots:
                finding = await (self._ask_and_save(inquiry, cache_key, writer) if writer else self._ask(inquiry))
        finally:
            self._being_asked.pop(key).set()
        return Found(finding, key)

    async def _ask_and_save(self, inquiry: Inquiry, cache_key: str, writer: VerdictWriter) -> Record:
        writer.check_working()
        finding = await self._ask(inquiry)
        if not isinstance(finding, Failure):
            writer.verdict(cache_key, finding)
        writer.spend(self.spend)
        await writer.saved()  # Before the next call starts: a kill then costs only the calls in flight.
        return finding

    async def _ask(self, inquiry: Inquiry) -> Record:
        try:
            finding: Record = await getattr(self.judge, inquiry.kind)(inquiry)
        except JudgeError as error:
            return Failure(kind=error.kind, message=str(error), raw=error.raw)
        except ChiduError:
            raise
        except Exception as error:  # A judge's own bug costs these scores, not the run.
            crash = describe(error)
            return Failure(kind="judge_crash", message=str(crash), raw=crash.traceback)
        return finding
