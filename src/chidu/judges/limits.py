"""Rate limits and budgets for a judge's requests."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

from chidu.errors import BudgetError
from chidu.i18n import Phrase

_OVER_BUDGET = Phrase(
    "Stopped at the budget: {spent:.4g} of {limit:g} {currency} is spent, and the next request could cost {most:.2g}. "
    "Raise --budget to finish.",
    "已达预算上限：{limit:g} {currency} 中已用 {spent:.4g}，下一个请求最多可能花费 {most:.2g}。请提高 --budget。",
)


class RateLimiter:
    """Spreads requests evenly. A bucket that starts full would send twice the limit in the first minute."""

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
        """A reply used this many more tokens than were reserved for it."""
        if tokens > 0:
            self._tokens_until = max(self._tokens_until, time.monotonic()) + tokens * self._per_token

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)


class Budget:
    """A limit on money. Each request reserves its greatest likely cost, so those in flight cannot overrun it."""

    def __init__(self, limit: float, spent: Callable[[], float], currency: str | None) -> None:
        self._limit, self._spent, self._currency = limit, spent, currency or ""
        self._reserved, self._in_flight = 0.0, 0
        self._released = asyncio.Event()

    @contextlib.asynccontextmanager
    async def reserve(self, most: float) -> AsyncIterator[None]:
        while (spent := self._spent()) + self._reserved + most > self._limit:
            if not self._in_flight:
                raise BudgetError(_OVER_BUDGET.fill(spent=spent, limit=self._limit, currency=self._currency, most=most))
            self._released.clear()
            await self._released.wait()
        self._reserved, self._in_flight = self._reserved + most, self._in_flight + 1
        try:
            yield
        finally:
            self._reserved, self._in_flight = self._reserved - most, self._in_flight - 1
            self._released.set()
