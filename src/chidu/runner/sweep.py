"""The sweep loop: the settings take turns at each batch of cases, and those that fall clearly behind stop.

Resuming replays the race from its first batch. The order is the same and the stored trials cost nothing, so it comes
to the same decisions.
"""

import asyncio
import contextlib
import functools
import shlex
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from chidu.analysis.comparison import choose_primary
from chidu.analysis.summary import cluster_of, mean_of
from chidu.config import SweepConfig
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.judges.cached import CachedJudge
from chidu.models.base import digest
from chidu.models.run import RunInfo, Spend, SweepInfo, TrialRecord, setting_label
from chidu.runner.plan import DataSource, RunPlan
from chidu.runner.progress import progress_display
from chidu.runner.resume import WAYS_FORWARD, resumed
from chidu.runner.run import HOW_TO_GO_ON, TrialLoop, executor, open_judge, prepare_to_resume
from chidu.stats.racing import Race
from chidu.store import Store
from chidu.store.runs import draft_name
from chidu.utils.threads import entered_in_thread

_LONGEST_NAME, _LONGEST_LABEL = 120, 100

_NAME_TOO_LONG = Phrase("A sweep's name has at most {most} characters.", "扫参的名称最多 {most} 个字符。")
_NAMES_A_RUN = Phrase(
    "{name!r} is the name of a run. Choose another --name for the sweep.",
    "{name!r} 是一次运行的名称，请为扫参换一个 --name。",
)
_NOTHING_TO_RESUME = Phrase("There is no sweep named {name!r} to resume.", "没有名为 {name!r} 的扫参可以续跑。")
_IS_RUNNING = Phrase("Another process is working on the sweep {name!r}.", "另一个进程正在执行扫参 {name!r}。")
_OTHER_SETTINGS = Phrase(
    "The sweep {name!r} cannot be resumed: its targets or parameters differ. {ways}",
    "扫参 {name!r} 无法续跑：应用或参数变了。{ways}",
)
_FINISHED = Phrase(
    "The sweep {name!r} has already finished, and `chidu show` prints it. {ways}",
    "扫参 {name!r} 已经完成，可用 `chidu show` 查看。{ways}",
)
_NOT_REPLACED = Phrase(
    "The sweep {name!r} stays as it was, since the new one has failed scores or mostly app errors. "
    "The new one is {draft!r}. To go on, run again with --name {quoted} --retry-errors.",
    "新的扫参有评分失败，或对应用的调用多数失败，因此 {name!r} 保持原样。新的扫参是 {draft!r}。"
    "加 --name {quoted} --retry-errors 再次运行即可续跑。",
)


@dataclass
class PlannedRun:
    """One setting of a sweep."""

    info: RunInfo
    plan: RunPlan
    target_label: str | None
    values: defaultdict[int, dict[int, dict[str, float]]] = field(default_factory=lambda: defaultdict(dict))
    """Its scores so far, by position, repeat and metric."""

    def note_down(self, record: TrialRecord) -> None:
        scores = {name: it.value for name, it in record.scores.items() if it.value is not None}
        self.values[record.position][record.repeat] = scores

    def row(self, metric: str) -> np.ndarray:
        row = np.full(self.info.dataset.size, np.nan)
        for position, repeats in self.values.items():
            row[position] = mean_of([it[metric] for it in repeats.values() if metric in it])
        return row


async def sweep(store: Store, name: str, runs: Sequence[PlannedRun], source: DataSource, config: SweepConfig) -> str:
    """Start or resume a sweep and work on it to its end. Returns the name that it is stored under."""
    stored = await asyncio.to_thread(_new_or_resumed, store, name, runs, config)
    first, own = runs[0], _sweep_of(runs[0].info)
    async with contextlib.AsyncExitStack() as stack:
        executors = [await stack.enter_async_context(executor(it.plan, config)) for it in runs]
        spent = sum([await asyncio.to_thread(store.runs.spend, it) for it in stored], Spend())
        base_judge = first.plan.within_budget(executors[0][0], config.budget, spent)
        judge = CachedJudge(base_judge, config.concurrency, fresh=config.fresh, known=first.plan.known)
        await open_judge(stack, judge, first.plan.metrics)
        await stack.enter_async_context(entered_in_thread(lambda: store.runs.running(own)))
        for it, (_, _, notes) in zip(runs, executors, strict=True):
            it.info = it.info.model_copy(update={"notes": tuple(dict.fromkeys([*it.info.notes, *notes]))})
        await asyncio.to_thread(store.sweeps.put, [it.info for it in runs])
        for it in runs if stored else ():
            await asyncio.to_thread(prepare_to_resume, store, it.info, it.plan, config)
        try:
            with progress_display(name, len(runs) * first.info.planned_trials, config) as advance:
                loops = [
                    TrialLoop(
                        store,
                        it.info,
                        it.info.name,
                        it.plan.metrics,
                        try_case,
                        judge,
                        config,
                        advance,
                        it.note_down,
                        starts_alone=True,
                    )
                    for it, (_, try_case, _) in zip(runs, executors, strict=True)
                ]
                await _race(store, runs, loops, source, config, advance)
        except ChiduError as error:
            raise error.followed_by(HOW_TO_GO_ON.fill(name=shlex.quote(name))) from error
    return name if own.name == name else await asyncio.to_thread(_replace, store, name, own.name)


async def _race(
    store: Store,
    runs: Sequence[PlannedRun],
    loops: Sequence[TrialLoop],
    source: DataSource,
    config: SweepConfig,
    advance: Callable[[float], None],
) -> None:
    groups = await asyncio.to_thread(lambda: list(map(cluster_of, source.cases.cases)))
    race = await asyncio.to_thread(Race, len(runs), groups, runs[0].info.dataset.digest)
    primary, left = _sweep_of(runs[0].info).primary, len(groups)
    for batch in race.batches:
        # One at a time, so that no setting's load is in another's latency, and each is charged for its own verdicts.
        for at in race.live:
            async with store.writer(runs[at].info) as writer:
                await loops[at].run(writer, batch)
        if not primary and (scored := _scored_metrics(runs)):
            await _change(store, runs, primary=(primary := choose_primary(scored)))
        if (left := left - len(batch)) and primary and not config.full:
            dropped = await asyncio.to_thread(functools.partial(_drop, race, runs, primary))
            await _change(store, [runs[at] for at in dropped], stopped=True)
            advance(len(dropped) * left * config.repeats)


def _drop(race: Race, runs: Sequence[PlannedRun], primary: str) -> list[int]:
    return race.drop(np.array([it.row(primary) for it in runs]))


def _scored_metrics(runs: Sequence[PlannedRun]) -> list[str]:
    names = {name for it in runs for repeats in it.values.values() for scores in repeats.values() for name in scores}
    return [it.name for it in runs[0].info.metrics if it.name in names]


async def _change(store: Store, runs: Sequence[PlannedRun], **changes: object) -> None:
    if runs:
        await asyncio.to_thread(store.sweeps.change, [it.info for it in runs], changes)


def _sweep_of(info: RunInfo) -> SweepInfo:
    assert info.sweep
    return info.sweep


def _new_or_resumed(store: Store, name: str, runs: Sequence[PlannedRun], config: SweepConfig) -> list[RunInfo]:
    """Give each run its place in the sweep, or its stored form. Returns the runs that are stored already."""
    if len(name) > _LONGEST_NAME:
        raise ChiduError(_NAME_TOO_LONG.fill(most=_LONGEST_NAME))
    if store.runs.find(name):
        raise ChiduError(_NAMES_A_RUN.fill(name=name))
    old, draft = store.sweeps.runs_of(name), store.sweeps.runs_of(draft_name(name))
    if any(store.runs.is_running(it) for it in (*old[:1], *draft[:1])):
        raise ChiduError(_IS_RUNNING.fill(name=name))
    if config.replace:
        store.sweeps.discard(draft)
    stored, said = [] if config.replace else draft or old, {"name": name, "ways": WAYS_FORWARD}
    if config.resume and not stored:
        raise ChiduError(_NOTHING_TO_RESUME.fill(name=name))
    if stored and not any(store.runs.progress(it).trials for it in stored):  # Nothing is lost by correcting it.
        store.sweeps.discard(stored)
        stored, old = [], old if draft else []
    shared = (
        _sweep_of(stored[0])
        if stored
        else SweepInfo(id=uuid.uuid4().hex, name=draft_name(name) if old else name, size=len(runs))
    )
    by_setting = {(_sweep_of(it).target, digest(it.params)): it for it in stored}
    matched = [by_setting.pop((it.target_label, digest(it.info.params)), None) for it in runs]
    if by_setting or shared.size != len(runs):
        raise ChiduError(_OTHER_SETTINGS.fill(**said))
    primary = config.primary or shared.primary
    if len(stored) == len(runs) and primary == shared.primary and all(_is_done(store, it, config) for it in stored):
        raise ChiduError(_FINISHED.fill(**said))
    last_saved = max(map(store.runs.last_saved, stored), default=0)
    for number, (it, before) in enumerate(zip(runs, matched, strict=True), 1):
        place = {"number": number, "target": it.target_label, "primary": primary, "stopped": False}
        info = resumed(store, name, before, it.info, it.plan, config, last_saved) if before else it.info
        it.info = info.model_copy(update={"sweep": shared.model_copy(update=place)})
    labels = [setting_label(it.info, [it.info for it in runs], ",") for it in runs]
    for it, before, label in zip(runs, matched, labels, strict=True):
        is_usable = label and len(label) <= _LONGEST_LABEL and label.isprintable() and labels.count(label) == 1
        own_name = f"{shared.name}/{label if is_usable else _sweep_of(it.info).number}"
        it.info = it.info if before else it.info.model_copy(update={"name": own_name})
    return stored


def _is_done(store: Store, info: RunInfo, config: SweepConfig) -> bool:
    progress = store.runs.progress(info)
    has_more = progress.missing_scores and (config.full or not info.was_stopped)
    return not (has_more or progress.failed_scores or (config.retry_errors and progress.app_errors))


def _replace(store: Store, name: str, draft: str) -> str:
    """Give a finished replacement the name, unless that would swap results for failures."""
    new, old = store.sweeps.runs_of(draft), store.sweeps.runs_of(name)
    if _has_failed(store, new) and old and not _has_failed(store, old):
        raise ChiduError(_NOT_REPLACED.fill(name=name, draft=draft, quoted=shlex.quote(name)))
    store.sweeps.swap(new, old, name)
    return name


def _has_failed(store: Store, runs: Sequence[RunInfo]) -> bool:
    counts = list(map(store.runs.progress, runs))
    return any(it.failed_scores for it in counts) or sum(2 * it.app_errors - it.trials for it in counts) > 0
