"""Getting a reply out of an endpoint: waiting, retrying, learning its dialect, and knowing when to give up."""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import NoReturn

from chidu.core.encoding import storable
from chidu.core.errors import BudgetError, ChiduError, JudgeError, JudgeUnavailableError
from chidu.core.secrets import remember_secrets
from chidu.judges.llm.dialect import Dialect
from chidu.judges.llm.exchange import Channel, Prompt, Reply, RequestError, Tokens, count_tokens
from chidu.judges.llm.meter import Meter
from chidu.judges.llm.pacing import Pace, Patience
from chidu.judges.llm.settings import LLMJudge
from chidu.judges.llm.troubles import Trouble, trouble_of

FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 8
_LONGEST_PAUSE_SECONDS = 600
_ATTEMPTS_AT_A_SILENT_ADDRESS = 3
_FAILURES_THAT_STOP = {"never answered": 3, "has answered": 20}
"""Requests in a row that fail for good."""
_SHORTEST_SECRET = 6
_LONGEST_MESSAGE = 500


def backing_off(waits: int) -> float:
    """Seconds until the next attempt, after this many earlier waits. They vary, so that requests spread out."""
    return min(FIRST_WAIT_SECONDS * 2.0**waits, _LONGEST_WAIT_SECONDS) * random.uniform(0.5, 1.5)


class Caller:
    def __init__(self, channel: Channel, settings: LLMJudge, place: str, key_advice: str) -> None:
        """`place` names the judge and its address in messages."""
        self._channel, self._place, self._key_advice = channel, place, key_advice
        self._attempts = settings.attempts
        self._pace = Pace(settings.requests_per_minute, settings.tokens_per_minute)
        self._patience = Patience(settings.timeout)
        self._secrets = sorted({it for it in channel.secrets if len(it) >= _SHORTEST_SECRET}, key=len, reverse=True)
        remember_secrets([settings.api_key.get_secret_value()] if settings.api_key else [])
        self._learning = asyncio.Lock()
        self._replies = self._silences = self._failures_in_a_row = 0
        self._stopped: ChiduError | None = None
        self.meter = Meter(settings)
        self.dialect = channel.dialect

    def redacted(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return storable(text)

    def stop(self, cause: str) -> NoReturn:
        self._stopped = self._stopped or JudgeUnavailableError(self.redacted(f"The judge {self._place} {cause}"))
        raise self._stopped

    async def reply_to(self, prompt: Prompt, room: int, *, plain: bool = False) -> Reply:
        """`plain` asks without structured output. Raises `JudgeError` for this prompt, `ChiduError` for the run."""
        at_start, failures, waits = self._replies, 0, 0
        while True:
            before = self._replies
            try:
                async with self._alone_until_answered():
                    return await self._negotiate(prompt, room, plain)
            except RequestError as error:
                trouble = trouble_of(error, self._place)
                if error.status == 403 and trouble == "key" and self._replies:
                    trouble = "rejected"  # The key has worked, so a gateway has taken against this case.
                # Losing a turn to our own other requests is no sign that this one cannot succeed.
                failures += trouble != "rate_limited" or self._replies == before or waits >= 4 * self._attempts
                self._give_up_if_due(error, trouble, failures, others_answered=self._replies > at_start)
                wait = backing_off(waits)
                waits += 1
                if error.retry_after is not None:
                    self._pace.pause(error.retry_after)
                await asyncio.sleep(wait)

    @contextlib.asynccontextmanager
    async def _alone_until_answered(self) -> AsyncIterator[None]:
        """One request finds out what the endpoint accepts, so that the rest need not."""
        if not self._replies:
            async with self._learning:
                if not self._replies:
                    yield
                    return
        yield

    async def _negotiate(self, prompt: Prompt, room: int, plain: bool) -> Reply:
        """A dialect is kept only once it has worked, so one odd case cannot spoil it for the rest."""
        dialect, keep = replace(self.dialect, mode="text") if plain else self.dialect, not plain
        tried = [dialect]
        while True:
            try:
                reply = await self._send(prompt, dialect, room)
            except RequestError as error:
                trouble = trouble_of(error, self._place)
                options = []
                if trouble == "too_long" and ("max_" in error.message or "completion" in error.message):
                    options, keep = [replace(dialect, room_field=None)], False  # The room kept for the reply counts.
                elif trouble == "rejected" or (trouble == "busy" and not self._replies):
                    options = list(dialect.answering(f"{error.param} {error.message}"))
                    options += dialect.guesses() if trouble == "rejected" and not self._replies else ()
                if not (untried := [option for option in options if option not in tried]):
                    raise
                tried.append(dialect := untried[0])
            else:
                if keep and len(tried) > 1:
                    self.dialect = dialect
                return reply

    async def _send(self, prompt: Prompt, dialect: Dialect, room: int) -> Reply:
        read = prompt.tokens
        try:
            async with self.meter.holding(read, room):
                if not self._stopped:
                    await self._pace.turn(read + prompt.expected_tokens)
                if self._stopped:
                    raise self._stopped
                try:
                    reply = await self._patience.wait_for(self._channel.send(prompt, dialect, room))
                except TimeoutError as error:
                    raise RequestError(None, str(error), code="timeout") from None
                except RequestError as error:
                    error.message = self.redacted(error.message)[:_LONGEST_MESSAGE]
                    raise
                tokens = reply.tokens or Tokens(read, count_tokens(reply.text))
                self.meter.record(tokens, estimated=reply.tokens is None)
        except BudgetError as error:
            self._stopped = self._stopped or error
            raise self._stopped from None
        self._pace.correct(tokens.input + tokens.output - read - prompt.expected_tokens)
        self._replies, self._failures_in_a_row = self._replies + 1, 0
        return reply

    def _give_up_if_due(self, error: RequestError, trouble: Trouble, failures: int, others_answered: bool) -> None:
        said = self.redacted(str(error)).rstrip(".")
        match trouble:
            case "key":
                self.stop(f"refused the key ({said}). {self._key_advice}")
            case "model":
                self.stop(f"has no such model or path ({said}). Check --judge and --judge-base-url.")
            case "balance":
                self.stop(f"reports an empty balance or a spent quota ({said}).")
            case "moderated":
                raise JudgeError("moderated", f"The provider's moderation blocked this case ({said}).")
            case "too_long":
                raise JudgeError("too_long", f"This case is too long for the judge's model ({said}).")
        if (error.retry_after or 0) > _LONGEST_PAUSE_SECONDS:
            self.stop(f"asks to wait {error.retry_after:.0f} s ({said}).")
        self._silences = self._silences + 1 if error.status is None and not self._replies else 0
        exhausted = trouble == "rejected" or failures >= self._attempts
        gone = trouble == "unreachable" and exhausted and not others_answered
        if gone or self._silences >= _ATTEMPTS_AT_A_SILENT_ADDRESS:
            self.stop(f"cannot be reached ({said}).")
        if not exhausted:
            return
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _FAILURES_THAT_STOP["has answered" if self._replies else "never answered"]:
            self.stop(f"keeps failing ({said}).")
        tries = "rejected the request" if trouble == "rejected" else f"failed {failures} time(s)"
        raise JudgeError(trouble, f"The endpoint {tries} ({said}).")
