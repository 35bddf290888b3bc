"""Scheduling: a fixed number of workers draw on the gaps in the store, so memory does not grow with the data."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from chidu.core.experiment import Experiment, Slot
from chidu.core.metric import Metric
from chidu.core.trial import Output, Trial
from chidu.metrics.scoring import score_trial
from chidu.runner.inquirer import JudgeDesk, TrialInquirer
from chidu.store import Store
from chidu.store.writer import Writer
from chidu.targets.target import Target

_SAVE_BACKLOG = 50
"""Trials that a worker may score before it waits for the store, when nothing was paid for them."""


@dataclass(frozen=True)
class Job:
    experiment: Experiment
    target: Target | None
    metrics: Sequence[Metric]
    desk: JudgeDesk
    concurrency: int


async def fill(store: Store, job: Job, advance: Callable[[], None]) -> None:
    """Make the missing trials and the missing or failed scores. `advance` is called for each trial that is done."""
    slots = store.experiments.slots(job.experiment)
    app_slots = asyncio.Semaphore(job.concurrency)
    async with store.writer(job.experiment) as writer:
        # Twice as many as either limit, so that the app and the judge are busy at the same time.
        count = min(2 * job.concurrency, job.experiment.planned_trials)
        workers = [asyncio.create_task(_work(job, slots, writer, app_slots, advance)) for _ in range(count)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)


async def _work(
    job: Job, slots: Iterator[Slot], writer: Writer, app_slots: asyncio.Semaphore, advance: Callable[[], None]
) -> None:
    # Faithfulness may read the grading that another metric asked for, so it goes after them.
    metrics = sorted(job.metrics, key=lambda metric: metric.name == "faithfulness")
    for count, slot in enumerate(slots, 1):
        trial = slot.trial
        if trial is None and job.target:
            async with app_slots:
                trial = await job.target.try_case(slot.case, slot.repeat)
                writer.trial(slot, trial)
                await writer.saved()  # Before the next call starts: a kill then costs only the calls in flight.
        elif trial is None:
            trial = Trial(slot.case, slot.repeat, Output(answer=slot.case.answer, contexts=slot.case.contexts))
            writer.trial(slot, trial)
        ask = TrialInquirer(job.desk, writer, slot)
        for metric in metrics:
            if metric.name not in slot.scores or slot.scores[metric.name].status == "failed":
                writer.score(slot, metric.name, await score_trial(metric, trial, ask))
        advance()
        if count % _SAVE_BACKLOG == 0:
            await writer.saved()
