"""List stored runs and datasets as documents."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from chidu.datasets.editing import DatasetDiff
from chidu.i18n import Language, Phrase
from chidu.models.case import Case
from chidu.models.run import DatasetVersion, RunInfo, RunState, shown_setting
from chidu.report import figures
from chidu.report.case_view import BRIEF
from chidu.report.document import Block, Card, Cell, Column, Document, Table, Text, Tone
from chidu.report.plain_names import STATES, TERMS, case_title, params_line

_NAME = Phrase("Name", "名称")
_DATASET = Phrase("Dataset", "数据集")
_VERSION = Phrase("Version", "版本")
_CASES = Phrase("Cases", "用例数")
_JUDGE = Phrase("Judge", "评判器")
_STATE = Phrase("State", "状态")
_CREATED = Phrase("Created", "创建时间")
_ABOUT = Phrase("Parameters, note", "参数与备注")
_SWEEP = Phrase("sweep of {count}: {axes}", "扫参，共 {count} 组：{axes}")
_LONGEST_AXIS = 60
_NO_RUNS = Phrase(
    "No runs yet. Try `chidu demo`, or `chidu run DATA`.", "还没有运行记录。试试 `chidu demo` 或 `chidu run 数据文件`。"
)
_NO_DATASETS = Phrase(
    "No datasets yet. Add one with `chidu dataset import FILE --name NAME`.",
    "还没有数据集。用 `chidu dataset import 文件 --name 名称` 导入。",
)
_DIFF = Phrase(
    "{added} added, {removed} removed, {changed} changed, {unchanged} unchanged",
    "新增 {added}，删除 {removed}，修改 {changed}，未变 {unchanged}",
)
_ADDED, _REMOVED, _CHANGED = Phrase("added", "新增"), Phrase("removed", "删除"), Phrase("changed", "修改")


def by_sweep(runs: Iterable[RunInfo]) -> list[list[RunInfo]]:
    """The rows of a list of runs: a run alone, or a sweep's runs together in the order of their settings."""
    rows: defaultdict[str, list[RunInfo]] = defaultdict(list)
    for it in runs:
        rows[(it.sweep or it).id].append(it)
    return [sorted(its, key=lambda it: it.sweep.number if it.sweep else 0) for its in rows.values()]


def state_of_all(states: Collection[RunState]) -> RunState:
    """A sweep's state. One whose runs have finished or were stopped has finished."""
    worst_first: tuple[RunState, ...] = ("running", "interrupted", "failed_scores", "finished")
    return next((it for it in worst_first if it in states), "stopped")


def axes_line(runs: Sequence[RunInfo]) -> str:
    """The values that a sweep tried, as in k=1,3,5 size=200,400."""
    values: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for name, text in (pair for it in runs for pair in shown_setting(it, runs).items()):
        values[name][text] = None
    return " ".join(f"{name}={figures.shortened(','.join(its), _LONGEST_AXIS)}" for name, its in values.items())


def experiment_list(runs: Sequence[tuple[RunInfo, RunState]], language: Language) -> Document:
    states, rows = {info.id: state for info, state in runs}, list[list[Cell]]()
    for members in by_sweep(info for info, _ in runs):
        it, sweep = members[0], members[0].sweep if len(members) > 1 else None
        params = _SWEEP.say(language, count=len(members), axes=axes_line(members)) if sweep else params_line(it)
        about = "\n".join(filter(None, [params, figures.shortened((sweep or it).note, BRIEF)]))
        state = _state(state_of_all([states[run.id] for run in members]), language)
        rows.append(
            [
                (sweep or it).name,
                str(it.dataset),
                str(it.dataset.size),
                it.judge.name,
                state,
                _when(it.created_at),
                about,
            ]
        )
    columns = [
        Column(_NAME.say(language), "prose"),
        Column(_DATASET.say(language), "prose"),
        Column(_CASES.say(language), "number"),
        *(Column(title.say(language)) for title in (_JUDGE, _STATE, _CREATED)),
        *[Column(_ABOUT.say(language), "prose")] * any(row[-1] for row in rows),
    ]
    table = Table(columns, [row[: len(columns)] for row in rows])
    return Document("", language, [table if runs else Text(_NO_RUNS.say(language))])


def dataset_list(versions: Sequence[DatasetVersion], language: Language) -> Document:
    table = Table(
        [
            Column(_NAME.say(language), "prose"),
            *(Column(title.say(language), "number") for title in (_VERSION, _CASES)),
            Column(_CREATED.say(language)),
        ],
        [[it.name, str(it.number), str(it.size), _when(it.created_at)] for it in versions],
    )
    return Document("", language, [table if versions else Text(_NO_DATASETS.say(language))])


def dataset_diff(old: DatasetVersion, new: DatasetVersion, diff: DatasetDiff, language: Language) -> Document:
    counts = {"added": len(diff.added), "removed": len(diff.removed), "changed": len(diff.changed)}
    blocks: list[Block] = [Text(_DIFF.say(language, **counts, unchanged=diff.unchanged))]
    sides: list[tuple[Phrase, Tone, Sequence[Case]]] = [(_ADDED, "good", diff.added), (_REMOVED, "bad", diff.removed)]
    for label, tone, cases in sides:
        for case in cases:
            fields = [
                (TERMS[it].say(language), field_text(case, it))
                for it in ("question", "references")
                if getattr(case, it)
            ]
            blocks.append(Card(case_title(case), Text(label.say(language), tone), fields))
    for change in diff.changed:
        asked = (TERMS["question"].say(language), Text(field_text(change.new, "question")))
        rows = [] if "question" in change.fields else [asked]
        for field in change.fields:
            rows += [
                (TERMS[field].say(language), Text(f"- {field_text(change.old, field)}", "bad")),
                ("", Text(f"+ {field_text(change.new, field)}", "good")),
            ]
        blocks.append(Card(case_title(change.new), Text(_CHANGED.say(language), "warning"), rows))
    return Document(f"{old} → {new}", language, blocks)


def field_text(case: Case, field: str, longest: int = BRIEF) -> str:
    value = case.model_dump(mode="json", exclude_none=True).get(field, "")
    return figures.shortened(" | ".join(map(str, value)) if isinstance(value, list) else str(value), longest)


def _state(state: RunState, language: Language) -> Text:
    phrase, tone = STATES[state]
    return Text(phrase.say(language), tone)


def _when(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"
