"""The base class of the standard test suites, and the decorator that declares a standard test."""

import asyncio
import difflib
import functools
import inspect
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import pytest

from chidu.utils.secrets import without_secrets
from chidu.utils.threads import BackgroundLoop

_FIXTURE = type(pytest.fixture(lambda: None))
_FLAGS = ("has_", "is_", "supports_", "reports_", "returns_", "answers_", "explains_")
_GUARD = "test_standard_tests_are_kept"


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
    """Fail unless the condition holds, even under `python -O`. `seen` says what happened instead."""
    if not condition:
        raise _UnexpectedError(seen)


def run_async(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the shared event loop and return its result, so that the suites need no async plugin."""
    future = asyncio.run_coroutine_threadsafe(coroutine, _loop.get())
    try:
        return future.result()
    finally:
        future.cancel()


@dataclass(frozen=True)
class keeping:  # A class, since contextlib's own frame would head every failure.
    """A context manager that fails the test with the requirement `holds` and the advice `fix`.

    It does so on an unmet `expect`, or on any exception from the code under test.
    """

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


class BaseStandardTests:
    """The base class of the suites. Each setting or flag may be a fixture, a property or a class attribute."""

    _request: pytest.FixtureRequest

    def __init_subclass__(cls) -> None:
        if inspect.getattr_static(cls, _GUARD) is not vars(BaseStandardTests)[_GUARD]:
            raise TypeError(f"{cls.__name__} replaces {_GUARD}, which keeps the other standard tests in place.")
        known = [name for base in cls.__bases__ for name in dir(base) if name.startswith(_FLAGS)]
        for name in (name for name, it in vars(cls).items() if isinstance(it, bool) and name not in known):
            if meant := difflib.get_close_matches(name, known, n=1, cutoff=0.9):
                raise TypeError(f"{cls.__name__}.{name} is no flag. Did you mean {meant[0]}?")
        # Asked for up front, so that a fixture with `params` multiplies the tests.
        if fixtures := [
            name for name in _settings_of(cls) if isinstance(inspect.getattr_static(cls, name, 0), _FIXTURE)
        ]:
            pytest.mark.usefixtures(*fixtures)(cls)

    @pytest.fixture(autouse=True)
    def _keep_request(self, request: pytest.FixtureRequest) -> None:
        self._request = request

    def setting(self, name: str) -> Any:
        """The value of a setting or flag, however it was given."""
        __tracebackhide__ = True
        try:
            given = inspect.getattr_static(type(self), name)
        except AttributeError:
            pytest.fail(f"{type(self).__name__} needs `{name}`, as a fixture, property or attribute.", pytrace=False)
        if isinstance(given, _FIXTURE):
            return self._request.getfixturevalue(name)
        if inspect.isfunction(given):
            is_method = list(inspect.signature(given).parameters) == ["self"]
            return given(self) if is_method else given
        return getattr(self, name)

    def several(self, name: str) -> list[str]:
        """Return a setting that must list two or more different texts, and fail the test if it does not."""
        given = self.setting(name)
        if isinstance(given, str) or len(texts := list(dict.fromkeys(given))) < 2:
            pytest.fail(f"{type(self).__name__}.{name} must be a list of two or more different texts.", pytrace=False)
        return texts

    @promise(
        "Every standard test runs as written, or is marked as a known failure with its reason.",
        fix='Remove the override, or put @pytest.mark.xfail(reason="why") on it. For a missing ability, set its flag.',
    )
    def test_standard_tests_are_kept(self) -> None:
        suite = type(self)
        faults = {name: _fault(getattr(suite, name), test) for name, test in standard_tests(suite).items()}
        expect(not any(faults.values()), "; ".join(f"{name} {fault}" for name, fault in faults.items() if fault))


def standard_tests(suite: type) -> dict[str, object]:
    """Return a suite's standard tests by name, each as it is in the class that first defined it."""
    return {
        name: member
        for owner in suite.__mro__
        for name, member in vars(owner).items()
        if name.startswith("test") and getattr(member, "is_standard", False) and member.__name__ == name
    }


def _settings_of(suite: type) -> list[str]:
    """List the names of a suite's settings, which it declares with annotations."""
    declared = (name for owner in suite.__mro__ for name in inspect.get_annotations(owner))
    return [name for name in dict.fromkeys(declared) if not name.startswith("_")]


def _fault(found: object, standard: object) -> str | None:
    if not inspect.isfunction(found) or not getattr(found, "__test__", True):
        return "has been removed"
    marks = getattr(found, "pytestmark", [])
    if any(mark.name in ("skip", "skipif") for mark in marks):
        return "is marked to be skipped"
    if found is standard:
        return None
    # A false condition would let the override pass for the real test.
    expected = [it for it in marks if it.name == "xfail" and all(it.args) and it.kwargs.get("condition", True)]
    if not expected:
        return "is overridden without an xfail mark"
    return None if any(str(it.kwargs.get("reason") or "").strip() for it in expected) else "is xfail without a reason"
