"""Which parts of a run go to a cluster: those that use the CPU. Calls that are paid for and paced stay here."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from chidu.cluster.connection import Connection, connected
from chidu.cluster.judging import JudgeOnWorkers
from chidu.cluster.recipe import Recipe
from chidu.cluster.trials import AppOnWorkers
from chidu.core.findings import Judge
from chidu.core.language import Phrase, first_few
from chidu.judges.cascade import CascadeJudge
from chidu.judges.keyless import LocalJudge, RulesJudge
from chidu.runner.executor import Placement
from chidu.runner.planning import Plan
from chidu.targets.identity import Project

_DIFFERING_FILES = Phrase(
    "A worker had another version of {files}. If the app reads it, these are not all one app's answers.",
    "某个 worker 上的 {files} 与本机不同。如果应用会读取它，这些回答就不全出自同一个应用。",
)
_log = logging.getLogger("chidu")


@contextlib.asynccontextmanager
async def on_cluster(address: str, concurrency: int, plan: Plan, project: Project | None) -> AsyncIterator[Placement]:
    target = plan.target
    recipe = await asyncio.to_thread(Recipe.of, target, project) if target and project and not target.http else None
    async with connected(address) as cluster:
        judge = _placed(plan.judge, cluster)
        judges_there = isinstance(judge, JudgeOnWorkers | CascadeJudge)
        if not (recipe or (judges_there and any(metric.uses_judge != "never" for metric in plan.metrics))):
            _log.warning("This run gives the cluster nothing to do: only Python apps and keyless judges run there.")
        elif concurrency < (threads := sum((await cluster.threads()).values())):
            _log.warning("The cluster has %d threads, and --concurrency %d leaves some idle.", threads, concurrency)
        if recipe is None:
            yield Placement(judge, target.try_case if target else None)
            return
        app = AppOnWorkers(recipe, cluster)
        try:
            differing = first_few(await app.open())
            yield Placement(judge, app.try_case, (_DIFFERING_FILES.fill(files=differing),) if differing else ())
        finally:
            await app.close()


def _placed(judge: Judge, cluster: Connection) -> Judge:
    """A subclass is the user's own judge, which workers could not make."""
    if isinstance(judge, CascadeJudge):
        judge.first = _placed(judge.first, cluster)
    if isinstance(judge, RulesJudge) and type(judge) in (RulesJudge, LocalJudge):
        return JudgeOnWorkers(judge, cluster)
    return judge
