"""Compare two runs, and gate one."""

import asyncio
import dataclasses
import functools
import os
import shlex
from typing import Any

from chidu.analysis.comparison import RunComparison
from chidu.analysis.gate import check_changes, check_run, check_whole
from chidu.analysis.pairing import judges_differ, shared_metrics, why_incomparable
from chidu.analysis.preferences import Preferences
from chidu.analysis.run import ArchivedRun, Run, StoredRun
from chidu.api.runs import RunName, in_a_store, judge_like, open_run, other_judge, rescoring_advice
from chidu.config import CompareConfig, GateConfig, JudgeConfig, RunConfig, with_options
from chidu.errors import ChiduError, check_range
from chidu.i18n import Phrase
from chidu.judges.base import Budget, Judge
from chidu.judges.cached import CachedJudge
from chidu.judges.factory import KEYLESS, create_judge
from chidu.metrics.registry import can_rebuild, find_builtin, rebuild
from chidu.models.base import digest
from chidu.models.run import RunInfo
from chidu.report.comparison import Comparison, GateResult
from chidu.runner.pairwise import judge_pairs
from chidu.runner.plan import plan_rescoring
from chidu.runner.run import run
from chidu.store import Store
from chidu.store.database import Db
from chidu.store.runs import draft_name
from chidu.utils.threads import blocking, entered_in_thread

_OR_RESCORE = Phrase(
    "Or pass --rescore, which compares them now and changes no file.", "也可以加 --rescore 立即比较，不会改动任何文件。"
)
_UNUSABLE_BASELINE = Phrase("The baseline cannot be used: {problem}.", "基线无法使用：{problem}。")
_OTHER_JUDGE = Phrase(
    "{subject} was scored by {other}, so the two runs cannot be compared.",
    "{subject}用的是{other}，因此两次运行无法比较。",
)
_OTHER_DEFINITION = Phrase(
    "{said} To take today's {metric}, also list the metrics in --metrics, your own as FILE.py:NAME.",
    "{said}如需采用 {metric} 现在的定义，还要在 --metrics 中列出各指标，自定义指标写作 FILE.py:NAME。",
)


async def run_comparison(config: CompareConfig) -> Comparison:
    """Test whether `candidate` differs from `baseline`. Each is a run's name, its report, or an exported file.

    Runs that were scored differently are refused, unless `rescore` has them scored alike first. `pairwise` has an
    LLM choose between their answers. Only those two use `judge`, which defaults to the candidate's if it is keyless.
    """
    if config.candidate is None:
        raise TypeError("compare() needs a candidate. leaderboard() ranks a sweep, or any number of runs.")
    runs = [await asyncio.to_thread(open_run, it, config.db) for it in (config.baseline, config.candidate)]
    problem = await asyncio.to_thread(why_incomparable, *runs)
    if problem and not config.rescore:
        if isinstance(runs[0], ArchivedRun):
            sides = (config.baseline, runs[0]), (config.candidate, runs[1])
            advice = await asyncio.to_thread(with_a_way_out, problem, *sides, config.db)
            raise ChiduError(advice).followed_by(_OR_RESCORE)
        raise ChiduError(
            Phrase(
                "{baseline!r} and {candidate!r} cannot be compared: {problem}. "
                "Pass --rescore to have their stored answers scored alike first; the app is not called.",
                "{baseline!r} 和 {candidate!r} 无法比较：{problem}。"
                "加 --rescore 可先按同一标准给已保存的回答重新评分，不会调用应用。",
            ).fill(baseline=runs[0].info.name, candidate=runs[1].info.name, problem=problem)
        )
    if config.rescore and (problem or config.judge is not None):
        model = runs[1].info
        for side, opened in enumerate(runs):
            stored, judge = await asyncio.to_thread(in_a_store, opened, config.db), judge_like(model, config)
            async with entered_in_thread(functools.partial(_store_of, stored, config.db)) as store:
                runs[side] = StoredRun(store, await _score_alike(store, stored.info, model, judge, config))
            if config.budget is not None:  # One budget covers every step.
                config = dataclasses.replace(config, budget=max(config.budget - (judge.spend.money or 0), 0))
    changes = await asyncio.to_thread(RunComparison, runs[0], runs[1], config.primary)
    preferences = await _preferences(changes, config) if config.pairwise else None
    return await asyncio.to_thread(Comparison, changes, preferences, config.language)


acompare = with_options(CompareConfig, run_comparison, "acompare")
compare = blocking(acompare, "compare")


async def _score_alike(store: Store, source: RunInfo, model: RunInfo, judge: Judge, config: CompareConfig) -> RunInfo:
    """`source` as scored by this judge, with `model`'s definitions of its metrics. An earlier rescoring is reused."""
    by_name = {metric.name: metric for metric in model.metrics}
    wanted = [by_name.get(own.name, own) for own in source.metrics]
    for own, metric in zip(source.metrics, wanted, strict=True):
        if own.model_copy(update={"pass_mark": metric.pass_mark}) != metric and not can_rebuild(metric):
            raise ChiduError(
                Phrase(
                    f"The code of {own.name} differs between the runs, and the store does not hold it. "
                    f"Run: chidu rescore {shlex.quote(source.name)} --metrics FILE.py:{own.name},...",
                    f"{own.name} 的代码在两次运行中不同，而库中没有保存代码。"
                    f"请运行：chidu rescore {shlex.quote(source.name)} --metrics FILE.py:{own.name},...",
                )
            )
    scoring = config.converted(RunConfig, baseline=None, metrics=[rebuild(it) for it in wanted])
    mark = digest(source.id, judge.fingerprint, [it.identity.to_json() for it in scoring.metrics])[:6]
    name = f"{source.name:.200} (rescored {mark})"
    info, plan = await asyncio.to_thread(plan_rescoring, store, source, name, judge, scoring)
    same_judge = info.judge.fingerprint == source.judge.fingerprint or not any(it.uses_judge for it in wanted)
    if same_judge and info.metrics == source.metrics:
        return source
    earlier = await asyncio.to_thread(store.runs.find, name)
    if earlier and (await asyncio.to_thread(store.runs.progress, earlier)).finished:
        return earlier
    return await run(store, info, plan, scoring)


async def _preferences(changes: RunComparison, config: CompareConfig) -> Preferences:
    judge = None if config.judge is None else create_judge(config)
    if judge is None or not judge.supports("preference"):
        raise ChiduError(
            Phrase(
                "--pairwise needs an LLM to choose between the answers. Name one with --judge PROVIDER/MODEL.",
                "--pairwise 需要 LLM 在两个回答之间做选择。请用 --judge PROVIDER/MODEL 指定一个。",
            )
        )
    if config.budget is not None:
        judge = judge.with_budget(Budget(config.budget))
    baseline, candidate, pairs = changes.baseline, changes.candidate, changes.pairing.pairs
    async with entered_in_thread(lambda: _store_of(candidate, config.db)) as store, store.verdict_writer() as cache:
        cached = CachedJudge(judge, config.concurrency, cache)
        found = await judge_pairs(baseline, candidate, pairs, cached, config.concurrency)
    return dataclasses.replace(found, of_whole_runs=not changes.incomplete)


def _store_of(opened: Run, db: Db) -> Store:
    return opened.store if isinstance(opened, StoredRun) else Store(db, create=True)


def run_gate(config: GateConfig) -> GateResult:
    """Whether a run is finished, meets each metric's minimum, and is no worse than `baseline`.

    A run of only some of the cases fails, unless `allow_partial`.
    """
    minimums, baseline = config.minimums or {}, None if config.baseline == "" else config.baseline
    if baseline is None and config.max_regressions is not None:
        raise ChiduError(
            Phrase(
                "--max-regressions counts cases that got worse, so it needs a --baseline.",
                "--max-regressions 统计退步的用例，因此需要 --baseline。",
            )
        )
    candidate = open_run(config.run, config.db)
    _check_it_is_the_latest(candidate)
    for name, least in minimums.items():
        check_range(Phrase(f"The minimum of {name}", f"{name} 的最低值"), least, 0, 1)
        base, _, k = name.rpartition("^")
        if name not in candidate.summary.metrics and (metric := candidate.summary.metrics.get(base)):
            if k not in (known := [str(it.k) for it in metric.reliability]):
                choices = (
                    Phrase(f"K is one of {', '.join(known)}", f"K 可以是 {'、'.join(known)}")
                    if known
                    else Phrase("it needs --repeats and a pass mark", "它需要 --repeats 和及格线")
                )
                raise ChiduError(
                    Phrase(
                        f"The run has no {name}, its pass^k: {choices.en}.",
                        f"这次运行没有 {name}（即 pass^k）：{choices.zh}。",
                    )
                )
        elif name not in candidate.summary.metrics and not find_builtin(name):
            raise ChiduError(
                Phrase(
                    f"There is no metric {name!r}. The run has: {', '.join(candidate.summary.metrics)}.",
                    f"没有名为 {name!r} 的指标。这次运行的指标有：{', '.join(candidate.summary.metrics)}。",
                )
            )
    checks, changes = list(check_run(candidate, minimums, config.max_failed)), None
    if baseline is not None:
        changes = RunComparison(
            _fit_baseline(baseline, config.run, candidate, config.db, config.allow_partial), candidate, config.primary
        )
        checks += check_changes(changes, config.max_regressions)
    if not config.allow_partial:
        checks += check_whole(candidate, changes)
    return GateResult(candidate, checks, changes, config.language)


gate = with_options(GateConfig, run_gate, "gate")


def _check_it_is_the_latest(run: Run) -> None:
    """Refuse a run whose --replace did not finish, since its name still stands for the old answers."""
    if isinstance(run, StoredRun):
        with run.store as store:
            draft = store.runs.find(draft_name(name := run.info.name))
        if draft and draft.created_at > run.info.created_at:
            raise ChiduError(
                Phrase(
                    f"A newer run has yet to replace {name!r}. "
                    f"Finish it by running again with --name {shlex.quote(name)}, "
                    f"or gate it as it is: chidu gate {shlex.quote(draft.name)}",
                    f"有一次更新的运行尚未替换 {name!r}。请加 --name {shlex.quote(name)} 再次运行把它跑完，"
                    f"或直接对它执行门禁：chidu gate {shlex.quote(draft.name)}",
                )
            )


def _fit_baseline(named: RunName, candidate_named: RunName, candidate: Run, db: Any, allow_partial: bool) -> Run:
    baseline = open_run(named, db)
    source = shlex.quote(baseline.info.name if not isinstance(named, str | os.PathLike) else os.fspath(named))
    if problem := why_incomparable(baseline, candidate):
        raise ChiduError(with_a_way_out(problem, (named, baseline), (candidate_named, candidate), db))
    if baseline.missing_scores or (baseline.info.left_out and not allow_partial):
        lack = (
            Phrase("is unfinished", "尚未完成")
            if baseline.missing_scores
            else Phrase("is of only some of pytest's cases", "只包含 pytest 的部分用例")
        )
        raise ChiduError(
            Phrase(
                f"The baseline {source} {lack.en}, so it would let through the cases that it lacks.",
                f"基线 {source} {lack.zh}，它缺少的用例会被直接放行。",
            )
        )
    return baseline


def with_a_way_out(problem: Phrase, baseline: tuple[RunName, Run], candidate: tuple[RunName, Run], db: Db) -> Phrase:
    """Say why two runs cannot be compared, and how to rescore one.

    Each run is paired with what it was opened by. The baseline is the one to rescore, unless it is up to date.
    """
    subject, (named, stale), model = Phrase("The baseline", "基线"), baseline, candidate[1]
    judge = stale.info.judge
    if not judges_differ(stale, model):
        said = _UNUSABLE_BASELINE.fill(problem=problem)
    else:
        is_one_keyless_judge = judge.name in KEYLESS and (judge.name, judge.fallbacks) == (
            model.info.judge.name,
            model.info.judge.fallbacks,
        )
        if (
            is_one_keyless_judge
            and judge.fingerprint == create_judge(JudgeConfig(judge=judge.name, fallback=judge.fallbacks)).fingerprint
        ):
            subject = Phrase(f"The run {model.info.name!r}", f"运行 {model.info.name!r} ")
            (named, stale), model = candidate, stale
        other = other_judge(stale.info.judge, model.info.judge)
        said = _OTHER_JUDGE.fill(subject=subject, other=other)
    options = []
    for old, new in shared_metrics(stale.info, model.info):
        if new.pass_mark not in (None, old.pass_mark):
            options += ["--pass-mark", f"{new.name}={new.pass_mark}"]
        if (old.definition, old.rubric) != (new.definition, new.rubric):
            said = _OTHER_DEFINITION.fill(said=said, metric=new.name)
    advice = rescoring_advice(named, stale, model.info.judge, db, options)
    return Phrase(f"{said.en}\n{advice.en}", f"{said.zh}\n{advice.zh}")
