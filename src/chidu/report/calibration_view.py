"""The sheet on which people label a sample, and the report on how well the judge agrees with them."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from chidu.analysis.calibration import Calibration, LabelledTrial, Rate
from chidu.analysis.change import verdict_of
from chidu.analysis.results import Result
from chidu.analysis.run import Run
from chidu.analysis.sampling import item_code
from chidu.analysis.summary import cluster_of
from chidu.datasets.writing import write_table
from chidu.i18n import Language, Phrase
from chidu.models.dialogue import is_a_dialogue, last_evidence
from chidu.models.trial import Trial
from chidu.report import figures
from chidu.report.case_view import BRIEF, score_line, text_fields, texts_of
from chidu.report.change_card import said
from chidu.report.dialogue_view import as_plain_text
from chidu.report.document import Block, Card, Cell, Column, Document, Heading, Table, Text
from chidu.report.headline import VERDICTS
from chidu.report.run_view import MORE_CASES
from chidu.stats.paired import paired_test

_TITLE = Phrase("{metric}: the judge against people", "{metric}：评判器与人工标注的对比")
_JUDGE, _PEOPLE = Phrase("Judge", "评判器"), Phrase("People", "人工")
_CONFUSION = [
    Phrase("Judge passes", "评判器：通过"),
    Phrase("Judge fails", "评判器：不通过"),
    Phrase("People pass", "人工：通过"),
    Phrase("People fail", "人工：不通过"),
]
_FIGURES = [
    Phrase("Labels", "标注数"),
    Phrase("Agreement", "一致率"),
    Phrase("Sensitivity (passes what people pass)", "灵敏度（人工通过的，它也通过）"),
    Phrase("Specificity (fails what people fail)", "特异度（人工不通过的，它也不通过）"),
    Phrase("Cohen's kappa", "Cohen's kappa"),
    Phrase("Pass rate by the judge", "评判器给出的通过率"),
    Phrase("Pass rate, corrected", "校正后的通过率"),
]
_UNJUDGED = Phrase(
    "{judge} skipped or failed {count} labelled case(s), which are left out.",
    "{judge} 跳过或未能评判 {count} 个已标注用例，未计入。",
)
_VERSUS = Phrase(
    "{other} against {first}, by agreement on the same cases: {verdict} ({p}).",
    "在相同用例上比较一致率，{other} 相对 {first}：{verdict}（{p}）。",
)
_DISAGREEMENTS = Phrase("Disagreements with {judge}", "与 {judge} 不一致的用例")
_WAYS = {
    True: Phrase("people pass, the judge fails", "人工通过，评判器不通过"),
    False: Phrase("people fail, the judge passes", "人工不通过，评判器通过"),
}
_MOST_SHOWN = 10

Judged = Sequence[tuple[Run, Calibration]]
"""One entry for each judge, on the same labels."""

_ASKS = {
    "correctness": Phrase("is the answer right?", "回答正确吗？"),
    "faithfulness": Phrase("do the chunks back all of the answer?", "回答的每一点都有片段依据吗？"),
    "answer_relevancy": Phrase("does it answer what was asked?", "回答切题吗？"),
    "answer_rate": Phrase("did it answer, not decline?", "是作答而不是拒答吗？"),
    "context_recall": Phrase("do the chunks hold all of the reference?", "片段包含参考答案的全部内容吗？"),
    "context_precision": Phrase("are the useful chunks near the top?", "有用的片段排在前面吗？"),
    "hit_rate": Phrase("is any chunk useful?", "有没有任何一个片段有用？"),
    "goal_reached": Phrase("was the goal reached?", "目标达成了吗？"),
}
_PASSES = Phrase("does it pass {metric}?", "是否通过 {metric}？")
_LABEL = Phrase("label ({asks} yes/no)", "标注（{asks}是/否）")
_HEADS = {
    "history": Phrase("history", "对话历史"),
    "dialogue": Phrase("all turns", "全部轮次"),
    "question": Phrase("question", "问题"),
    "reference": Phrase("reference", "参考答案"),
    "contexts": Phrase("contexts", "上下文"),
    "answer": Phrase("response", "实际回答"),
}
_NOTE, _YES, _NO = Phrase("note", "备注"), Phrase("yes", "是"), Phrase("no", "否")
_UNANSWERABLE = Phrase("(The app should decline.)", "（应当拒答）")
NO_CHUNKS = {"correctness", "answer_relevancy", "answer_rate"}
_LONGEST_CELL = 16_000


def calibration_document(judged: Judged, language: Language, all_cases: bool) -> Document:
    names = [run.info.judge.name for run, _ in judged]
    rows = zip(_FIGURES, *(_figures(run, calibration) for run, calibration in judged), strict=True)
    columns = [Column(""), *(Column(name, "number") for name in names)]
    blocks: list[Block] = [Table(columns, [[label.say(language), *cells] for label, *cells in rows])]
    for name, (_, calibration) in zip(names[1:], judged[1:], strict=True):
        verdict, p = _versus(judged[0][1], calibration)
        said = {"verdict": VERDICTS[verdict][0].say(language), "p": figures.p_clause(p)}
        blocks.append(Text(_VERSUS.say(language, other=name, first=names[0], **said)))
    for name, (run, calibration) in zip(names, judged, strict=True):
        notes = [*filter(None, [run.near_chance.get(calibration.metric)]), *calibration.notes]
        blocks += [Text(note.say(language), "warning") for note in notes]
        if calibration.unjudged:
            blocks.append(Text(_UNJUDGED.say(language, judge=name, count=calibration.unjudged), "warning"))
        blocks += _confusion_and_disagreements(name, calibration, language, all_cases)
    return Document(_TITLE.say(language, metric=judged[0][1].metric), language, blocks)


def describe_calibration(run: Run, calibration: Calibration, language: Language) -> dict[str, Any]:
    rates = {"agreement": None, "sensitivity": True, "specificity": False}
    found: Mapping[str, Rate | None] = {name: calibration.agreement(side) for name, side in rates.items()}
    return {
        "run": run.info.name,
        "judge": run.info.judge.name,
        "metric": calibration.metric,
        "labels": len(calibration.labelled),
        "unjudged": calibration.unjudged,
        "confusion": dataclasses.asdict(calibration.confusion),
        **{name: rate and rate.value for name, rate in found.items()},
        "intervals": {name: rate and [rate.low, rate.high] for name, rate in found.items()},
        "near_chance": calibration.metric in run.near_chance,
        "kappa": calibration.confusion.kappa,
        "pass_rate": run.summary.metrics[calibration.metric].pass_rate,
        "corrected": calibration.corrected and dataclasses.asdict(calibration.corrected),
        "disagreements": [
            {"id": it.trial.case.id, "people": it.by_people.passed, "judge": it.by_judge.passed}
            | {"reason": it.by_judge.reason, "note": it.by_people.note}
            for it in calibration.labelled
            if not it.agreed
        ],
        "notes": [note.say(language) for note in calibration.notes],
    }


def _figures(run: Run, calibration: Calibration) -> list[str]:
    rates = [calibration.agreement(side) for side in (None, True, False)]
    kappa, corrected = calibration.confusion.kappa, calibration.corrected
    return [
        str(len(calibration.labelled)),
        *(figures.rate(it.value, it.low, it.high) if it else figures.UNKNOWN for it in rates),
        figures.UNKNOWN if kappa is None else f"{kappa:.2f}",
        figures.percent(run.summary.metrics[calibration.metric].pass_rate),
        figures.rate(corrected.pass_rate, corrected.low, corrected.high) if corrected else figures.UNKNOWN,
    ]


def _versus(first: Calibration, other: Calibration) -> tuple[str, float | None]:
    before = {it.by_people.key: it.agreed for it in first.labelled}
    shared = [it for it in other.labelled if it.by_people.key in before]
    if not shared:
        return "inconclusive", None
    differences = [it.agreed - before[it.by_people.key] for it in shared]
    test = paired_test(differences, [cluster_of(it.trial.case) for it in shared])
    return verdict_of(test.delta, test.p), test.p


def _confusion_and_disagreements(judge: str, of: Calibration, language: Language, all_cases: bool) -> Iterator[Block]:
    titles, counts = [phrase.say(language) for phrase in _CONFUSION], of.confusion
    rows: list[list[Cell]] = [
        [titles[2], str(counts.both_pass), Text(str(counts.only_people_pass), "bad")],
        [titles[3], Text(str(counts.only_judge_passes), "bad"), str(counts.both_fail)],
    ]
    yield Table([Column(judge), Column(titles[0], "number"), Column(titles[1], "number")], rows)
    if disputed := [it for it in of.labelled if not it.agreed]:
        shown = disputed if all_cases else disputed[:_MOST_SHOWN]
        yield Heading(_DISAGREEMENTS.say(language, judge=judge))
        yield from (_card(it, language) for it in shown)
        if hidden := len(disputed) - len(shown):
            yield Text(f"{MORE_CASES.say(language, count=hidden)} (--all)", "quiet")


def _card(it: LabelledTrial, language: Language) -> Card:
    trial = it.trial
    fields = text_fields([*texts_of(trial), (_PEOPLE, it.by_people.note)], language, BRIEF)
    fields.append((_JUDGE.say(language), score_line(it.by_judge, language, BRIEF)))
    return Card(trial.case.id, Text(_WAYS[it.by_people.passed].say(language), "warning"), fields)


def question_for(metric: str, language: Language) -> str:
    return _ASKS.get(metric, _PASSES).say(language, metric=metric)


def write_label_sheet(path: str | os.PathLike[str], drawn: Sequence[Result], metric: str, language: Language) -> None:
    """Write the sheet on which people label answers. It shows neither their runs nor the judge's verdicts.

    Rows are in the order drawn, so labelling only the first of them still gives a random sample.
    """
    texts = [_texts(it.trial, metric, language) for it in drawn]
    parts = [part for part in _HEADS if part in ("question", "answer") or any(row[part] for row in texts)]
    header = [
        "id",
        *(_HEADS[part].say(language) for part in parts),
        _LABEL.say(language, asks=question_for(metric, language)),
        _NOTE.say(language),
    ]
    rows = []
    for result, row in zip(drawn, texts, strict=True):
        label = result.labels.get(metric)
        given = [(_YES if label.passed else _NO).say(language), label.note] if label else ["", ""]
        shown = [figures.shortened(row[part], _LONGEST_CELL) for part in parts]
        rows.append([result.trial.case.id, *shown, *given, item_code(metric, result.trial)])
    write_table(path, [*header, "item"], rows, wrap=True)


def _texts(trial: Trial, metric: str, language: Language) -> dict[str, str]:
    case, in_turns = trial.case, is_a_dialogue(trial)
    chunks = [context.text for context in last_evidence(trial)]
    return {
        "history": "\n".join(f"{turn.role}: {turn.content}" for turn in (case.history if in_turns else trial.history)),
        "dialogue": as_plain_text(trial, language) if in_turns else "",
        "question": trial.question,
        "reference": ("\n+ " if case.needs_all_references else "\n").join(trial.references)
        if case.answerable
        else _UNANSWERABLE.say(language),
        "contexts": "" if metric in NO_CHUNKS else "\n\n".join(f"({n}) {text}" for n, text in enumerate(chunks, 1)),
        "answer": said(trial),
    }
