"""One marked test while it runs."""

import importlib
import time
from collections.abc import Sequence
from importlib.util import find_spec
from typing import ClassVar, Self

import pytest

from chidu.analysis.results import Result
from chidu.core.errors import ChiduError
from chidu.core.language import Language
from chidu.core.loops import blocking
from chidu.core.metric import Metric
from chidu.core.score import Score
from chidu.core.span import Span
from chidu.core.trial import Output, Trial
from chidu.core.user_code import describe
from chidu.targets.trial_trace import TrialTrace
from chidu.testing.plugin.shared_run import SharedRun
from chidu.testing.plugin.tagging import OUTCOME
from chidu.tracing.recording import Ambient, current

_NOTHING_ASSERTED = "This test is marked chidu, but never handed the app's output to chidu.testing.assert_metrics."


class Sitting:
    """Entered around the test's body. All that the process does from `begin` to the assertion is the trial."""

    running: ClassVar["Sitting | None"] = None

    def __init__(self, run: SharedRun, item: pytest.Item, metrics: Sequence[Metric], language: Language) -> None:
        self.run, self.metrics, self.language = run, metrics, language
        self._slot, self._name = run.slot_of(item.nodeid), item.name
        self._trace: TrialTrace | None = None
        self._output: Output | None = None
        self._result: Result | None = None
        self._stopped = False

    def begin(self) -> None:
        if find_spec("langchain_core"):  # The test may be the first to import it.
            importlib.import_module("chidu.tracing.langchain_tracer")
        with TrialTrace(self._name, self._slot.case, 0, self.run.experiment.name) as self._trace:
            Ambient.place, self._start = current.get(), time.perf_counter()

    def __enter__(self) -> Self:
        Sitting.running = self
        return self

    def __exit__(self, kind: object, error: BaseException | None, stack: object) -> None:
        Sitting.running = Ambient.place = None
        if not error and not self._result and not self._stopped:
            pytest.fail(_NOTHING_ASSERTED, pytrace=False)

    def score(self, output: Output) -> Result:
        if self._result and output != self._output:
            raise ChiduError("A test has one answer, and this one has already handed assert_metrics another.")
        self._output, self._result = output, self._result or self._score(output, None)
        return self._result

    def finish(self, outcome: Score, error: BaseException | None) -> None:
        """A test that broke before its assertion is the app's error. Left out, it would raise the means."""
        Ambient.place = None
        if self._stopped:
            return
        if not self._result and outcome.status == "skipped":
            self._result = blocking(self.run.score)(self._slot, Trial(self._slot.case, 0, Output()), [], [])
        self._result = self._result or self._score(None, error or AssertionError(outcome.reason))
        failure = next((it for it in self._result.scores.values() if it.status == "failed"), None)
        # A test that fails because the judge did says nothing about the app.
        blocking(self.run.save)(self._slot, {OUTCOME: failure if failure and not outcome.passed else outcome})

    def _score(self, output: Output | None, raised: BaseException | None) -> Result:
        Ambient.place = None  # What the test does next is no part of the answer.
        error = describe(raised) if raised else None
        trial, spans = Trial(self._slot.case, 0, output, error), list[Span]()
        if self._trace:
            latency = time.perf_counter() - self._start
            trial, spans = self._trace.finish(self._trace.completed(output or Output()), error, latency)
        try:
            return blocking(self.run.score)(self._slot, trial, spans, self.metrics)
        except ChiduError:  # The judge, the budget or the store: not the app's fault, so the scores stay missing.
            self._stopped = True
            raise
