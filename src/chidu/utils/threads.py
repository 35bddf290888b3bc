"""Background event loops, sync wrappers for async functions, and a pool of async workers."""

import asyncio
import concurrent.futures
import contextlib
import functools
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_GRACE_SECONDS = 5


class DaemonThreads(concurrent.futures.ThreadPoolExecutor):
    """A thread for each call, so that a call that hangs holds up neither other calls nor the process's exit."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> concurrent.futures.Future[T]:
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=work, name="chidu-call", daemon=True).start()
        return future


class BackgroundLoop:
    """An event loop on its own thread.

    It is started on first use and kept, since users' async clients stay bound to the loop they first ran on.
    """

    def __init__(self, name: str, task_factory: Any = None) -> None:
        self._name, self._task_factory = name, task_factory
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._pid = 0

    def get(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None or self._pid != os.getpid():  # A fork keeps the loop but not its thread.
                self._loop, self._pid = asyncio.new_event_loop(), os.getpid()
                self._loop.set_default_executor(DaemonThreads())
                self._loop.set_task_factory(self._task_factory)
                threading.Thread(target=self._loop.run_forever, name=self._name, daemon=True).start()
            return self._loop

    def abandon(self, loop: asyncio.AbstractEventLoop) -> None:
        """Leave a blocked loop behind; the next `get` starts another."""
        with self._lock:
            if self._loop is loop:
                self._loop = None

    def is_running_this(self) -> bool:
        return asyncio.get_running_loop() is self._loop


own_loop = BackgroundLoop("chidu")


def blocking(function: Callable[P, Coroutine[Any, Any, T]], name: str | None = None) -> Callable[P, T]:
    """The sync form of an async function. It works inside a running loop, such as a notebook's, and patches none."""

    @functools.wraps(function)
    def wait(*args: P.args, **kwargs: P.kwargs) -> T:
        started, ended = threading.Event(), threading.Event()

        async def run() -> T:
            started.set()
            try:
                return await function(*args, **kwargs)
            finally:
                ended.set()

        future = asyncio.run_coroutine_threadsafe(run(), own_loop.get())
        try:
            # Short waits, because Ctrl-C does not interrupt an endless one on every platform.
            while not future.done():
                concurrent.futures.wait([future], timeout=0.2)
        except KeyboardInterrupt:
            future.cancel()
            if started.is_set():
                ended.wait(timeout=10)  # Let it save what has arrived.
            raise
        return future.result()

    wait.__name__ = wait.__qualname__ = name or function.__name__
    return wait


@contextlib.asynccontextmanager
async def entered_in_thread(make: Callable[[], contextlib.AbstractContextManager[T]]) -> AsyncIterator[T]:
    """Make, enter and leave a blocking context manager without holding up the event loop."""
    stack = contextlib.ExitStack()
    try:
        yield await asyncio.to_thread(lambda: stack.enter_context(make()))
    finally:
        await asyncio.to_thread(stack.close)


class WorkerPool:
    """A fixed number of tasks that draw on one stream of work, so that memory does not grow with the data."""

    def __init__(self, count: int) -> None:
        self._count = count
        self.stopping = False

    async def do(self, work: Callable[[T], Awaitable[None]], items: Iterable[T] | AsyncIterator[T]) -> None:
        """Run `work` on every item.

        After an error the other workers start nothing new, and get a moment to save what is already paid for.
        """
        stream, drawing = items if isinstance(items, AsyncIterator) else _as_async(items), asyncio.Lock()

        async def draw() -> None:
            try:
                while not self.stopping:
                    async with drawing:
                        item = await anext(stream)
                    if not self.stopping:
                        await work(item)
            except StopAsyncIteration:
                pass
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


async def _as_async(items: Iterable[T]) -> AsyncIterator[T]:
    for item in items:
        yield item
