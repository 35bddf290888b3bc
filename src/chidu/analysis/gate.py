"""Whether a run may ship."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from chidu.analysis.comparison import Changes, MetricChange
from chidu.analysis.run import Run
from chidu.analysis.summary import MetricSummary
from chidu.core.language import Phrase
from chidu.stats.paired import ALPHA, holm

_ROUNDING = 1e-9
_FINISHED = Phrase("{done} of {planned} scores are in", "{planned} 项评分已有 {done} 项")
_FAILED = Phrase("{count} score(s) failed; {most} allowed", "{count} 项评分失败，允许 {most} 项")
_MINIMUM = Phrase(
    "mean {mean} over {count} scored; the minimum is {least:g}", "均值 {mean}（{count} 项已评），下限 {least:g}"
)
_NOTHING_SCORED = Phrase("nothing was scored", "没有任何评分")
_NOTHING_PAIRED = Phrase("no case was scored in both runs", "没有在两次运行中都得到评分的用例")
_FEWEST_TO_SHOW_A_DROP = 5
_FEW_GROUPS = Phrase(
    "{before:.2f} → {after:.2f}; {groups} group(s) are too few for any test, but many cases regressed",
    "{before:.2f} → {after:.2f}；{groups} 个分组不足以检验，但已有多个用例退步",
)
_STALE = Phrase(
    "only {count} of the baseline's {total} cases could be compared; make a new baseline",
    "基线的 {total} 个用例中只有 {count} 个可以比较，请重新生成基线",
)
_DROP = Phrase(
    "{before:.2f} → {after:.2f} on {count} case(s), one-sided p = {p:.3g}",
    "{count} 个用例，{before:.2f} → {after:.2f}，单侧 p = {p:.3g}",
)
_DROP_UNDER_HOLM = Phrase(_DROP.en + " after Holm", _DROP.zh + "（Holm 校正）")
_REGRESSIONS = Phrase("{count} case(s) regressed; {most} allowed", "{count} 个用例退步，允许 {most} 个")


@dataclass(frozen=True)
class Check:
    rule: str
    metric: str | None
    passed: bool
    detail: Phrase


def check_run(run: Run, minimums: Mapping[str, float], max_failed: int) -> Iterator[Check]:
    metrics = run.summary.metrics
    planned = run.experiment.planned_scores
    done = sum(it.scored + it.skipped + it.failed for it in metrics.values())
    failed = sum(it.failed for it in metrics.values())
    yield Check("finished", None, done == planned, _FINISHED.fill(done=done, planned=planned))
    yield Check("failed_scores", None, failed <= max_failed, _FAILED.fill(count=failed, most=max_failed))
    for name, least in minimums.items():
        mean, count = _figure(metrics, name)
        if mean is None:
            yield Check("minimum", name, False, _NOTHING_SCORED)
            continue
        holds = mean >= least - _ROUNDING
        # Enough digits that a miss never reads as the minimum itself.
        shown = next(
            f"{mean:.{places}f}" for places in range(3, 13) if (round(mean, places) >= least) == holds or holds
        )
        yield Check("minimum", name, holds, _MINIMUM.fill(mean=shown, count=count, least=least))


def _figure(metrics: Mapping[str, MetricSummary], name: str) -> tuple[float | None, int]:
    """A metric's mean, or for METRIC^K its pass^k, with what it rests on."""
    if name in metrics:
        return metrics[name].mean, metrics[name].scored
    base, _, k = name.rpartition("^")
    found = (it for it in (metrics[base].reliability if base in metrics else ()) if str(it.k) == k)
    return next(((it.pass_all, it.cases) for it in found), (None, 0))


def check_changes(changes: Changes, max_regressions: int | None) -> Iterator[Check]:
    primary = changes.metrics[changes.primary]
    yield _no_drop(changes.primary, primary, primary.p_of_drop, _DROP)
    in_baseline = changes.baseline.summary.metrics[changes.primary].scored / changes.baseline.experiment.repeats
    if 0 < primary.cases < in_baseline / 2:
        yield Check("no_drop", changes.primary, False, _STALE.fill(count=primary.cases, total=round(in_baseline)))
    if max_regressions is not None:
        count = len(primary.regressed)
        detail = _REGRESSIONS.fill(count=count, most=max_regressions)
        yield Check("max_regressions", changes.primary, count <= max_regressions, detail)

    others = {name: change for name, change in changes.metrics.items() if name != changes.primary}
    tested = {name: it.p_of_drop for name, it in others.items() if it.p_of_drop is not None}
    for name, p in zip(tested, holm(list(tested.values())), strict=True):
        yield _no_drop(name, others[name], p, _DROP_UNDER_HOLM)
    for name, before in changes.baseline.summary.metrics.items():
        # An app that stops reporting its contexts must not pass for having no retrieval scores.
        after = changes.candidate.summary.metrics.get(name)
        gone = not after.scored if after else name == "correctness" and not changes.primary_was_named
        if name != changes.primary and before.scored and gone:
            yield Check("no_drop", name, False, _NOTHING_SCORED)


def _no_drop(name: str, change: MetricChange, p: float | None, wording: Phrase) -> Check:
    if p is None:
        return Check("no_drop", name, False, _NOTHING_PAIRED)
    figures = {"before": change.baseline, "after": change.candidate, "count": change.cases}
    if change.groups < _FEWEST_TO_SHOW_A_DROP <= len(change.regressed) - len(change.improved):
        return Check("no_drop", name, False, _FEW_GROUPS.fill(**figures, groups=change.groups))
    return Check("no_drop", name, p >= ALPHA, wording.fill(**figures, p=p))
