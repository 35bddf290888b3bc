"""Send prompts to one model: negotiate the request format, apply limits, and count the cost."""

import contextlib
from dataclasses import replace

from chidu.errors import BudgetError
from chidu.i18n import Phrase
from chidu.judges.limits import Budget, RateLimiter
from chidu.judges.llm.messages import Dialect, Prompt, Reply, RequestError, Tokens, Transport, count_tokens
from chidu.judges.llm.retrying import QueueAwareTimeout, Retrier
from chidu.judges.llm.settings import LLMJudge
from chidu.models.run import Spend
from chidu.utils.secrets import remember_secrets

_ESTIMATE_MARGIN = 2


class CostTracker:
    """Adds up requests and tokens, and prices them."""

    def __init__(self, settings: LLMJudge) -> None:
        self._settings = settings
        self._requests = self._input = self._cached = self._output = 0
        self._estimated = False

    @property
    def spend(self) -> Spend:
        return Spend(
            requests=self._requests,
            input_tokens=self._input,
            cached_tokens=self._cached,
            output_tokens=self._output,
            estimated=self._estimated,
            money=self.money if self._settings.currency else None,
            currency=self._settings.currency,
        )

    def record(self, tokens: Tokens, *, estimated: bool) -> None:
        self._requests += 1
        self._input += tokens.input
        self._cached += tokens.cached
        self._output += tokens.output
        self._estimated |= estimated

    @property
    def money(self) -> float:
        return self.price(Tokens(self._input, self._output, self._cached))

    def price(self, tokens: Tokens) -> float:
        prices = self._settings
        read, written = prices.input_price or 0, prices.output_price or 0
        cached = read if prices.cached_price is None else prices.cached_price
        return ((tokens.input - tokens.cached) * read + tokens.cached * cached + tokens.output * written) / 1e6


class LLMClient:
    def __init__(self, transport: Transport, settings: LLMJudge, place: str, key_advice: Phrase) -> None:
        """`place` names the judge and its address in messages."""
        self._transport, self._currency = transport, settings.currency
        self._limiter = RateLimiter(settings.requests_per_minute, settings.tokens_per_minute)
        self._timeout = QueueAwareTimeout(settings.timeout)
        self._budget: Budget | None = None
        remember_secrets([settings.api_key.get_secret_value()] if settings.api_key else [])
        self.retrier = Retrier("judge", place, key_advice, transport.secrets, settings.attempts, self._limiter)
        self.costs = CostTracker(settings)
        self.dialect = transport.dialect

    def set_budget(self, limit: float, spent_before: Spend) -> None:
        """What was spent before without these prices is counted at them."""
        tokens = Tokens(spent_before.input_tokens, spent_before.output_tokens, spent_before.cached_tokens)
        known = spent_before.money if spent_before.currency == self._currency else None
        before = self.costs.price(tokens) if known is None else known
        self._budget = Budget(limit, lambda: before + self.costs.money, self._currency)

    async def reply_to(self, prompt: Prompt, max_tokens: int, *, plain: bool = False) -> Reply:
        """`plain` asks without structured output. Raises `JudgeError` for this prompt, `ChiduError` for the run."""
        return await self.retrier.call(lambda: self._negotiate(prompt, max_tokens, plain))

    async def _negotiate(self, prompt: Prompt, max_tokens: int, plain: bool) -> Reply:
        """A dialect is kept only once it has worked, so one odd case cannot spoil it for the rest."""
        dialect, keep = replace(self.dialect, mode="text") if plain else self.dialect, not plain
        tried = [dialect]
        while True:
            try:
                reply = await self._send(prompt, dialect, max_tokens)
            except RequestError as error:
                kind = self.retrier.classify(error)
                options = []
                if kind == "too_long" and ("max_" in error.message or "completion" in error.message):
                    options, keep = (
                        [replace(dialect, max_tokens_field=None)],
                        False,
                    )  # The reply's limit counts too.
                elif kind == "rejected" or (kind == "busy" and not self.retrier.replies):
                    options = list(dialect.answering(f"{error.param} {error.message}"))
                    options += dialect.guesses() if kind == "rejected" and not self.retrier.replies else ()
                if not (untried := [option for option in options if option not in tried]):
                    raise
                tried.append(dialect := untried[0])
            else:
                if keep and len(tried) > 1:
                    self.dialect = dialect
                return reply

    async def _send(self, prompt: Prompt, dialect: Dialect, max_tokens: int) -> Reply:
        read, retrier = prompt.tokens, self.retrier
        most = self.costs.price(Tokens(read * _ESTIMATE_MARGIN, max_tokens))
        try:
            async with self._budget.reserve(most) if self._budget else contextlib.nullcontext():
                if not retrier.stopped:
                    await self._limiter.acquire(read + prompt.expected_tokens)
                if retrier.stopped:
                    raise retrier.stopped
                reply = await self._timeout.wait_for(self._transport.send(prompt, dialect, max_tokens))
                tokens = reply.tokens or Tokens(read, count_tokens(reply.text))
                self.costs.record(tokens, estimated=reply.tokens is None)
        except BudgetError as error:
            retrier.stopped = retrier.stopped or error
            raise retrier.stopped from None
        self._limiter.correct(tokens.input + tokens.output - read - prompt.expected_tokens)
        return reply
