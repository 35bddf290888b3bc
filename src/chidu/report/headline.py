"""The summary of a comparison. Its first line says what happened and what to do; statistics follow."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from chidu.analysis.change import ChangeVerdict, MetricChange
from chidu.analysis.comparison import RunComparison
from chidu.analysis.pairing import Pair
from chidu.analysis.preferences import Preferences
from chidu.analysis.run import Run
from chidu.i18n import Language, Phrase
from chidu.report import figures
from chidu.report.document import Text, Tone
from chidu.stats.paired import ALPHA

VERDICTS: dict[str, tuple[Phrase, Tone]] = {
    "better": (Phrase("better", "变好"), "good"),
    "worse": (Phrase("worse", "变差"), "bad"),
    "inconclusive": (Phrase("inconclusive", "无法判定"), "plain"),
}
_COUNTS = Phrase(
    "On {metric}, {improved} of {cases} cases improved and {regressed} regressed ({p}).",
    "{metric}：{cases} 个用例中，{improved} 个进步，{regressed} 个退步（{p}）。",
)
_JUDGES_COUNTS = Phrase("By the judge alone, o" + _COUNTS.en[1:], "仅按评判器，" + _COUNTS.zh)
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

_MOVES = {
    -1: Phrase("{metric} fell from {before} to {after}", "{metric} 从 {before} 降到 {after}"),
    0: Phrase("{metric} is {after} in both runs", "两次运行的 {metric} 都是 {after}"),
    1: Phrase("{metric} rose from {before} to {after}", "{metric} 从 {before} 升到 {after}"),
}
_MOVED_BY = {
    -1: Phrase("by {labels} labels, {metric} fell by {size}", "按 {labels} 条人工标注，{metric} 下降 {size}"),
    0: Phrase("by {labels} labels, {metric} did not change", "按 {labels} 条人工标注，{metric} 没有变化"),
    1: Phrase("by {labels} labels, {metric} rose by {size}", "按 {labels} 条人工标注，{metric} 上升 {size}"),
}
_OR_CHANCE = Phrase("{what}, which could be chance", "{what}，可能只是偶然")
_CORRECTED = Phrase(
    "People's change in {metric} probably lies in {interval}; the judge alone has {before} → {after}. "
    "Of {cases} cases, {improved} improved and {regressed} regressed.",
    "按人工标注，{metric} 的变化大概在 {interval} 之内；仅按评判器是 {before} → {after}。"
    "{cases} 个用例中，{improved} 个进步，{regressed} 个退步。",
)
_MORE_LABELS = Phrase("About {count} more labels would settle it.", "再标注大约 {count} 个回答即可判定。")
_LABELS_MAY_TELL = Phrase(
    "Labels on some of the {count} unlabelled answers that differ would show whether the judge hides a difference.",
    "两次运行中有 {count} 个不同的回答尚未标注，标注其中一部分可以看出评判器是否掩盖了差异。",
)
_AND, _SPACE = Phrase(", and ", "，"), Phrase(" ", "")
_OPENINGS = {
    "worse": Phrase("Worse: {what}.", "变差了：{what}。"),
    "better": Phrase("Better: {what}.", "变好了：{what}。"),
    "inconclusive": Phrase("Inconclusive: {what}.", "无法判定：{what}。"),
}
_THOUGH = Phrase("{what}, though {gains}", "{what}，尽管 {gains}")
_BY_CHANCE = Phrase(
    "{metric} went from {before} to {after}, which could be chance", "{metric} 从 {before} 变为 {after}，可能只是偶然"
)
_UNLESS_FAILED = Phrase("{what}, but the cases left out could undo that", "{what}，但未计入的用例可能推翻这一结果")
_PREFERS = Phrase(
    "{judge} preferred the new answer in {wins} case(s) and the old in {losses}",
    "{judge} 认为新回答更好 {wins} 次，旧回答更好 {losses} 次",
)
_NOTHING = Phrase(
    "No case has a {metric} score in both runs. Run both on the same cases.",
    "没有用例在两次运行中都有 {metric} 评分。请让两次运行使用相同的用例。",
)
_INCOMPLETE = {
    "running": Phrase("{name} is still running. Compare again when it ends.", "{name} 仍在运行，请在结束后重新比较。"),
    "interrupted": Phrase(
        "{name} was interrupted. Finish it, then compare again.", "{name} 已中断，请续跑完成后重新比较。"
    ),
    "selection": Phrase("{name} has only some of the cases. Run them all.", "{name} 只包含部分用例，请全部运行。"),
}
_NO_VERDICT = Phrase("No verdict yet: ", "暂无结论：")
_SAME_ANSWERS = Phrase(
    "No answer changed in any of the {count} cases. If you changed the app, check that this run called the new one.",
    "{count} 个用例的回答都没有变化。如果你改动了应用，请确认这次运行调用的是新版本。",
)
_ONLY_SCORES = Phrase(
    "No answer changed, though the scores of {count} case(s) did.", "回答都没有变化，但有 {count} 个用例的评分变了。"
)
_READ = Phrase("Read the {count} case(s) that regressed before you ship.", "上线前请先查看退步的 {count} 个用例。")
_HOLD = Phrase("Do not ship this until you know why.", "查明原因之前请不要上线。")
_KEEP = Phrase("No case regressed, so keep the change.", "没有用例退步，可以保留这次改动。")
_NO_HARM = Phrase("No case regressed.", "没有用例退步。")
_LOWER = Phrase(
    "{count} case(s) scored lower, or failed more of their repeats, though none regressed.",
    "没有用例退步，但有 {count} 个用例得分降低，或在更多次重复中未通过。",
)
_TO_SETTLE = Phrase(
    "About {count} cases{in_groups} would settle a difference of this size.",
    "要确认这么大的差异，大约需要 {count} 个用例{in_groups}。",
)
_IN_GROUPS = Phrase(" in {count} groups", "（分属 {count} 个分组）")
_ALSO = Phrase("Also, {what}.", "此外，{what}。")
_PERHAPS = Phrase("{what}, which among several metrics could be chance", "{what}，但在多个指标中这可能只是偶然")
_NOW_AND_LATER = Phrase(
    "This time the true change probably lies in {interval}. As a check on later changes, this set may miss a drop "
    "of up to {drop}.",
    "这一次的真实变化大概在 {interval} 之内。至于今后用这个数据集把关，{drop} 以内的下降不一定每次都能检出。",
)
_LEFT_OUT = Phrase(
    "Another {count} case(s) were edited or are in one run only, and are left out.",
    "另有 {count} 个用例被修改过或只在一次运行中出现，未计入。",
)


def counts(metric: str, change: MetricChange, language: Language, phrase: Phrase = _COUNTS) -> str:
    moved = {"improved": len(change.improved), "regressed": len(change.regressed)}
    if it := change.corrected:
        before, after = figures.told_apart(change.baseline, change.candidate)
        found = {"interval": figures.interval(it.low, it.high), "before": before, "after": after}
        return _CORRECTED.say(language, metric=metric, cases=change.cases, **found, **moved)
    return phrase.say(language, metric=metric, cases=change.cases, p=figures.p_clause(change.p_adjusted), **moved)


def could_hide(change: MetricChange, language: Language) -> str:
    return _COULD_HIDE.say(language, drop=figures.fraction(change.detectable_drop))


def verdict_cell(change: MetricChange, language: Language, with_advice: bool = True) -> Text:
    word, tone = VERDICTS[change.verdict]
    if change.cases and not (change.moved or change.regressed or change.corrected):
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


class Headline(NamedTuple):
    verdict: ChangeVerdict
    first_line: str
    detail: str
    tone: Tone

    @property
    def summary(self) -> str:
        return f"{self.first_line}\n{self.detail}".strip()


def summarise_comparison(
    changes: RunComparison, preferences: Preferences | None, language: Language, names: Mapping[str, str] = {}
) -> Headline:
    """Write the headline of a comparison. `names` gives display names for the metrics."""
    writer = _HeadlineWriter(changes, preferences, language, names)
    first_line, detail = (figures.tight(_SPACE.say(language).join(it)) for it in (writer.lead(), writer.detail()))
    is_blind = changes.incomplete or not changes.metrics[changes.primary].cases
    tone = "warning" if is_blind and writer.verdict != "worse" else VERDICTS[writer.verdict][1]
    return Headline(writer.verdict, first_line, detail, tone)


class _HeadlineWriter:
    def __init__(
        self, changes: RunComparison, preferences: Preferences | None, language: Language, names: Mapping[str, str]
    ) -> None:
        self._changes, self._language, self._names = changes, language, names
        self._primary = changes.deciding[changes.primary]
        in_order = list(dict.fromkeys([changes.primary, *changes.metrics]))
        self._worse, self._better = (
            [name for name in in_order if changes.deciding[name].verdict == it] for it in ("worse", "better")
        )
        lacks_references = changes.primary != "correctness" and not changes.primary_was_named
        decides = preferences and not self._worse and (lacks_references or preferences.verdict == "worse")
        self._preferences = preferences if decides else None
        self.verdict: ChangeVerdict = self._preferences.verdict if self._preferences else changes.verdict
        self._is_unchanged = (
            bool(changes.pairing.pairs) and not changes.answers_changed and self.verdict == "inconclusive"
        )

    def lead(self) -> Iterator[str]:
        changes, language = self._changes, self._language
        regressed = sum(changes.direction(it) < 0 for it in changes.pairing.pairs)
        read = [_READ.say(language, count=regressed)] if regressed else []
        if changes.incomplete and self.verdict != "worse":
            yield _NO_VERDICT.say(language) + _why_incomplete(changes.incomplete, language)
        elif self._is_unchanged and (moved := sum(bool(it.moves) for it in changes.pairing.pairs)):
            yield from (_ONLY_SCORES.say(language, count=moved), *read)
        elif self._is_unchanged:
            yield _SAME_ANSWERS.say(language, count=len(changes.pairing.pairs))
        elif not (self._primary.cases or self._worse or self._preferences):
            yield _NOTHING.say(language, metric=self._name(changes.primary))
        else:
            yield _OPENINGS[self.verdict].say(language, what=self._what_happened())
            lost = self._preferences and self._preferences.won_by("baseline")
            advice = {"worse": _HOLD, "better": _KEEP, "inconclusive": _NO_HARM}[self.verdict]
            if not (read or self._worse) and (lower := sum(map(_scored_lower, changes.pairing.pairs))):
                advice = _LOWER.fill(count=lower)
            yield from [_READ.say(language, count=len(lost))] if lost else read or [advice.say(language)]
            if self.verdict == "inconclusive" and not self._preferences and self._primary.cases_needed:
                yield _to_settle(self._primary, self._primary.cases_needed, language)
            elif self.verdict == "inconclusive" and not self._preferences and (labels := changes.labels_needed):
                yield _MORE_LABELS.say(language, count=figures.roughly(labels))

    def _what_happened(self) -> str:
        language, primary = self._language, self._primary
        if chosen := self._preferences:
            wins, losses = (len(chosen.won_by(side)) for side in ("candidate", "baseline"))
            return _PREFERS.say(language, judge=chosen.judge, wins=wins, losses=losses)
        if self._worse:
            what = self._moves(self._worse)
            return _THOUGH.say(language, what=what, gains=self._moves(self._better)) if self._better else what
        if self.verdict == "better" or not primary.delta:
            return self._moves(self._better if self.verdict == "better" else [self._changes.primary])
        if primary.p is not None and primary.p < ALPHA:
            return _UNLESS_FAILED.say(language, what=self._moves([self._changes.primary]))
        return self._said(_BY_CHANCE, self._changes.primary)

    def detail(self) -> Iterator[str]:
        changes, language, primary = self._changes, self._language, self._primary
        if self._preferences:
            yield preference_line(self._preferences, language).text
        elif not self._is_unchanged:
            told = [*self._worse, *[changes.primary] * (changes.primary not in self._worse and primary.cases > 0)]
            for name in told:
                is_the_judges = changes.is_overruled and not changes.deciding[name].corrected
                yield counts(
                    self._name(name), changes.deciding[name], language, _JUDGES_COUNTS if is_the_judges else _COUNTS
                )
        if self._better and (self._preferences or self.verdict == "inconclusive"):
            yield _ALSO.say(language, what=self._moves(self._better))
        if doubtful := [name for name, it in changes.deciding.items() if _fell_unless_by_chance(it)]:
            yield _ALSO.say(language, what=_PERHAPS.say(language, what=self._moves(doubtful)))
        if changes.incomplete and self.verdict == "worse":
            yield _why_incomplete(changes.incomplete, language)
        is_open = self.verdict == "inconclusive" and not (self._is_unchanged or self._preferences)
        if is_open and not changes.labels_needed and (count := changes.unlabelled):
            yield _LABELS_MAY_TELL.say(language, count=count)
        if (
            self.verdict == "inconclusive"
            and primary.cases
            and not (primary.delta or self._is_unchanged or primary.corrected)
            and not (changes.is_overruled or changes.primary in changes.candidate.near_chance)
        ):
            interval, drop = figures.interval(primary.low, primary.high), figures.fraction(primary.detectable_drop)
            is_known = primary.low is not None
            yield (
                _NOW_AND_LATER.say(language, interval=interval, drop=drop)
                if is_known
                else could_hide(primary, language)
            )
        # Edited cases tend to be the failing ones, so leaving them out unsaid would flatter both runs.
        pairing = changes.pairing
        count = len(pairing.changed) + len(pairing.only_in_baseline) + len(pairing.only_in_candidate)
        if count and not changes.incomplete:
            yield _LEFT_OUT.say(language, count=count)

    def _name(self, metric: str) -> str:
        return self._names.get(metric, metric)

    def _said(self, phrase: Phrase, metric: str) -> str:
        change = self._changes.deciding[metric]
        if it := change.corrected:
            moved = _MOVED_BY[(it.delta > 0) - (it.delta < 0)]
            what = moved.say(
                self._language, metric=self._name(metric), size=figures.fraction(abs(it.delta)), labels=it.labels
            )
            return _OR_CHANCE.say(self._language, what=what) if phrase is _BY_CHANCE else what
        before, after = figures.told_apart(change.baseline, change.candidate)
        return phrase.say(self._language, metric=self._name(metric), before=before, after=after)

    def _moves(self, metrics: list[str]) -> str:
        deltas = [self._changes.deciding[name].delta or 0 for name in metrics]
        said = (self._said(_MOVES[(it > 0) - (it < 0)], name) for name, it in zip(metrics, deltas, strict=True))
        return _AND.say(self._language).join(said)


def _scored_lower(pair: Pair) -> bool:
    return any(it < pair.before.values.get(name, it) - 1e-9 for name, it in pair.after.values.items())


def _fell_unless_by_chance(change: MetricChange) -> bool:
    return change.verdict == "inconclusive" and (change.delta or 0) < 0 and change.p is not None and change.p < ALPHA


def _why_incomplete(run: Run, language: Language) -> str:
    why = "selection" if not run.missing_scores else "running" if run.state == "running" else "interrupted"
    return _INCOMPLETE[why].say(language, name=run.info.name)


def _to_settle(change: MetricChange, needed: int, language: Language) -> str:
    groups = figures.roughly(math.ceil(needed * change.groups / change.cases))
    in_groups = _IN_GROUPS.say(language, count=groups) if change.groups < change.cases else ""
    return _TO_SETTLE.say(language, count=figures.roughly(needed), in_groups=in_groups)
