"""Call and time a user's function, sync or async. Its crashes and hangs become errors, not ours."""

import asyncio
import contextlib
import contextvars
import dataclasses
import inspect
import threading
import time
import traceback
import types
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chidu.models.trial import AppError
from chidu.utils.secrets import without_secrets
from chidu.utils.threads import BackgroundLoop, DaemonThreads, own_loop

_BLOCKING, _LONGEST_PAUSE = 0.002, 0.02
"""Seconds. A step that holds the loop for the first keeps the other calls waiting."""
_NOTICEABLE_SECONDS, _NOTICEABLE_SHARE, _PROBE_SECONDS = 0.02, 0.1, 1

_PACKAGE = str(Path(__file__).parents[1])
_SOON = 0.02
_threads = DaemonThreads()


@dataclass
class _LoopState:
    """Who holds one loop, and its latest stretch of blocking steps with no pause between them."""

    holder: "Stopwatch | None" = None
    held_since: float = 0
    stretch_start: float = 0
    stretch_end: float = 0
    pause: float = _BLOCKING
    """How long a gap ends the stretch. After a long step, other threads take a while to give the loop its turn."""


_loop_states: "weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _LoopState]" = weakref.WeakKeyDictionary()
_current: "contextvars.ContextVar[Stopwatch | None]" = contextvars.ContextVar("chidu_stopwatch", default=None)


def held_for_seconds(loop: asyncio.AbstractEventLoop) -> float:
    """How long the loop's current step has been running."""
    state = _loop_states.get(loop)
    return time.perf_counter() - state.held_since if state and state.holder else 0


def timing_task_factory(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> "asyncio.Task[Any]":
    """Create a task whose steps are timed as part of the call that started it."""
    if not (stopwatch := (options.get("context") or contextvars.copy_context()).get(_current)):
        return asyncio.Task(coroutine, loop=loop, **options)
    task = asyncio.Task(stopwatch.timed(coroutine), loop=loop, **options)
    task.add_done_callback(lambda _: coroutine.close())  # It may be cancelled before it starts.
    return task


class Stopwatch:
    """Times an async call from its first step, leaving out the time for which other calls blocked the loop."""

    def __init__(self) -> None:
        self.blocked = 0.0
        """How long the call itself blocked the loop."""
        self._state = _LoopState()
        self._start: float | None = None
        self._last_step = self._waited = 0.0

    @property
    def seconds(self) -> float:
        now = time.perf_counter()
        return 0 if self._start is None else max(now - self._start - self._waited - self._waiting(now), 0)

    async def timed(self, awaitable: Awaitable[Any]) -> Any:
        _current.set(self)
        self._state = _loop_states.setdefault(asyncio.get_running_loop(), _LoopState())
        return await self._stepped(awaitable if isinstance(awaitable, Coroutine) else awaitable.__await__())

    @types.coroutine
    def _stepped(self, steps: Any) -> Generator[Any, Any, Any]:
        resume, given = steps.send, None
        while True:
            self._begin_step()
            try:
                waits_for = resume(given)
            except StopIteration as end:
                return end.value
            finally:
                self._end_step()
            try:
                resume, given = steps.send, (yield waits_for)
            except BaseException as error:
                resume, given = steps.throw, error

    def _waiting(self, now: float) -> float:
        """Since its last step, how long others have blocked the loop without a pause."""
        state = self._state
        if state.holder is self:
            return 0
        is_held = state.holder is not None and now - state.held_since >= _BLOCKING
        goes_on = (state.held_since if is_held else now) - state.stretch_end < state.pause
        if not is_held and not goes_on:
            return 0
        start = state.stretch_start if goes_on else state.held_since
        return max((now if is_held else state.stretch_end) - max(start, self._last_step), 0)

    def _begin_step(self) -> None:
        state, now = self._state, time.perf_counter()
        if self._start is None:
            self._start = self._last_step = now
        self._waited += self._waiting(now)
        state.held_since, state.holder = now, self

    def _end_step(self) -> None:
        state, now = self._state, time.perf_counter()
        if now - state.held_since >= _BLOCKING:
            self.blocked += now - state.held_since
            if state.held_since - state.stretch_end >= state.pause:
                state.stretch_start = state.held_since
            state.stretch_end, state.pause = now, min(max((now - state.held_since) / 2, _BLOCKING), _LONGEST_PAUSE)
        self._last_step, state.holder = now, None


class BlockingCallGuard:
    """Runs an async app's calls one at a time while it blocks its loop, since only then is its latency exact."""

    def __init__(self) -> None:
        self._alone, self._first_has_ended = asyncio.Lock(), asyncio.Event()
        self._is_first, self._blocks, self._inside = True, False, 0

    @contextlib.asynccontextmanager
    async def passing(self, stopwatch: Stopwatch, loop: asyncio.AbstractEventLoop) -> AsyncIterator[None]:
        """Admit one call.

        The first call gets a head start, to show whether it blocks. `loop` is where the calls run.
        """
        is_first, self._is_first = self._is_first, False
        if not is_first and not self._first_has_ended.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._first_has_ended.wait(), _PROBE_SECONDS)
        async with self._alone if self._blocks else contextlib.nullcontext():
            self._inside += 1
            if loop.get_task_factory() is None:  # The caller's own loop has ours only while calls are on it.
                loop.set_task_factory(timing_task_factory)
            try:
                yield
            finally:
                self._inside -= 1
                if (
                    not self._inside
                    and loop is asyncio.get_running_loop()
                    and loop.get_task_factory() is timing_task_factory
                ):
                    loop.set_task_factory(None)
                self._blocks = stopwatch.blocked > max(_NOTICEABLE_SECONDS, _NOTICEABLE_SHARE * stopwatch.seconds)
                self._first_has_ended.set()


_app_loop = BackgroundLoop("chidu-app", timing_task_factory)


@dataclass(frozen=True, slots=True)
class CallResult:
    value: object
    error: AppError | None
    seconds: float


def describe_error(error: BaseException) -> AppError:
    """Convert an exception to an `AppError`, without secrets or chidu's own frames."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(_PACKAGE)]
    message, stack = (without_secrets(text) for text in (str(summary), "".join(summary.format())))
    return AppError(kind=type(error).__name__, message=message, traceback=stack)


async def call_user_code(
    call: Callable[[], object], timeout: float, guard: BlockingCallGuard | None = None
) -> CallResult:
    """Run `call` on a thread, and await what it returns if that is awaitable. Never raises for the user's faults."""
    while True:
        outcome = await _within(timeout, _on_thread(call))
        if not inspect.isawaitable(outcome.value):
            return outcome
        stopwatch = Stopwatch()
        async with guard.passing(stopwatch, _loop_for_users()) if guard else contextlib.nullcontext():
            awaited = await _awaited(outcome.value, stopwatch, timeout - outcome.seconds, timeout)
        if awaited:
            return dataclasses.replace(awaited, seconds=outcome.seconds + awaited.seconds)


def _on_thread(call: Callable[[], object]) -> asyncio.Future[CallResult]:
    def guarded() -> CallResult:
        start = time.perf_counter()
        try:
            return CallResult(call(), None, time.perf_counter() - start)
        except BaseException as error:  # sys.exit() in an app is one case's error too.
            return CallResult(None, describe_error(error), time.perf_counter() - start)

    return asyncio.wrap_future(_threads.submit(contextvars.copy_context().run, guarded))


def _timed_out(timeout: float) -> CallResult:
    return CallResult(None, AppError(kind="TimeoutError", message=f"no answer within {timeout:g} s"), timeout)


async def _within(timeout: float, future: asyncio.Future[CallResult]) -> CallResult:
    """Wait for a result until the timeout.

    Unlike `asyncio.timeout`, this does not wait for code that ignores being cancelled.
    """
    try:
        await asyncio.wait([future], timeout=timeout)
        return future.result() if future.done() else _timed_out(timeout)
    finally:
        future.cancel()


def _loop_for_users() -> asyncio.AbstractEventLoop:
    """The loop for users' coroutines: the caller's own, to which its clients are bound, or else one apart from ours."""
    return _app_loop.get() if own_loop.is_running_this() else asyncio.get_running_loop()


async def _awaited(
    awaitable: Awaitable[object], stopwatch: Stopwatch, left: float, timeout: float
) -> CallResult | None:
    """Await a call on the users' loop, with a timeout.

    Returns None if another call hung the loop while this one was under way, so that it can never end.
    """
    while True:
        loop, taken = _loop_for_users(), threading.Lock()
        if held_for_seconds(loop) > timeout:
            _app_loop.abandon(loop)
            loop = _loop_for_users()
        future = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_guarded(awaitable, stopwatch, taken), loop))
        try:
            while not future.done() and stopwatch.seconds < left:
                held_for = held_for_seconds(loop)
                if held_for > timeout and taken.acquire(blocking=False):
                    break  # It has not begun, so it can move to a new loop.
                if held_for > 2 * timeout:
                    _app_loop.abandon(loop)
                    return None
                await asyncio.wait([future], timeout=min(max(left - stopwatch.seconds, _SOON), timeout / 4))
            else:
                outcome = future.result() if future.done() else None
                is_late = not outcome or outcome.seconds > left
                return dataclasses.replace(_timed_out(timeout), seconds=left) if is_late else outcome
            _app_loop.abandon(loop)
        finally:
            future.cancel()


async def _guarded(awaitable: Awaitable[object], stopwatch: Stopwatch, taken: threading.Lock) -> CallResult:
    if not taken.acquire(blocking=False):
        raise asyncio.CancelledError
    try:
        return CallResult(await stopwatch.timed(awaitable), None, stopwatch.seconds)
    except BaseException as error:
        return CallResult(None, describe_error(error), stopwatch.seconds)
