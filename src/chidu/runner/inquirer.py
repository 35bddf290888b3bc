"""Putting inquiries to the judge, each at most once."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

from chidu.core.errors import ChiduError, JudgeError
from chidu.core.experiment import Failure, Slot
from chidu.core.findings import (
    Coverage,
    CoverageInquiry,
    Grading,
    GradingInquiry,
    Grounding,
    GroundingInquiry,
    Judge,
)
from chidu.core.record import Record, digest
from chidu.core.user_code import describe
from chidu.judges.obvious import obvious_finding
from chidu.store.writer import Writer

Inquiry = TypeVar("Inquiry", bound=Record)
Finding = TypeVar("Finding", bound=Record)


class JudgeDesk:
    """The one way to a run's judge: it opens the judge on first need and bounds the calls in flight."""

    def __init__(self, judge: Judge, concurrency: int) -> None:
        self.judge = judge
        self.fingerprint = judge.fingerprint
        self._slots = asyncio.Semaphore(concurrency)
        self._opening = asyncio.Lock()
        self._is_open = False

    async def open(self) -> None:
        async with self._opening:
            if not self._is_open:
                await self.judge.open()
                self._is_open = True

    async def close(self) -> None:
        if self._is_open:
            await self.judge.close()

    async def find(self, inquiry: Inquiry, method: Callable[[Inquiry], Awaitable[Record]]) -> Record:
        """The finding, or a `Failure`."""
        if obvious := obvious_finding(inquiry):
            return obvious
        await self.open()
        async with self._slots:
            try:
                return await method(inquiry)
            except JudgeError as error:
                return Failure(kind=error.kind, message=str(error), raw=error.raw)
            except ChiduError:
                raise
            except Exception as error:  # A judge's own bug costs these scores, not the run.
                crash = describe(error)
                return Failure(kind="judge_crash", message=str(crash), raw=crash.traceback)


class TrialInquirer:
    """What one trial's metrics ask. Findings stored by an earlier attempt stand; its failures are tried again."""

    def __init__(self, desk: JudgeDesk, writer: Writer, slot: Slot) -> None:
        self._desk, self._writer, self._slot = desk, writer, slot
        self._found: dict[str, Record] = {
            name: finding for name, finding in slot.findings if finding and not isinstance(finding, Failure)
        }

    async def grounding(self, inquiry: GroundingInquiry) -> Grounding:
        return await self._ask("grounding", inquiry, self._desk.judge.grounding)

    async def coverage(self, inquiry: CoverageInquiry) -> Coverage:
        return await self._ask("coverage", inquiry, self._desk.judge.coverage)

    async def grading(self, inquiry: GradingInquiry) -> Grading:
        return await self._ask("grading", inquiry, self._desk.judge.grading)

    @property
    def grading_at_hand(self) -> Grading | None:
        grading = self._found.get("grading")
        return grading if isinstance(grading, Grading) else None

    async def _ask(self, name: str, inquiry: Inquiry, method: Callable[[Inquiry], Awaitable[Finding]]) -> Finding:
        if name not in self._found:
            key = digest(self._desk.fingerprint, name, inquiry.to_json())
            self._found[name] = await self._desk.find(inquiry, method)
            self._writer.finding(self._slot, name, key, self._found[name])
        finding = self._found[name]
        if isinstance(finding, Failure):
            raise JudgeError(finding.kind, finding.message, finding.raw)
        return cast(Finding, finding)
