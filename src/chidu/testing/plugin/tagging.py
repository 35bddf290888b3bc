"""Tag the traces that a test makes. This imports only the standard library."""

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from chidu.utils.system import head_commit
from chidu.utils.trace_scope import AddScores

if TYPE_CHECKING:
    from chidu.models.score import Score


MARKER = "chidu"
CASE = "case"
"""The argument in which a marked test gets its case."""

OUTCOME = "test_passed"
_CI_RUN_IDS = (
    "GITHUB_RUN_ID",
    "CI_PIPELINE_ID",
    "BUILDKITE_BUILD_ID",
    "CIRCLE_WORKFLOW_ID",
    "BUILD_BUILDID",
    "BUILD_TAG",
)


class CiEnvironment:
    """The details of the CI job and commit. The environment is read at once, before any test has changed it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        ci_run = next(filter(None, map(os.environ.get, _CI_RUN_IDS)), None)
        own = os.environ.get("CHIDU_TAGS", "").replace("，", ",").split(",")
        self.tags = (*([f"ci:{ci_run}"] if ci_run else []), *filter(None, map(str.strip, own)))

    @functools.cached_property
    def commit(self) -> str | None:
        return head_commit(self._folder)


class RunningTest:
    """The `Occasion` of one test, which tags the test's traces and gives them its outcome."""

    def __init__(self, node_id: str, ci: CiEnvironment) -> None:
        self._node_id, self._ci = node_id, ci
        self._decisive: pytest.TestReport | None = None
        self._traces: list[tuple[str, AddScores]] = []
        self._told = 0

    @property
    def tags(self) -> list[str]:
        commit = self._ci.commit
        return [f"test:{self._node_id}", *([f"commit:{commit}"] if commit else []), *self._ci.tags]

    def follow(self, trace_id: str, add_scores: AddScores) -> None:
        self._traces.append((trace_id, add_scores))

    def see(self, report: pytest.TestReport) -> None:
        """Keep the report that decides the outcome: the first phase to fail, or else the skip or the call."""
        if self._decisive is None:
            self._decisive = None if report.when == "setup" and report.passed else report
        elif report.failed and not self._decisive.failed:
            self._decisive, self._told = report, 0

    def tell_traces(self) -> None:
        """Add the test's outcome as a score to each trace that lacks it.

        This is called before teardown too, which may remove the store that a trace went to.
        """
        untold = self._traces[self._told :]
        if untold and self._decisive:
            from chidu.models.trace import TraceScore

            self._told += len(untold)
            for trace_id, add_scores in untold:
                score = TraceScore(
                    id=f"{trace_id}:{OUTCOME}", trace_id=trace_id, name=OUTCOME, source="feedback", score=self.outcome
                )
                add_scores([score])

    @property
    def made_traces(self) -> bool:
        return bool(self._traces)

    @property
    def outcome(self) -> "Score":
        """The test's outcome as a score.

        It leaves out a failure's text, which could hold what the app's mask keeps out of the store.
        """
        from chidu.models.score import Score, given_score

        assert self._decisive
        report, was_expected = self._decisive, hasattr(self._decisive, "wasxfail")
        if report.skipped and not was_expected:
            return Score.skipped("skipped")
        word = f"error in {report.when}" if report.failed and report.when != "call" else report.outcome
        word = ("xpassed" if report.passed else "xfailed") if was_expected else word
        return given_score(report.passed, word)
