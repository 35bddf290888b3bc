"""Starting or resuming an experiment, and seeing it through."""

import contextlib
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from chidu.core.errors import ChiduError
from chidu.core.experiment import Experiment
from chidu.core.record import Record
from chidu.core.spend import Spend
from chidu.core.validation import check_range
from chidu.judges.llm.judge import PromptedJudge
from chidu.runner.desk import JudgeDesk
from chidu.runner.executor import Executor, in_this_process
from chidu.runner.filling import Job, fill
from chidu.runner.planning import Plan
from chidu.runner.resuming import Rerun, resumed
from chidu.store import Store
from chidu.targets.identity import Project

Watcher = Callable[[Experiment], contextlib.AbstractContextManager[Callable[[], None]]]
"""Entered when work begins; gives the function to call after each trial."""


@dataclass(frozen=True)
class Terms:
    """How the work is done. None of this changes what the experiment is."""

    concurrency: int
    watch: Watcher
    rerun: Rerun = field(default_factory=Rerun)
    budget: float | None = None
    fresh: bool = False
    known: Mapping[str, Record] | None = None
    executor: Executor = in_this_process

    def __post_init__(self) -> None:
        check_range("concurrency", self.concurrency, 1, 1000)
        if self.budget is not None:
            check_range("budget", self.budget, 0, 1e9)


async def run(store: Store, wanted: Experiment, plan: Plan, terms: Terms, project: Project | None = None) -> Experiment:
    rerun = terms.rerun
    stored = None if rerun.replace else store.experiments.find(wanted.name)
    if rerun.resume and not stored:
        raise ChiduError(f"There is no run named {wanted.name!r} to resume. `chidu list` shows what is stored.")
    experiment = resumed(store, stored, wanted, plan, project, rerun) if stored else wanted
    if terms.budget is not None and isinstance(plan.judge, PromptedJudge):
        plan.judge.limit(terms.budget, store.experiments.spend(stored) if stored else Spend())

    async with terms.executor(plan, project) as placed, contextlib.AsyncExitStack() as undo:
        experiment = experiment.model_copy(update={"notes": tuple(dict.fromkeys([*experiment.notes, *placed.notes]))})
        desk = JudgeDesk(placed.judge, terms.concurrency, store.verdicts, fresh=terms.fresh, known=terms.known)
        undo.push_async_callback(desk.close)
        if any(metric.uses_judge == "always" for metric in plan.metrics):
            await desk.open()  # Before the app is paid for answers that nothing could score.
        if not stored:
            store.experiments.add(experiment, replace=rerun.replace)
        elif experiment != stored:
            store.experiments.update(experiment)
        if stored and rerun.retry_errors:
            store.experiments.forget_app_errors(experiment)
        job = Job(experiment, plan.target, placed.try_case, plan.metrics, desk, terms.concurrency)
        try:
            with terms.watch(experiment) as advance:
                await fill(store, job, advance)
        except ChiduError as error:
            raise type(error)(
                f"{error}\nWhat was done is saved. To go on, run again with --name {shlex.quote(wanted.name)}."
            ) from error
    return experiment
