"""Say in words which setting to choose, and what the table would hide."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from chidu.analysis.leaderboard import SCORED, Board, Entry, Recommendation
from chidu.analysis.results import NO_APP_ERROR
from chidu.i18n import Language, Phrase, first_few
from chidu.report import figures
from chidu.report.document import Tone
from chidu.stats.paired import FLIPS_TO_SETTLE

_CHOOSE = Phrase("Choose {setting}: {reason}.", "建议选择 {setting}：{reason}。")
_REASONS = {
    "alone": Phrase("it is clearly the best on {metric}", "它的 {metric} 明显最好"),
    "coverage": Phrase(
        "the others that are tied on {metric} were scored on significantly fewer cases",
        "在 {metric} 上并列的其他几组，得到评分的用例显著更少",
    ),
    "known_cost": Phrase(
        "of the {count} that are tied on {metric}, none is known to be cheaper, though not all costs can be compared",
        "在 {metric} 并列最好的 {count} 组中，没有哪一组已知比它便宜，但有些费用无法比较",
    ),
    "cost": Phrase(
        "it is the cheapest of the {count} that are tied on {metric}",
        "在 {metric} 并列最好的 {count} 组中，它的费用最低",
    ),
    "latency": Phrase(
        "it is the fastest of the {count} that are tied on {metric}", "在 {metric} 并列最好的 {count} 组中，它最快"
    ),
    "quality": Phrase(
        "it has the highest mean of the {count} that are tied on {metric}, though that may be chance",
        "在 {metric} 并列最好的 {count} 组中，它的均值最高，但这可能只是偶然",
    ),
}
_BUT = Phrase(" But it is significantly worse on {metrics}.", "但它的 {metrics} 显著更差。")
_FAILS = Phrase(" The app failed in {count} of its trials.", "应用在这组参数下有 {count} 次作答出错。")
_SCORED = Phrase("the share of cases scored", "得到评分的用例占比")
_ONLY_STOPPED = Phrase(
    "No verdict: only runs that were stopped for being behind are left.", "没有结论：只剩下因落后而提前停止的运行。"
)
_SHORTFALL = Phrase("On {metric} it is {gap} against {rival}.", "它的 {metric} 与 {rival} 相比为 {gap}。")
_INSTEAD = Phrase(
    "If that matters, choose {setting}, which is not significantly worse on any metric.",
    "如果在意这一点，请选择 {setting}，它没有任何指标显著更差。",
)
_TIED = Phrase("Tied with it: {others}.", "与它并列的有：{others}。")
_MAY_TRAIL = Phrase(
    "Tied means that these cases cannot tell them apart, allowing for all {count} settings. "
    "It may be up to {gap:.2f} behind {leader}.",
    "并列是指在同时比较 {count} 组的前提下，现有用例无法区分它们。它最多可能比 {leader} 低 {gap:.2f}。",
)
_SAVING = {
    "cost": Phrase("A trial costs {own}, against {other} for {rival}.", "每次作答花费 {own}，而 {rival} 为 {other}。"),
    "latency": Phrase(
        "Its median latency is {own}, against {other} for {rival}.", "它的耗时中位数为 {own}，而 {rival} 为 {other}。"
    ),
}
_NO_SAVING = Phrase("None of them is known to be cheaper or clearly faster.", "其中没有哪一组已知更便宜或明显更快。")
_UNFINISHED = Phrase("No verdict yet: {count} of the runs have not finished.", "暂无结论：有 {count} 次运行尚未完成。")
_RESUME = Phrase("Run the sweep again with --name {name}.", "请加 --name {name} 再次执行扫参。")
_NOTHING_SCORED = Phrase("No verdict: no case has a score for {metric}.", "没有结论：所有用例都没有 {metric} 评分。")
_ALL_ZERO = Phrase("No verdict: every setting scores 0 on {metric}.", "没有结论：每一组的 {metric} 都是 0。")

_LEFT_OUT = Phrase(
    "The figures are for the {count} case(s) that the runs share. {left_out} more are missing or different in some.",
    "以上数字只针对各次运行共有的 {count} 个用例。另有 {left_out} 个在部分运行中缺失或不同。",
)
_DELETED = Phrase(
    "{count} of the sweep's {size} runs have been deleted or replaced, so the best may be missing.",
    "这次扫参的 {size} 次运行中有 {count} 次已被删除或替换，最好的一组可能不在其中。",
)
_OTHER_RACE = Phrase(
    "The race went by {raced}. A stopped setting may do well on {metric}; --full runs them all.",
    "淘汰依据的是 {raced}。提前停止的参数组在 {metric} 上未必差；加 --full 可全部跑完。",
)
_ERRORS = Phrase(
    "The app failed on some cases under {settings}, such as: {error} If that was temporary, pass --retry-errors.",
    "应用在 {settings} 下有用例出错，例如：{error} 如果只是暂时故障，请加 --retry-errors。",
)
_FAILED_SCORES = Phrase(
    "Some scores failed under {settings}. Only the scores that they have are compared.",
    "{settings} 有评分失败，只比较已有的评分。",
)
_UNEVEN = Phrase(
    "{metric} was not scored on the same cases for every setting, so read the gaps rather than the means.",
    "各组参数的 {metric} 并非在相同的用例上评分，请看差值，不要直接比较均值。",
)
_NO_EFFECT = Phrase(
    "Changing {name} changed no answer and no score. Check that the app uses it.",
    "改变 {name} 没有改变任何回答或评分。请确认应用确实使用了这个参数。",
)
_COST_UNKNOWN = Phrase(
    "The app's cost is unknown under {settings}. --app-prices gives a model's price to the trials made with it.",
    "{settings} 的应用费用未知。运行时可以用 --app-prices 给出模型单价。",
)
_CURRENCIES = Phrase(
    "The app's costs are in different currencies. To compare them, price every model with --app-prices.",
    "各组的应用费用币种不同。如需比较，请用 --app-prices 给出每个模型的单价。",
)
_FEW_GROUPS = Phrase(
    "With only {count} independent case(s) or group(s), no setting can be shown to be behind.",
    "只有 {count} 个相互独立的用例或分组，无法判定任何一组落后。",
)
_BY_THE_JUDGE = Phrase(
    "People overruled the judge on some answers, but these figures are the judge's. Comparing two runs follows people.",
    "部分回答的人工标注与评判器不同，但这里的数字来自评判器。两两比较时以人工标注为准。",
)


class Advice(NamedTuple):
    first_line: str
    detail: str
    tone: Tone


def short_name(entry: Entry) -> str:
    return f"#{entry.number}"


def _full_name(entry: Entry) -> str:
    return f"#{entry.number} {entry.label}"


def recommend(board: Board, language: Language, names: Mapping[str, str] = {}) -> Advice:
    """`names` gives display names for metrics."""
    metric, gap = names.get(board.primary, board.primary), " " if language == "en" else ""
    if board.unfinished:
        resumes = board.sweep and all(it.run.state != "running" for it in board.unfinished)
        advice = _RESUME.say(language, name=shlex.quote(board.sweep.name)) if board.sweep and resumes else ""
        return Advice(_UNFINISHED.say(language, count=len(board.unfinished)), advice, "warning")
    if len(board.stopped) == len(board.entries):
        return Advice(_ONLY_STOPPED.say(language), "", "warning")
    names = {**names, SCORED: _SCORED.say(language)}
    if not (chosen := board.recommendation):
        return Advice(
            figures.tight((_ALL_ZERO if board.best else _NOTHING_SCORED).say(language, metric=metric)), "", "bad"
        )
    reason = figures.tight(_REASONS[chosen.because].say(language, metric=metric, count=chosen.among))
    first_line = _CHOOSE.say(language, setting=_full_name(chosen.entry), reason=reason)
    if worse := [names.get(it.metric, it.metric) for it in chosen.shortfalls]:
        first_line += figures.tight(_BUT.say(language, metrics=", ".join(worse)))
    if errors := chosen.entry.run.plain_summary.diagnoses.get("app_error"):
        first_line += _FAILS.say(language, count=errors)
    tone: Tone = "warning" if worse or errors else "plain" if chosen.because == "quality" else "good"
    return Advice(first_line, gap.join(_details(board, chosen, language, names)), tone)


def _details(board: Board, chosen: Recommendation, language: Language, names: Mapping[str, str]) -> Iterator[str]:
    if others := [it for it in board.best if it is not chosen.entry]:
        yield from _against_the_tied(board, chosen, others, language)
    for it in chosen.shortfalls:
        gap = f"{figures.signed(it.gap.delta)} {figures.interval(it.gap.low, it.gap.high)}"
        metric = names.get(it.metric, it.metric)
        yield figures.tight(_SHORTFALL.say(language, metric=metric, gap=gap, rival=short_name(it.rival)))
    if chosen.alternative:
        yield _INSTEAD.say(language, setting=_full_name(chosen.alternative))


def _against_the_tied(
    board: Board, chosen: Recommendation, others: Sequence[Entry], language: Language
) -> Iterator[str]:
    yield _TIED.say(language, others=_listed(others))
    entry, rival = chosen.entry, others[0]
    dearer = [(it, it.cost) for it in others if it.cost and entry.cost and it.cost.currency == entry.cost.currency]
    if chosen.because in ("cost", "known_cost") and entry.cost and dearer:
        own, other = (figures.amount(*it) for it in (entry.cost, dearer[0][1]))
        yield _SAVING["cost"].say(language, own=own, other=other, rival=short_name(dearer[0][0]))
    elif chosen.because == "latency" and entry.latency is not None and rival.latency is not None:
        own, other = map(figures.duration, (entry.latency, rival.latency))
        yield _SAVING["latency"].say(language, own=own, other=other, rival=short_name(rival))
    elif chosen.because == "quality":
        yield _NO_SAVING.say(language)
    if (found := board.gap(entry, rival)) and found.low is not None and found.low < 0:
        yield _MAY_TRAIL.say(language, gap=-found.low, count=len(board.entries), leader=short_name(rival))


def _listed(entries: Sequence[Entry]) -> str:
    return first_few(list(map(short_name, entries)))


def notes_on(board: Board) -> Iterator[Phrase]:
    entries, sweep = board.entries, board.sweep
    if board.cases_left_out:
        yield _LEFT_OUT.fill(count=len(board.cases), left_out=board.cases_left_out)
    if sweep and sweep.size > len(entries):
        yield _DELETED.fill(count=sweep.size - len(entries), size=sweep.size)
    if sweep and board.stopped and sweep.primary != board.primary:
        yield _OTHER_RACE.fill(raced=sweep.primary, metric=board.primary)
    if failing := [it for it in entries if it.run.plain_summary.diagnoses.get("app_error")]:
        first = next(it for it in failing[0].run.judges_rows if not it.implied[NO_APP_ERROR])
        (result,) = failing[0].run.results_at([(first.position, first.repeat)])
        yield _ERRORS.fill(
            settings=_listed(failing), error=figures.shortened(str(result.trial.error), 200).rstrip(".") + "."
        )
    if failed := [it for it in entries if any(metric.failed for metric in it.run.plain_summary.metrics.values())]:
        yield _FAILED_SCORES.fill(settings=_listed(failed))
    whole = [it for it in entries if it not in board.stopped and it not in board.unfinished]
    if len({figure.cases if (figure := board.figure(it, board.primary)) else 0 for it in whole}) > 1:
        yield _UNEVEN.fill(metric=board.primary)
    for name in dict.fromkeys(it.name for it in board.effects if not board.unfinished):
        if not any(it.changed_anything for it in board.effects if it.name == name):
            yield _NO_EFFECT.fill(name=name)
    if len(board.best) > 1 and (unpriced := [it for it in board.best if not it.cost]):
        if any(it.run.plain_summary.app_tokens for it in board.best):
            yield _COST_UNKNOWN.fill(settings=_listed(unpriced))
    elif len({it.cost.currency for it in board.best if it.cost}) > 1:
        yield _CURRENCIES
    if 0 < board.clusters.count < FLIPS_TO_SETTLE:
        yield _FEW_GROUPS.fill(count=board.clusters.count)
    yield from {name: note for it in board.best for name, note in it.run.near_chance.items()}.values()
    if any(result.is_overruled for it in board.best for result in it.run.labelled.values()):
        yield _BY_THE_JUDGE
    # What is wrong in every run is wrong with the app or the cases, whatever the setting.
    yield from (
        it for it in entries[0].run.plain_summary.notes if all(it in its.run.plain_summary.notes for its in entries)
    )
