"""A standard test is a promise: what must hold, how a breach is usually fixed, and which flags it needs."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import pytest

from chidu.core.loops import BackgroundLoop
from chidu.core.secrets import without_secrets


class HasSettings(Protocol):
    def setting(self, name: str) -> Any: ...


P = ParamSpec("P")
T = TypeVar("T")
Suite = TypeVar("Suite", bound=HasSettings)

# One loop for every async test: SDKs cache clients that stay bound to the loop they first ran on.
_loop = BackgroundLoop("chidu-tests")


class BrokenPromiseError(AssertionError):
    def __init__(self, holds: str, seen: str, fix: str) -> None:
        self.seen = without_secrets(seen)
        super().__init__(f"Broken promise: {holds}\nSeen: {self.seen}\nUsual fix: {fix}")


class _UnexpectedError(Exception):
    pass


def expect(condition: object, seen: str) -> None:
    """Unlike `assert`, this survives `python -O`. `seen` says what happened instead."""
    if not condition:
        raise _UnexpectedError(seen)


def run_async(coroutine: Coroutine[Any, Any, T]) -> T:
    """So that the suites need no async plugin."""
    future = asyncio.run_coroutine_threadsafe(coroutine, _loop.get())
    try:
        return future.result()
    finally:
        future.cancel()


@dataclass(frozen=True)
class keeping:  # A class, since contextlib's own frame would head every failure.
    """An unmet `expect`, or any exception of the code under test, breaks this promise."""

    holds: str
    fix: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, stack: object) -> None:
        __tracebackhide__ = True
        if isinstance(error, _UnexpectedError):
            raise BrokenPromiseError(self.holds, str(error), self.fix) from None
        if isinstance(error, Exception) and not isinstance(error, BrokenPromiseError):
            raise BrokenPromiseError(self.holds, f"{type(error).__name__}: {error}", self.fix) from error


def promise(
    holds: str, *, fix: str, needs: str | tuple[str, ...] = ()
) -> Callable[[Callable[Concatenate[Suite, P], object]], Callable[Concatenate[Suite, P], None]]:
    """Makes a method, sync or async, a standard test. It is skipped unless each setting in `needs` is true."""

    def decorate(check: Callable[Concatenate[Suite, P], object]) -> Callable[Concatenate[Suite, P], None]:
        @functools.wraps(check)
        def test(suite: Suite, /, *args: P.args, **kwargs: P.kwargs) -> None:
            __tracebackhide__ = True
            with keeping(holds, fix):
                for flag in (needs,) if isinstance(needs, str) else needs:
                    if not (value := suite.setting(flag)):
                        pytest.skip(f"{type(suite).__name__}.{flag} is {value!r}")
                if inspect.iscoroutine(result := check(suite, *args, **kwargs)):
                    run_async(result)

        test.__doc__ = holds
        test.is_standard = True  # type: ignore[attr-defined]
        return test

    return decorate
