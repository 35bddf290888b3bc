"""Try many settings of an app, and rank any number of runs."""

import asyncio
import dataclasses
import os
import uuid
from collections.abc import Iterable, Sequence
from datetime import timedelta

from chidu.analysis.comparison import check_primary
from chidu.analysis.leaderboard import Board
from chidu.analysis.run import Run, StoredRun
from chidu.api.evaluation import app_of, estimate_of, open_data, target_of
from chidu.api.runs import RunName, baseline_verdicts, open_run
from chidu.config import RunConfig, SweepConfig, choose_language, with_options
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.judges.factory import create_judge
from chidu.models.base import digest
from chidu.models.run import RunInfo, Spend
from chidu.report.judge_view import Estimate
from chidu.report.leaderboard import Leaderboard
from chidu.runner.grid import MOST_SETTINGS, TOO_FEW, Setting, settings_of
from chidu.runner.plan import DataSource, RunPlan, check_runnable, choose_metrics, new_run, run_name
from chidu.runner.sweep import PlannedRun
from chidu.runner.sweep import sweep as play
from chidu.store import Store, open_store
from chidu.store.database import Db
from chidu.targets.functions import Instances
from chidu.targets.identity import Project
from chidu.utils.threads import blocking

_AT_MOST = Phrase(
    "This is for all {count} settings on every case. Settings that give the same answer share its verdicts{racing}.",
    "以上按 {count} 组参数跑完全部用例估算。回答相同的各组会共用评判结果{racing}。",
)
_RACING = Phrase(", and one that is clearly behind stops early", "，明显落后的会提前停止")
_ONE_RUN = Phrase(
    "{name!r} is one run. Name another to compare it with, or name a sweep.",
    "{name!r} 只是一次运行。请再指定一次要比较的运行，或指定一次扫参。",
)
_TOO_MANY = Phrase(
    "That is {count} runs, and at most {most} can be compared.", "共有 {count} 次运行，最多只能比较 {most} 次。"
)


async def run_sweep(config: SweepConfig) -> Leaderboard:
    """Run `target` with each setting, and say which settings cannot be told from the best.

    `grid` has the values to try for each parameter, and `settings` is a list of sets of parameters. `target` may be a
    list. A setting that is clearly behind stops early, unless `full`. The other arguments are those of `evaluate`.
    """
    settings, name = settings_of(config), run_name(config.name, "sweep")
    source, plans = await asyncio.to_thread(_plan, config, settings)
    async with open_store(config.db, create=True) as store:
        runs = await asyncio.to_thread(_describe, store, name, source, plans, config)
        name = await play(store, name, runs, source, config)
        return await asyncio.to_thread(lambda: Leaderboard(board_of_sweep(store, name, None), config.language))


asweep = with_options(SweepConfig, run_sweep, "asweep")
sweep = blocking(asweep, "sweep")


def _config_of(setting: Setting, config: SweepConfig) -> RunConfig:
    return config.converted(RunConfig, target=setting.target, params=setting.params)


def _plan(config: SweepConfig, settings: Sequence[Setting]) -> tuple[DataSource, list[tuple[Setting, RunPlan]]]:
    """Check every setting before anything is called or stored. One that is given twice is run once."""
    judge = create_judge(config)
    known, source = baseline_verdicts(config.baseline, judge, config.db), open_data(config)
    check_runnable(source.cases, True, config)
    metrics, made = choose_metrics(config, source.cases, True, judge), Instances()
    plans: dict[tuple[str | None, str], tuple[Setting, RunPlan]] = {}
    check_primary(config.primary, [it.name for it in metrics])
    checked = set[str | None]()
    for setting in settings:
        own = _config_of(setting, config)
        target = target_of(app_of(own), own, made)
        if setting.target_label not in checked:
            target.check_cases(source.cases.cases)
            checked.add(setting.target_label)
        plans.setdefault(
            (setting.target_label, digest(target.params.values)), (setting, RunPlan(target, metrics, judge, known))
        )
    if len(plans) < 2:
        raise ChiduError(TOO_FEW)
    return source, list(plans.values())


def _describe(
    store: Store, name: str, source: DataSource, plans: Sequence[tuple[Setting, RunPlan]], config: SweepConfig
) -> list[PlannedRun]:
    """Looking through the project is slow and its digests are many, so only a target's first run has them."""
    runs, firsts = list[PlannedRun](), dict[str | None, PlannedRun]()
    for setting, plan in plans:
        target = plan.target
        assert target
        if first := firsts.get(setting.target_label):
            plan, info = dataclasses.replace(plan, project=first.plan.project), _like(first.info, plan, len(runs))
        else:
            plan = dataclasses.replace(plan, project=Project(target.module_file, store.database.path))
            info = new_run(store, name, source, plan, config)
        runs.append(PlannedRun(info, plan, setting.target_label))
        firsts.setdefault(setting.target_label, runs[-1])
    return runs


def _like(first: RunInfo, plan: RunPlan, place: int) -> RunInfo:
    assert first.target and plan.target
    own = {"id": uuid.uuid4().hex, "created_at": first.created_at + timedelta(microseconds=place)}
    params = {"params": plan.target.params.values, "param_files": plan.target.params.files}
    return first.model_copy(update=own | params | {"target": first.target.model_copy(update={"side_files": {}})})


def estimate_sweep(config: SweepConfig) -> Estimate:
    """The most that a sweep should need. Nothing is called, and nothing is stored."""
    settings = settings_of(config)
    configs = [_config_of(it, config) for it in settings]
    first = estimate_of(configs[0], also=configs[1:])
    note = _AT_MOST.fill(count=len(settings), racing="" if config.full else _RACING)
    cost = sum([first.cost] * len(settings), Spend(notes=(note,)))
    return dataclasses.replace(first, app_calls=first.app_calls * len(settings), cost=cost)


def board_of_sweep(store: Store, name: str, primary: str | None) -> Board:
    with store:
        return Board([StoredRun(store, it) for it in store.sweeps.runs_of(name)], primary, is_a_sweep=True)


def is_a_sweep(name: object, db: Db) -> bool:
    if not isinstance(name, str) or not Store.exists(db):
        return False
    with Store(db) as store:
        return not store.runs.find(name) and bool(store.sweeps.runs_of(name))


def leaderboard(
    runs: RunName | Iterable[RunName], *, primary: str | None = None, db: Db = None, lang: str | None = None
) -> Leaderboard:
    """Rank a stored sweep's runs, or a list of runs' names, reports and exported files."""
    names = [runs] if isinstance(runs, str | os.PathLike) or hasattr(runs, "metrics") else list(runs)
    opened: dict[str, Run] = {}
    for name in names:
        if is_a_sweep(name, db):
            board = board_of_sweep(Store(db), str(name), primary)
            if len(names) == 1:
                return Leaderboard(board, choose_language(lang))
            opened |= {it.run.info.id: it.run for it in board.entries if it not in board.stopped}
        else:
            run = open_run(name, db)  # type: ignore[arg-type]
            opened[run.info.id] = run
    return Leaderboard(board_of_runs(list(opened.values()), primary), choose_language(lang))


def board_of_runs(runs: Sequence[Run], primary: str | None) -> Board:
    if len(runs) < 2:
        raise ChiduError(_ONE_RUN.fill(name=runs[0].info.name if runs else ""))
    if len(runs) > MOST_SETTINGS:
        raise ChiduError(_TOO_MANY.fill(count=len(runs), most=MOST_SETTINGS))
    sweeps = {it.info.sweep and it.info.sweep.id for it in runs}
    is_whole = len(sweeps) == 1 and (sweep := runs[0].info.sweep) is not None and sweep.size == len(runs)
    return Board(runs, primary, is_a_sweep=is_whole)
