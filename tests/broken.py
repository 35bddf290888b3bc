"""Showing that a standard test can fail."""

import inspect
import re

import pytest

from chidu.testing.base import BaseStandardTests, BrokenPromiseError, standard_tests


def names_of(suite):
    return sorted(standard_tests(suite).keys() - standard_tests(BaseStandardTests).keys())


def assert_caught(suite, test, seen, **settings):
    """With these settings the test breaks its promise, and what it saw matches `seen`: the fault, not an accident."""
    given = {name: staticmethod(it) if inspect.isfunction(it) else it for name, it in settings.items()}
    instance = type("Broken", (suite,), given)()
    check = getattr(instance, test)
    with pytest.raises(BrokenPromiseError) as caught:
        try:
            check(*(instance.new_model() for _ in inspect.signature(check).parameters))
        except pytest.skip.Exception as skip:
            pytest.fail(f"{test} was skipped: {skip}")
    assert re.search(seen, caught.value.seen), caught.value
