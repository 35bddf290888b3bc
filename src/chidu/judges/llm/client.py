"""Call an LLM API: retry failures, negotiate the request format, apply limits and count the cost."""

import asyncio
import contextlib
import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

from chidu.errors import BudgetError, ChiduError, JudgeError, JudgeUnavailableError
from chidu.i18n import Phrase
from chidu.judges.base import Budget, RateLimiter
from chidu.judges.llm.messages import (
    Dialect,
    ErrorKind,
    Prompt,
    Reply,
    RequestError,
    Tokens,
    Transport,
    classify_error,
    count_tokens,
)
from chidu.judges.llm.settings import LLMJudge
from chidu.judges.llm.usage import CostTracker
from chidu.utils.secrets import hidden, remember_secrets
from chidu.utils.system import storable

T = TypeVar("T")

FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 8
_RATE_LIMIT_WAITS = (2, 8, 32, 120, 120)
"""In first waits, and the last repeats. Together they outlast a limit by the minute."""
_LONGEST_PAUSE_SECONDS = 600
_ATTEMPTS_AT_A_SILENT_ADDRESS = 3
_FAILURES_THAT_STOP = {"doubtful": 3, "working": 20}
"""Requests in a row that fail for good. A doubtful endpoint has never answered, or its rate limit does not lift."""
_SHORTEST_SECRET = 6
_LONGEST_MESSAGE = 500
_STOPPED = {
    "judge": Phrase("The judge {place} {cause}", "评判器 {place} {cause}"),
    "embeddings": Phrase("The embeddings endpoint {place} {cause}", "向量模型 {place} {cause}"),
}
_FATAL = {
    "key": Phrase("refused the key ({said}). {advice}", "拒绝了密钥（{said}）。{advice}"),
    "model": Phrase(
        "has no such model or path ({said}). Check --{option} and --{option}-base-url.",
        "没有这个模型或路径（{said}）。请检查 --{option} 和 --{option}-base-url。",
    ),
    "balance": Phrase("reports an empty balance or a spent quota ({said}).", "余额不足或额度已用完（{said}）。"),
}
_ASKS_TO_WAIT = Phrase("asks to wait {seconds:.0f} s ({said}).", "要求等待 {seconds:.0f} 秒（{said}）。")
_UNREACHABLE = Phrase("cannot be reached ({said}).", "无法连接（{said}）。")
_KEEPS_FAILING = Phrase("keeps failing ({said}).", "持续出错（{said}）。")
_TIMED_OUT = re.compile(r"^no reply within (\S+) s$")

_ESTIMATE_MARGIN = 2


def _backoff(error: RequestError, kind: ErrorKind, waits: int) -> float:
    # An endpoint that names its delay is believed, until it has refused three more times.
    if kind == "rate_limited" and (error.retry_after is None or waits >= 3):
        return FIRST_WAIT_SECONDS * _RATE_LIMIT_WAITS[min(waits, len(_RATE_LIMIT_WAITS) - 1)] * random.uniform(1, 1.25)
    return min(FIRST_WAIT_SECONDS * 2.0**waits, _LONGEST_WAIT_SECONDS) * random.uniform(0.5, 1.5)


class Retrier:
    """Retries one endpoint's requests with jittered backoff."""

    def __init__(
        self,
        option: str,
        place: str | Phrase,
        key_advice: Phrase,
        secrets: Iterable[str],
        attempts: int,
        limiter: RateLimiter,
    ) -> None:
        """`option` is judge or embeddings, and `place` names the model and its address. Both are for messages."""
        self._option, self._place, self._key_advice = option, place, key_advice
        self._secrets, self._attempts, self._limiter = set(secrets), attempts, limiter
        self._first_request = asyncio.Lock()
        self._silences = self._failures_in_a_row = 0
        self.replies = 0
        self.stopped: ChiduError | None = None

    def redacted(self, text: str) -> str:
        return hidden(storable(text), self._secrets, _SHORTEST_SECRET)

    def classify(self, error: RequestError) -> ErrorKind:
        return classify_error(error, self._place.en if isinstance(self._place, Phrase) else self._place)

    def stop(self, cause: Phrase) -> NoReturn:
        said = _STOPPED[self._option].fill(place=self._place, cause=cause)
        self.stopped = self.stopped or JudgeUnavailableError(Phrase(self.redacted(said.en), self.redacted(said.zh)))
        raise self.stopped

    async def call(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Retry while `attempt` raises `RequestError`. Raises `JudgeError` for this case, `ChiduError` for the run."""
        at_start = before = self.replies
        failures = waits = 0
        while True:
            try:
                async with self._alone_until_answered():
                    reply = await attempt()
                    self.replies, self._failures_in_a_row = self.replies + 1, 0
                    return reply
            except RequestError as error:
                error.message = self.redacted(error.message)[:_LONGEST_MESSAGE]
                kind = self.classify(error)
                if error.status == 403 and kind == "key" and self.replies:
                    kind = "rejected"  # The key has worked, so a gateway has blocked this case.
                # A 429 while our other requests get through is no sign that this one cannot.
                queueing = kind == "rate_limited" and self.replies > before and waits < 4 * self._attempts
                failures = 0 if queueing else failures + 1
                before = self.replies
                self._give_up_if_due(error, kind, failures, others_answered=self.replies > at_start)
                if error.retry_after is not None:
                    self._limiter.pause(error.retry_after)
                await asyncio.sleep(_backoff(error, kind, waits))
                waits += 1

    @contextlib.asynccontextmanager
    async def _alone_until_answered(self) -> AsyncIterator[None]:
        """Send one request at a time until one is answered, so that only it has to find out what is accepted."""
        if not self.replies:
            async with self._first_request:
                if not self.replies:
                    yield
                    return
        yield

    def _give_up_if_due(self, error: RequestError, kind: ErrorKind, failures: int, others_answered: bool) -> None:
        en = self.redacted(str(error)).rstrip(".")
        said = Phrase(en, _TIMED_OUT.sub(r"\1 秒内没有响应", en))
        if kind in _FATAL:
            self.stop(_FATAL[kind].fill(said=said, advice=self._key_advice, option=self._option))
        if kind == "moderated":
            raise JudgeError(kind, f"The provider's moderation blocked this case ({en}).")
        if kind == "too_long":
            raise JudgeError(kind, f"This case is too long for the model ({en}).")
        if (error.retry_after or 0) > _LONGEST_PAUSE_SECONDS:
            self.stop(_ASKS_TO_WAIT.fill(seconds=error.retry_after, said=said))
        self._silences = self._silences + 1 if error.status is None and not self.replies else 0
        exhausted = kind == "rejected" or failures >= self._attempts
        gone = kind == "unreachable" and exhausted and not others_answered
        if gone or self._silences >= _ATTEMPTS_AT_A_SILENT_ADDRESS:
            self.stop(_UNREACHABLE.fill(said=said))
        if not exhausted:
            return
        self._failures_in_a_row += 1
        outlasted = kind == "rate_limited" and failures > len(_RATE_LIMIT_WAITS)
        if self._failures_in_a_row >= _FAILURES_THAT_STOP["working" if self.replies and not outlasted else "doubtful"]:
            self.stop(_KEEPS_FAILING.fill(said=said))
        tries = "rejected the request" if kind == "rejected" else f"failed {failures} time(s)"
        raise JudgeError(kind, f"The endpoint {tries} ({en}).")


class QueueAwareTimeout:
    """A time limit that allows for a server which takes our requests one at a time."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._in_flight = self._most_in_flight = self._answered = 0

    async def wait_for(self, request: Coroutine[Any, Any, T], patience: int = 1) -> T:
        """Await a request, restarting the clock while the requests that may be ahead of it are being answered.

        `patience` multiplies the time limit.
        """
        seconds = self._seconds * patience
        self._in_flight += 1
        self._most_in_flight = max(self._most_in_flight, self._in_flight)
        loop, at_start = asyncio.get_running_loop(), self._answered
        timer: asyncio.TimerHandle

        def check(seen: int) -> None:
            nonlocal timer
            if self._answered == seen or self._answered - at_start > 2 * self._most_in_flight:
                deadline.reschedule(0)
            else:
                timer = loop.call_later(seconds, check, self._answered)

        timer = loop.call_later(seconds, check, at_start)
        try:
            async with asyncio.timeout(None) as deadline:
                return await request
        except TimeoutError:
            raise RequestError(None, f"no reply within {seconds:g} s", code="timeout") from None
        finally:
            timer.cancel()
            self._in_flight, self._answered = self._in_flight - 1, self._answered + (not deadline.expired())


class LLMClient:
    def __init__(self, transport: Transport, settings: LLMJudge, place: str | Phrase, key_advice: Phrase) -> None:
        """`place` names the judge and its address in messages."""
        self._transport, self._currency = transport, settings.currency
        self._limiter = RateLimiter(settings.requests_per_minute, settings.tokens_per_minute)
        self._timeout = QueueAwareTimeout(settings.timeout)
        self._budget: Budget | None = None
        self._most_output = 0
        remember_secrets([settings.api_key.get_secret_value()] if settings.api_key else [])
        self.retrier = Retrier("judge", place, key_advice, transport.secrets, settings.attempts, self._limiter)
        self.costs = CostTracker(settings)
        self.dialect = transport.dialect

    def set_budget(self, budget: Budget) -> None:
        """Limit spending, counting what was spent before.

        Earlier tokens with no price in this currency are counted at the current prices.
        """
        spent_before, self._budget = budget.spent_before, budget
        tokens = Tokens(spent_before.input_tokens, spent_before.output_tokens, spent_before.cached_tokens)
        known = spent_before.money if spent_before.currency == self._currency else None
        before = self.costs.price(tokens) if known is None else known
        budget.cover(lambda: before + self.costs.money, self._currency)

    async def reply_to(self, prompt: Prompt, max_tokens: int, *, plain: bool = False, patience: int = 1) -> Reply:
        """Send a prompt, with retries, and return the reply.

        `plain` asks without structured output, and `patience` multiplies the time limit.
        Raises `JudgeError` for this prompt, `ChiduError` for the run.
        """
        return await self.retrier.call(lambda: self._negotiate(prompt, max_tokens, plain, patience))

    async def _negotiate(self, prompt: Prompt, max_tokens: int, plain: bool, patience: int) -> Reply:
        """Send a prompt, trying other request formats if the endpoint rejects this one.

        A dialect is kept only once it has worked, so one odd case cannot spoil it for the rest.
        """
        dialect, keep = replace(self.dialect, mode="text") if plain else self.dialect, not plain
        tried = [dialect]
        while True:
            try:
                reply = await self._send(prompt, dialect, max_tokens, patience)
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

    async def _send(self, prompt: Prompt, dialect: Dialect, max_tokens: int, patience: int) -> Reply:
        read, retrier = prompt.tokens, self.retrier
        # Some providers let thinking run past the reply's limit.
        most = self.costs.price(Tokens(read * _ESTIMATE_MARGIN, max(max_tokens, self._most_output)))
        try:
            async with self._budget.reserve(most) if self._budget else contextlib.nullcontext():
                if not retrier.stopped:
                    await self._limiter.acquire(read + prompt.expected_tokens)
                if retrier.stopped:
                    raise retrier.stopped
                reply = await self._timeout.wait_for(self._transport.send(prompt, dialect, max_tokens), patience)
                tokens = reply.tokens or Tokens(read, count_tokens(reply.text))
                self.costs.record(tokens, estimated=reply.tokens is None)
                if tokens.output > max_tokens:
                    self._most_output = max(self._most_output, tokens.output)
        except BudgetError as error:
            retrier.stopped = retrier.stopped or error
            raise retrier.stopped from None
        self._limiter.correct(tokens.input + tokens.output - read - prompt.expected_tokens)
        return reply
