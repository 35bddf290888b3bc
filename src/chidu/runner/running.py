"""Starting or resuming an experiment, and seeing it through."""

import asyncio
import shlex
from collections.abc import Callable
from contextlib import AbstractContextManager

from chidu.core.errors import ChiduError
from chidu.core.experiment import Experiment
from chidu.runner.filling import Job, fill
from chidu.runner.inquirer import JudgeDesk
from chidu.runner.planning import Plan
from chidu.runner.resuming import Rerun, check_resumable
from chidu.runner.sources import Source
from chidu.store import Store
from chidu.targets.identity import Project

Watcher = Callable[[Experiment], AbstractContextManager[Callable[[], None]]]
"""Entered when work begins; gives the function to call after each trial."""


async def run(
    store: Store, name: str, source: Source, plan: Plan, rerun: Rerun, concurrency: int, watch: Watcher
) -> Experiment:
    project = Project(plan.target.module_file if plan.target else None, store.path)
    stored = None if rerun.replace else store.experiments.find(name)
    if rerun.resume and not stored:
        raise ChiduError(f"There is no run named {name!r} to resume. `chidu list` shows what is stored.")
    wanted = plan.experiment(name, await asyncio.to_thread(source.version, store), project)
    if stored:
        check_resumable(stored, store.experiments.progress(stored), wanted, project, rerun)

    desk = JudgeDesk(plan.judge, concurrency)
    try:
        if any(metric.uses_judge == "always" for metric in plan.metrics):
            await desk.open()  # Before the app is paid for answers that nothing could score.
        experiment = stored or wanted
        if not stored:
            store.experiments.add(experiment, replace=rerun.replace)
        elif rerun.retry_errors:
            store.experiments.forget_app_errors(experiment)
        try:
            with watch(experiment) as advance:
                await fill(store, Job(experiment, plan.target, plan.metrics, desk, concurrency), advance)
        except ChiduError as error:
            raise type(error)(
                f"{error}\nWhat was done is saved. To go on, run again with --name {shlex.quote(name)}."
            ) from error
    finally:
        await desk.close()
    return experiment
