"""Draw answers for people to label, and read their labels back: for a run, a comparison or a judge."""

from collections.abc import Sequence
from pathlib import Path

from chidu.analysis.calibration import metric_to_label
from chidu.analysis.comparison import RunComparison
from chidu.analysis.pairing import why_incomparable
from chidu.analysis.run import StoredRun
from chidu.analysis.sampling import answered_in, check_finished, draw_sample, labels_of, match_rows
from chidu.analysis.settling import Settlement, results_of_answers
from chidu.api.comparing import with_a_way_out
from chidu.api.runs import open_run
from chidu.datasets.labels import GivenLabel, read_labels
from chidu.datasets.reading import Sheets
from chidu.errors import ChiduError, check_range
from chidu.i18n import Language, Phrase
from chidu.report.calibration_view import write_label_sheet
from chidu.stats.agreement import FEWEST_LABELS
from chidu.store import Store
from chidu.store.database import Db

_EXISTS = Phrase(
    "{path} exists, and may hold labels. Read them in with --labels, or name another file.",
    "{path} 已存在，其中可能有人工标注。请用 --labels 读入，或换一个文件名。",
)
_NOTHING_DIFFERS = Phrase(
    "Every answer that differs between the runs has a label for {metric} already, or none differs. "
    "`chidu compare` has the result.",
    "两次运行中不同的回答都已有 {metric} 的标注，或者没有不同的回答。结果见 `chidu compare`。",
)
_NO_PASS_MARK = Phrase(
    "Labels need a metric that passes or fails cases in both runs: {names}.",
    "人工标注需要一个在两次运行中都能判定用例是否通过的指标：{names}。",
)
_NOT_ENOUGH = Phrase(
    "The {count} label(s) were saved, but the comparison cannot be corrected yet: {blank} row(s) of the sheet are "
    "blank. It needs both answers of at least {fewest} cases, from the top down, with at most one in ten skipped. "
    "Fill in the rest, and read the sheet in again.",
    "已保存 {count} 条标注，但还不能校正比较结果：表中有 {blank} 行没有填写。至少需要从上往下标完 {fewest} 个用例"
    "的两个回答，且跳过的不超过十分之一。请填完其余各行，再重新读入。",
)


def draw(run: StoredRun, metric: str, size: int, path: str, language: Language) -> int:
    """Draw a sample, write it as a sheet to label, and return how many cases it holds."""
    _check_the_sheet(size, path)
    with run.store as store:
        sample = draw_sample(run, metric, size)
        write_label_sheet(path, run.results_at([(it.position, it.repeat) for it in sample]), metric, language)
        store.labels.add_to_sample(run.info, sample)
    return len(sample)


def _check_the_sheet(size: int, path: str) -> None:
    check_range("--sample", size, 1, 100_000)
    if Path(path).exists():
        raise ChiduError(_EXISTS.fill(path=path))


def _metric_of(rows: Sequence[GivenLabel]) -> str | None:
    return next((row.item.rpartition("#")[0] for row in rows if "#" in row.item), None)


def take_labels(run: StoredRun, path: str, metric: str | None, column: str | None, sheet: Sheets, replace: bool) -> str:
    """Store a file's labels, all or none, and return the metric that they are for."""
    rows = read_labels(path, column, sheet)
    metric = metric_to_label(run, metric or _metric_of(rows))
    with run.store as store:
        answered = answered_in(run.sample, metric, matched := match_rows([run], metric, rows))
        drawn = {(it.position, it.repeat) for it in answered}
        given = labels_of(((it, "sample" if it.place in drawn else "chosen") for it in matched), metric, replace)
        store.labels.save(list(given), sampled=(run.info, answered))
    return metric


def comparison_of(baseline: str, candidate: str, primary: str | None, db: Db) -> RunComparison:
    """The candidate has to be a stored run, since its store keeps the labels."""
    runs = open_run(baseline, db), StoredRun.named(Store(db), candidate)
    if problem := why_incomparable(*runs):
        raise ChiduError(with_a_way_out(problem, (baseline, runs[0]), (candidate, runs[1]), db))
    changes = RunComparison(*runs, None)
    return (
        changes if primary in (None, changes.primary) else RunComparison(*runs, settlement_of(changes, primary).metric)
    )


def settlement_of(changes: RunComparison, metric: str | None) -> Settlement:
    """What there is to label on this metric, or on the primary one."""
    for run in (changes.baseline, changes.candidate):
        check_finished(run)
    names = changes.can_be_labelled
    metric = metric or (changes.primary if changes.primary in names else next(iter(names), ""))
    if metric not in names:
        raise ChiduError(_NO_PASS_MARK.fill(names=", ".join(names) or Phrase("there is none", "无")))
    return changes.settlement(metric)


def draw_for_comparison(store: Store, settlement: Settlement, size: int, path: str, language: Language) -> int:
    """Write the next `size` answers without a label as a sheet, and return how many there were."""
    _check_the_sheet(size, path)
    if not settlement.unlabelled:
        raise ChiduError(_NOTHING_DIFFERS.fill(metric=settlement.metric))
    drawn = store.labels.keep_draw(settlement.draw or settlement.new_draw())
    waiting = [it for it in settlement.queue(drawn) if not settlement.label_of(it.answer)][:size]
    write_label_sheet(path, results_of_answers([it.answer for it in waiting]), settlement.metric, language)
    store.labels.keep_draw(drawn.model_copy(update={"offered": waiting[-1].pairs}))
    return len(waiting)


def take_comparison_labels(
    store: Store,
    changes: RunComparison,
    path: str,
    metric: str | None,
    column: str | None,
    sheet: Sheets,
    replace: bool,
) -> tuple[RunComparison, int]:
    """Store a sheet's labels, all or none. Returns the new comparison, and how many drawn answers are still blank."""
    rows = read_labels(path, column, sheet)
    before = settlement_of(changes, metric or _metric_of(rows))
    drawn, offered = before.draw, before.offered()
    given = [
        (label.model_copy(update={"origin": "comparison"}) if label.key in offered else label, subject)
        for label, subject in labels_of(
            ((it, "chosen") for it in match_rows(before.runs, before.metric, rows)), before.metric, replace
        )
    ]
    if (
        drawn
        and before.has_its_own_estimate
        and any(it.key in offered and not before.label_of(offered[it.key]) for it, _ in given)
    ):
        drawn = drawn.model_copy(update={"may_stop": True})
    store.labels.save(given, draw=drawn)
    changes = RunComparison(changes.baseline, changes.candidate, changes.primary if changes.primary_was_named else None)
    after = changes.settlement(before.metric)
    if (blank := sum(not after.label_of(it) for it in offered.values())) and not after.estimate:
        raise ChiduError(_NOT_ENOUGH.fill(count=len(given), blank=blank, fewest=FEWEST_LABELS))
    return changes, blank
