"""Retry failed API requests, and decide whether a failure ends one case or the whole run."""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from typing import Any, NoReturn, TypeVar

from chidu.errors import ChiduError, JudgeError, JudgeUnavailableError
from chidu.i18n import Phrase
from chidu.judges.limits import RateLimiter
from chidu.judges.llm.messages import ErrorKind, RequestError, classify_error
from chidu.utils.secrets import hidden
from chidu.utils.system import storable

T = TypeVar("T")

FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 8
_LONGEST_PAUSE_SECONDS = 600
_ATTEMPTS_AT_A_SILENT_ADDRESS = 3
_FAILURES_THAT_STOP = {"never answered": 3, "has answered": 20}
"""Requests in a row that fail for good."""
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


class Retrier:
    """Retries one endpoint's requests with jittered backoff."""

    def __init__(
        self, option: str, place: str, key_advice: Phrase, secrets: Iterable[str], attempts: int, limiter: RateLimiter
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
        return classify_error(error, self._place)

    def stop(self, cause: Phrase) -> NoReturn:
        said = _STOPPED[self._option].fill(place=self._place, cause=cause)
        self.stopped = self.stopped or JudgeUnavailableError(Phrase(self.redacted(said.en), self.redacted(said.zh)))
        raise self.stopped

    async def call(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Retry while `attempt` raises `RequestError`. Raises `JudgeError` for this case, `ChiduError` for the run."""
        at_start, failures, waits = self.replies, 0, 0
        while True:
            before = self.replies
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
                failures += kind != "rate_limited" or self.replies == before or waits >= 4 * self._attempts
                self._give_up_if_due(error, kind, failures, others_answered=self.replies > at_start)
                if error.retry_after is not None:
                    self._limiter.pause(error.retry_after)
                await asyncio.sleep(
                    min(FIRST_WAIT_SECONDS * 2.0**waits, _LONGEST_WAIT_SECONDS) * random.uniform(0.5, 1.5)
                )
                waits += 1

    @contextlib.asynccontextmanager
    async def _alone_until_answered(self) -> AsyncIterator[None]:
        """One request finds out what the endpoint accepts, so that the rest need not."""
        if not self.replies:
            async with self._first_request:
                if not self.replies:
                    yield
                    return
        yield

    def _give_up_if_due(self, error: RequestError, kind: ErrorKind, failures: int, others_answered: bool) -> None:
        said = self.redacted(str(error)).rstrip(".")
        if kind in _FATAL:
            self.stop(_FATAL[kind].fill(said=said, advice=self._key_advice, option=self._option))
        if kind == "moderated":
            raise JudgeError(kind, f"The provider's moderation blocked this case ({said}).")
        if kind == "too_long":
            raise JudgeError(kind, f"This case is too long for the model ({said}).")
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
        if self._failures_in_a_row >= _FAILURES_THAT_STOP["has answered" if self.replies else "never answered"]:
            self.stop(_KEEPS_FAILING.fill(said=said))
        tries = "rejected the request" if kind == "rejected" else f"failed {failures} time(s)"
        raise JudgeError(kind, f"The endpoint {tries} ({said}).")


class QueueAwareTimeout:
    """A time limit that allows for a server which takes our requests one at a time."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._in_flight = self._most_in_flight = self._answered = 0

    async def wait_for(self, request: Coroutine[Any, Any, T]) -> T:
        """The clock starts again while the requests that may be ahead of this one are being answered."""
        self._in_flight += 1
        self._most_in_flight = max(self._most_in_flight, self._in_flight)
        loop, at_start = asyncio.get_running_loop(), self._answered
        timer: asyncio.TimerHandle

        def check(seen: int) -> None:
            nonlocal timer
            if self._answered == seen or self._answered - at_start > 2 * self._most_in_flight:
                deadline.reschedule(0)
            else:
                timer = loop.call_later(self._seconds, check, self._answered)

        timer = loop.call_later(self._seconds, check, at_start)
        try:
            async with asyncio.timeout(None) as deadline:
                return await request
        except TimeoutError:
            raise RequestError(None, f"no reply within {self._seconds:g} s", code="timeout") from None
        finally:
            timer.cancel()
            self._in_flight, self._answered = self._in_flight - 1, self._answered + (not deadline.expired())
