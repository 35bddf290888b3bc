"""What a run would cost."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from chidu.api.runs import RunName, baseline_findings
from chidu.core.loops import blocking
from chidu.core.trial import Trial
from chidu.core.validation import check_range
from chidu.judges.choice import choose_judge
from chidu.judges.embeddings import choose_embedder
from chidu.metrics.catalogue import MetricSpec
from chidu.report.cost_view import Estimate
from chidu.report.locale import choose_language
from chidu.runner.desk import JudgeDesk
from chidu.runner.estimating import tally_live, tally_recorded
from chidu.runner.planning import Plan, check_runnable, choose_metrics
from chidu.runner.sources import open_source
from chidu.store import Store
from chidu.store.location import Db
from chidu.targets.http.settings import as_http_target
from chidu.targets.http.suitability import Suitability
from chidu.targets.target import name_of


async def _estimate(
    data: Any,
    target: Any = None,
    *,
    metrics: Iterable[MetricSpec] | None = None,
    judge: Any = "local",
    judge_base_url: str | None = None,
    embeddings: Any = None,
    embeddings_base_url: str | None = None,
    fresh: bool = False,
    baseline: RunName | None = None,
    repeats: int = 1,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    db: Db = None,
    lang: str | None = None,
) -> Estimate:
    """The requests, tokens and money that `evaluate` should need. Nothing is called, and nothing is stored."""
    check_range("repeats", repeats, 1, 1000)
    language, live = choose_language(lang), target is not None
    source = open_source(data, db, columns, sheet, encoding)
    check_runnable(source.cases, live, repeats)
    if over_http := as_http_target(target):
        Suitability(over_http).check(source.cases.cases)
        target = over_http.address.name
    embedder = choose_embedder(embeddings, embeddings_base_url)
    plan = Plan(None, choose_metrics(metrics, {}, source.cases, live, embedder), choose_judge(judge, judge_base_url))
    with Store(db) if Store.exists(db) else contextlib.nullcontext() as store:
        desk = JudgeDesk(
            plan.judge,
            1,
            store.verdicts if store else None,
            fresh=fresh,
            known=baseline_findings(baseline, plan.judge, db),
        )
        if live:
            cases = source.cases.with_references()
            name = target.rpartition(":")[2] if isinstance(target, str) else name_of(target)
            tally = await tally_live(store, source.name, name, cases, repeats, plan.metrics, desk)
        else:
            tally = await tally_recorded(map(Trial.recorded, source.cases.cases), plan.metrics, desk)
    return Estimate(plan.judge.name, tally.app_calls, tally.spend, language)


estimate = blocking(_estimate, "estimate")
