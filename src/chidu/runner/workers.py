"""A fixed number of workers drawing on one stream of work, so that memory does not grow with the data."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

_GRACE_SECONDS = 5


class Workers:
    def __init__(self, count: int) -> None:
        self._count = count
        self.stopping = False

    async def do(self, work: Callable[[T], Awaitable[None]], items: Iterable[T]) -> None:
        """After an error the others start nothing new, and get a moment to save what is already paid for."""
        stream = iter(items)

        async def draw() -> None:
            try:
                for item in stream:
                    await work(item)
                    if self.stopping:
                        return
            except Exception:
                self.stopping = True
                raise

        tasks = [asyncio.create_task(draw()) for _ in range(max(self._count, 1))]
        try:
            await asyncio.gather(*tasks)
        except Exception:
            await asyncio.wait(tasks, timeout=_GRACE_SECONDS)
            raise
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
