"""The pytest plugin. Every project that has chidu loads it, so the machinery is imported only once a test needs it."""

import contextlib
import functools
import uuid
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from chidu.errors import ChiduError
from chidu.testing.plugin.tagging import CASE, MARKER, CiEnvironment, RunningTest
from chidu.utils.trace_scope import ActiveScope

if TYPE_CHECKING:
    from chidu.testing.plugin.run import PytestEvaluation


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("chidu", "chidu: tests marked `chidu` are stored as one run; defaults come from chidu.toml")
    group.addoption("--chidu-name", metavar="NAME", help="Names the run.")
    group.addoption("--chidu-replace", action="store_true", help="Discard the stored run of this name.")
    group.addoption("--chidu-judge", metavar="JUDGE", help="local, rules, PROVIDER/MODEL or MODEL.")
    group.addoption("--chidu-judge-base-url", metavar="URL", help="Any OpenAI-compatible endpoint, up to /v1.")
    group.addoption("--chidu-baseline", metavar="NAME|FILE.json", help="Reuse this run's verdicts for the same inputs.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(data, metrics=, pass_marks=, judge=, embeddings=, server=, columns=, sheet=, encoding=, "
        "reference_match=, skip_assertions=): one test for each case of the data, passed as `case`. "
        "Hand the app's output to chidu.testing.assert_metrics.",
    )
    from_controller: dict[str, Any] = getattr(config, "workerinput", {})
    run_id, workers = from_controller.get("chidu_run") or uuid.uuid4().hex, from_controller.get("workercount", 1)
    config.pluginmanager.register(PluginSession(config, run_id, workers), "chidu-session")


_SECONDS_TO_DELIVER = 30


class PluginSession:
    """The plugin's hooks and state for one pytest session.

    Under pytest-xdist each worker writes its own trials into the run `run_id`, and the controller reads it back.
    """

    def __init__(self, config: pytest.Config, run_id: str, workers: int) -> None:
        self._config, self._run_id, self._workers = config, run_id, workers
        self._is_worker = hasattr(config, "workerinput")
        self._ci = CiEnvironment(config.rootpath)
        self._test = RunningTest("", self._ci)
        self._made_traces = False
        self._stored_as: str | None = None
        self._not_stored: ChiduError | None = None

    @functools.cached_property
    def _evaluation(self) -> "PytestEvaluation":
        from chidu.testing.plugin.run import PytestEvaluation

        return PytestEvaluation(self._run_id, self._config, self._workers, self._ci)

    def _evaluating(self, item: pytest.Item | None = None) -> "PytestEvaluation | None":
        evaluation: PytestEvaluation | None = vars(self).get("_evaluation")
        return evaluation if evaluation and (item is None or evaluation.covers(item)) else None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["chidu_run"] = self._run_id

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self._config.getoption("chidu_name") is not None and not self._is_worker:
            try:
                self._evaluation.check_name()
            except ChiduError as error:
                raise pytest.UsageError(str(error)) from None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if not (mark := metafunc.definition.get_closest_marker(MARKER)):
            return
        with _as_failure():
            if CASE in metafunc.fixturenames:
                cases = self._evaluation.cases_of(mark, metafunc.definition.path.parent)
                self._evaluation.expect(metafunc.definition.nodeid, len(cases))
                metafunc.parametrize(CASE, cases, ids=[case.id for case in cases])
            elif mark in metafunc.definition.own_markers:
                raise ChiduError(f"{metafunc.definition.name} is marked {MARKER}, so it needs an argument `{CASE}`.")

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        if evaluation := self._evaluating():
            evaluation.collected(items)  # Before -k and -m choose among them.
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        outer = ActiveScope.scope
        try:
            return (yield)
        finally:
            ActiveScope.scope = outer

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        ActiveScope.scope = self._test = RunningTest(item.nodeid, self._ci)
        if evaluation := self._evaluating():
            evaluation.forget_the_last_test()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        """Start the trial before a fixture that takes the case, since that fixture may be what calls the app."""
        if CASE in fixturedef.argnames and (evaluation := self._evaluating(request.node)):
            with _as_failure():
                evaluation.start(request.node)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        if not (evaluation := self._evaluating(item)):
            return (yield)
        with _as_failure():
            context = evaluation.start(item)
        with context:
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # Outermost, so that xfail marks have had their say.
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._test.see(report)
        try:
            if evaluation := self._evaluating(item):
                error = call.excinfo and call.excinfo.value
                report.chidu_run = evaluation.record(item, report, error, self._test)  # type: ignore[attr-defined]
            self._test.tell_traces()
        except ChiduError as error:
            if report.passed:
                report.outcome, report.longrepr = "failed", f"chidu could not store this test: {error}"
        self._made_traces |= self._test.made_traces
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._stored_as = getattr(report, "chidu_run", None) or self._stored_as

    def pytest_sessionfinish(self) -> None:
        if evaluation := self._evaluating():
            evaluation.close()
        if self._stored_as and not self._is_worker:
            try:
                self._stored_as = self._evaluation.settle(self._stored_as)
            except ChiduError as error:
                self._stored_as, self._not_stored = None, error
        if self._made_traces:
            from chidu.tracing.pipeline import flush

            flush(_SECONDS_TO_DELIVER, patient=False)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._not_stored:
            terminalreporter.line(str(self._not_stored), red=True)
        if self._stored_as and not self._is_worker:
            terminalreporter.section("chidu")
            try:
                terminalreporter.line(self._evaluation.summary(self._stored_as))
            except ChiduError as error:
                terminalreporter.line(str(error), red=True)


@contextlib.contextmanager
def _as_failure() -> Iterator[None]:
    """Turn a `ChiduError` into a test failure with only its message, which a traceback would hide."""
    try:
        yield
    except ChiduError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
