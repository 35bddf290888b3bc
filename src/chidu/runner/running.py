"""Starting or resuming an experiment, and seeing it through."""

import contextlib
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from chidu.core.errors import ChiduError, StoreError
from chidu.core.experiment import Experiment
from chidu.core.record import Record
from chidu.core.spend import Spend
from chidu.core.validation import check_range
from chidu.judges.cascade import CascadeJudge
from chidu.judges.llm.judge import PromptedJudge
from chidu.runner.desk import JudgeDesk
from chidu.runner.executor import Executor, in_this_process
from chidu.runner.filling import Job, fill
from chidu.runner.planning import Plan
from chidu.runner.replacing import name_to_store_under, settle
from chidu.runner.resuming import Rerun, resumed
from chidu.store import Store
from chidu.targets.identity import Project

Watcher = Callable[[Experiment], contextlib.AbstractContextManager[Callable[[float], None]]]
"""Entered when work begins; gives the function to tell how much of a trial was done."""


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
    rerun, name = terms.rerun, wanted.name
    wanted = wanted.model_copy(update={"name": name_to_store_under(store, name, rerun.replace)})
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
        undo.enter_context(store.experiments.running(experiment))
        if not stored:
            store.experiments.add(experiment, replace=rerun.replace)
        elif experiment != stored:
            store.experiments.update(experiment)
        if stored and rerun.retry_errors:
            store.experiments.forget_app_errors(experiment)
        is_remote = isinstance(plan.judge, PromptedJudge) and not isinstance(plan.judge, CascadeJudge)
        job = Job(experiment, plan.target, placed.try_case, plan.metrics, desk, terms.concurrency, is_remote, name)
        try:
            with terms.watch(experiment.model_copy(update={"name": name})) as advance:
                await fill(store, job, advance)
        except ChiduError as error:
            kept = f"The run {name!r} stays as it was." if experiment.name != name else ""
            if kept and not isinstance(error, StoreError) and not store.experiments.progress(experiment).trials:
                store.experiments.discard(experiment)
                raise type(error)(f"{error}\n{kept}") from error
            way_on = f"What was done is saved. To go on, run again with --name {shlex.quote(name)}."
            raise type(error)("\n".join(filter(None, [str(error), kept, way_on]))) from error
    return experiment if experiment.name == name else settle(store, experiment, name)
