"""A comparison's conclusions in plain words."""

import math

from chidu.analysis.comparison import Changes, MetricChange
from chidu.analysis.preferences import Preferences
from chidu.core.language import Language, Phrase
from chidu.report import figures
from chidu.report.document import Heading, Text, Tone

VERDICTS: dict[str, tuple[Phrase, Tone]] = {
    "better": (Phrase("better", "变好"), "good"),
    "worse": (Phrase("worse", "变差"), "bad"),
    "inconclusive": (Phrase("inconclusive", "无法判定"), "plain"),
}
_OPENINGS = {
    "better": Phrase("Better: {metric} rose from {before} to {after}", "变好了：{metric} 从 {before} 升到 {after}"),
    "worse": Phrase("Worse: {metric} fell from {before} to {after}", "变差了：{metric} 从 {before} 降到 {after}"),
    "inconclusive": Phrase(
        "Inconclusive: {metric} went from {before} to {after}, which could be chance",
        "无法判定：{metric} 从 {before} 变为 {after}，可能只是偶然",
    ),
}
_LEVEL = Phrase("Inconclusive: {metric} is {after} in both runs", "无法判定：两次运行的 {metric} 都是 {after}")
_COUNTS = Phrase(
    " ({p}). Of {cases} cases, {improved} improved and {regressed} regressed.",
    "（{p}）。{cases} 个用例中，{improved} 个进步，{regressed} 个退步。",
)
_TO_SETTLE = Phrase(
    " About {count} cases{in_groups} would settle a difference of this size.",
    "要确认这么大的差异，大约需要 {count} 个用例{in_groups}。",
)
_IN_GROUPS = Phrase(" in {count} groups", "（分属 {count} 个分组）")
_COULD_HIDE = Phrase(
    " A drop of up to {drop} could go unseen on this set.", "在这个数据集上，不超过 {drop} 的下降可能看不出来。"
)
_NOW_AND_LATER = Phrase(
    " This time the true change probably lies in {interval}. As a check on later changes, this set may miss a drop "
    "of up to {drop}.",
    "这一次的真实变化大概在 {interval} 之内。至于今后用这个数据集把关，{drop} 以内的下降不一定每次都能检出。",
)
_NOTHING = Phrase("No case has a {metric} score in both runs.", "没有用例在两次运行中都有 {metric} 评分。")
_LEFT_OUT = Phrase(
    " Another {count} case(s) were edited or are in one run only, and are left out.",
    "另有 {count} 个用例被修改过或只在一次运行中出现，未计入。",
)
_NEEDS = Phrase("{verdict} (needs ~{count} cases)", "{verdict}（约需 {count} 例）")
_PREFERRED = Phrase(
    "{judge} preferred the new answer in {wins} case(s) and the old in {losses}, with {ties} tie(s): {verdict} "
    "({p}). Swapping the order changed its choice in {swapped} of those that it judged; they count as ties.",
    "{judge} 认为新回答更好 {wins} 次，旧回答更好 {losses} 次，平局 {ties} 次：{verdict}（{p}）。"
    "交换顺序后改变选择的占 {swapped}，这些按平局计。",
)


def overall(changes: Changes, language: Language, primary_name: str | None = None) -> Heading:
    """Edited cases tend to be the failing ones, so leaving them out unsaid would flatter both runs."""
    said = headline(primary_name or changes.primary, changes.metrics[changes.primary], language)
    pairing = changes.pairing
    count = len(pairing.changed) + len(pairing.only_in_baseline) + len(pairing.only_in_candidate)
    return Heading(said.text + _LEFT_OUT.say(language, count=count), said.tone) if count else said


def headline(metric: str, change: MetricChange, language: Language) -> Heading:
    if not change.cases:
        return Heading(_NOTHING.say(language, metric=metric), "warning")
    before, after = figures.told_apart(change.baseline, change.candidate)
    opening = _OPENINGS[change.verdict] if change.delta else _LEVEL
    counts = {"cases": change.cases, "improved": len(change.improved), "regressed": len(change.regressed)}
    sentence = figures.tight(opening.say(language, metric=metric, before=before, after=after))
    sentence += _COUNTS.say(language, p=figures.p_clause(change.p), **counts)
    if change.cases_needed:
        groups = figures.roughly(math.ceil(change.cases_needed * change.groups / change.cases))
        in_groups = _IN_GROUPS.say(language, count=groups) if change.groups < change.cases else ""
        sentence += _TO_SETTLE.say(language, count=figures.roughly(change.cases_needed), in_groups=in_groups)
    elif change.verdict == "inconclusive" and change.low is not None:
        interval, drop = figures.interval(change.low, change.high), figures.fraction(change.detectable_drop)
        sentence += _NOW_AND_LATER.say(language, interval=interval, drop=drop)
    elif change.verdict == "inconclusive":
        sentence += could_hide(change, language)
    return Heading(sentence, VERDICTS[change.verdict][1])


def could_hide(change: MetricChange, language: Language) -> str:
    return _COULD_HIDE.say(language, drop=figures.fraction(change.detectable_drop))


def verdict_cell(change: MetricChange, language: Language, with_advice: bool = True) -> Text:
    word, tone = VERDICTS[change.verdict]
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
