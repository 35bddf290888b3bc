"""Score marked tests as they run, assert on the scores, and store them as one run."""

import asyncio
import contextlib
import functools
import importlib
import shlex
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar, Self

import pytest

from chidu.adapters.streams import read_result
from chidu.analysis.diagnosis import DIAGNOSES, diagnose
from chidu.analysis.labels import indexed, with_labels
from chidu.analysis.results import Result
from chidu.analysis.run import StoredRun
from chidu.api.runs import baseline_verdicts, open_run
from chidu.config import RunConfig
from chidu.errors import ChiduError, StoreError, check_range
from chidu.i18n import Language, Phrase
from chidu.judges.cached import CachedJudge
from chidu.judges.factory import create_judge
from chidu.metrics.base import Metric
from chidu.metrics.custom import carried_over
from chidu.models.case import Case
from chidu.models.run import PYTEST, MetricIdentity, RunInfo, Spend, TargetIdentity, TrialRecord
from chidu.models.score import Score
from chidu.models.trace import Span
from chidu.models.trial import Output, Trial
from chidu.report import figures, terminal
from chidu.report.case_view import score_line, texts_of
from chidu.report.document import Document, Text
from chidu.report.plain_names import with_doubt
from chidu.report.run_view import headline_blocks
from chidu.runner.plan import RunPlan, run_name
from chidu.runner.resume import name_to_store_under, settle
from chidu.runner.run import score_record
from chidu.store import Store
from chidu.store.writer import SharedRunWriter
from chidu.targets.target import TrialTrace
from chidu.testing.plugin.collection import MarkedTest, Marker, RunLayout, config_of
from chidu.testing.plugin.tagging import CASE, OUTCOME, CiEnvironment, RunningTest
from chidu.tracing.recording import DefaultParent, current
from chidu.user_code.calling import describe_error
from chidu.utils.system import printable
from chidu.utils.threads import blocking

_NOTHING_ASSERTED = "This test is marked chidu, but never handed the app's output to chidu.testing.assert_metrics."

_NEXT_STEPS = Phrase(
    "Next: chidu show {name} · chidu compare BASELINE {name} · chidu gate {name}",
    "下一步：chidu show {name} · chidu compare BASELINE {name} · chidu gate {name}",
)

_CHANGED_MEANWHILE = Phrase(
    "pytest's workers read different cases, as when someone edits {dataset} while they start. Run the tests again.",
    "pytest 的各个工作进程读到的用例不同，可能是启动期间有人修改了 {dataset}。请重新运行测试。",
)

_LONGEST = 1000
_NEEDS = Phrase("{metric} (needs {least:g})", "{metric}（需达到 {least:g}）")
_DIAGNOSIS = Phrase("Diagnosis", "诊断")
_TRY = Phrase("Try", "建议")


class SharedRun:
    """The run in which all the marked tests store their trials.

    Every selected case is planned from the start, so a run that is cut short reads as unfinished.
    """

    def __init__(self, run_id: str, layout: RunLayout, config: RunConfig, ci: CiEnvironment) -> None:
        judges = {judge.fingerprint: judge for judge in (create_judge(it.config) for it in layout.markers)}
        if len(judges) > 1:
            names = " and ".join(judge.name for judge in judges.values())
            raise ChiduError(f"A pytest run has one judge, not {names}. Choose with --chidu-judge.")
        (judge,) = judges.values()
        plan = RunPlan(None, [*layout.metrics, carried_over(MetricIdentity(name=OUTCOME, pass_mark=None))], judge)
        known = baseline_verdicts(config.baseline, judge, config.db)
        judge = plan.within_budget(judge, config.budget, Spend())
        self._exits = contextlib.AsyncExitStack()
        self._store = store = self._exits.enter_context(Store(config.db, create=True))
        dataset = layout.source.version(store)
        on_answers = dict.fromkeys(note for it in layout.markers for note in it.source.notes_on_answers())
        name = run_name(config.name)
        wanted = RunInfo(
            id=run_id,
            name=name_to_store_under(store, name, True) if config.replace else name,
            created_at=datetime.now(UTC),
            dataset=dataset,
            target=TargetIdentity(name=PYTEST, code=None),
            repeats=1,
            answers_are_references=dataset.answers_may_be_references,
            git_commit=ci.commit,
            tags=(*ci.tags, *config.tags),
            notes=(*layout.source.notes(store, dataset), *on_answers, *layout.notes),
            left_out=layout.left_out,
            **plan.identities,
        )
        self.info = store.runs.join(wanted, config.replace)
        if self.info.dataset.digest != dataset.digest:
            raise ChiduError(_CHANGED_MEANWHILE.fill(dataset=self.info.dataset))
        self._exits.enter_context(store.runs.running(self.info))
        carried = open_run(config.baseline, config.db).read_labels() if config.baseline else ()
        self._labels = indexed([*carried, *store.labels.of([it.name for it in self.info.metrics])])
        self._layout, self._writer = layout, SharedRunWriter(store.database, self.info)
        self._judge = CachedJudge(judge, 1, self._writer, known=known)
        self._writer.spend = lambda: self._judge.spend
        self._exits.push_async_exit(self._writer)
        self._exits.push_async_callback(self._judge.close)

    def record_of(self, node_id: str) -> TrialRecord:
        position = self._layout.positions[node_id]
        return TrialRecord(position, 0, self._layout.cases[position])

    async def open_judge(self) -> None:
        await self._judge.open()

    async def score(
        self, record: TrialRecord, trial: Trial, trace: Sequence[Span], metrics: Sequence[Metric]
    ) -> Result:
        """Store a trial and score it with these metrics. The run's other metrics are marked as skipped."""
        self._writer.trial(record, trial, trace)
        asked = {metric.name for metric in metrics} | {OUTCOME}
        why = "This test does not ask for it." if metrics else "The test was skipped."
        await self.save(record, {it.name: Score.skipped(why) for it in self.info.metrics if it.name not in asked})
        await score_record(record, trial, metrics, self._judge, self._writer)
        await self._writer.saved()
        (stored,) = await asyncio.to_thread(list, self._store.runs.trial_records(self.info, [record.position]))
        found = diagnose(self.info, trial, stored.verdicts, stored.scores)
        result = Result(trial, stored.scores, found.name, stored.verdicts, record.position, found.is_unsure)
        return with_labels(self.info, result, self._labels)

    async def save(self, record: TrialRecord, scores: Mapping[str, Score]) -> None:
        for name, score in scores.items():
            self._writer.score(record, name, score)
        await self._writer.saved()

    async def close(self) -> None:
        await self._exits.aclose()


class EvalTestContext:
    """Records and scores one test's trial. It is entered around the test's body.

    All that the process does from `begin` to the assertion is the trial.
    """

    running: ClassVar["EvalTestContext | None"] = None

    def __init__(self, run: SharedRun, item: pytest.Item, metrics: Sequence[Metric], language: Language) -> None:
        self.run, self.metrics, self.language = run, metrics, language
        self._record, self._name = run.record_of(item.nodeid), item.name
        self._trace: TrialTrace | None = None
        self._output: Output | None = None
        self._result: Result | None = None
        self._stopped = False

    def begin(self) -> None:
        if find_spec("langchain_core"):  # The test may be the first to import it.
            importlib.import_module("chidu.tracing.langchain_tracer")
        with TrialTrace(self._name, self._record.case, 0, self.run.info.name) as self._trace:
            DefaultParent.place, self._start = current.get(), time.perf_counter()

    def __enter__(self) -> Self:
        EvalTestContext.running = self
        return self

    def __exit__(self, kind: object, error: BaseException | None, stack: object) -> None:
        EvalTestContext.running = DefaultParent.place = None
        if not error and not self._result and not self._stopped:
            pytest.fail(_NOTHING_ASSERTED, pytrace=False)

    def score(self, output: Output) -> Result:
        if self._result and output != self._output:
            raise ChiduError("A test has one answer, and this one has already handed assert_metrics another.")
        self._output, self._result = output, self._result or self._score(output, None)
        return self._result

    def finish(self, outcome: Score, error: BaseException | None) -> None:
        """Store the test's outcome.

        A test that raised before its assertion counts as the app's error, since leaving it out would raise the means.
        """
        DefaultParent.place = None
        if self._stopped:
            return
        if not self._result and outcome.status == "skipped":
            self._result = blocking(self.run.score)(self._record, Trial(self._record.case, 0, Output()), [], [])
        self._result = self._result or self._score(None, error or AssertionError(outcome.reason))
        failure = next((it for it in self._result.scores.values() if it.status == "failed"), None)
        # A test that fails because the judge did says nothing about the app.
        blocking(self.run.save)(self._record, {OUTCOME: failure if failure and not outcome.passed else outcome})

    def _score(self, output: Output | None, raised: BaseException | None) -> Result:
        DefaultParent.place = None  # What the test does next is no part of the answer.
        error = describe_error(raised) if raised else None
        trial, spans = Trial(self._record.case, 0, output, error), list[Span]()
        if self._trace:
            latency = time.perf_counter() - self._start
            trial, spans = self._trace.finish(self._trace.completed(output or Output()), error, latency)
        try:
            return blocking(self.run.score)(self._record, trial, spans, self.metrics)
        except ChiduError:  # The judge, the budget or the store: not the app's fault, so the scores stay missing.
            self._stopped = True
            raise


class PytestEvaluation:
    def __init__(self, run_id: str, pytest_config: pytest.Config, workers: int, ci: CiEnvironment) -> None:
        self._configure = functools.partial(config_of, pytest_config, workers)
        self._run_id, self._config, self._ci = run_id, self._configure(), ci
        self._marked: dict[int, Marker] = {}
        self._rows: dict[int, tuple[Marker, int]] = {}
        self._tests: dict[pytest.Item, MarkedTest] = {}
        self._expected: dict[str, int] = {}
        self._run: SharedRun | None = None
        self._obstacle: ChiduError | None = None
        self._context: EvalTestContext | None = None

    def check_name(self) -> None:
        name, config = run_name(self._config.name), self._config
        if not config.replace and Store.exists(config.db):
            with Store(config.db) as store:
                if store.runs.find(name):
                    raise ChiduError(
                        f"There is already a run named {name!r}. Choose another --chidu-name, "
                        "or pass --chidu-replace to replace it."
                    )

    def cases_of(self, mark: pytest.Mark, beside: Path) -> list[Case]:
        if id(mark) not in self._marked:
            self._marked[id(mark)] = marked = Marker.read(mark, beside, self._configure)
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

    def start(self, item: pytest.Item) -> EvalTestContext:
        """Begin a test's trial, if it has not begun, and return its context.

        The judge is opened first, so that the app is not paid for an answer that nothing could score.
        """
        if self._context:
            return self._context
        context = self._new_context(item)
        if any(metric.needs and not metric.judge_is_optional for metric in context.metrics):
            try:
                blocking(context.run.open_judge)()
            except ChiduError as error:
                self._obstacle = error
                raise
        self._context = context
        context.begin()
        return context

    def forget_the_last_test(self) -> None:
        self._context = None

    def record(
        self, item: pytest.Item, report: pytest.TestReport, error: BaseException | None, test: RunningTest
    ) -> str | None:
        """Record the report of one phase of a test, and return the run's name once the run is stored."""
        if report.when == "setup" and not report.passed:
            self._context = self._context or self._new_context(item)
        if self._context and (report.when == "call" or not report.passed):
            self._context.finish(test.outcome, error)
        return self._run.info.name if self._run else None

    def close(self) -> None:
        if self._run:
            with contextlib.suppress(StoreError):  # Each test waited for its own rows, and has reported this.
                blocking(self._run.close)()

    def settle(self, stored_as: str) -> str:
        """Return the run's final name. A run made with --chidu-replace takes it only once every worker has ended."""
        if (name := self._config.name) is None or stored_as == name:
            return stored_as
        with Store(self._config.db) as store:
            return settle(store, store.runs.get(stored_as), name).name

    def summary(self, name: str) -> str:
        language = self._config.language
        blocks = list(headline_blocks(StoredRun.named(Store(self._config.db), name), language))
        hint = Text(_NEXT_STEPS.say(language, name=shlex.quote(name)))
        return terminal.as_text(Document(name, language, [*blocks, hint]))

    def _total(self) -> int:
        """Count all the marked tests, collected or not.

        A function with further parameters has more tests than cases.
        """
        collected = Counter(test.node_id.partition("[")[0] for test in self._tests.values())
        return (collected | Counter(self._expected)).total()

    def _new_context(self, item: pytest.Item) -> EvalTestContext:
        if self._obstacle:
            raise ChiduError(self._obstacle.phrase)
        if not self._run:
            chosen = [self._tests[it] for it in item.session.items if it in self._tests]
            try:
                layout = RunLayout(chosen, list(self._tests.values()), self._total())
                self._run = SharedRun(self._run_id, layout, self._config, self._ci)
            except ChiduError as error:
                self._obstacle = error
                raise
        return EvalTestContext(self._run, item, self._tests[item].marked.metrics, self._config.language)


def assert_metrics(output: object, /, *metrics: str, **at_least: float) -> Result:
    """Score the app's output for this test's case, store it, and fail the test if it falls short.

    `output` is anything that a target may return. By default every metric of the marker has to reach its pass mark.
    Name some to assert only those, as in `assert_metrics(output, "correctness", faithfulness=0.8)`.
    """
    __tracebackhide__ = True
    if not (context := EvalTestContext.running):
        raise ChiduError("assert_metrics belongs in the body of a test that has @pytest.mark.chidu and takes `case`.")
    result = context.score(read_result(output))
    marks = {metric.name: metric.pass_mark for metric in context.metrics}
    named = [*metrics, *at_least]
    _check(named, at_least, marks)
    marks |= at_least
    # A metric with no pass mark, such as mrr, is stored and asserts nothing, unless it is a function that gives a bool.
    scores = {name: result.scores[name] for name in named or marks}
    blind = [name for name, it in scores.items() if marks[name] is None and it.status == "scored" and it.passed is None]
    if blind and (named or len(blind) == len(scores)):
        raise ChiduError(
            f"{blind[0]} has no pass mark. Give one, as in assert_metrics(output, **{{{blind[0]!r}: 0.5}})."
        )

    if short := {name: score for name, score in scores.items() if _falls_short(score, marks[name])}:
        raise AssertionError(_explanation(result, short, marks, context.language))
    unmeasured = {name: score.reason for name, score in scores.items() if score.status == "skipped"}
    if unmeasured and (named or len(unmeasured) + len(blind) == len(scores)):
        pytest.skip("Not measured: " + " ".join(f"{name}: {reason}" for name, reason in unmeasured.items()))
    return result


def _check(named: Collection[str], at_least: Mapping[str, float], known: Collection[str]) -> None:
    if unknown := [name for name in named if name not in known]:
        raise ChiduError(f"{unknown[0]!r} is not among this test's metrics ({', '.join(known)}). Add it to metrics=.")
    for name, least in at_least.items():
        check_range(f"The least {name}", least, 0, 1)


def _falls_short(score: Score, least: float | None) -> bool:
    if score.value is None:
        return score.status == "failed"
    return score.passed is False if least is None else score.value < least


def _explanation(result: Result, short: Mapping[str, Score], marks: Mapping[str, float | None], lang: Language) -> str:
    lines = [
        (name if marks[name] is None else _NEEDS.say(lang, metric=name, least=marks[name]), line.text)
        for name, score in short.items()
        for line in [score_line(score, lang, _LONGEST)]
    ]
    explanation, trial = DIAGNOSES[result.diagnosis], result.trial
    diagnosis = with_doubt(result.diagnosis, result.diagnosis_unsure, lang)
    lines.append((_DIAGNOSIS.say(lang), f"{diagnosis}  {explanation.meaning.say(lang)}"))
    lines += (
        [(_TRY.say(lang), explanation.fix.say(lang))] if explanation.fix and result.diagnosis != "not_assessed" else []
    )
    lines += [(label.say(lang), figures.shortened(text, _LONGEST)) for label, text in texts_of(trial)]
    return printable("\n".join(f"{label}: {text}" for label, text in lines))
