"""Filling the gaps in a stored experiment."""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from chidu.core.experiment import Experiment, Slot
from chidu.core.metric import Metric
from chidu.core.trial import Trial
from chidu.runner.desk import JudgeDesk
from chidu.runner.executor import TryCase
from chidu.runner.slot_scoring import score_slot
from chidu.runner.workers import Workers
from chidu.store import Store
from chidu.targets.target import Target

_SAVE_BACKLOG = 500
"""Trials that may be scored without waiting for the store, when nothing was paid for them."""


@dataclass(frozen=True)
class Job:
    experiment: Experiment
    target: Target | None
    try_case: TryCase | None
    metrics: Sequence[Metric]
    desk: JudgeDesk
    concurrency: int


async def fill(store: Store, job: Job, advance: Callable[[], None]) -> None:
    """Make the missing trials and the missing or failed scores. `advance` is called for each trial that is done."""
    done = itertools.count(1)
    app_slots, backlog = asyncio.Semaphore(job.concurrency), asyncio.Lock()
    # Twice as many as either limit, so that the app and the judge are busy at the same time.
    workers = Workers(min(2 * job.concurrency, job.experiment.planned_trials))
    if job.target and job.target.http:
        progress = store.experiments.progress(job.experiment)
        job.target.http.has_answered_before = progress.trials > progress.app_errors

    async def make_trial(slot: Slot) -> Trial | None:
        if job.try_case is None:
            writer.trial(slot, trial := Trial.recorded(slot.case, slot.repeat))
            return trial
        async with app_slots:
            if workers.stopping:
                return None
            trial, trace = await job.try_case(slot.case, slot.repeat, job.experiment.name, store.traces.spans_of)
            writer.trial(slot, trial, trace)
            await writer.saved()  # Before the next call starts: a kill then costs only the calls in flight.
        return trial

    async def complete(slot: Slot) -> None:
        if not (trial := slot.trial or await make_trial(slot)):
            return
        await score_slot(slot, trial, job.metrics, job.desk, writer)
        advance()
        async with backlog:  # Every worker passes here, so one that waits holds up the rest.
            if next(done) % _SAVE_BACKLOG == 0:
                await writer.saved()

    async with store.writer(job.experiment) as writer:
        try:
            await workers.do(complete, store.experiments.slots(job.experiment))
        finally:
            writer.spend(job.desk.spend)
