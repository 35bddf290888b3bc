"""Counting requests, tokens and money, and keeping to a budget."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from chidu.core.errors import BudgetError
from chidu.core.spend import Spend
from chidu.judges.llm.exchange import Tokens
from chidu.judges.llm.settings import LLMJudge

_ESTIMATE_MARGIN = 2


class Meter:
    def __init__(self, settings: LLMJudge) -> None:
        self._settings = settings
        self._requests = self._input = self._cached = self._output = 0
        self._estimated = False
        self._budget: float | None = None
        self._spent_before = self._held = 0.0
        self._holds = 0
        self._released = asyncio.Event()

    @property
    def spend(self) -> Spend:
        return Spend(
            requests=self._requests,
            input_tokens=self._input,
            cached_tokens=self._cached,
            output_tokens=self._output,
            estimated=self._estimated,
            money=self._money if self._settings.currency else None,
            currency=self._settings.currency,
        )

    def record(self, tokens: Tokens, *, estimated: bool) -> None:
        self._requests += 1
        self._input += tokens.input
        self._cached += tokens.cached
        self._output += tokens.output
        self._estimated |= estimated

    def limit(self, budget: float, spent_before: Spend) -> None:
        """What was spent before without these prices is counted at them."""
        tokens = Tokens(spent_before.input_tokens, spent_before.output_tokens, spent_before.cached_tokens)
        same_money = spent_before.money if spent_before.currency == self._settings.currency else None
        self._budget, self._spent_before = budget, self._price(tokens) if same_money is None else same_money

    @contextlib.asynccontextmanager
    async def holding(self, input_tokens: int, room: int) -> AsyncIterator[None]:
        """Set aside the most that a request should cost, so that those in flight cannot overrun the budget."""
        most = self._price(Tokens(input_tokens * _ESTIMATE_MARGIN, room))
        while (
            self._budget is not None and (spent := self._spent_before + self._money) + self._held + most > self._budget
        ):
            if not self._holds:
                raise BudgetError(
                    f"Stopped at the budget: {spent:.4g} of {self._budget:g} {self._settings.currency} is spent, "
                    f"and the next request could cost {most:.2g}. Raise --budget to finish."
                )
            self._released.clear()
            await self._released.wait()
        self._held, self._holds = self._held + most, self._holds + 1
        try:
            yield
        finally:
            self._held, self._holds = self._held - most, self._holds - 1
            self._released.set()

    @property
    def _money(self) -> float:
        return self._price(Tokens(self._input, self._output, self._cached))

    def _price(self, tokens: Tokens) -> float:
        prices = self._settings
        read, written = prices.input_price or 0, prices.output_price or 0
        cached = read if prices.cached_price is None else prices.cached_price
        return ((tokens.input - tokens.cached) * read + tokens.cached * cached + tokens.output * written) / 1e6
