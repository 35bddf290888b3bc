"""The interface of every judge, and the rate limits and budgets that wrap one."""

import asyncio
import contextlib
import inspect
import time
from collections.abc import AsyncIterator, Callable
from functools import cached_property
from typing import cast

from pydantic import ValidationError

from chidu.errors import BudgetError, JudgeError
from chidu.i18n import Phrase
from chidu.models.base import digest, first_error
from chidu.models.run import JudgeIdentity, Spend
from chidu.models.verdict import (
    REPLY_TYPES,
    Choice,
    Coverage,
    Grading,
    GradingRequest,
    Grounding,
    JudgeRequest,
    Verdict,
)
from chidu.user_code.loading import instance_digest

_OVER_BUDGET = Phrase(
    "Stopped at the budget: {spent:.4g} of {limit:g} {currency} is spent, and the next request could cost {most:.2g}. "
    "Raise --budget to finish.",
    "已达预算上限：{limit:g} {currency} 中已用 {spent:.4g}，下一个请求最多可能花费 {most:.2g}。请提高 --budget。",
)


class RateLimiter:
    """Spaces requests evenly to keep to a rate.

    A token bucket that starts full would send twice the limit in the first minute.
    """

    def __init__(self, requests_per_minute: float | None, tokens_per_minute: float | None) -> None:
        self._per_request = 60 / requests_per_minute if requests_per_minute else 0
        self._per_token = 60 / tokens_per_minute if tokens_per_minute else 0
        self._paused_until = self._requests_until = self._tokens_until = 0.0
        self._line = asyncio.Lock()

    async def acquire(self, tokens: int) -> None:
        async with self._line:
            while (wait := max(self._paused_until, self._requests_until, self._tokens_until) - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            now = time.monotonic()
            self._requests_until, self._tokens_until = now + self._per_request, now + tokens * self._per_token

    def correct(self, tokens: int) -> None:
        """Account for a reply that used this many more tokens than were reserved for it."""
        if tokens > 0:
            self._tokens_until = max(self._tokens_until, time.monotonic()) + tokens * self._per_token

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)


class Budget:
    """A limit on money, which a judge and an embedding model share.

    Each request reserves its greatest likely cost, so those in flight cannot overrun it.
    """

    def __init__(self, limit: float, spent_before: Spend | None = None) -> None:
        self._limit, self.spent_before = limit, spent_before or Spend()
        self._payers: list[Callable[[], float]] = []
        self.currency = ""
        self._reserved, self._in_flight = 0.0, 0
        self._released = asyncio.Event()

    def cover(self, spent: Callable[[], float], currency: str | None) -> None:
        """Count one more payer's running total against the limit."""
        self._payers.append(spent)
        self.currency = self.currency or currency or ""

    @contextlib.asynccontextmanager
    async def reserve(self, most: float) -> AsyncIterator[None]:
        while (spent := sum(it() for it in self._payers)) + self._reserved + most > self._limit:
            if not self._in_flight:
                raise BudgetError(_OVER_BUDGET.fill(spent=spent, limit=self._limit, currency=self.currency, most=most))
            self._released.clear()
            await self._released.wait()
        self._reserved, self._in_flight = self._reserved + most, self._in_flight + 1
        try:
            yield
        finally:
            self._reserved, self._in_flight = self._reserved - most, self._in_flight - 1
            self._released.set()


class Judge:
    """Answers the metrics' requests about an answer. Subclass it to write your own.

    Define a method, sync or async, for each kind of request that you support: `grading`, `grounding`, `coverage`,
    `rubric` or `preference`. It takes the request and returns the verdict, or a dict of the verdict's fields.
    Calls may overlap. An exception fails only the scores that needed that verdict.
    """

    name: str = ""
    """Shown in reports. By default, the name of the class."""
    version: str | None = None
    """Change it whenever verdicts could change. Without one, any edit to the class makes it another judge."""
    is_remote: bool = False
    """True if it only waits on the network, so that it can work while the app is being timed."""
    _grades_parts_together = False

    def __init_subclass__(cls) -> None:
        cls.name = cls.name or cls.__name__

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that shapes a verdict. Cached verdicts, resumed runs and comparisons go by it."""
        return digest(self.name, self.version or instance_digest(self, up_to=Judge))

    @property
    def identity(self) -> JudgeIdentity:
        """What a run stores of its judge."""
        return JudgeIdentity(name=self.name, fingerprint=self.fingerprint)

    def cache_scope(self, kind: str) -> str:
        """The part of a cache key that stands for this judge, for one kind of request."""
        return self.fingerprint

    def supports(self, kind: str) -> bool:
        return hasattr(self, kind)

    async def open(self) -> None:
        """Get ready before the app is called. Raise `ChiduError` to stop the run."""

    async def close(self) -> None:
        """Release what `open` acquired."""

    async def ask(self, request: JudgeRequest) -> Verdict:
        """Pass the request to the method for its kind, and check what that returns."""
        if (method := getattr(self, request.kind, None)) is None:
            raise JudgeError("unsupported", f"The judge {self.name} has no {request.kind} method.")
        if isinstance(request, GradingRequest) and request.needs_all and not self._grades_parts_together:
            parts = (request.model_copy(update={"references": (it,), "needs_all": False}) for it in request.references)
            return Grading.of_parts([cast(Grading, await self.ask(part)) for part in parts])
        reply = await (method(request) if inspect.iscoroutinefunction(method) else asyncio.to_thread(method, request))
        try:
            verdict = REPLY_TYPES[request.kind].model_validate(reply)
        except ValidationError as error:
            fault = first_error(error)
            problem = ": ".join(filter(None, (fault.path, fault.rule)))
        else:
            if not (problem := _mismatch(request, verdict)):
                return verdict
        raise JudgeError("bad_reply", f"{self.name}.{request.kind} gave no usable verdict: {problem}.")

    @property
    def spend(self) -> Spend:
        """What its requests have cost so far."""
        return Spend()

    def estimate(self, request: JudgeRequest) -> Spend:
        """What a request should cost, without sending it."""
        return Spend()

    def diagnostics(self) -> dict[str, object]:
        """What it has learned about its endpoint, for `chidu judge check`."""
        return {}

    def with_budget(self, budget: Budget) -> "Judge":
        """This judge, but stopping before the budget is spent."""
        return BudgetedJudge(self, budget)

    def on_workers(self, send: "Callable[[Judge], Judge]") -> "Judge":
        """This judge, with `send` applied to each part of it that a cluster's workers can run."""
        return self


def _mismatch(request: JudgeRequest, verdict: Verdict) -> str:
    """Why a well-formed verdict cannot be the answer to this request. Empty if it can."""
    match verdict:
        case Grading(correct=None, declined=False) if getattr(request, "references", ()):
            return "there is a reference, so `correct` must be true or false"
        case Choice() if verdict.choice not in getattr(request, "choices", ("first", "second", "tie")):
            return f"{verdict.choice!r:.80} is not one of the choices"
        case Grounding():
            cited = [it.chunk for it in verdict.claims if it.chunk is not None]
        case Coverage():
            cited = [number for it in verdict.statements for number in it.chunks]
        case _:
            return ""
    count = len(getattr(request, "contexts", ()))
    return "" if all(1 <= number <= count for number in cited) else f"chunks are numbered from 1 to {count}"


class JudgeWrapper(Judge):
    """Passes everything on to another judge. A subclass overrides what it adds."""

    def __init__(self, inner: Judge) -> None:
        self.inner, self.name, self.is_remote, self.fingerprint = inner, inner.name, inner.is_remote, inner.fingerprint

    @property
    def identity(self) -> JudgeIdentity:
        return self.inner.identity

    def cache_scope(self, kind: str) -> str:
        return self.inner.cache_scope(kind)

    def supports(self, kind: str) -> bool:
        return self.inner.supports(kind)

    async def open(self) -> None:
        await self.inner.open()

    async def close(self) -> None:
        await self.inner.close()

    async def ask(self, request: JudgeRequest) -> Verdict:
        return await self.inner.ask(request)

    @property
    def spend(self) -> Spend:
        return self.inner.spend

    def estimate(self, request: JudgeRequest) -> Spend:
        return self.inner.estimate(request)

    def diagnostics(self) -> dict[str, object]:
        return self.inner.diagnostics()


class RateLimitedJudge(JudgeWrapper):
    """Spaces out a judge's requests. It counts tokens by the judge's own estimate."""

    def __init__(self, inner: Judge, limiter: RateLimiter) -> None:
        super().__init__(inner)
        self._limiter = limiter

    async def ask(self, request: JudgeRequest) -> Verdict:
        expected = self.estimate(request)
        await self._limiter.acquire(expected.input_tokens + expected.output_tokens)
        return await self.inner.ask(request)


class BudgetedJudge(JudgeWrapper):
    """Raises `BudgetError` instead of sending a request that the budget cannot cover."""

    def __init__(self, inner: Judge, budget: Budget) -> None:
        super().__init__(inner)
        self._budget, before = budget, budget.spent_before.money or 0
        budget.cover(lambda: before + (inner.spend.money or 0), inner.spend.currency)

    async def ask(self, request: JudgeRequest) -> Verdict:
        async with self._budget.reserve(self.estimate(request).money or 0):
            return await self.inner.ask(request)
