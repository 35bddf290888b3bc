"""Filling the gaps in a stored experiment."""

import asyncio
import dataclasses
import functools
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
_CALLS_A_TURN = 25
"""For each call in flight. A turn ends with its slowest call, so fewer would leave the app idle more."""
_LEAST_PATIENCE_SECONDS, _FAR_SLOWER = 1.0, 3


@dataclass(frozen=True)
class Job:
    experiment: Experiment
    target: Target | None
    try_case: TryCase | None
    metrics: Sequence[Metric]
    desk: JudgeDesk
    concurrency: int
    overlaps: bool
    """Whether the app is called while answers are judged. A judge that works on this machine would slow it."""
    name: str
    """As the user knows it, which a replacement's is not yet."""


async def fill(store: Store, job: Job, advance: Callable[[float], None]) -> None:
    """Make the missing trials and the missing or failed scores. `advance` is told how much of a trial was done."""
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
            trial, trace = await job.try_case(slot.case, slot.repeat, job.name, store.traces.spans_of)
            writer.trial(slot, trial, trace)
            await writer.saved()  # Before the next call starts: a kill then costs only the calls in flight.
        return trial

    async def complete(slot: Slot, share: float = 1) -> None:
        if not (trial := slot.trial or await make_trial(slot)):
            return
        await score_slot(slot, trial, job.metrics, job.desk, writer)
        advance(share)
        async with backlog:  # Every worker passes here, so one that waits holds up the rest.
            if next(done) % _SAVE_BACKLOG == 0:
                await writer.saved()

    async def call_then_judge(turn: list[Slot]) -> None:
        """Judging also goes on while the only calls left are far slower than the rest, and may have hung."""
        answered: list[Slot] = []
        patience = _LEAST_PATIENCE_SECONDS

        async def answer(slot: Slot) -> None:
            nonlocal patience
            if trial := slot.trial or await make_trial(slot):
                answered.append(dataclasses.replace(slot, trial=trial))
                patience = max(patience, _FAR_SLOWER * (trial.latency or 0))
                advance(0.5)

        calls = asyncio.ensure_future(workers.do(answer, turn))
        try:
            while answered or not calls.done():
                count = len(answered)
                await asyncio.wait([calls], timeout=patience)
                if calls.done():
                    calls.result()
                if calls.done() or len(answered) == count:
                    ready, answered[:] = answered[:], []
                    await workers.do(functools.partial(complete, share=0.5), ready)
            calls.result()
        finally:
            calls.cancel()
            await asyncio.gather(calls, return_exceptions=True)

    async with store.writer(job.experiment) as writer:
        try:
            slots = store.experiments.slots(job.experiment)
            if job.overlaps or job.try_case is None:
                await workers.do(complete, slots)
            while turn := list(itertools.islice(slots, _CALLS_A_TURN * job.concurrency)):
                await call_then_judge(turn)
        finally:
            writer.spend(job.desk.spend)
