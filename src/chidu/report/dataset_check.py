"""`DatasetCheck`, the result that `check_dataset` returns."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from chidu.analysis.dataset_check import DatasetAudit, Problem, Sensitivity
from chidu.analysis.run_notes import ABOUT_PLACEHOLDERS
from chidu.datasets.columns import case_name
from chidu.i18n import Language, Phrase, first_few
from chidu.models.case import Case
from chidu.report import figures
from chidu.report.document import Block, Cell, Column, Document, Heading, Table, Text
from chidu.report.output import JUnitCase, PresentableDict
from chidu.stats.paired import FLIPS_TO_SETTLE

PROBLEMS = {
    "blank_question": (
        Phrase("Rows with no question", "没有问题的行"),
        Phrase(
            "Other commands refuse the file. Give each a question, or remove it.",
            "其他命令会拒绝这个文件。请补上问题，或删除这些行。",
        ),
    ),
    "repeated_id": (
        Phrase("Repeated ids", "id 重复"),
        Phrase(
            "Runs are compared by id, and these are told apart only by their order. Give each its own.",
            "对比运行时按 id 配对，而这些用例只能靠先后顺序区分。请各给一个 id。",
        ),
    ),
    "conflict": (
        Phrase("Conflicting references", "参考答案冲突"),
        Phrase(
            "One question expects different things. Fix one, or give one case both references.",
            "同一个问题的预期不一致。请改正其一，或把两个参考答案并入一个用例。",
        ),
    ),
    "duplicate": (
        Phrase("Duplicates", "重复用例"),
        Phrase(
            "Copies count twice, and make intervals too narrow. Keep one.",
            "重复用例会多次计分，使区间偏窄。请只留一个。",
        ),
    ),
    "no_reference": (
        Phrase("No reference", "缺少参考答案"),
        Phrase("Correctness is skipped for these. Add a reference.", "这些用例不会评估正确性。请补充参考答案。"),
    ),
    "placeholder": (Phrase("Placeholders for a reference", "参考答案是占位文字"), ABOUT_PLACEHOLDERS),
    "unknown_id": (
        Phrase("Relevant ids that do not exist", "相关 id 不存在"),
        Phrase("No retrieval can find these, so it is scored as a miss.", "这些 id 不可能被检索到，会被算作未命中。"),
    ),
    "near_conflict": (
        Phrase("Near-duplicates with different references", "问题相近而参考答案不同"),
        Phrase("If they do ask the same, one reference is wrong.", "如果问的确实是同一件事，其中一个参考答案有误。"),
    ),
    "near_duplicate": (
        Phrase("Near-duplicates", "近似重复"),
        Phrase("Keep one, or give them one group.", "请只留一个，或把它们归入同一分组。"),
    ),
    "unanswerable_with_answer": (
        Phrase("Unanswerable, yet with an answer", "标为不可回答，却有参考答案"),
        Phrase(
            "Only a refusal passes these. If the reference is right, mark the case answerable.",
            "这些用例只有拒答才算通过。如果参考答案无误，请改为可回答。",
        ),
    ),
    "no_question": (
        Phrase("No question", "缺少问题"),
        Phrase("These cannot be put to an app.", "这些用例无法向应用提问。"),
    ),
    "no_relevant_ids": (
        Phrase("No relevant ids", "缺少相关 id"),
        Phrase("Other cases have them. Ranking metrics skip these.", "其他用例有相关 id，排序指标会跳过这些用例。"),
    ),
    "unseen_id": (
        Phrase("Relevant ids never seen in a retrieval", "相关 id 未在检索结果中出现"),
        Phrase("Either the id is wrong or the app missed the chunk.", "可能是 id 有误，也可能是应用没有检索到。"),
    ),
    "never_passed": (
        Phrase("Never passed", "从未通过"),
        Phrase(
            "Every run that scored these failed them. They are hard, or the reference is wrong.",
            "评过这些用例的运行都没有通过：要么确实很难，要么参考答案有误。",
        ),
    ),
    "unreviewed": (
        Phrase("Model-written, not yet reviewed", "模型编写，尚未审核"),
        Phrase("Read each, then remove its model-written tag.", "请逐条审核，然后去掉 model-written 标签。"),
    ),
}
IDS = {
    "no_ids": Phrase("No case has relevant ids, so none were checked.", "没有用例标注相关 id，因此未作检查。"),
    "chunks": Phrase("Relevant ids were checked against the chunks given.", "已对照给定的片段检查相关 id。"),
    "retrievals": Phrase(
        "Relevant ids were checked only against those retrieved in the data and in the latest run. "
        "Add --chunks FILE to learn which do not exist.",
        "相关 id 只对照了数据和最近一次运行中的检索结果。加上 --chunks FILE 才能确定哪些不存在。",
    ),
    "nothing": Phrase(
        "Relevant ids were not checked. Add --chunks FILE, with the app's chunks.",
        "没有检查相关 id。请用 --chunks FILE 提供应用的片段。",
    ),
}
RUNS = Phrase("{count:,} stored run(s) have scored these cases.", "库中有 {count:,} 次运行评过这些用例。")
NO_RUNS = Phrase("No stored run has scored these cases.", "库中还没有运行评过这些用例。")
FAULTS = Phrase("{faults:,} fault(s) in {size:,} case(s)", "{size:,} 个用例，发现 {faults:,} 处错误")
SOUND = Phrase("No faults in {size:,} case(s)", "{size:,} 个用例，没有发现错误")
FAULT, ADVICE = Phrase("fault", "错误"), Phrase("advice", "建议")
MORE = Phrase("And {count:,} more, which --json lists.", "另有 {count:,} 处，可用 --json 查看全部。")
UNANSWERABLE = Phrase("(unanswerable)", "（不可回答）")
SENSITIVITY = Phrase("What this set can detect", "能检出多大的变化")
_DETECTS = Phrase(
    "A change of {points} points in a pass rate shows four times in five. Smaller ones are often inconclusive.",
    "通过率变化达到 {points} 个百分点时，有八成把握检出；更小的变化常常没有定论。",
)
_TOO_FEW = Phrase(
    "No change is sure to show: at least {flips} independent cases have to flip, and this set is worth {count}.",
    "任何变化都没有把握检出：至少要有 {flips} 个独立用例翻转，而这个数据集只相当于 {count} 个。",
)
_GROUPS = Phrase(
    "That takes each group's cases to move together, which leaves {count:,} independent one(s). "
    "If they do not, {points} points would show.",
    "这是按同组用例同进同退计算的，相当于 {count:,} 个独立用例；若各用例互不相关，可检出 {points} 个百分点。",
)
_ASSUMED = Phrase(
    "This assumes that {share} of cases flip between two runs; too few stored runs show how many do.",
    "库中的运行不足以估计，这里假设两次运行之间有 {share} 的用例翻转。",
)
_ONE_WAY = Phrase(
    "That is at best, with every case that flips going the same way.", "这是最理想的情形：翻转的用例都朝同一个方向。"
)
_ASSUMED_IF_SMALLER = Phrase(
    "For smaller changes, {share} of cases are taken to flip between two runs; too few stored runs show how many do.",
    "对于更小的变化，库中的运行不足以估计，这里假设两次运行之间有 {share} 的用例翻转。",
)
_SEEN = Phrase("Between the stored runs, {share} of cases flipped.", "在库中的各次运行之间，有 {share} 的用例翻转。")
_NEEDED = Phrase(
    "A change of 5 points takes about {count} independent cases.", "要检出 5 个百分点的变化，约需 {count} 个独立用例。"
)

_ROWS = {"brief": 8, "page": 500}
_CASES_QUOTED, _LONGEST_QUOTE = 3, 100


def about_sensitivity(found: Sensitivity) -> Iterator[Phrase]:
    change, ungrouped = found.detectable_change, found.detectable_without_groups
    if change is None:
        yield _TOO_FEW.fill(flips=FLIPS_TO_SETTLE, count=found.independent_cases)
    else:
        yield _DETECTS.fill(points=_points(change))
    # No change can be larger than the share of cases that flip, so such a figure does not rest on that share.
    outgrows_the_flips = change is not None and change > found.disagreement
    if outgrows_the_flips:
        yield _ONE_WAY
    if ungrouped is not None and ungrouped != change:
        yield _GROUPS.fill(count=found.independent_cases, points=_points(ungrouped))
    assumed = _ASSUMED_IF_SMALLER if outgrows_the_flips else _ASSUMED
    yield (assumed if found.disagreement_is_assumed else _SEEN).fill(share=figures.percent(found.disagreement))
    yield _NEEDED.fill(count=figures.roughly(found.cases_for_five_points))


def _points(change: float) -> str:
    return f"{100 * change:.{0 if change >= 0.1 else 1}f}"


class DatasetCheck(PresentableDict):
    """The problems found in a dataset. It is truthy if there are no faults; advice does not count."""

    def __init__(self, name: str, found: DatasetAudit, notes: Sequence[Phrase], language: Language) -> None:
        self._found, self._language = found, language
        order = list(PROBLEMS)
        self._problems = sorted(found.problems, key=lambda it: (not it.is_fault, order.index(it.kind)))
        self.name = name
        self.faults: int = sum(problem.is_fault for problem in found.problems)
        self.passed: bool = not self.faults
        self.detectable_change: float | None = found.sensitivity.detectable_change
        scope = [
            IDS[found.ids_checked_against],
            RUNS.fill(count=found.runs) if found.runs else NO_RUNS,
        ]
        self.notes: list[str] = [note.say(language) for note in (*scope, *notes)]

    def __bool__(self) -> bool:
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        found = self._found
        return {
            "name": self.name,
            "cases": found.size,
            "passed": self.passed,
            "problems": self.to_records(),
            "runs": found.runs,
            "ids_checked_against": found.ids_checked_against,
            "sensitivity": dataclasses.asdict(found.sensitivity),
            "notes": self.notes,
        }

    def to_records(self) -> list[dict[str, Any]]:
        """Return one flat dict for each problem."""
        return [
            {"kind": it.kind, "fault": it.is_fault, "ids": [case.id for case in it.cases], "details": list(it.details)}
            for it in self._problems
        ]

    def _document(self, detail: str) -> Document:
        language = self._language
        verdict = FAULTS if self.faults else SOUND
        said = verdict.say(language, faults=self.faults, size=self._found.size)
        blocks: list[Block] = [Heading(said, "bad" if self.faults else "good")]
        for kind in dict.fromkeys(problem.kind for problem in self._problems):
            blocks += self._section([problem for problem in self._problems if problem.kind == kind], _ROWS[detail])
        blocks.append(Heading(SENSITIVITY.say(language)))
        blocks += [Text(it.say(language)) for it in about_sensitivity(self._found.sensitivity)]
        blocks += [Text(note, "quiet") for note in self.notes]
        return Document(self.name, language, blocks)

    def _section(self, problems: Sequence[Problem], most: int) -> Iterator[Block]:
        language, first = self._language, problems[0]
        title, advice = PROBLEMS[first.kind]
        weight = (FAULT if first.is_fault else ADVICE).say(language)
        yield Heading(f"{title.say(language)} ({len(problems):,}) · {weight}")
        yield Text(advice.say(language), "warning" if first.is_fault else "quiet")
        rows: list[list[Cell]] = [
            [first_few(list(map(case_name, it.cases))), self._evidence(it)] for it in problems[:most]
        ]
        yield Table([Column("id", "prose"), Column("", "prose")], rows)
        if len(problems) > most:
            yield Text(MORE.say(language, count=len(problems) - most), "quiet")

    def _evidence(self, problem: Problem) -> str:
        lines = list(dict.fromkeys(map(self._quoted, problem.cases)))[:_CASES_QUOTED]
        return "\n".join(filter(None, [*lines, first_few(problem.details)]))

    def _quoted(self, case: Case) -> str:
        expected = " / ".join(case.references) if case.answerable else UNANSWERABLE.say(self._language)
        parts = (case.question or case.answer, expected)
        return " → ".join(figures.shortened(part, _LONGEST_QUOTE) for part in parts if part)

    def _outcomes(self) -> Iterator[JUnitCase]:
        for kind, (title, _) in PROBLEMS.items():
            faults = [self._evidence(it) for it in self._problems if it.kind == kind and it.is_fault]
            yield JUnitCase("dataset", title.say(self._language), "failure" if faults else None, "\n".join(faults))
