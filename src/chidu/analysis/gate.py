"""The checks that decide whether a run may ship."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from chidu.analysis.change import MetricChange, fails_a_gate
from chidu.analysis.comparison import RunComparison
from chidu.analysis.run import Run
from chidu.analysis.summary import MetricSummary
from chidu.i18n import Phrase
from chidu.models.case import ID_LENGTH

_ROUNDING = 1e-9
_MADE_UP_ID = re.compile(f"[0-9a-f]{{{ID_LENGTH}}}.*")
_FINISHED = Phrase("{done} of {planned} scores are in", "{planned} 项评分已有 {done} 项")
_FAILED = Phrase("{count} score(s) failed; {most} allowed", "{count} 项评分失败，允许 {most} 项")
_MINIMUM = Phrase(
    "mean {mean} over {count} scored; the minimum is {least:g}", "均值 {mean}（{count} 项已评），下限 {least:g}"
)
_NOTHING_SCORED = Phrase("nothing was scored", "没有任何评分")
_NOTHING_PAIRED = Phrase("no case was scored in both runs", "没有在两次运行中都得到评分的用例")
_FEWEST_TO_SHOW_A_DROP = 5
_SELECTION = Phrase(
    "pytest left out or skipped {count} of {total} cases; run them all, or pass --allow-partial",
    "pytest 略过了 {total} 个用例中的 {count} 个；请全部运行，或加 --allow-partial",
)
_FEWER = Phrase(
    "{count} of the baseline's {total} cases were not run; run them, make a new baseline, or pass --allow-partial",
    "基线的 {total} 个用例中有 {count} 个没有运行；请补跑、重新生成基线，或加 --allow-partial",
)
_STALE = Phrase(
    "only {count} of the baseline's {total} cases could be compared; make a new baseline",
    "基线的 {total} 个用例中只有 {count} 个可以比较，请重新生成基线",
)
_CHANGE = Phrase("{before:.2f} → {after:.2f} on {count} case(s)", "{count} 个用例，{before:.2f} → {after:.2f}")
_DROP = Phrase(_CHANGE.en + ", one-sided p = {p:.3g}", _CHANGE.zh + "，单侧 p = {p:.3g}")
_DROP_AMONG_SEVERAL = Phrase(_CHANGE.en + ", adjusted p = {p:.3g}", _CHANGE.zh + "，校正后 p = {p:.3g}")
_CORRECTED = Phrase(
    "{delta:+.2f} ({low:+.2f} to {high:+.2f}) by {labels} labels; the judge has " + _CHANGE.en,
    "按 {labels} 条人工标注为 {delta:+.2f}（{low:+.2f} 到 {high:+.2f}）；评判器：" + _CHANGE.zh,
)
_NOT_CLEARED = Phrase(
    _CORRECTED.en + ". The labels bear out its drop so far", _CORRECTED.zh + "。目前的标注与这一下降相符"
)
_FEW_LABELS, _BORNE_OUT_BY_FEW, _BORNE_OUT = 50, 0.5, 0.75
_REGRESSIONS = Phrase("{count} case(s) regressed; {most} allowed", "{count} 个用例退步，允许 {most} 个")


@dataclass(frozen=True)
class GateCheck:
    rule: str
    metric: str | None
    passed: bool
    detail: Phrase


def check_run(run: Run, minimums: Mapping[str, float], max_failed: int) -> Iterator[GateCheck]:
    metrics = run.summary.metrics
    planned = run.info.planned_scores
    done = sum(it.scored + it.skipped + it.failed for it in metrics.values())
    failed = sum(it.failed for it in metrics.values())
    yield GateCheck("finished", None, done == planned, _FINISHED.fill(done=done, planned=planned))
    yield GateCheck("failed_scores", None, failed <= max_failed, _FAILED.fill(count=failed, most=max_failed))
    for name, least in minimums.items():
        mean, count = _figure(metrics, name)
        if mean is None:
            yield GateCheck("minimum", name, False, _NOTHING_SCORED)
            continue
        holds = mean >= least - _ROUNDING
        # Enough digits that a miss never reads as the minimum itself.
        shown = next(
            f"{mean:.{places}f}" for places in range(3, 13) if (round(mean, places) >= least) == holds or holds
        )
        yield GateCheck("minimum", name, holds, _MINIMUM.fill(mean=shown, count=count, least=least))


def _figure(metrics: Mapping[str, MetricSummary], name: str) -> tuple[float | None, int]:
    """A metric's mean, or for METRIC^K its pass^k, with what it rests on."""
    if name in metrics:
        return metrics[name].mean, metrics[name].scored
    base, _, k = name.rpartition("^")
    found = (it for it in (metrics[base].reliability if base in metrics else ()) if str(it.k) == k)
    return next(((it.pass_all, it.cases) for it in found), (None, 0))


def check_whole(run: Run, changes: RunComparison | None) -> Iterator[GateCheck]:
    """Check that the run left out none of its dataset's or its baseline's cases.

    A case whose id was made from its question may only have been reworded, so it counts as missing only if the set is
    smaller.
    """
    info = run.info
    size, total = info.dataset.size, info.dataset.size + info.left_out
    is_skipped = (it.trial.latency is None and not it.trial.error for it in run.results())
    if left_out := info.left_out + (sum(is_skipped) if info.is_from_pytest else 0):
        yield GateCheck("whole_dataset", None, False, _SELECTION.fill(count=left_out, total=total))
    elif changes:
        missing, total = changes.pairing.only_in_baseline, changes.baseline.info.dataset.size
        if size < total or not all(map(_MADE_UP_ID.fullmatch, missing)):
            yield GateCheck("whole_dataset", None, False, _FEWER.fill(count=len(missing), total=total))


def check_changes(changes: RunComparison, max_regressions: int | None) -> Iterator[GateCheck]:
    metrics, primary = changes.deciding, changes.metrics[changes.primary]
    if primary.groups < min(primary.cases, _FEWEST_TO_SHOW_A_DROP):  # So few groups could never show a drop.
        metrics = {name: metrics[name] if metrics[name].corrected else it for name, it in changes.tested(False).items()}
    yield _no_drop(changes, changes.primary, metrics[changes.primary])
    scored = changes.baseline.summary.metrics.get(changes.primary)
    in_baseline = scored.scored / changes.baseline.info.repeats if scored else 0
    share_run = min(changes.candidate.info.dataset.size / changes.baseline.info.dataset.size, 1)
    if 0 < primary.cases < in_baseline * share_run / 2:
        yield GateCheck("no_drop", changes.primary, False, _STALE.fill(count=primary.cases, total=round(in_baseline)))
    if max_regressions is not None:
        count = len(changes.regressions)
        detail = _REGRESSIONS.fill(count=count, most=max_regressions)
        yield GateCheck("max_regressions", None, count <= max_regressions, detail)
    for name, change in metrics.items():
        if name != changes.primary and change.cases:
            yield _no_drop(changes, name, change)
    for name, before in changes.baseline.summary.metrics.items():
        # An app that stops reporting its contexts must not pass for having no retrieval scores.
        after = changes.candidate.summary.metrics.get(name)
        gone = not after.scored if after else name == "correctness" and not changes.primary_was_named
        if name != changes.primary and before.scored and gone:
            yield GateCheck("no_drop", name, False, _NOTHING_SCORED)


def _no_drop(changes: RunComparison, name: str, change: MetricChange) -> GateCheck:
    is_primary = name == changes.primary
    if not change.cases:
        return GateCheck("no_drop", name, False, _NOTHING_PAIRED)
    figures = {"before": change.baseline, "after": change.candidate, "count": change.cases}
    if corrected := change.corrected:
        by_judge, fails = changes.metrics[name], fails_a_gate(change, is_primary)
        # Labels give a wider interval than the judge has, which must not clear a drop that they bear out.
        share = _BORNE_OUT if corrected.labels >= _FEW_LABELS else _BORNE_OUT_BY_FEW
        is_borne_out = fails_a_gate(by_judge, is_primary) and corrected.delta <= share * (by_judge.delta or 0)
        is_too_early = is_borne_out and changes.settlement(name).unlabelled
        said = _NOT_CLEARED if is_too_early and not fails else _CORRECTED
        detail = said.fill(**figures, **dataclasses.asdict(corrected))
        return GateCheck("no_drop", name, not (fails or is_too_early), detail)
    if is_primary:
        detail = _DROP.fill(**figures, p=change.p_of_drop)
    else:
        detail = (_DROP_AMONG_SEVERAL if (change.delta or 0) < 0 else _CHANGE).fill(**figures, p=change.p_adjusted)
    return GateCheck("no_drop", name, not fails_a_gate(change, is_primary), detail)
