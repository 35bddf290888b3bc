"""Online rules, and a trial of one on past traces, as documents."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from chidu.i18n import Language, Phrase
from chidu.models.rule import Rule
from chidu.report import figures
from chidu.report.alert_view import state_of
from chidu.report.case_view import QUESTION, score_line, text_fields
from chidu.report.document import Block, Card, Cell, Column, Document, Table, Text
from chidu.store.rules import Day

if TYPE_CHECKING:
    from chidu.analysis.watching import Watched
    from chidu.api.rules import Tried

_COLUMNS = [
    Phrase("Rule", "规则"),
    Phrase("Project", "项目"),
    Phrase("Scores", "评分内容"),
    Phrase("Today", "今日"),
    Phrase("Watches", "监控"),
]
_TODAY = Phrase("{scored} of {most} scored, {over} over budget", "已评 {scored}/{most}，超出预算 {over}")
_SPENT = Phrase(", spent {spent:.4g} of {most:g}", "，已花费 {spent:.4g}/{most:g}")
_NO_RULES = Phrase("No rules yet. Add one with `chidu rule add NAME`.", "还没有规则。用 `chidu rule add NAME` 添加。")
_TRIED = Phrase(
    "The filter takes {matching:,} past trace(s). The latest {count} were scored, and nothing was stored.",
    "有 {matching:,} 条历史链路符合筛选条件。已为最近的 {count} 条评分，没有保存任何内容。",
)
_TRIED_COLUMNS = [
    Phrase("Metric", "指标"),
    Phrase("Mean, 95% interval", "均值及 95% 置信区间"),
    Phrase("Scored", "已评"),
    Phrase("Skipped", "跳过"),
    Phrase("Not judged", "评判失败"),
]
_COST = Phrase("Judging took {requests:,} request(s), and cost {money}.", "评判共请求 {requests:,} 次，花费 {money}。")
_WATCHED = Phrase("By the stored traces, {figure} is now: {state}.", "根据已保存的链路，{figure} 当前：{state}。")


def rule_list(
    rules: Sequence[tuple[Rule, Day]], watched: Mapping[str, Sequence["Watched"]], language: Language
) -> Document:
    rows = []
    for rule, day in rules:
        parts = rule.filter.model_dump(mode="json", exclude_defaults=True).items()
        wanted = "".join(f"\n{name}: {', '.join(it) if isinstance(it, list) else it}" for name, it in parts)
        today = _TODAY.say(language, scored=day.scored, most=rule.daily_traces, over=day.over_budget)
        today += "" if rule.daily_budget is None else _SPENT.say(language, spent=day.money, most=rule.daily_budget)
        scored = f"{', '.join(rule.metrics)} · {rule.sample_rate * 100:g}%" if rule.metrics else "-"
        states = "\n".join(f"{it.figure}: {state_of(it, language)}" for it in watched.get(rule.name, ()))
        rows.append([rule.name, rule.project, scored + wanted, today if rule.metrics else "-", states])
    shown = len(_COLUMNS) - (not any(watched.values()))
    table = Table([Column(it.say(language), "prose") for it in _COLUMNS[:shown]], [row[:shown] for row in rows])
    return Document("", language, [table if rows else Text(_NO_RULES.say(language))])


def tried_document(tried: "Tried", language: Language) -> Document:
    """The traces are shown worst first."""
    blocks: list[Block] = [Text(_TRIED.say(language, matching=tried.matching, count=len(tried.traces)))]
    if tried.traces:
        kinds: list[Any] = ["label", *["number"] * 4]
        rows: list[list[Cell]] = [
            [
                it.name,
                "-" if it.mean is None else figures.rate(it.mean, it.low, it.high),
                *map(str, (it.scored, it.skipped, it.failed)),
            ]
            for it in tried.metrics
        ]
        blocks.append(
            Table([Column(it.say(language), kind) for it, kind in zip(_TRIED_COLUMNS, kinds, strict=True)], rows)
        )
    if tried.spend.requests and tried.spend.money is not None:
        blocks.append(
            Text(_COST.say(language, requests=tried.spend.requests, money=figures.money(tried.spend)), "quiet")
        )
    blocks += (Text(_WATCHED.say(language, figure=it.figure, state=state_of(it, language))) for it in tried.figures)
    for each in sorted(tried.traces, key=lambda each: -sum(it.score.passed is False for it in each.scores)):
        fields = text_fields([(QUESTION, each.trace.question)], language, None)
        fields += [(it.name, score_line(it.score, language, None)) for it in each.scores]
        blocks.append(Card(each.trace.id, Text(""), fields))
    return Document("", language, blocks)
