"""Many runs as a document: the choice, a table, a plot, each parameter's effect and the cases that differ."""

import math
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from chidu.analysis.leaderboard import Board, Entry
from chidu.analysis.results import Result
from chidu.i18n import Language, Phrase
from chidu.report import figures
from chidu.report.case_view import BRIEF, asked_in, text_fields
from chidu.report.change_card import said
from chidu.report.document import Block, Card, Cell, Column, Document, Heading, Point, Range, Scatter, Table, Text, Tone
from chidu.report.judge_view import spend_line
from chidu.report.plain_names import STATES, case_title, metric_gloss
from chidu.report.recommendation import notes_on, recommend, short_name
from chidu.report.run_view import INTERVAL, MORE_CASES, figure_cell

_RUNS = Phrase("{count} runs", "{count} 次运行")
_FACTS = Phrase("{count} settings · {cases} cases", "{count} 组参数 · {cases} 个用例")
_JUDGE = Phrase("judge {name}", "评判器 {name}")
_RACED = Phrase("{made:,} of {full:,} trials ({share})", "作答 {made:,} 次，完整网格为 {full:,} 次（{share}）")
_SETTING, _STANDING, _CASES = Phrase("Setting", "参数"), Phrase("Standing", "结论"), Phrase("Cases", "用例数")
_AGAINST = Phrase("Against {leader}", "与 {leader} 相比")
_LATENCY, _APP_COST, _JUDGING = (
    Phrase("Latency", "耗时"),
    Phrase("App cost\na trial", "应用费用\n（每次）"),
    Phrase("Judging", "评判费用"),
)
_SCORED = Phrase("{count} scored", "{count} 已评")
_UNKNOWN = Phrase("unknown", "未知")
_STANDINGS: dict[str, tuple[Phrase, Tone]] = {
    "chosen": (Phrase("recommended", "推荐"), "good"),
    "best": (Phrase("tied", "并列"), "plain"),
    "behind": (Phrase("behind", "落后"), "quiet"),
    "stopped": (STATES["stopped"][0], "quiet"),
}
_HOW_TO_READ = Phrase(
    "Brackets are 95% intervals. “Against {leader}” is {metric} on the cases that both played, allowing for all the "
    "settings.",
    "方括号内为 95% 置信区间。“与 {leader} 相比”是两者共同用例上 {metric} 的差值，已按参数组的数量校正。",
)
_STOPPED = Phrase(
    " A setting that stopped early played only some cases, so its means are rough and lean low.",
    "提前停止的参数组只跑了部分用例，因此其均值比较粗略，且往往偏低。",
)
_PLOT = Phrase("{metric} against {axis}", "{metric} 与{axis}")
_COST_AXIS, _LATENCY_AXIS = Phrase("the app's cost", "应用费用"), Phrase("latency", "耗时")
_EFFECTS = Phrase("What each parameter does to {metric}", "各参数对 {metric} 的影响")
_CHANGE, _DELTA, _PAIRS = Phrase("Change", "改动"), Phrase("Effect", "影响"), Phrase("Pairs", "配对数")
_OF_PAIRS = Phrase(
    "Each effect is the mean over the pairs of settings that differ in nothing else.",
    "每项影响取自其余参数完全相同的各对参数组的平均差值。",
)
_DIFFERING = Phrase("Cases on which the settings differ ({count})", "各组结果不同的用例（{count}）")
_PASSES = Phrase("{passed} of {count} pass", "{count} 组中 {passed} 组通过")
_NEXT = Phrase(
    "One run in full: chidu show {run}\nAll the cases that differ: add --report FILE.html",
    "查看单次运行：chidu show {run}\n查看结果不同的全部用例：加 --report 文件.html",
)
_MOST_CASES = {"brief": 3, "all": 200, "page": 200}
_MOST_ANSWERS = {"brief": 3, "all": 20, "page": 20}
_MOST_NAMED, _WIDE_RANGE = 4, 20


def title_of(board: Board, language: Language) -> str:
    if board.sweep:
        return board.sweep.name
    names = [it.run.info.name for it in board.entries]
    return " · ".join(names) if len(names) <= _MOST_NAMED else _RUNS.say(language, count=len(names))


def facts_of(board: Board, language: Language) -> Iterator[str]:
    yield from dict.fromkeys(str(it.run.info.dataset) for it in board.entries)
    yield _FACTS.say(language, count=len(board.entries), cases=len(board.cases))
    if any(it.run.plain_summary.judged for it in board.entries):
        yield _JUDGE.say(language, name=board.entries[0].run.info.judge.name)
    if board.stopped:
        made, full = board.trials
        yield _RACED.say(language, made=made, full=full, share=figures.percent(made / full))


def leaderboard_document(board: Board, language: Language, detail: str) -> Document:
    """`detail` is `brief`, `all` or `page`."""
    advice = recommend(board, language)
    blocks: list[Block] = [Text(" · ".join(facts_of(board, language)), "quiet")]
    blocks += [Text(board.sweep.note)] if board.sweep and board.sweep.note else []
    blocks += [Heading(advice.first_line, advice.tone), *[Text(advice.detail)] * bool(advice.detail)]
    blocks += [settings_table(board, language), *remarks(board, language)]
    blocks += [*plot_blocks(board, language), *effect_blocks(board, language)]
    if shown := board.differing[: _MOST_CASES[detail]]:
        blocks.append(Heading(_DIFFERING.say(language, count=len(board.differing))))
        blocks += [_card(board, it, language, detail) for it in board.results(shown)]
        if hidden := len(board.differing) - len(shown):
            blocks.append(Text(MORE_CASES.say(language, count=hidden), "quiet"))
    if detail == "brief" and board.recommendation:
        blocks.append(Text(_NEXT.say(language, run=shlex.quote(board.recommendation.entry.run.info.name)), "quiet"))
    return Document(title_of(board, language), language, blocks)


def settings_table(board: Board, language: Language, names: Mapping[str, str] = {}) -> Table:
    """A row for each entry of `board.in_order`. `names` gives display names for metrics."""

    def of_metric(name: str) -> tuple[Column, Callable[[Entry], Cell]]:
        title = names.get(name) or f"{name}\n{metric_gloss(name, language)}".strip()
        return Column(title, "number"), lambda it: figure_cell(
            board.figure(it, name), "quiet" if it in board.stopped else "plain"
        )

    def against(entry: Entry) -> Cell:
        gap = None if entry is board.leader else board.gap(entry)
        return f"{figures.signed(gap.delta)}\n{figures.interval(gap.low, gap.high)}" if gap else ""

    def cases(entry: Entry) -> Cell:
        scored = figure.cases if (figure := board.figure(entry, board.primary)) else 0
        return str(scored) if scored == len(entry.rows) else f"{len(entry.rows)}\n{_SCORED.say(language, count=scored)}"

    def cost(entry: Entry) -> Cell:
        return figures.amount(*entry.cost) if entry.cost else Text(_UNKNOWN.say(language), "quiet")

    columns: list[tuple[Column, Callable[[Entry], Cell]]] = [
        (Column("#", "number"), lambda it: str(it.number)),
        (Column(_SETTING.say(language), "prose"), lambda it: it.label),
        (Column(_STANDING.say(language)), lambda it: _standing(board, it, language)),
        (Column(_CASES.say(language), "number"), cases),
        of_metric(board.primary),
    ]
    if board.leader:
        columns.append((Column(_AGAINST.say(language, leader=short_name(board.leader)), "number"), against))
    if any(it.latency is not None for it in board.entries):
        columns.append(
            (
                Column(_LATENCY.say(language), "number"),
                lambda it: figures.UNKNOWN if it.latency is None else figures.duration(it.latency),
            )
        )
    if any(it.cost or it.run.plain_summary.app_tokens for it in board.entries):
        columns.append((Column(_APP_COST.say(language), "number"), cost))
    if any(it.run.spend.money for it in board.entries):
        columns.append((Column(_JUDGING.say(language), "number"), lambda it: figures.money(it.run.spend)))
    columns += map(of_metric, board.metrics[1:])
    return Table([it for it, _ in columns], [[cell(it) for _, cell in columns] for it in board.in_order], keys=2)


def _standing(board: Board, entry: Entry, language: Language) -> Text:
    is_chosen = board.recommendation and board.recommendation.entry is entry
    phrase, tone = (
        STATES[entry.run.state]
        if entry in board.unfinished
        else _STANDINGS["chosen" if is_chosen else board.standing(entry)]
    )
    return Text(phrase.say(language), tone)


def remarks(board: Board, language: Language, names: Mapping[str, str] = {}) -> Iterator[Text]:
    if board.leader:
        how = _HOW_TO_READ.say(
            language, leader=short_name(board.leader), metric=names.get(board.primary, board.primary)
        )
        yield Text(figures.tight(how) + _STOPPED.say(language) * bool(board.stopped), "quiet")
    if (spend := board.spend).requests or spend.embeddings:
        yield Text(spend_line(spend, language), "quiet")
    yield from (Text(note.say(language), "warning") for note in notes_on(board))


def plot_blocks(board: Board, language: Language, names: Mapping[str, str] = {}) -> Iterator[Block]:
    """Quality against the app's cost if that is known for all and varies, or else against latency."""
    scored = [(it, figure) for it in board.in_order if (figure := board.figure(it, board.primary))]
    costs, times = [it.cost for it, _ in scored if it.cost], [it.latency for it, _ in scored if it.latency is not None]
    label: Callable[[float], str]
    if len(costs) == len(scored) and len({it.currency for it in costs}) == 1 and len(set(costs)) > 1:
        axis, along, label = _COST_AXIS, [it.amount for it in costs], lambda it: figures.amount(it, costs[0].currency)
    elif len(times) == len(scored) and len(set(map(figures.duration, times))) > 1:
        axis, along, label = _LATENCY_AXIS, times, figures.duration
    else:
        return
    scale, back = (math.log, math.exp) if 0 < _WIDE_RANGE * min(along) < max(along) else (float, float)
    left, right = scale(min(along)), scale(max(along))
    bottom = math.floor(10 * min(it.mean if it.low is None else it.low for _, it in scored)) / 10
    top = math.ceil(10 * max(it.mean if it.high is None else it.high for _, it in scored)) / 10
    bottom, top = (bottom, top) if top > bottom else (0, 1)

    def height(value: float) -> float:
        return (value - bottom) / (top - bottom)

    points = [
        Point(
            (scale(x) - left) / (right - left),
            height(it.mean),
            height(it.mean if it.low is None else it.low),
            height(it.mean if it.high is None else it.high),
            str(entry.number),
            f"{entry.label}: {figures.fraction(it.mean)} {figures.interval(it.low, it.high)}, {label(x)}",
            _standing(board, entry, language).tone,
        )
        for x, (entry, it) in zip(along, scored, strict=True)
    ]
    title = figures.tight(_PLOT.say(language, metric=names.get(board.primary, board.primary), axis=axis))
    across = [(share, label(back(left + share * (right - left)))) for share in (0, 0.5, 1)]
    yield Scatter(title, points, across, [(share, f"{bottom + share * (top - bottom):.2f}") for share in (0, 0.5, 1)])


def effect_blocks(board: Board, language: Language, names: Mapping[str, str] = {}) -> Iterator[Block]:
    if not (effects := [it for it in board.effects if it.delta is not None]):
        return
    reach = max([0.1, *(abs(end or 0) for it in effects for end in (it.low, it.high))])
    rows: list[list[Cell]] = []
    for it in effects:
        tone: Tone = "good" if (it.low or 0) > 0 else "bad" if (it.high or 0) < 0 else "plain"
        chart: Cell = (
            "" if it.low is None or it.high is None else Range(it.delta or 0, it.low, it.high, -reach, reach, tone)
        )
        change = f"{it.name}: {it.start} → {it.value}"
        rows.append(
            [change, Text(figures.signed(it.delta), tone), figures.interval(it.low, it.high), chart, str(it.pairs)]
        )
    columns = [
        Column(_CHANGE.say(language), "prose"),
        *(Column(it.say(language), "number") for it in (_DELTA, INTERVAL)),
    ]
    yield Heading(figures.tight(_EFFECTS.say(language, metric=names.get(board.primary, board.primary))))
    yield Table([*columns, Column("", "chart"), Column(_PAIRS.say(language), "detail")], rows)
    yield Text(_OF_PAIRS.say(language), "quiet")


class Answer(NamedTuple):
    """One answer to a case, with the settings that gave it."""

    text: str
    value: float | None
    tone: Tone
    given: list[tuple[Entry, Result]]


def answers_of(board: Board, results: Sequence[tuple[Entry, Result]]) -> list[Answer]:
    """The distinct answers to one case. Those of the best settings come first."""
    groups: defaultdict[tuple[str, float | None, bool | None], list[tuple[Entry, Result]]] = defaultdict(list)
    for entry, result in sorted(results, key=lambda it: board.in_order.index(it[0])):
        trial, row = result.trial, entry.rows[result.trial.case.id]
        text = said(trial) or " · ".join(it.id or figures.one_line(it.text, 30) for it in trial.contexts or ())
        groups[text, row.values.get(board.primary), row.passed.get(board.primary)].append((entry, result))
    return [
        Answer(text, value, "plain" if passed is None else "good" if passed else "bad", given)
        for (text, value, passed), given in groups.items()
    ]


def passes_line(answers: Sequence[Answer], language: Language) -> str:
    counts = [sum(len(it.given) for it in answers if it.tone == tone) for tone in ("good", "bad")]
    return _PASSES.say(language, passed=counts[0], count=sum(counts)) if any(counts) else ""


def _card(board: Board, results: Sequence[tuple[Entry, Result]], language: Language, detail: str) -> Card:
    answers, trial, longest = (
        answers_of(board, results),
        results[0][1].trial,
        BRIEF // 2 if detail == "brief" else 5 * BRIEF,
    )
    fields = text_fields(asked_in(trial), language, longest)
    firsts = list({it.tone: it for it in reversed(answers)}.values())  # So that a few show both a pass and a failure.
    for it in sorted(answers, key=lambda it: it not in firsts)[: _MOST_ANSWERS[detail]]:
        numbers = [short_name(entry) for entry, _ in it.given]
        who = "\n".join(" ".join(numbers[at : at + _MOST_NAMED]) for at in range(0, len(numbers), _MOST_NAMED))
        fields.append((who, Text(f"{figures.fraction(it.value)}  {figures.shortened(it.text, longest)}", it.tone)))
    if (hidden := len(answers) - _MOST_ANSWERS[detail]) > 0:
        fields.append(("", Text(MORE_CASES.say(language, count=hidden), "quiet")))
    return Card(case_title(trial.case), Text(passes_line(answers, language) or board.primary, "quiet"), fields)
