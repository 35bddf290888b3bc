"""Calling users' functions, sync or async, so that no crash or hang of theirs becomes ours."""

import asyncio
import contextvars
import inspect
import time
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from chidu.core.loops import BackgroundLoop, DaemonThreads, own_loop
from chidu.core.record import storable
from chidu.core.secrets import without_secrets
from chidu.core.trial import AppError

_PACKAGE = str(Path(__file__).parents[1])
_PATIENCE_WITH_A_BUSY_LOOP = 0.05
_threads = DaemonThreads()
_app_loop = BackgroundLoop("chidu-app")


@dataclass(frozen=True, slots=True)
class Outcome:
    value: object
    error: AppError | None
    seconds: float


def describe(error: BaseException) -> AppError:
    """An exception as it is stored, its traceback starting at the user's code."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(_PACKAGE)]
    message, stack = (without_secrets(storable(text)) for text in (str(summary), "".join(summary.format())))
    return AppError(kind=type(error).__name__, message=message, traceback=stack)


async def call_user_code(call: Callable[[], object], timeout: float) -> Outcome:
    """Run `call` on a thread, and await what it returns if that is awaitable. Never raises for the user's faults."""
    while True:
        outcome = await _within(timeout, _on_thread(call))
        if not inspect.isawaitable(outcome.value):
            return outcome
        left = timeout - outcome.seconds
        if own_loop.is_running_this():
            awaited = await _on_app_loop(outcome.value, left, timeout)
        else:  # The caller's own loop: its clients are bound to it.
            awaited = await _within(timeout, asyncio.ensure_future(_guarded(outcome.value)), left)
        if awaited is not None:
            return Outcome(awaited.value, awaited.error, outcome.seconds + awaited.seconds)


def _on_thread(call: Callable[[], object]) -> asyncio.Future[Outcome]:
    def guarded() -> Outcome:
        start = time.perf_counter()
        try:
            return Outcome(call(), None, time.perf_counter() - start)
        except BaseException as error:  # sys.exit() in an app is one case's error too.
            return Outcome(None, describe(error), time.perf_counter() - start)

    return asyncio.wrap_future(_threads.submit(contextvars.copy_context().run, guarded))


async def _guarded(awaitable: Awaitable[object]) -> Outcome:
    start = time.perf_counter()
    try:
        return Outcome(await awaitable, None, time.perf_counter() - start)
    except BaseException as error:
        return Outcome(None, describe(error), time.perf_counter() - start)


def _timed_out(timeout: float) -> Outcome:
    return Outcome(None, AppError(kind="TimeoutError", message=f"no answer within {timeout:g} s"), timeout)


async def _within(timeout: float, future: asyncio.Future[Outcome], left: float | None = None) -> Outcome:
    """Unlike `asyncio.timeout`, this does not wait for code that ignores being cancelled."""
    try:
        await asyncio.wait([future], timeout=timeout if left is None else left)
        return future.result() if future.done() else _timed_out(timeout)
    finally:
        future.cancel()


async def _on_app_loop(awaitable: Awaitable[object], left: float, timeout: float) -> Outcome | None:
    """Await on a loop apart from ours. None means that another call blocked that loop: this one deserves a retry."""
    loop = _app_loop.get()
    coroutine = _guarded(awaitable)
    future = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))
    try:
        await asyncio.wait([future], timeout=left)
        if future.done():
            return future.result()
        holder = asyncio.current_task(loop)
        await asyncio.sleep(_PATIENCE_WITH_A_BUSY_LOOP)
        if holder is None or holder is not asyncio.current_task(loop):
            return _timed_out(timeout)
        _app_loop.abandon(loop)
        held_by_another_call = getattr(holder.get_coro(), "cr_code", None) is _guarded.__code__
        never_started = inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED
        if never_started or (held_by_another_call and holder.get_coro() is not coroutine):
            return None
        return _timed_out(timeout)
    finally:
        future.cancel()
