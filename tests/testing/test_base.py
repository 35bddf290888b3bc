import subprocess
import sys

import pytest

from chidu.testing import AppTests, BaseStandardTests
from chidu.testing.base import BrokenPromiseError, expect, promise


class DoublerTests(BaseStandardTests):
    double: object
    takes_text: bool = False

    @promise("Two becomes four.", fix="Multiply.")
    def test_number(self):
        expect(self.setting("double")(2) == 4, "it did not")

    @promise("Text is repeated.", fix="Multiply.", needs="takes_text")
    async def test_text(self):
        expect(self.setting("double")("a") == "aa", "it was not")


def suite(*bases, **members):
    return type("Mine", (*bases, DoublerTests), members)()


def override(*marks, **attributes):
    def test_number(self):
        pass

    for mark in marks:
        mark(test_number)
    vars(test_number).update(attributes)
    return test_number


@pytest.mark.parametrize(
    ("replacement", "fault"),
    [
        (None, "has been removed"),
        (override(), "overridden without an xfail mark"),
        (override(pytest.mark.xfail), "xfail without a reason"),
        (override(pytest.mark.xfail(reason=" ")), "xfail without a reason"),
        (override(pytest.mark.xfail(False, reason="never")), "overridden without an xfail mark"),
        (override(pytest.mark.skip(reason="slow")), "marked to be skipped"),
        (override(pytest.mark.xfail(reason="why"), pytest.mark.skip), "marked to be skipped"),
        (override(pytest.mark.xfail(reason="why"), __test__=False), "has been removed"),
        (promise("Anything.", fix="None.")(override()), "overridden without an xfail mark"),
        (DoublerTests.test_text, "overridden without an xfail mark"),
    ],
)
def test_a_standard_test_cannot_be_dropped_by_a_class_or_its_mixin(replacement, fault):
    mixin = type("Mixin", (), {"test_number": replacement})
    for instance in (suite(test_number=replacement), suite(mixin)):
        with pytest.raises(BrokenPromiseError, match=f"test_number .*{fault}"):
            instance.test_standard_tests_are_kept()


def test_only_an_xfail_with_a_reason_and_new_tests_are_allowed():
    instance = suite(test_number=override(pytest.mark.xfail(reason="The vendor rounds.")), test_own=override())
    assert instance.test_standard_tests_are_kept() is None


def test_a_misspelt_flag_is_refused():
    with pytest.raises(TypeError, match="Did you mean supports_history"):
        type("Mine", (AppTests,), {"support_history": True})


def test_the_guard_cannot_be_replaced():
    with pytest.raises(TypeError, match="Mine replaces test_standard_tests_are_kept"):
        suite(test_standard_tests_are_kept=override(pytest.mark.xfail(reason="why")))


def test_a_failure_names_the_promise_what_was_seen_and_the_fix(monkeypatch):
    with pytest.raises(BrokenPromiseError) as unmet:
        suite(double=abs).test_number()
    assert str(unmet.value) == "Broken promise: Two becomes four.\nSeen: it did not\nUsual fix: Multiply."

    monkeypatch.setenv("VENDOR_API_KEY", "sk-0123456789")
    with pytest.raises(BrokenPromiseError, match=r"Seen: ValueError: .*'\*\*\*'\nUsual fix"):
        suite(double=lambda text: int("sk-0123456789"), takes_text=True).test_text()


def test_a_skip_names_its_flag_and_a_missing_setting_is_named():
    with pytest.raises(pytest.skip.Exception, match=r"Mine\.takes_text is False"):
        suite().test_text()
    with pytest.raises(pytest.fail.Exception, match="Mine needs `double`"):
        suite().test_number()


def twice(value):
    return value * 2


class TestSettingsInEveryForm(BaseStandardTests):
    as_attribute = twice
    as_property = property(lambda self: twice)

    def as_method(self):
        return twice

    @pytest.fixture
    def as_fixture(self):
        return twice

    @pytest.mark.parametrize("name", ["as_attribute", "as_property", "as_method", "as_fixture"])
    def test_each_gives_the_value(self, name):
        assert self.setting(name) is twice


def test_only_the_langchain_suites_need_langchain():
    script = """import sys
sys.modules["langchain_core"] = None
from chidu.testing import AppTests, EmbeddingsTests, JudgeTests, MetricTests, assert_metrics
from chidu.testing import ToolTests"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: ToolTests needs the langchain extra" in done.stderr
