"""The marked tests of a pytest run: from their markers to the stored experiment and its summary."""

import contextlib
import shlex
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pytest

from chidu.analysis.run import StoredRun
from chidu.core.case import Case
from chidu.core.errors import ChiduError, StoreError
from chidu.core.language import Phrase
from chidu.core.loops import blocking
from chidu.report import terminal
from chidu.report.document import Document, Text
from chidu.report.experiment_view import headline_blocks
from chidu.runner.planning import run_name
from chidu.runner.replacing import settle
from chidu.store import Store
from chidu.testing.plugin.layout import Layout, MarkedTest
from chidu.testing.plugin.marks import Marked
from chidu.testing.plugin.names import CASE
from chidu.testing.plugin.options import Options
from chidu.testing.plugin.shared_run import SharedRun
from chidu.testing.plugin.sitting import Sitting
from chidu.testing.plugin.tagging import RunningTest, Surroundings

_NEXT_STEPS = Phrase(
    "Next: chidu show {name} · chidu compare BASELINE {name} · chidu gate {name}",
    "下一步：chidu show {name} · chidu compare BASELINE {name} · chidu gate {name}",
)


class Evaluation:
    def __init__(self, run_id: str, options: Options, surroundings: Surroundings) -> None:
        self._run_id, self._options, self._surroundings = run_id, options, surroundings
        self._marked: dict[int, Marked] = {}
        self._rows: dict[int, tuple[Marked, int]] = {}
        self._tests: dict[pytest.Item, MarkedTest] = {}
        self._expected: dict[str, int] = {}
        self._run: SharedRun | None = None
        self._obstacle: ChiduError | None = None
        self._sitting: Sitting | None = None

    def check_name(self) -> None:
        name, options = run_name(self._options.name), self._options
        if not options.replace and Store.exists(options.db):
            with Store(options.db) as store:
                if store.experiments.find(name):
                    raise ChiduError(
                        f"There is already a run named {name!r}. Choose another --chidu-name, "
                        "or pass --chidu-replace to replace it."
                    )

    def cases_of(self, mark: pytest.Mark, beside: Path) -> list[Case]:
        if id(mark) not in self._marked:
            self._marked[id(mark)] = marked = Marked.read(mark, beside, self._options)
            self._rows |= {id(case): (marked, row) for row, case in enumerate(marked.cases)}
        return self._marked[id(mark)].cases

    def expect(self, function: str, cases: int) -> None:
        self._expected[function] = cases

    def collected(self, items: Iterable[pytest.Item]) -> None:
        for item in items:
            if hasattr(item, "callspec") and (found := self._rows.get(id(item.callspec.params.get(CASE)))):
                self._tests[item] = MarkedTest(item.nodeid, *found)

    def covers(self, item: pytest.Item) -> bool:
        return item in self._tests

    def start(self, item: pytest.Item) -> Sitting:
        """The judge is opened first, so that the app is not paid for an answer that nothing could score."""
        if self._sitting:
            return self._sitting
        sitting = self._new_sitting(item)
        if any(metric.uses_judge == "always" for metric in sitting.metrics):
            try:
                blocking(sitting.run.open_judge)()
            except ChiduError as error:
                self._obstacle = error
                raise
        self._sitting = sitting
        sitting.begin()
        return sitting

    def forget_the_last_test(self) -> None:
        self._sitting = None

    def record(
        self, item: pytest.Item, report: pytest.TestReport, error: BaseException | None, test: RunningTest
    ) -> str | None:
        """Called after each phase. Gives the run's name, once it is stored."""
        if report.when == "setup" and not report.passed:
            self._sitting = self._sitting or self._new_sitting(item)
        if self._sitting and (report.when == "call" or not report.passed):
            self._sitting.finish(test.outcome, error)
        return self._run.experiment.name if self._run else None

    def close(self) -> None:
        if self._run:
            with contextlib.suppress(StoreError):  # Each test waited for its own rows, and has reported this.
                blocking(self._run.close)()

    def settle(self, stored_as: str) -> str:
        """Once every worker has ended, a run made with --chidu-replace takes its name. Gives the name that it has."""
        if (name := self._options.name) is None or stored_as == name:
            return stored_as
        with Store(self._options.db) as store:
            return settle(store, store.experiments.get(stored_as), name).name

    def summary(self, name: str) -> str:
        language = self._options.language
        blocks = list(headline_blocks(StoredRun.named(Store(self._options.db), name), language))
        hint = Text(_NEXT_STEPS.say(language, name=shlex.quote(name)))
        return terminal.as_text(Document(name, language, [*blocks, hint]))

    def _total(self) -> int:
        """A function that is parametrised further has more tests than cases."""
        collected = Counter(test.node_id.partition("[")[0] for test in self._tests.values())
        return (collected | Counter(self._expected)).total()

    def _new_sitting(self, item: pytest.Item) -> Sitting:
        if self._obstacle:
            raise ChiduError(self._obstacle.phrase)
        if not self._run:
            chosen = [self._tests[it] for it in item.session.items if it in self._tests]
            try:
                layout = Layout(chosen, list(self._tests.values()), self._total())
                self._run = SharedRun(self._run_id, layout, self._options, self._surroundings)
            except ChiduError as error:
                self._obstacle = error
                raise
        return Sitting(self._run, item, self._tests[item].marked.metrics, self._options.language)
