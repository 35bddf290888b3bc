"""Calling users' functions, sync or async, so that no crash or hang of theirs becomes ours."""

import asyncio
import contextlib
import contextvars
import dataclasses
import inspect
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from chidu.core.loops import BackgroundLoop, DaemonThreads, own_loop
from chidu.core.secrets import without_secrets
from chidu.core.stopwatch import Stopwatch, Turnstile, held_for_seconds, timing_task_factory
from chidu.core.trial import AppError

_PACKAGE = str(Path(__file__).parents[1])
_SOON = 0.02
_threads = DaemonThreads()
_app_loop = BackgroundLoop("chidu-app", timing_task_factory)


@dataclass(frozen=True, slots=True)
class Outcome:
    value: object
    error: AppError | None
    seconds: float


def describe(error: BaseException) -> AppError:
    """An exception as it is stored, its traceback starting at the user's code."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(_PACKAGE)]
    message, stack = (without_secrets(text) for text in (str(summary), "".join(summary.format())))
    return AppError(kind=type(error).__name__, message=message, traceback=stack)


async def call_user_code(call: Callable[[], object], timeout: float, turnstile: Turnstile | None = None) -> Outcome:
    """Run `call` on a thread, and await what it returns if that is awaitable. Never raises for the user's faults."""
    while True:
        outcome = await _within(timeout, _on_thread(call))
        if not inspect.isawaitable(outcome.value):
            return outcome
        stopwatch = Stopwatch()
        async with turnstile.passing(stopwatch, _loop_for_users()) if turnstile else contextlib.nullcontext():
            awaited = await _awaited(outcome.value, stopwatch, timeout - outcome.seconds, timeout)
        if awaited:
            return dataclasses.replace(awaited, seconds=outcome.seconds + awaited.seconds)


def _on_thread(call: Callable[[], object]) -> asyncio.Future[Outcome]:
    def guarded() -> Outcome:
        start = time.perf_counter()
        try:
            return Outcome(call(), None, time.perf_counter() - start)
        except BaseException as error:  # sys.exit() in an app is one case's error too.
            return Outcome(None, describe(error), time.perf_counter() - start)

    return asyncio.wrap_future(_threads.submit(contextvars.copy_context().run, guarded))


def _timed_out(timeout: float) -> Outcome:
    return Outcome(None, AppError(kind="TimeoutError", message=f"no answer within {timeout:g} s"), timeout)


async def _within(timeout: float, future: asyncio.Future[Outcome]) -> Outcome:
    """Unlike `asyncio.timeout`, this does not wait for code that ignores being cancelled."""
    try:
        await asyncio.wait([future], timeout=timeout)
        return future.result() if future.done() else _timed_out(timeout)
    finally:
        future.cancel()


def _loop_for_users() -> asyncio.AbstractEventLoop:
    """One apart from ours, or the caller's own, to which its clients are bound."""
    return _app_loop.get() if own_loop.is_running_this() else asyncio.get_running_loop()


async def _awaited(awaitable: Awaitable[object], stopwatch: Stopwatch, left: float, timeout: float) -> Outcome | None:
    """None means that another call hung the loop while this one was under way, so that it can never end."""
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


async def _guarded(awaitable: Awaitable[object], stopwatch: Stopwatch, taken: threading.Lock) -> Outcome:
    if not taken.acquire(blocking=False):
        raise asyncio.CancelledError
    try:
        return Outcome(await stopwatch.timed(awaitable), None, stopwatch.seconds)
    except BaseException as error:
        return Outcome(None, describe(error), stopwatch.seconds)
