"""Comparing two runs, and gating one."""

import asyncio
import dataclasses
import functools
import os
import shlex
from collections.abc import Mapping
from typing import Any

from chidu.analysis.comparison import Changes
from chidu.analysis.gate import check_changes, check_run, check_whole
from chidu.analysis.pairing import judges_differ, mismatch, shared_metrics
from chidu.analysis.preferences import Preferences
from chidu.analysis.run import ArchivedRun, Run, StoredRun
from chidu.api.rescore_advice import how_to_rescore, other_judge
from chidu.api.rescoring import judge_for
from chidu.api.runs import RunName, in_a_store, open_run
from chidu.core.errors import ChiduError
from chidu.core.loops import blocking
from chidu.core.spend import Spend
from chidu.core.validation import check_range
from chidu.judges.choice import KEYLESS, choose_judge
from chidu.judges.llm.judge import PromptedJudge
from chidu.metrics.catalogue import is_built_in
from chidu.report.comparison import Comparison
from chidu.report.gate_result import GateResult
from chidu.report.locale import choose_language
from chidu.report.progress import progress_display
from chidu.runner.desk import JudgeDesk
from chidu.runner.pairwise import judge_pairs
from chidu.runner.rescoring import score_alike
from chidu.runner.running import Terms
from chidu.store import Store
from chidu.store.location import Db
from chidu.store.replacing import draft_name


async def acompare(
    baseline: RunName,
    candidate: RunName,
    *,
    primary: str | None = None,
    rescore: bool = False,
    pairwise: bool = False,
    judge: Any = None,
    judge_base_url: str | None = None,
    budget: float | None = None,
    concurrency: int = 8,
    db: Db = None,
    lang: str | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Test whether `candidate` differs from `baseline`. Each is a run's name, its report, or an exported file.

    Runs that were scored differently are refused, unless `rescore` has them scored alike first. `pairwise` has an
    LLM choose between their answers. Only those two use `judge`, which defaults to the candidate's if it is keyless.
    """
    language = choose_language(lang)
    terms = Terms(concurrency, functools.partial(progress_display, language=language, enabled=progress), budget=budget)
    runs = [await asyncio.to_thread(open_run, run, db) for run in (baseline, candidate)]
    problem = await asyncio.to_thread(mismatch, *runs)
    if problem or (rescore and judge is not None):
        if problem and not rescore and isinstance(runs[0], ArchivedRun):
            advice = _with_a_way_out(problem, (baseline, runs[0]), (candidate, runs[1]), db)
            raise ChiduError(f"{advice}\nOr pass --rescore, which compares them now and changes no file.")
        if not rescore:
            raise ChiduError(
                f"{runs[0].experiment.name!r} and {runs[1].experiment.name!r} cannot be compared: {problem}. "
                "Pass --rescore to have their stored answers scored alike first; the app is not called."
            )
        model = runs[1].experiment
        for side, run in enumerate(runs):
            stored, chosen = await in_a_store(run, db), choose_judge(judge_for(model, judge), judge_base_url)
            with stored.store as store:
                runs[side] = StoredRun(store, await score_alike(store, stored.experiment, model, chosen, terms))
            if terms.budget is not None and isinstance(chosen, PromptedJudge):  # One budget covers every step.
                terms = dataclasses.replace(terms, budget=max(terms.budget - (chosen.spend.money or 0), 0))
    changes = await asyncio.to_thread(Changes, runs[0], runs[1], primary)
    preferences = await _preferences(changes, judge, judge_base_url, terms, db) if pairwise else None
    return Comparison(changes, preferences, language)


compare = blocking(acompare, "compare")


async def _preferences(changes: Changes, judge: Any, base_url: str | None, terms: Terms, db: Any) -> Preferences:
    chosen = None if judge is None else choose_judge(judge, base_url)
    if not isinstance(chosen, PromptedJudge):
        raise ChiduError("--pairwise needs an LLM to choose between the answers. Name one with --judge PROVIDER/MODEL.")
    if terms.budget is not None:
        chosen.limit(terms.budget, Spend())
    candidate = changes.candidate
    with candidate.store if isinstance(candidate, StoredRun) else Store(db, create=True) as store:
        desk = JudgeDesk(chosen, terms.concurrency, store.verdicts)
        pairs, writer = changes.pairing.pairs, store.verdict_writer()
        found = await judge_pairs(changes.baseline, candidate, pairs, desk, writer, terms.concurrency)
    return dataclasses.replace(found, of_whole_runs=not changes.incomplete)


def gate(
    run: RunName,
    *,
    minimums: Mapping[str, float] | None = None,
    baseline: RunName | None = None,
    primary: str | None = None,
    max_regressions: int | None = None,
    max_failed: int = 0,
    allow_partial: bool = False,
    db: Db = None,
    lang: str | None = None,
) -> GateResult:
    """Whether a run is finished, meets each metric's minimum, and is no worse than `baseline`.

    A run of only some of the cases fails, unless `allow_partial`.
    """
    language, minimums = choose_language(lang), minimums or {}
    check_range("--max-failed", max_failed, 0, 1e9)
    check_range("--max-regressions", max_regressions or 0, 0, 1e9)
    if baseline is None and max_regressions is not None:
        raise ChiduError("--max-regressions counts cases that got worse, so it needs a --baseline.")
    candidate = open_run(run, db)
    _check_it_is_the_latest(candidate)
    for name, least in minimums.items():
        check_range(f"The minimum of {name}", least, 0, 1)
        base, _, k = name.rpartition("^")
        if name not in candidate.summary.metrics and (metric := candidate.summary.metrics.get(base)):
            if k not in (known := [str(it.k) for it in metric.reliability]):
                choices = f"K is one of {', '.join(known)}" if known else "it needs --repeats and a pass mark"
                raise ChiduError(f"The run has no {name}, its pass^k: {choices}.")
        elif name not in candidate.summary.metrics and not is_built_in(name):
            raise ChiduError(f"There is no metric {name!r}. The run has: {', '.join(candidate.summary.metrics)}.")
    checks, changes = list(check_run(candidate, minimums, max_failed)), None
    if baseline is not None:
        changes = Changes(_fit_baseline(baseline, run, candidate, db, allow_partial), candidate, primary)
        checks += check_changes(changes, max_regressions)
    if not allow_partial:
        checks += check_whole(candidate, changes)
    return GateResult(candidate.experiment, checks, changes, language)


def _check_it_is_the_latest(run: Run) -> None:
    """After a --replace that did not finish, the name still stands for the old answers."""
    if isinstance(run, StoredRun):
        with run.store as store:
            draft = store.experiments.find(draft_name(name := run.experiment.name))
        if draft and draft.created_at > run.experiment.created_at:
            raise ChiduError(
                f"A newer run has yet to replace {name!r}. Finish it by running again with --name {shlex.quote(name)}, "
                f"or gate it as it is: chidu gate {shlex.quote(draft.name)}"
            )


def _fit_baseline(named: RunName, candidate_named: RunName, candidate: Run, db: Any, allow_partial: bool) -> Run:
    baseline = open_run(named, db)
    source = shlex.quote(baseline.experiment.name if not isinstance(named, str | os.PathLike) else os.fspath(named))
    if problem := mismatch(baseline, candidate):
        raise ChiduError(_with_a_way_out(problem, (named, baseline), (candidate_named, candidate), db))
    if baseline.missing_scores or (baseline.experiment.left_out and not allow_partial):
        lack = "is unfinished" if baseline.missing_scores else "is of only some of pytest's cases"
        raise ChiduError(f"The baseline {source} {lack}, so it would let through the cases that it lacks.")
    return baseline


def _with_a_way_out(problem: str, baseline: tuple[RunName, Run], candidate: tuple[RunName, Run], db: Db) -> str:
    """Each run comes after what it was opened by. The baseline is the one to rescore, unless it is up to date."""
    subject, (named, stale), model = "The baseline", baseline, candidate[1]
    judge = stale.experiment.judge
    if not judges_differ(stale, model):
        said = f"{subject} cannot be used: {problem}."
    else:
        is_one_keyless_judge = judge.name in KEYLESS and judge.name == model.experiment.judge.name
        if is_one_keyless_judge and judge.fingerprint == choose_judge(judge.name).fingerprint:
            subject, (named, stale), model = f"The run {model.experiment.name!r}", candidate, stale
        other = other_judge(stale.experiment.judge, model.experiment.judge)
        said = f"{subject} was scored by {other}, so the two runs cannot be compared."
    options = []
    for old, new in shared_metrics(stale.experiment, model.experiment):
        if new.pass_mark not in (None, old.pass_mark):
            options += ["--pass-mark", f"{new.name}={new.pass_mark}"]
        if (old.definition, old.rubric) != (new.definition, new.rubric):
            said += f" To take today's {new.name}, also list the metrics in --metrics, your own as FILE.py:NAME."
    return f"{said}\n{how_to_rescore(named, stale, model.experiment.judge, db, options)}"
