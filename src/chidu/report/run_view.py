"""A run as a document: its scores, what went wrong, and the worst cases."""

import shlex
from collections.abc import Iterable, Iterator, Mapping

from chidu.adapters.traces import TraceTree
from chidu.analysis.comparison import choose_primary
from chidu.analysis.diagnosis import DIAGNOSES, NOT_FAILURES
from chidu.analysis.results import Result
from chidu.analysis.run import Run, StoredRun
from chidu.analysis.summary import Figure, MetricSummary, Summary
from chidu.i18n import Language, Phrase
from chidu.models.run import RunInfo
from chidu.models.score import SURE_ENOUGH
from chidu.report import figures
from chidu.report.case_view import case_card, reliability_blocks
from chidu.report.document import (
    Bar,
    Block,
    Card,
    CaseGroup,
    CaseGroups,
    Cell,
    Column,
    Document,
    Heading,
    Range,
    Table,
    Text,
    Tone,
)
from chidu.report.judge_view import app_line, spend_line
from chidu.report.plain_names import count_with_doubt, glossed_diagnosis, metric_gloss, params_line
from chidu.report.trace_view import span_tree

_CASES = Phrase("{count} cases", "{count} 个用例")
_ONE_CASE = Phrase("1 case", "1 个用例")
_REPEATS = Phrase("{count} repeats", "每个运行 {count} 次")
_TARGET = Phrase("target {name}", "被测应用 {name}")
_SIMULATOR = Phrase("users played by {name}", "用户由 {name} 扮演")
_JUDGE = Phrase("judge {name}", "评判器 {name}")
_LATENCY = Phrase("median latency {time}", "耗时中位数 {time}")
_FIRST_TOKEN = Phrase("first token {time}", "首字耗时 {time}")
_BY_TAG, _TAG, _TAGGED = Phrase("By tag", "各标签的得分"), Phrase("Tag", "标签"), Phrase("Cases", "用例数")
_WEAKEST_FIRST = Phrase(
    "The lowest on {metric} come first. A ! marks an interval that lies wholly under the run's mean.",
    "按 {metric} 从低到高排列。带 ! 的表示其置信区间整体低于全部用例的均值。",
)
_MORE_TAGS = Phrase(" {count} more tag(s) are not shown.", "另有 {count} 个标签未显示。")
_STATE_LINES = {
    "stopped": Phrase(
        "Stopped early, since it was clearly behind in its sweep: {done} of {planned} scores are in, on random cases.",
        "在扫参中明显落后，已提前停止：{planned} 项评分中有 {done} 项，所跑的用例是随机抽取的。",
    ),
    "running": Phrase(
        "Still running: {done} of {planned} scores are in, so these figures are partial.",
        "仍在运行：{planned} 项评分中只有 {done} 项，以下数字并不完整。",
    ),
    "interrupted": Phrase(
        "Interrupted: {done} of {planned} scores are in, so these figures are partial. {advice}",
        "已中断：{planned} 项评分中只有 {done} 项，以下数字并不完整。{advice}",
    ),
    "failed_scores": Phrase(
        "Finished with failed scores: {done} of {planned} are in, and these figures leave out the rest. {advice}",
        "已完成，但有评分失败：{planned} 项评分中有 {done} 项，以下数字不含其余各项。{advice}",
    ),
}
_UNSURE = Phrase("{count} unsure", "{count} 存疑")
_SEE_THE_UNSURE = Phrase(
    "Unsure means a confidence under {sure:.0%}. Read the judge's reasons: chidu show {name} --unsure",
    "存疑指评判器的把握低于 {sure:.0%}。请查看理由：chidu show {name} --unsure",
)
_SETTLED = Phrase("Settled by local, without the LLM: {counts}", "由 local 判定、未交给大模型的：{counts}")
_OF = Phrase("{metric} {count} of {total}", "{metric} {count}/{total}")
_RESUME = Phrase("Run again with --name {name}.", "请加 --name {name} 再次运行。")
_RUN_PYTEST_AGAIN = Phrase("Run pytest again.", "请重新运行 pytest。")
METRIC = Phrase("Metric", "指标")
INTERVAL = Phrase("95% interval", "95% 置信区间")
_MEAN = Phrase("Mean", "均值")
_PASS_RATE = Phrase("Passed", "通过率")
_COUNTS = Phrase("Counts", "数量")
_STATUSES = (
    Phrase("{count} scored", "{count} 已评"),
    Phrase("{count} skipped", "{count} 跳过"),
    Phrase("{count} failed", "{count} 失败"),
)
_DIAGNOSIS = Phrase("Diagnosis: {ok} of {total} ok", "诊断：{total} 条中 {ok} 条正常")
_PROBLEMS = Phrase("Diagnosis", "诊断")
_TRY = Phrase("{meaning}\nFix: {fix}", "{meaning}\n建议：{fix}")
_WORST = Phrase("Worst cases", "最差的用例")
_SEE_MORE = Phrase(
    "Every failure: chidu show {name} --failures\nOne case in full: chidu show {name} --case {case}",
    "查看全部问题用例：chidu show {name} --failures\n查看单个用例详情：chidu show {name} --case {case}",
)
_NO_SUCH_CASES = Phrase("No such cases.", "没有符合条件的用例。")
_CORRECTED = Phrase("Corrected", "校正后")
_BY_LABELS = Phrase(
    "The corrected pass rate is what people would have given, estimated from {labels}.",
    "校正后的通过率是对人工评判结果的估计，依据是 {labels}。",
)
NEAR_CHANCE = Phrase("judge near chance", "评判器接近随机")
_LABELS = Phrase("{count} labels of {metric}", "{metric} 的 {count} 条标注")
MORE_CASES = Phrase("{count} more not shown.", "另有 {count} 个未显示。")
_WORST_SHOWN, _TAGS_SHOWN = 5, 8
MOST_ON_A_PAGE = 500
"""The most cases of each kind in an HTML file."""


def overview(run: Run, language: Language) -> Document:
    info, summary = run.info, run.summary
    blocks = [*headline_blocks(run, language, _TAGS_SHOWN)]
    if worst := run.results_at(summary.worst[:_WORST_SHOWN]):
        blocks += [Heading(_WORST.say(language)), *(case_card(result, info, language) for result in worst)]
        name, case = shlex.quote(info.name), shlex.quote(worst[0].trial.case.id)
        blocks.append(Text(_SEE_MORE.say(language, name=name, case=case), "quiet"))
    return Document(info.name, language, blocks)


def page(run: Run, language: Language) -> Document:
    """Build a run's full report, with its cases grouped by diagnosis and the largest group of failures first."""
    counts, unsure = run.summary.diagnoses, run.summary.unsure_diagnoses
    cards: dict[str, list[Card]] = {name: [] for name in sorted(counts, key=lambda name: name in NOT_FAILURES)}
    for result in run.results():
        if len(shown := cards[result.diagnosis]) < MOST_ON_A_PAGE:
            shown.append(case_card(result, run.info, language, folded=True))
    groups = [
        CaseGroup(
            glossed_diagnosis(name, language),
            counts[name],
            shown,
            MORE_CASES.say(language, count=hidden) if hidden else "",
            count_with_doubt(counts[name], unsure[name], language) if unsure[name] else "",
        )
        for name, shown in cards.items()
        for hidden in [counts[name] - len(shown)]
    ]
    return Document(run.info.name, language, [*headline_blocks(run, language), CaseGroups(groups)])


def case_list(run: StoredRun, results: Iterable[Result], language: Language, in_full: bool) -> Document:
    """Build a document with a card for each trial. With `in_full`, each is followed by its trace."""
    info, blocks = run.info, list[Block]()
    for result in results:
        blocks.append(case_card(result, info, language, in_full))
        if in_full and result.trial.trace_id and (spans := run.store.traces.spans_of(result.trial.trace_id)):
            blocks += span_tree(TraceTree(spans), language)
    return Document(info.name, language, blocks or [Text(_NO_SUCH_CASES.say(language))])


def headline_blocks(run: Run, language: Language, most_tags: int | None = None) -> Iterator[Block]:
    info, summary = run.info, run.summary
    yield Text(" · ".join(_facts(info, summary, language)), "quiet")
    if info.note:
        yield Text(info.note)
    if not summary.finished:
        yield state_line(run, language)
    labels = {name: metric.corrected.labels for name, metric in summary.metrics.items() if metric.corrected}
    yield Table(
        [
            Column(METRIC.say(language)),
            Column(_MEAN.say(language), "number"),
            Column(INTERVAL.say(language), "number"),
            Column("", "chart"),
            Column(_PASS_RATE.say(language), "number"),
            *([Column(_CORRECTED.say(language), "number")] if labels else []),
            Column(_COUNTS.say(language), "prose"),
        ],
        [_metric_row(name, metric, bool(labels), language) for name, metric in summary.metrics.items()],
    ).glossed([metric_gloss(name, language) for name in summary.metrics])
    if any(metric.unsure for metric in summary.metrics.values()) or any(summary.unsure_diagnoses.values()):
        yield Text(_SEE_THE_UNSURE.say(language, sure=SURE_ENOUGH, name=shlex.quote(info.name)), "quiet")
    if info.judge.cascade and (settled := ", ".join(_settled_locally(summary, language))):
        yield Text(_SETTLED.say(language, counts=settled), "quiet")
    yield from reliability_blocks(summary, language)
    if labels:
        counted = ", ".join(_LABELS.say(language, count=count, metric=name) for name, count in labels.items())
        yield Text(_BY_LABELS.say(language, labels=counted), "quiet")
    if costs := cost_lines(run, language):
        yield Text(costs, "quiet")
    yield from (Text(note.say(language), "warning") for note in run.notes)
    if summary.trials and set(summary.diagnoses) != {"not_assessed"}:
        ok, unassessed = (summary.diagnoses.get(name, 0) for name in ("ok", "not_assessed"))
        title = (_DIAGNOSIS if ok or not unassessed else _PROBLEMS).say(language, ok=ok, total=summary.trials)
        yield Heading(count_with_doubt(title, summary.unsure_diagnoses.get("ok", 0), language))
        columns = [Column(""), Column("", "number"), Column("", "chart"), Column("", "prose")]
        if rows := list(_diagnosis_rows(summary, language)):
            yield Table(columns, rows)
    yield from tag_blocks(summary, language, most_tags)


def cost_lines(run: Run, language: Language) -> str:
    spend = run.spend
    is_paid = spend.requests or spend.embeddings or (spend.reused and run.info.judge.endpoint)
    return "\n".join(
        filter(None, [app_line(run.plain_summary, language), spend_line(spend, language) if is_paid else ""])
    )


def figure_cell(figure: Figure | None, tone: Tone = "plain", mark: str = "") -> Cell:
    if not figure:
        return Text(figures.UNKNOWN, "quiet")
    return Text(f"{mark}{figures.fraction(figure.mean)}\n{figures.interval(figure.low, figure.high)}", tone)


def tag_blocks(
    summary: Summary, language: Language, most: int | None, names: Mapping[str, str] = {}
) -> Iterator[Block]:
    """Each metric by tag, the weakest first. `names` gives display names for metrics."""
    if not (by_tag := {tag: its for tag, its in summary.by_tag.items() if its}):
        return
    metrics = [name for name in summary.metrics if any(name in it for it in by_tag.values())]
    metrics = list(dict.fromkeys([primary := choose_primary(metrics), *metrics]))

    def cell(tag: str, name: str) -> Cell:
        it, overall = by_tag[tag].get(name), summary.metrics[name].mean or 0
        is_weak = it is not None and it.high is not None and it.high < overall
        return figure_cell(it, "bad", "! ") if is_weak else figure_cell(it)

    # By the interval's top, so that one wrong case with a tag of its own does not hide a weak category.
    kept = sorted(by_tag, key=lambda tag: (it.high or 1) if (it := by_tag[tag].get(primary)) else 2)[:most]
    kept.sort(key=lambda tag: it.mean if (it := by_tag[tag].get(primary)) else 2)
    titles = [names.get(it) or f"{it}\n{metric_gloss(it, language)}".strip() for it in metrics]
    columns = [Column(_TAG.say(language), "prose"), *(Column(it, "number") for it in (_TAGGED.say(language), *titles))]
    rows = [
        [tag, str(max(it.cases for it in by_tag[tag].values())), *(cell(tag, it) for it in metrics)] for tag in kept
    ]
    hint = figures.tight(_WEAKEST_FIRST.say(language, metric=names.get(primary, primary)))
    more = _MORE_TAGS.say(language, count=summary.tags - len(kept)) if summary.tags > len(kept) else ""
    yield from (Heading(_BY_TAG.say(language)), Table(columns, rows, keys=1), Text(hint + more, "quiet"))


def state_line(run: Run, language: Language) -> Text:
    """Say how far an unfinished run has got, and how to finish it."""
    info, done = run.info, sum(it.scored + it.skipped for it in run.plain_summary.metrics.values())
    advice = (_RUN_PYTEST_AGAIN if info.is_from_pytest else _RESUME).say(language, name=shlex.quote(info.name))
    line = _STATE_LINES.get(run.state, _STATE_LINES["running"])
    return Text(
        line.say(language, done=done, planned=info.planned_scores, advice=advice),
        "warning" if run.state == "stopped" else "bad",
    )


def _settled_locally(summary: Summary, language: Language) -> Iterator[str]:
    for name in ("correctness", "faithfulness"):
        if metric := summary.metrics.get(name):
            yield _OF.say(language, metric=name, count=metric.with_confidence, total=metric.scored)


def _facts(info: RunInfo, summary: Summary, language: Language) -> Iterator[str]:
    yield str(info.dataset)
    yield (_ONE_CASE if info.dataset.size == 1 else _CASES).say(language, count=info.dataset.size)
    if info.repeats > 1:
        yield _REPEATS.say(language, count=info.repeats)
    if info.target:
        yield _TARGET.say(language, name=info.target.name)
    if info.params:
        yield params_line(info)
    if summary.judged:
        yield _JUDGE.say(language, name=info.judge.name)
    if info.simulator:
        yield _SIMULATOR.say(language, name=info.simulator)
    if summary.median_latency is not None:
        yield _LATENCY.say(language, time=figures.duration(summary.median_latency))
    if summary.median_first_token is not None:
        yield _FIRST_TOKEN.say(language, time=figures.duration(summary.median_first_token))
    yield from (f"#{tag}" for tag in info.tags)


def _metric_row(name: str, metric: MetricSummary, with_corrected: bool, language: Language) -> list[Cell]:
    counts = zip(_STATUSES, (metric.scored, metric.skipped, metric.failed), strict=True)
    shown = [phrase.say(language, count=count) for phrase, count in counts if count or phrase is _STATUSES[0]]
    shown += [_UNSURE.say(language, count=metric.unsure)] if metric.unsure else []
    shown += [NEAR_CHANCE.say(language)] if metric.near_chance else []
    chart: Cell = ""
    if metric.mean is not None and metric.low is not None and metric.high is not None:
        chart = Range(metric.mean, metric.low, metric.high)
    return [
        name,
        figures.fraction(metric.mean),
        figures.interval(metric.low, metric.high),
        chart,
        figures.percent(metric.pass_rate),
        *[figures.rate(it.pass_rate, it.low, it.high) if (it := metric.corrected) else ""] * with_corrected,
        Text(", ".join(shown), "bad" if metric.failed or metric.near_chance else "quiet"),
    ]


def _diagnosis_rows(summary: Summary, language: Language) -> Iterator[list[Cell]]:
    for name, count in summary.diagnoses.items():
        meaning, fix = DIAGNOSES[name].meaning, DIAGNOSES[name].fix
        if fix:
            advice = _TRY.say(language, meaning=meaning.say(language), fix=fix.say(language))
            share = Bar(count / summary.trials, "quiet" if name == "not_assessed" else "bad")
            counted = count_with_doubt(count, summary.unsure_diagnoses[name], language)
            yield [glossed_diagnosis(name, language, "\n"), counted, share, advice]
