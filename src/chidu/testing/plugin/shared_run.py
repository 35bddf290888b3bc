"""The stored experiment of a pytest run, as one of its processes writes to it."""

import contextlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from chidu.analysis.diagnosis import diagnose
from chidu.analysis.results import Result
from chidu.api.runs import baseline_findings
from chidu.core.errors import ChiduError
from chidu.core.experiment import PYTEST, Experiment, Slot, TargetIdentity
from chidu.core.metric import Metric
from chidu.core.score import Score
from chidu.core.span import Span
from chidu.core.trial import Trial
from chidu.metrics.custom import carried_over
from chidu.runner.desk import JudgeDesk
from chidu.runner.planning import ANSWER_IS_REFERENCE, Plan, run_name
from chidu.runner.replacing import name_to_store_under
from chidu.runner.slot_scoring import score_slot
from chidu.store import Store
from chidu.store.writer import SharedWriter
from chidu.testing.plugin.layout import Layout
from chidu.testing.plugin.options import Options
from chidu.testing.plugin.tagging import OUTCOME, Surroundings


class SharedRun:
    """Every selected case is planned from the start, so a run that is cut short reads as unfinished."""

    def __init__(self, run_id: str, layout: Layout, options: Options, surroundings: Surroundings) -> None:
        judges = {judge.fingerprint: judge for judge in (options.judge(it.judge) for it in layout.markers)}
        if len(judges) > 1:
            names = " and ".join(judge.name for judge in judges.values())
            raise ChiduError(f"A pytest run is one experiment with one judge, not {names}. Choose with --chidu-judge.")
        plan = Plan(None, [*layout.metrics, carried_over(OUTCOME, "")], *judges.values())
        known = baseline_findings(options.settings["baseline"] or None, plan.judge, options.db)
        self._exits = contextlib.AsyncExitStack()
        self._store = store = self._exits.enter_context(Store(options.db, create=True))
        dataset = layout.source.version(store)
        swapped = (
            [ANSWER_IS_REFERENCE] if any(it.source.cases.answers_may_be_references for it in layout.markers) else []
        )
        name = run_name(options.name)
        wanted = Experiment(
            id=run_id,
            name=name_to_store_under(store, name, True) if options.replace else name,
            created_at=datetime.now(UTC),
            dataset=dataset,
            target=TargetIdentity(name=PYTEST, code=None),
            judge=plan.judge_identity,
            metrics=plan.metric_identities,
            repeats=1,
            answers_are_references=dataset.answers_may_be_references,
            git_commit=surroundings.commit,
            tags=(*surroundings.tags, *(options.settings["tags"] or ())),
            notes=(*layout.source.notes(store, dataset), *swapped, *layout.notes),
            left_out=layout.left_out,
        )
        self.experiment = store.experiments.join(wanted, options.replace)
        self._exits.enter_context(store.experiments.running(self.experiment))
        self._layout, self._writer = layout, SharedWriter(store.database, self.experiment)
        self._desk = JudgeDesk(plan.judge, 1, store.verdicts, known=known)
        self._exits.push_async_exit(self._writer)
        self._exits.push_async_callback(self._desk.close)

    def slot_of(self, node_id: str) -> Slot:
        position = self._layout.positions[node_id]
        return Slot(position, 0, self._layout.cases[position])

    async def open_judge(self) -> None:
        await self._desk.open()

    async def score(self, slot: Slot, trial: Trial, trace: Sequence[Span], metrics: Sequence[Metric]) -> Result:
        """The experiment's other metrics are skipped."""
        self._writer.trial(slot, trial, trace)
        asked = {metric.name for metric in metrics} | {OUTCOME}
        why = "This test does not ask for it." if metrics else "The test was skipped."
        await self.save(slot, {it.name: Score.skipped(why) for it in self.experiment.metrics if it.name not in asked})
        await score_slot(slot, trial, metrics, self._desk, self._writer)
        self._writer.spend(self._desk.spend)
        await self._writer.saved()
        (stored,) = self._store.experiments.slots(self.experiment, [slot.position])
        found = diagnose(trial, stored.findings, stored.scores)
        return Result(trial, stored.scores, found.name, stored.findings, slot.position, found.is_unsure)

    async def save(self, slot: Slot, scores: Mapping[str, Score]) -> None:
        for name, score in scores.items():
            self._writer.score(slot, name, score)
        await self._writer.saved()

    async def close(self) -> None:
        await self._exits.aclose()
