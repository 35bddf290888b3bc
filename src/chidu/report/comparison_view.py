"""Two runs as a document: the verdict, each metric, and a card for each case that moved."""

import dataclasses
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from chidu.analysis.change import MetricChange
from chidu.analysis.comparison import RunComparison
from chidu.analysis.pairing import Pair
from chidu.analysis.preferences import Preferences
from chidu.analysis.run import Run, StoredRun
from chidu.i18n import Language, Phrase
from chidu.report import figures, headline
from chidu.report.case_view import (
    DIAGNOSIS_TONES,
)
from chidu.report.change_card import AFTER, BEFORE, change_card
from chidu.report.document import (
    Bar,
    Block,
    CaseGroup,
    CaseGroups,
    Cell,
    Column,
    Document,
    Heading,
    Panels,
    Range,
    Table,
    Text,
    Tone,
)
from chidu.report.judge_view import spend_line
from chidu.report.plain_names import count_with_doubt, first_cases, glossed_diagnosis, metric_gloss, params_change
from chidu.report.run_view import INTERVAL, METRIC, MORE_CASES, MOST_ON_A_PAGE
from chidu.stats.paired import ALPHA

_FACTS = Phrase("{count} cases in both runs · judge {judge}", "两次运行共有 {count} 个用例 · 评判器 {judge}")
_CHANGE, _VERDICT, _TAG = Phrase("Change", "变化"), Phrase("Verdict", "结论"), Phrase("Tag", "标签")
_CASES, _MOVED = Phrase("Cases", "用例数"), Phrase("Up/down", "进步/退步")
_BY_PEOPLE, _BY_THE_JUDGE = (
    Phrase("{metric}, corrected", "{metric}（校正后）"),
    Phrase("{metric}, judge", "{metric}（评判器）"),
)
_TO_LABEL = Phrase("To label what changed: {command}", "如需标注有变化的回答：{command}")
_ADJUSTED = Phrase(
    "Except for {primary}, p allows for how many metrics were tested. The intervals do not.",
    "除 {primary} 外，p 值已按参与检验的指标数量校正，置信区间未校正。",
)
_LEFT_OUT = {
    "only_in_baseline": Phrase("{count} case(s) only in the baseline: {ids}", "{count} 个用例只在基线中：{ids}"),
    "only_in_candidate": Phrase("{count} case(s) only in the candidate: {ids}", "{count} 个用例只在新运行中：{ids}"),
    "changed": Phrase(
        "{count} case(s) with another question or reference: {ids}", "{count} 个用例的问题或参考答案有改动：{ids}"
    ),
}
_ONE_SIDE = Phrase(
    "{count} case(s) scored in one run only, for {metrics}: {ids}", "{count} 个用例只有一方有 {metrics} 评分：{ids}"
)
_LEFT_OUT_HEADING = Phrase("Left out of the test", "未参与检验的用例")
_BY_TAG = Phrase("{metric} by tag", "各标签的 {metric}")
_FLIPS = Phrase("Cases that passed {metric}, before and after", "{metric} 前后通过情况")
_PASSED = [(True, Phrase("Passed before", "之前通过")), (False, Phrase("Failed before", "之前未通过"))]
_PASSES = [(True, Phrase("Passes now", "现在通过")), (False, Phrase("Fails now", "现在未通过"))]
_DIAGNOSES = Phrase("Diagnoses", "诊断")
_COSTS = Phrase("Latency and cost", "耗时与开销")
_COST_ROWS = [
    Phrase("Median latency", "耗时中位数"),
    Phrase("95th percentile", "95 分位耗时"),
    Phrase("App tokens a trial, in / out", "应用每次 token（输入/输出）"),
    Phrase("App cost a trial", "应用每次费用"),
    Phrase("Judge requests", "评判请求数"),
    Phrase("Judge tokens, in / out", "评判 token（输入/输出）"),
    Phrase("Judging cost", "评判费用"),
    Phrase("Embedding cost", "向量费用"),
]
_PAIRWISE = Phrase("Answers judged against each other", "两两对比")
_NOT_JUDGED = Phrase("{count} case(s) could not be judged: {ids}", "{count} 个用例未能评判：{ids}")
_GROUP_TITLES = {-1: Phrase("Regressed", "退步"), 1: Phrase("Improved", "进步"), 0: Phrase("Same outcome", "结果不变")}
_ON_OTHERS_TOO = Phrase(
    "This list covers every metric: first the {count} that moved so on {metric}, then {others} that did on others.",
    "此列表涵盖所有指标：先列出在 {metric} 上如此变化的 {count} 个，其余 {others} 个是在其他指标上如此。",
)
_ONLY_ON_OTHERS = Phrase(
    "This list covers every metric: none of these moved this way on {metric}.",
    "此列表涵盖所有指标：这些用例都是在 {metric} 以外的指标上如此。",
)
_MOST_SHOWN: dict[str, dict[int, int | None]] = {
    "brief": {-1: 10, 1: 5, 0: 0},
    "all": {-1: None, 1: None, 0: 0},
    "page": dict.fromkeys(_GROUP_TITLES, MOST_ON_A_PAGE),
}
_SEE_ALL = Phrase("--all shows them, as does an HTML --report.", "加 --all 或用 --report 生成 HTML 可查看全部。")


def comparison_document(
    changes: RunComparison, preferences: Preferences | None, language: Language, detail: str
) -> Document:
    """Build the report of a comparison.

    `detail` is `brief`, `all` (every case that changed) or `page` (every case, in full).
    """
    facts = _FACTS.say(language, count=len(changes.pairing.pairs), judge=changes.candidate.info.judge.name)
    facts = " · ".join(filter(None, [facts, params_change(changes.baseline.info, changes.candidate.info)]))
    said = headline.summarise_comparison(changes, preferences, language)
    blocks: list[Block] = [Text(facts, "quiet"), Heading(said.first_line, said.tone)]
    blocks += [*[Text(said.detail)] * bool(said.detail), *metric_blocks(changes, language)]
    blocks += _how_to_label(changes, language) if said.verdict == "inconclusive" else ()
    if preferences:
        if (preferred := headline.preference_line(preferences, language)).text not in said.detail:
            blocks += [Heading(_PAIRWISE.say(language)), preferred]
        if failed := preferences.won_by(None):
            reason = next(case.reason for case in preferences.cases if case.winner is None)
            unjudged = _NOT_JUDGED.say(language, count=len(failed), ids=first_cases(changes.candidate, failed))
            blocks.append(Text(f"{unjudged}\n{reason}", "warning"))
        blocks.append(Text(spend_line(preferences.spend, language), "quiet"))
    blocks += [panels(changes, language, detail == "page"), *left_out(changes, language)]
    blocks.append(case_groups(changes, preferences, language, detail))
    return Document(f"{changes.baseline.info.name} → {changes.candidate.info.name}", language, blocks)


def panels(changes: RunComparison, language: Language, in_full: bool, names: Mapping[str, str] = {}) -> Panels:
    """Build a comparison's small tables: cases that passed or failed in each run, diagnoses, tags and costs.

    `names` gives display names for metrics and diagnoses.
    """
    primary = names.get(changes.primary, changes.primary)
    shown = [*_flip_table(changes, primary, language), *_diagnoses(changes, names, language)] if in_full else []
    if changes.by_tag:
        by_tag = _change_table(_TAG, changes.by_tag.items(), language, with_advice=False)
        shown.append((Heading(figures.tight(_BY_TAG.say(language, metric=primary))), by_tag))
    return Panels([*shown, *_costs(changes, language)])


def metric_blocks(changes: RunComparison, language: Language, names: Mapping[str, str] = {}) -> Iterator[Block]:
    named, glosses = [], list[str]()
    for name, change in changes.deciding.items():
        shown = names.get(name, name)
        if change.corrected:
            by_people = dataclasses.replace(change, baseline=None, candidate=None)
            named.append((_BY_PEOPLE.say(language, metric=shown), by_people))
            shown, change = (
                _BY_THE_JUDGE.say(language, metric=shown),
                dataclasses.replace(changes.judges_metrics[name], cases_needed=None),
            )
        named.append((shown, change))
        glosses += ["" if name in names else metric_gloss(name, language)] * (len(named) - len(glosses))
    yield _change_table(METRIC, named, language, with_advice=True).glossed(glosses)
    if any(it.p is not None and it.p < ALPHA and it.p != it.p_adjusted for it in changes.metrics.values()):
        primary = names.get(changes.primary, changes.primary)
        yield Text(figures.tight(_ADJUSTED.say(language, primary=primary)), "quiet")
    yield from (Text(note.say(language), "warning") for note in changes.notes)


def _how_to_label(changes: RunComparison, language: Language) -> Iterator[Block]:
    if changes.unlabelled and all(isinstance(it, StoredRun) for it in (changes.baseline, changes.candidate)):
        names = [changes.candidate.info.name, "--against", changes.baseline.info.name]
        metric = ["--metric", changes.primary] if changes.primary_was_named else []
        command = shlex.join(["chidu", "judge", "calibrate", *names, *metric, "--to", "labels.xlsx"])
        yield Text(_TO_LABEL.say(language, command=command), "quiet")


def left_out(changes: RunComparison, language: Language, names: Mapping[str, str] = {}) -> Iterator[Block]:
    lines = [
        phrase.say(language, count=len(ids), ids=first_cases(run, ids))
        for name, phrase in _LEFT_OUT.items()
        for run in [changes.baseline if name == "only_in_baseline" else changes.candidate]
        if (ids := getattr(changes.pairing, name))
    ]
    metrics_by_ids = defaultdict(list)
    for name, change in changes.metrics.items():
        metrics_by_ids[tuple(change.scored_on_one_side)].append(names.get(name, name))
    lines += [
        _ONE_SIDE.say(language, count=len(cases), metrics=", ".join(metrics), ids=first_cases(changes.candidate, cases))
        for cases, metrics in metrics_by_ids.items()
        if cases
    ]
    if lines:
        yield from (Heading(_LEFT_OUT_HEADING.say(language)), Text("\n".join(lines)))


def case_groups(
    changes: RunComparison,
    preferences: Preferences | None,
    language: Language,
    detail: str,
    only: Sequence[int] = (-1, 1, 0),
) -> CaseGroups:
    preferred = {case.id: case for case in preferences.cases} if preferences else {}
    signs = {"baseline": -1, "candidate": 1}
    groups: dict[int, list[Pair]] = {direction: [] for direction in _GROUP_TITLES}
    for pair in changes.in_order:
        by_preference = signs.get(str(preferred[pair.id].winner), 0) if pair.id in preferred else 0
        groups[changes.direction(pair) or by_preference].append(pair)
    shown = {direction: groups[direction][: _MOST_SHOWN[detail][direction]] for direction in only}
    cases = {case.pair.id: case for case in changes.cases([pair for pairs in shown.values() for pair in pairs])}
    listed = []
    for direction, pairs in shown.items():
        cards = [change_card(cases[it.id], changes, preferred.get(it.id), language, detail == "page") for it in pairs]
        hidden = len(groups[direction]) - len(cards)
        advice = f" {_SEE_ALL.say(language)}" if detail == "brief" else ""
        footer = MORE_CASES.say(language, count=hidden) + advice if hidden else ""
        if cards:
            lead = _what_moved(groups[direction], changes.primary, direction, language) if direction else ""
            listed.append(
                CaseGroup(_GROUP_TITLES[direction].say(language), len(groups[direction]), cards, footer, lead)
            )
    return CaseGroups(listed)


def _what_moved(pairs: Sequence[Pair], primary: str, direction: int, language: Language) -> str:
    """Say how many of these cases changed on the primary metric, and how many only on others.

    The headline counts only the former, so a longer list needs explaining.
    """
    count = sum(pair.direction(primary) == direction for pair in pairs)
    said = (_ON_OTHERS_TOO if count else _ONLY_ON_OTHERS).say(
        language, count=count, others=len(pairs) - count, metric=primary
    )
    return said if count < len(pairs) else ""


def _change_table(
    what: Phrase, changes: Collection[tuple[str, MetricChange]], language: Language, with_advice: bool
) -> Table:
    reach = max([0.1, *(abs(end or 0) for _, change in changes for end in (change.low, change.high))])
    numbers = [BEFORE, AFTER, _CHANGE, INTERVAL]
    columns = [
        Column(what.say(language)),
        Column(_CASES.say(language), "detail"),
        *(Column(title.say(language), "number") for title in numbers),
    ]
    columns += [Column("", "chart"), Column("p", "number"), Column(_MOVED.say(language), "detail")]
    rows = []
    for name, it in changes:
        verdict, chart = headline.verdict_cell(it, language, with_advice), Text("")
        row: list[Cell] = [
            name,
            str(it.cases),
            *figures.told_apart(it.baseline, it.candidate),
            figures.signed(it.delta),
        ]
        row += [figures.interval(it.low, it.high), chart, figures.p_value(it.p_adjusted)]
        if it.delta is not None and it.low is not None and it.high is not None:
            row[-2] = Range(it.delta, it.low, it.high, -reach, reach, headline.VERDICTS[it.verdict][1])
        rows.append([*row, f"{len(it.improved)}/{len(it.regressed)}", verdict])
    return Table([*columns, Column(_VERDICT.say(language), "prose")], rows)


def _flip_table(changes: RunComparison, primary: str, language: Language) -> Iterator[tuple[Heading, Table]]:
    if not (flips := changes.flips):
        return
    rows = []
    for before, label in _PASSED:
        row: list[Cell] = [label.say(language)]
        for after, _ in _PASSES:
            tone: Tone = "quiet" if before == after else "good" if after else "bad"
            count = flips[before, after]
            row += [Text(str(count), tone), Bar(count / flips.total(), tone) if count else ""]
        rows.append(row)
    columns = [it for _, title in _PASSES for it in (Column(title.say(language), "number"), Column("", "chart"))]
    yield (Heading(figures.tight(_FLIPS.say(language, metric=primary))), Table([Column(""), *columns], rows))


def _diagnoses(changes: RunComparison, names: Mapping[str, str], language: Language) -> Iterator[tuple[Heading, Table]]:
    pairs = changes.pairing.pairs
    runs = [it.before for it in pairs], [it.after for it in pairs]
    sides = [Counter(it.diagnosis for it in run) for run in runs]
    doubts = [Counter(it.diagnosis for it in run if it.diagnosis_unsure) for run in runs]
    rows = []
    for name, _ in (sides[0] + sides[1]).most_common():
        row: list[Cell] = [names.get(name) or glossed_diagnosis(name, language)]
        for side, unsure in zip(sides, doubts, strict=True):
            share: Cell = Bar(side[name] / len(pairs), DIAGNOSIS_TONES.get(name, "bad")) if side[name] else ""
            row += [count_with_doubt(side[name], unsure[name], language), share]
        rows.append(row)
    columns = [it for title in (BEFORE, AFTER) for it in (Column(title.say(language), "number"), Column("", "chart"))]
    if rows:
        yield (Heading(_DIAGNOSES.say(language)), Table([Column(""), *columns], rows))


def _costs(changes: RunComparison, language: Language) -> Iterator[tuple[Heading, Table]]:
    rows = zip(_COST_ROWS, _cost_cells(changes.baseline), _cost_cells(changes.candidate), strict=True)
    if known := [[label.say(language), *(it or figures.UNKNOWN for it in both)] for label, *both in rows if any(both)]:
        columns = [Column(""), Column(BEFORE.say(language), "number"), Column(AFTER.say(language), "number")]
        yield (Heading(_COSTS.say(language)), Table(columns, known))


def _cost_cells(run: Run) -> list[str | None]:
    summary, spend = run.plain_summary, run.spend
    by_llm = spend.requests or run.info.judge.endpoint
    return [
        *(None if time is None else figures.duration(time) for time in (summary.median_latency, summary.slow_latency)),
        "{:,.0f} / {:,.0f}".format(*summary.app_tokens) if summary.app_tokens else None,
        figures.amount(it.mean, it.currency) if (it := summary.app_cost) else None,
        f"{spend.requests:,}" if by_llm else None,
        f"{spend.input_tokens:,} / {spend.output_tokens:,}" if by_llm else None,
        figures.money(spend) if by_llm else None,
        figures.money(spend.embeddings) if spend.embeddings else None,
    ]
