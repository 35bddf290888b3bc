"""When the next request may leave, and how long to wait for one that has."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Pace:
    """Spreads requests evenly. A bucket that starts full would send twice the limit in the first minute."""

    def __init__(self, requests_per_minute: float | None, tokens_per_minute: float | None) -> None:
        self._per_request = 60 / requests_per_minute if requests_per_minute else 0
        self._per_token = 60 / tokens_per_minute if tokens_per_minute else 0
        self._paused_until = self._requests_until = self._tokens_until = 0.0
        self._line = asyncio.Lock()

    async def turn(self, tokens: int) -> None:
        async with self._line:
            while (wait := max(self._paused_until, self._requests_until, self._tokens_until) - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            now = time.monotonic()
            self._requests_until, self._tokens_until = now + self._per_request, now + tokens * self._per_token

    def correct(self, tokens: int) -> None:
        """A reply used this many more tokens than its turn was taken for."""
        if tokens > 0:
            self._tokens_until = max(self._tokens_until, time.monotonic()) + tokens * self._per_token

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)


class Patience:
    """A time limit that allows for a server which takes our requests one at a time."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._in_flight = self._most_in_flight = self._answered = 0

    async def wait_for(self, request: Coroutine[Any, Any, T]) -> T:
        """The clock starts again while the requests that may be ahead of this one are being answered."""
        self._in_flight += 1
        self._most_in_flight = max(self._most_in_flight, self._in_flight)
        task, at_start = asyncio.ensure_future(request), self._answered
        try:
            while True:
                seen = self._answered
                await asyncio.wait([task], timeout=self._seconds)
                if task.done():
                    self._answered += 1
                    return task.result()
                if self._answered == seen or self._answered - at_start > 2 * self._most_in_flight:
                    raise TimeoutError(f"no reply within {self._seconds:g} s")
        finally:
            self._in_flight -= 1
            task.cancel()
