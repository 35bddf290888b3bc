"""The words for a change in one metric, and for a judge's choices."""

from chidu.analysis.metric_change import MetricChange
from chidu.analysis.preferences import Preferences
from chidu.core.language import Language, Phrase
from chidu.report import figures
from chidu.report.document import Text, Tone

VERDICTS: dict[str, tuple[Phrase, Tone]] = {
    "better": (Phrase("better", "变好"), "good"),
    "worse": (Phrase("worse", "变差"), "bad"),
    "inconclusive": (Phrase("inconclusive", "无法判定"), "plain"),
}
_COUNTS = Phrase(
    "On {metric}, {improved} of {cases} cases improved and {regressed} regressed ({p}).",
    "{metric}：{cases} 个用例中，{improved} 个进步，{regressed} 个退步（{p}）。",
)
_COULD_HIDE = Phrase(
    "A drop of up to {drop} could go unseen on this set.", "在这个数据集上，不超过 {drop} 的下降可能看不出来。"
)
_NO_CHANGE = Phrase("no change", "没有变化")
_NEEDS = Phrase("{verdict} (needs ~{count} cases)", "{verdict}（约需 {count} 例）")
_PREFERRED = Phrase(
    "{judge} preferred the new answer in {wins} case(s) and the old in {losses}, with {ties} tie(s): {verdict} "
    "({p}). Swapping the order changed its choice in {swapped} of those that it judged; they count as ties.",
    "{judge} 认为新回答更好 {wins} 次，旧回答更好 {losses} 次，平局 {ties} 次：{verdict}（{p}）。"
    "交换顺序后改变选择的占 {swapped}，这些按平局计。",
)


def counts(metric: str, change: MetricChange, language: Language) -> str:
    moved = {"improved": len(change.improved), "regressed": len(change.regressed)}
    return _COUNTS.say(language, metric=metric, cases=change.cases, p=figures.p_clause(change.p_adjusted), **moved)


def could_hide(change: MetricChange, language: Language) -> str:
    return _COULD_HIDE.say(language, drop=figures.fraction(change.detectable_drop))


def verdict_cell(change: MetricChange, language: Language, with_advice: bool = True) -> Text:
    word, tone = VERDICTS[change.verdict]
    if change.cases and not (change.moved or change.regressed):
        return Text(_NO_CHANGE.say(language), "quiet")
    if with_advice and change.cases_needed:
        return Text(
            _NEEDS.say(language, verdict=word.say(language), count=figures.roughly(change.cases_needed)), "quiet"
        )
    return Text(word.say(language), "quiet" if tone == "plain" else tone)


def preference_line(preferences: Preferences, language: Language) -> Text:
    word, tone = VERDICTS[preferences.verdict]
    wins, losses, ties = (len(preferences.won_by(winner)) for winner in ("candidate", "baseline", "tie"))
    figures_shown = {"p": figures.p_clause(preferences.p), "swapped": figures.percent(preferences.order_disagreement)}
    line = _PREFERRED.say(
        language,
        judge=preferences.judge,
        wins=wins,
        losses=losses,
        ties=ties,
        verdict=word.say(language),
        **figures_shown,
    )
    return Text(line, tone)
