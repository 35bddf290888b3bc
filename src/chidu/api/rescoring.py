"""Scoring a stored run's answers again."""

import asyncio
import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any

from chidu.analysis.run import StoredRun
from chidu.api.placing import choose_executor
from chidu.api.runs import RunName, in_a_store, open_run
from chidu.core.errors import ChiduError
from chidu.core.experiment import Experiment
from chidu.core.loops import blocking
from chidu.judges.choice import KEYLESS, choose_judge
from chidu.judges.embeddings import choose_embedder
from chidu.metrics.catalogue import MetricSpec
from chidu.report.locale import choose_language
from chidu.report.progress import progress_display
from chidu.report.report import Report
from chidu.runner.planning import run_name
from chidu.runner.rescoring import plan_rescoring
from chidu.runner.resuming import Rerun
from chidu.runner.running import Terms, run
from chidu.store.location import Db


async def arescore(
    source: RunName,
    *,
    name: str | None = None,
    metrics: Iterable[MetricSpec] | None = None,
    pass_marks: Mapping[str, float] | None = None,
    judge: Any = None,
    judge_base_url: str | None = None,
    judge_model_dir: str | os.PathLike[str] | None = None,
    embeddings: Any = None,
    embeddings_base_url: str | None = None,
    budget: float | None = None,
    fresh: bool = False,
    concurrency: int = 8,
    cluster: str | None = None,
    replace: bool = False,
    db: Db = None,
    lang: str | None = None,
    progress: bool | None = None,
) -> Report:
    """Score the answers of `source`, a run or an exported file, as a new run, without calling the app.

    The metrics default to the run's own. So does the judge, unless that is an LLM, which has to be named again.
    """
    name, language = run_name(name), choose_language(lang)
    watch = functools.partial(progress_display, language=language, enabled=progress)
    terms = Terms(concurrency, watch, Rerun(replace), budget, fresh, executor=choose_executor(cluster, concurrency))
    opened = await in_a_store(await asyncio.to_thread(open_run, source, db), db)
    with opened.store as store:
        stored = opened.experiment
        chosen_judge = choose_judge(judge_for(stored, judge), judge_base_url, judge_model_dir)
        embedder = choose_embedder(embeddings, embeddings_base_url)
        wanted, plan = plan_rescoring(store, stored, name, chosen_judge, metrics, pass_marks or {}, embedder)
        experiment = await run(store, wanted, plan, terms)
        return await asyncio.to_thread(Report, StoredRun(store, experiment), language)


rescore = blocking(arescore, "rescore")


def judge_for(stored: Experiment, named: Any) -> Any:
    if named is None and stored.judge.name not in KEYLESS:
        raise ChiduError(f"Name the judge with --judge. The run {stored.name!r} was judged by {stored.judge.name}.")
    return stored.judge.name if named is None else named
