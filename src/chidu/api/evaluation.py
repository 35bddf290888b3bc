"""Running an evaluation, and opening a stored one."""

import asyncio
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from chidu.analysis.run import Run
from chidu.core.errors import ChiduError
from chidu.core.findings import Judge
from chidu.core.loops import blocking
from chidu.judges.choice import choose_judge
from chidu.metrics.catalogue import MetricSpec
from chidu.report.locale import choose_language
from chidu.report.progress import progress_display
from chidu.report.report import Report
from chidu.runner.planning import Plan, check_range, check_runnable, choose_metrics, new_name
from chidu.runner.resuming import Rerun
from chidu.runner.running import run
from chidu.runner.sources import open_source
from chidu.store import Store
from chidu.store.names import check_name
from chidu.targets.target import Target


async def aevaluate(
    data: Any,
    target: Any = None,
    *,
    name: str | None = None,
    metrics: Iterable[MetricSpec] | None = None,
    pass_marks: Mapping[str, float] | None = None,
    judge: str | Judge = "local",
    judge_model_dir: str | os.PathLike[str] | None = None,
    repeats: int = 1,
    concurrency: int = 8,
    timeout: float = 120,
    input_key: str | None = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    tags: Sequence[str] = (),
    replace: bool = False,
    resume: bool = False,
    retry_errors: bool = False,
    db: str | os.PathLike[str] | None = None,
    lang: str | None = None,
    progress: bool | None = None,
) -> Report:
    """Put each case to `target`, score the answers, store everything, and return the report.

    `data` is a path, a stored dataset's name, a list of dicts or a DataFrame. `target` is a sync or async function,
    or anything with `invoke`; without one, the answers in the data are scored. Each other argument is the
    `chidu run` option of the same name. `progress` defaults to showing a bar on a terminal.
    """
    check_range("repeats", repeats, 1, 1000)
    check_range("concurrency", concurrency, 1, 1000)
    check_range("timeout", timeout, 0.001, 604_800)
    if replace and (resume or retry_errors):
        raise ChiduError("--replace discards the run that --resume and --retry-errors go on with. Choose one.")
    if name is None and (resume or retry_errors):
        raise ChiduError("--resume and --retry-errors need the --name of the run to go on with.")
    name = new_name() if name is None else name
    check_name(name)
    language = choose_language(lang)
    chosen_judge = choose_judge(judge, judge_model_dir)
    source = await asyncio.to_thread(open_source, data, db, columns, sheet, encoding)
    app = None if target is None else await asyncio.to_thread(Target, target, timeout=timeout, input_key=input_key)
    check_runnable(source.cases, app, repeats)
    chosen = choose_metrics(metrics, pass_marks or {}, source.cases, live_target=app is not None)
    plan = Plan(source.cases, app, chosen, chosen_judge, repeats, [tags] if isinstance(tags, str) else tags)
    watch = functools.partial(progress_display, language=language, enabled=progress)
    with Store(db, create=True) as store:
        rerun = Rerun(replace, resume, retry_errors)
        experiment = await run(store, name, source, plan, rerun, concurrency, watch)
        return await asyncio.to_thread(Report, Run(store, experiment), language)


evaluate = blocking(aevaluate)
evaluate.__name__ = evaluate.__qualname__ = "evaluate"


def load_report(name: str, *, db: str | os.PathLike[str] | None = None, lang: str | None = None) -> Report:
    """The report of a stored experiment."""
    return Report(Run.named(Store(db), name), choose_language(lang))
