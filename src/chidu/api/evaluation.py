"""Running an evaluation, and opening a stored one."""

import asyncio
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from chidu.analysis.run import StoredRun
from chidu.api.placing import choose_executor
from chidu.api.runs import RunName, baseline_findings
from chidu.core.errors import ChiduError
from chidu.core.loops import blocking
from chidu.core.validation import check_range
from chidu.judges.choice import choose_judge
from chidu.judges.embeddings import choose_embedder
from chidu.metrics.catalogue import MetricSpec
from chidu.report.locale import choose_language
from chidu.report.progress import progress_display
from chidu.report.report import Report
from chidu.runner.planning import Plan, check_runnable, choose_metrics, new_experiment, run_name
from chidu.runner.resuming import Rerun
from chidu.runner.running import Terms, run
from chidu.runner.sources import open_source
from chidu.store import Store
from chidu.store.location import Db
from chidu.targets.identity import Project
from chidu.targets.target import Target


async def aevaluate(
    data: Any,
    target: Any = None,
    *,
    name: str | None = None,
    metrics: Iterable[MetricSpec] | None = None,
    pass_marks: Mapping[str, float] | None = None,
    judge: Any = "local",
    judge_base_url: str | None = None,
    judge_model_dir: str | os.PathLike[str] | None = None,
    embeddings: Any = None,
    embeddings_base_url: str | None = None,
    budget: float | None = None,
    fresh: bool = False,
    baseline: RunName | None = None,
    repeats: int = 1,
    concurrency: int = 8,
    cluster: str | None = None,
    timeout: float = 120,
    input_key: str | None = None,
    app_prices: Sequence[float] | None = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    tags: Sequence[str] = (),
    replace: bool = False,
    resume: bool = False,
    retry_errors: bool = False,
    db: Db = None,
    lang: str | None = None,
    progress: bool | None = None,
) -> Report:
    """Put each case to `target`, score the answers, store everything, and return the report.

    `data` is a path, a stored dataset's name, a list of dicts or a DataFrame. `target` is a sync or async function,
    anything with `invoke`, a URL or an `HttpTarget`; without one, the answers in the data are scored. `judge` is a
    name, an `LLMJudge` or a LangChain chat model. Each other argument is the `chidu run` option of the same name.
    `progress` defaults to showing a bar on a terminal.
    """
    check_range("repeats", repeats, 1, 1000)
    check_range("timeout", timeout, 0.001, 604_800)
    if replace and (resume or retry_errors):
        raise ChiduError("--replace starts afresh, while --resume and --retry-errors go on with a run. Choose one.")
    if name is None and (resume or retry_errors):
        raise ChiduError("--resume and --retry-errors need the --name of the run to go on with.")
    if replace and name is not None and getattr(baseline, "name", baseline) == name:
        raise ChiduError(f"This would replace its own baseline, {name!r}. Choose another --name.")
    name, language = run_name(name), choose_language(lang)
    watch = functools.partial(progress_display, language=language, enabled=progress)
    chosen_judge = choose_judge(judge, judge_base_url, judge_model_dir)
    known = await asyncio.to_thread(baseline_findings, baseline, chosen_judge, db)
    executor = choose_executor(cluster, concurrency)
    terms = Terms(concurrency, watch, Rerun(replace, resume, retry_errors), budget, fresh, known, executor)
    source = await asyncio.to_thread(open_source, data, db, columns, sheet, encoding)
    app = None
    if target is not None:
        app = await asyncio.to_thread(Target, target, timeout=timeout, input_key=input_key, prices=_pair(app_prices))
        app.check_cases(source.cases.cases)
    check_runnable(source.cases, app is not None, repeats)
    embedder = choose_embedder(embeddings, embeddings_base_url)
    plan = Plan(app, choose_metrics(metrics, pass_marks or {}, source.cases, app is not None, embedder), chosen_judge)
    with Store(db, create=True) as store:
        project = Project(app.module_file if app else None, store.database.path)
        dataset = await asyncio.to_thread(source.version, store)
        wanted = new_experiment(name, plan, dataset, source.notes(store, dataset), project, repeats, tags)
        experiment = await run(store, wanted, plan, terms, project)
        return await asyncio.to_thread(Report, StoredRun(store, experiment), language)


evaluate = blocking(aevaluate, "evaluate")


def _pair(prices: Sequence[float] | None) -> tuple[float, float] | None:
    if prices is None:
        return None
    if not isinstance(prices, Sequence) or len(prices) != 2:
        raise ChiduError("--app-prices takes two numbers: the price of a million tokens in, and of a million out.")
    for price in prices:
        check_range("An app's price", price, 0, 1e9)
    return prices[0], prices[1]


def load_report(name: str, *, db: Db = None, lang: str | None = None) -> Report:
    """The report of a stored experiment."""
    return Report(StoredRun.named(Store(db), name), choose_language(lang))
