"""Evaluate an app, estimate the cost of that, and rescore a stored run."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

from chidu.analysis.run import StoredRun
from chidu.api.runs import baseline_verdicts, in_a_store, judge_like, open_run
from chidu.config import RescoreConfig, RunConfig, choose_language, with_options
from chidu.judges.cached import CachedJudge
from chidu.judges.factory import create_judge
from chidu.models.prices import Prices
from chidu.models.trial import Trial
from chidu.report.judge_view import Estimate
from chidu.report.report import Report
from chidu.runner.estimate import estimate_live, estimate_recorded
from chidu.runner.plan import (
    DataSource,
    RunPlan,
    check_runnable,
    choose_metrics,
    new_run,
    open_source,
    plan_rescoring,
    run_name,
)
from chidu.runner.resume import name_to_store_under
from chidu.runner.run import run
from chidu.store import Store, open_store
from chidu.store.database import Db
from chidu.targets.functions import Instances
from chidu.targets.http.endpoint import CaseValidator, params_for_the_preset
from chidu.targets.http.settings import as_http_target
from chidu.targets.identity import Project
from chidu.targets.params import Params
from chidu.targets.target import Target, name_of
from chidu.utils.threads import blocking, entered_in_thread


async def run_evaluation(config: RunConfig) -> Report:
    """Put each case to `target`, score the answers, store everything, and return the report.

    `data` is a path, a dataset's name in the store or on `server`, a list of dicts or a DataFrame. `target` is a sync
    or async function, anything with `invoke`, a URL or an `HttpTarget`; without one, the answers in the data are
    scored. `judge` is a name, an `LLMJudge`, a LangChain chat model or a `Judge`. `params` go to the app. Each other
    argument is the `chidu run` option of the same name. `progress` defaults to showing a bar on a terminal.
    """
    name = run_name(config.name)
    source, plan = await asyncio.to_thread(_plan, config, app_of(config))
    async with open_store(config.db, create=True) as store:
        project = await asyncio.to_thread(
            Project, plan.target.module_file if plan.target else None, store.database.path
        )
        plan = dataclasses.replace(plan, project=project)
        wanted = await asyncio.to_thread(new_run, store, name, source, plan, config)
        info = await run(store, wanted, plan, config)
        return await asyncio.to_thread(Report, StoredRun(store, info), config.language)


aevaluate = with_options(RunConfig, run_evaluation, "aevaluate")
evaluate = blocking(aevaluate, "evaluate")


def app_of(config: RunConfig) -> Any:
    """An empty name means none, so that a flag can override chidu.toml."""
    named = None if isinstance(config.target, str) and not config.target else config.target
    return as_http_target(named, config) or named


def _data(config: RunConfig) -> Any:
    """A run on a server's latest version resumes on that version, though the team has saved others since."""
    if isinstance(config.data, str) and config.name and not config.replace and Store.exists(config.db):
        with Store(config.db) as store:
            begun = store.runs.find(name_to_store_under(store, config.name, replace=False))
            begun = begun or next(iter(store.sweeps.runs_of(config.name)), None)
            if begun and config.data == begun.dataset.name != store.datasets.by_id(begun.dataset.id).name:
                return str(begun.dataset)
    return config.data


def open_data(config: RunConfig) -> DataSource:
    return open_source(_data(config), config)


def target_of(app: Any, config: RunConfig, made: Instances | None = None) -> Target:
    prices = Prices.given(config)
    return Target(
        app, timeout=config.timeout, input_key=config.input_key, params=config.params, prices=prices, made=made
    )


def _plan(config: RunConfig, app: Any, *, load_app: bool = True) -> tuple[DataSource, RunPlan]:
    """Check all that can be checked before anything is called or stored."""
    judge = create_judge(config)
    known = baseline_verdicts(config.baseline, judge, config.db)
    source, target = open_data(config), None
    if app is not None and load_app:
        target = target_of(app, config)
        target.check_cases(source.cases.cases)
    check_runnable(source.cases, app is not None, config)
    return source, RunPlan(target, choose_metrics(config, source.cases, app is not None, judge), judge, known)


def run_estimate(config: RunConfig) -> Estimate:
    """The requests, tokens and money that `evaluate` should need. Nothing is called, and nothing is stored."""
    return estimate_of(config)


def estimate_of(config: RunConfig, also: Sequence[RunConfig] = ()) -> Estimate:
    """The parameters of the configurations in `also` are checked too, as far as that needs no import of the app."""
    source, plan = _plan(config, app := app_of(config), load_app=False)
    for it in (config, *also):
        params = Params.read(it.params or {}, {})
        if over_http := as_http_target(app_of(it)):
            params_for_the_preset(over_http, params.values)
    if over_http := as_http_target(app):
        CaseValidator(over_http).check(source.cases.cases)
        app = over_http.address.name
    with Store(config.db) if Store.exists(config.db) else contextlib.nullcontext() as store:
        cache = store.verdict_writer() if store else None
        judge = CachedJudge(plan.judge, 1, cache, fresh=config.fresh, known=plan.known)

        def work_out() -> Estimate:
            if app is None:
                trials = map(Trial.recorded, source.cases.cases)
                calls, spend = 0, asyncio.run(estimate_recorded(trials, plan.metrics, judge))
            else:
                name = app.rpartition(":")[2] if isinstance(app, str) else name_of(app)
                calls, spend = asyncio.run(
                    estimate_live(store, source, name, config.repeats, plan.metrics, judge, config.max_turns)
                )
            spend = spend.model_copy(update={"notes": (*source.origin, *spend.notes)})
            return Estimate(judge.name, calls, spend, config.language)

        with concurrent.futures.ThreadPoolExecutor(1) as thread:  # A notebook's thread has a running loop already.
            return thread.submit(work_out).result()


estimate = with_options(RunConfig, run_estimate, "estimate")


async def run_rescore(config: RescoreConfig) -> Report:
    """Score the answers of `source`, a run or an exported file, as a new run, without calling the app.

    The metrics default to the run's own. So does the judge if it is keyless; any other has to be named again.
    """
    name = run_name(config.name)
    source = await asyncio.to_thread(lambda: in_a_store(open_run(config.source, config.db), config.db))
    async with entered_in_thread(lambda: source.store) as store:
        judge = await asyncio.to_thread(judge_like, source.info, config)
        wanted, plan = await asyncio.to_thread(plan_rescoring, store, source.info, name, judge, config)
        info = await run(store, wanted, plan, config.converted(RunConfig))
        return await asyncio.to_thread(Report, StoredRun(store, info), config.language)


arescore = with_options(RescoreConfig, run_rescore, "arescore")
rescore = blocking(arescore, "rescore")


def load_report(name: str, *, db: Db = None, lang: str | None = None) -> Report:
    """The report of a stored run."""
    return Report(StoredRun.named(Store(db), name), choose_language(lang))
