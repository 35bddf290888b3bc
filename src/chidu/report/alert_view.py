"""Alerts in words, for the messages that are sent, the command line and the workbench."""

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from typing import TYPE_CHECKING

from chidu.i18n import Language, Phrase
from chidu.models.rule import FIGURES, Alert
from chidu.report import figures, plain_names
from chidu.report.document import Card, Cell, Document, Text
from chidu.store.alerts import Delivery

if TYPE_CHECKING:
    from chidu.analysis.watching import Watched

FIGURE_NAMES = {
    "dislikes": Phrase("Thumbs-down", "点踩率"),
    "errors": Phrase("Errors", "错误率"),
    "latency": Phrase("Latency", "耗时"),
    "cost": Phrase("Cost", "成本"),
}
STATES = {
    "steady": Phrase("steady", "平稳"),
    "learning": Phrase("too few conversations to tell yet ({count:,})", "对话还太少，无法判断（{count:,} 个）"),
    "worse": Phrase("worse", "变差"),
    "unwatched": Phrase("cannot be watched now", "当前无法监控"),
}
_TITLES = {
    "change": Phrase("{project}: {figure} got worse", "{project}：{figure}变差"),
    "unscored": Phrase("{project}: {figure} is no longer measured", "{project}：{figure}已没有新数据"),
    "judge": Phrase("{project}: the judge is failing", "{project}：评判器出现故障"),
    "silence": Phrase("{project}: traces have stopped", "{project}：不再有链路到达"),
}
ENDINGS = {
    "cleared": Phrase("Cleared", "已恢复"),
    "accepted": Phrase("Not recovered", "未恢复"),
    "dropped": Phrase("No longer watched", "已停止监控"),
}
_ENDED = {
    "cleared": Phrase("It began at {since}, and cleared at {end}.", "开始于 {since}，已于 {end} 恢复。"),
    "accepted": Phrase(
        "It began at {since}, and has lasted a week. From now on, this is the level that a further fall is told from.",
        "开始于 {since}，已持续一周。今后将以当前水平为基准判断是否进一步变差。",
    ),
    "dropped": Phrase(
        "The rule was changed or removed at {end}. The trouble may still be there.",
        "规则已于 {end} 修改或删除，问题可能仍然存在。",
    ),
}
_MOVED = Phrase(
    "{what} went from {before} to about {after}, in {count:,} conversation(s) since {since}.",
    "自 {since} 起的 {count:,} 个对话中，{what}从 {before} 变为约 {after}。",
)
_SHARE_OVER, _SHARE_UNDER = (
    Phrase("The share of traces over {bound}", "超过 {bound} 的链路占比"),
    Phrase("The share of traces under {bound}", "低于 {bound} 的链路占比"),
)
_BLIND = {
    "unscored": Phrase(
        "Traces still come, but none has had this figure since {since}, so a fall would not be seen.",
        "链路仍在到达，但自 {since} 起都没有这项数据，即使变差也无法发现。",
    ),
    "judge": Phrase(
        "Scoring has been failing since {since}, so a fall in a score would not be seen. The server's log or the "
        "traces' scores say why.",
        "自 {since} 起评分持续失败，即使分数下降也无法发现。原因请查看服务器日志或链路的评分。",
    ),
    "silence": Phrase(
        "The last trace started at {since}. The app or its tracing may be down.",
        "最后一条链路开始于 {since}。应用或链路上报可能已中断。",
    ),
}
_OVER_LIMIT = Phrase(
    "The rule has reached its daily limit, so a fall would not be seen until tomorrow. Lower its sample rate, or "
    "raise the limit.",
    "规则已达到每日上限，明天之前即使变差也无法发现。请降低抽样比例，或提高上限。",
)
_RULE, _OPEN = Phrase("Rule", "规则"), Phrase("Open", "告警中")
_WHAT, _SENT_TO = Phrase("What", "情况"), Phrase("Messages", "通知")
_SENT, _WAITING, _GIVEN_UP = (
    Phrase("{name}: sent", "{name}：已发送"),
    Phrase("{name}: not sent yet, after {count} attempt(s)", "{name}：尚未发出，已尝试 {count} 次"),
    Phrase("{name}: given up", "{name}：已放弃"),
)
_NOWHERE = Phrase("None: the server had no destination (--notify).", "无：服务器没有配置接收方（--notify）。")
_NO_ALERTS = Phrase("No alert has been raised.", "还没有触发过告警。")


def figure_name(figure: str, language: Language) -> str:
    return FIGURE_NAMES[figure].say(language) if figure in FIGURES else plain_names.metric(figure, language)


def state_of(watched: "Watched", language: Language) -> str:
    return STATES[watched.state].say(language, count=watched.conversations)


def title_of(alert: Alert, language: Language) -> str:
    return _TITLES[alert.trouble].say(language, project=alert.project, figure=figure_name(alert.figure, language))


def what_happened(alert: Alert, language: Language, zone: tzinfo | None) -> str:
    since = _moment(alert.since, zone)
    if (change := alert.change) is None:
        return (_OVER_LIMIT if alert.is_over_limit else _BLIND[alert.trouble]).say(language, since=since)
    what, shown = figure_name(alert.figure, language), [figures.percent(it) for it in (change.before, change.after)]
    if change.bound is not None:
        bound = (
            figures.duration(change.bound)
            if alert.figure == "latency"
            else figures.amount(change.bound, change.currency)
        )
        what = (_SHARE_OVER if alert.figure in FIGURES else _SHARE_UNDER).say(language, bound=bound)
    elif alert.figure not in FIGURES:
        shown = [figures.fraction(1 - it) for it in (change.before, change.after)]
    return _MOVED.say(language, what=what, before=shown[0], after=shown[1], count=change.conversations, since=since)


def how_it_ended(alert: Alert, language: Language, zone: tzinfo | None) -> str:
    if alert.ending is None or alert.ended_at is None:
        return ""
    return _ENDED[alert.ending].say(language, since=_moment(alert.since, zone), end=_moment(alert.ended_at, zone))


def messages_of(deliveries: Sequence[Delivery], language: Language) -> list[str]:
    """The state of the latest message to each destination."""
    latest = {it.destination: it for it in deliveries}.values()
    states = ((it, _SENT if it.sent_at else _GIVEN_UP if it.due_at is None else _WAITING) for it in latest)
    return [state.say(language, name=it.destination, count=it.attempts) for it, state in states] or [
        _NOWHERE.say(language)
    ]


def search_for(alert: Alert) -> dict[str, object]:
    """The parameters of the search that finds an alert's traces. For a change, those are the ones that went badly."""
    wanted, bound = alert.filter, alert.change and alert.change.bound
    search: dict[str, object] = {"project": alert.project, "q": wanted.text, "tag": wanted.tags, "score": wanted.scores}
    search["error"] = None if wanted.error is None else str(wanted.error).lower()
    if alert.change is None:
        return search
    # To the second, and so rounded outwards.
    search["since"] = datetime.fromtimestamp(int(alert.since), UTC).isoformat()
    search["until"] = alert.ended_at and datetime.fromtimestamp(int(alert.ended_at) + 1, UTC).isoformat()
    by_figure: dict[str, dict[str, object]] = {
        "dislikes": {"disliked": "true"},
        "errors": {"error": "true"},
        "latency": {"slower_than": bound},
        "cost": {"dearer_than": bound},
    }
    low = f"{alert.figure}<{'1' if bound is None else f'{bound:f}'}"
    return search | by_figure.get(alert.figure, {"score": [low, *wanted.scores]})


def topics_for(alert: Alert) -> dict[str, object]:
    """The parameters that find the topics of a change. Slow or dear answers have not failed, so they have none."""
    has_topics = alert.change and alert.figure not in ("latency", "cost")
    return {name: it for name, it in search_for(alert).items() if has_topics and name in ("project", "since", "until")}


def alert_list(alerts: Sequence[tuple[Alert, Sequence[Delivery]]], language: Language, zone: tzinfo | None) -> Document:
    cards = []
    for alert, deliveries in alerts:
        said = f"{what_happened(alert, language, zone)} {how_it_ended(alert, language, zone)}".strip()
        fields = [(_RULE, alert.rule), (_WHAT, said), (_SENT_TO, "\n".join(messages_of(deliveries, language)))]
        badge = Text(ENDINGS[alert.ending].say(language), "quiet") if alert.ending else Text(_OPEN.say(language), "bad")
        labelled: list[tuple[str, Cell]] = [(label.say(language), text) for label, text in fields]
        cards.append(Card(title_of(alert, language), badge, labelled))
    return Document("", language, [*cards] or [Text(_NO_ALERTS.say(language))])


def _moment(when: float, zone: tzinfo | None) -> str:
    return f"{datetime.fromtimestamp(when, UTC).astimezone(zone):%m-%d %H:%M %z}"
