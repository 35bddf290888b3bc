"""The spreadsheet on which people label a sample. It shows nothing that the judge concluded."""

import os
from collections.abc import Sequence

from chidu.analysis.run import Run
from chidu.analysis.sampling import item_code
from chidu.core.label import Label
from chidu.core.language import Language, Phrase
from chidu.core.trial import Trial
from chidu.datasets import write_table
from chidu.report import figures
from chidu.report.change_view import said

_ASKS = {
    "correctness": Phrase("is the answer right?", "回答正确吗？"),
    "faithfulness": Phrase("do the chunks back all of the answer?", "回答的每一点都有片段依据吗？"),
    "answer_relevancy": Phrase("does it answer what was asked?", "回答切题吗？"),
    "answer_rate": Phrase("did it answer, not decline?", "是作答而不是拒答吗？"),
    "context_recall": Phrase("do the chunks hold all of the reference?", "片段包含参考答案的全部内容吗？"),
    "context_precision": Phrase("are the useful chunks near the top?", "有用的片段排在前面吗？"),
    "hit_rate": Phrase("is any chunk useful?", "有没有任何一个片段有用？"),
}
_PASSES = Phrase("does it pass {metric}?", "是否通过 {metric}？")
_LABEL = Phrase("label ({asks} yes/no)", "标注（{asks}是/否）")
_HEADS = {
    "history": Phrase("history", "对话历史"),
    "question": Phrase("question", "问题"),
    "reference": Phrase("reference", "参考答案"),
    "contexts": Phrase("contexts", "上下文"),
    "answer": Phrase("response", "实际回答"),
}
_NOTE, _YES, _NO = Phrase("note", "备注"), Phrase("yes", "是"), Phrase("no", "否")
_UNANSWERABLE = Phrase("(The app should decline.)", "（应当拒答）")
NO_CHUNKS = {"correctness", "answer_relevancy", "answer_rate"}
_LONGEST_CELL = 16_000


def question_for(metric: str, language: Language) -> str:
    return _ASKS.get(metric, _PASSES).say(language, metric=metric)


def write_label_sheet(
    path: str | os.PathLike[str], run: Run, metric: str, sample: Sequence[Label], language: Language
) -> None:
    """Rows are in the order drawn, so labelling only the first of them still gives a random sample."""
    slots = {(it.position, it.repeat): it for it in run.slots({label.position for label in sample})}
    chosen = [slots[label.position, label.repeat] for label in sample]
    texts = [_texts(slot.trial, metric, language) for slot in chosen if slot.trial]
    parts = [part for part in _HEADS if part in ("question", "answer") or any(row[part] for row in texts)]
    header = [
        "id",
        *(_HEADS[part].say(language) for part in parts),
        _LABEL.say(language, asks=question_for(metric, language)),
        _NOTE.say(language),
    ]
    rows = []
    for label, slot, row in zip(sample, chosen, texts, strict=True):
        given = [(_YES if label.score.passed else _NO).say(language), label.score.reason] if label.score else ["", ""]
        shown = [figures.shortened(row[part], _LONGEST_CELL) for part in parts]
        rows.append([slot.case.id, *shown, *given, item_code(metric, slot)])
    write_table(path, [*header, "item"], rows, wrap=True)


def _texts(trial: Trial, metric: str, language: Language) -> dict[str, str]:
    case = trial.case
    chunks = [context.text for context in trial.evidence]
    return {
        "history": "\n".join(f"{turn.role}: {turn.content}" for turn in case.history),
        "question": trial.question,
        "reference": "\n".join(trial.references) if case.answerable else _UNANSWERABLE.say(language),
        "contexts": "" if metric in NO_CHUNKS else "\n\n".join(f"({n}) {text}" for n, text in enumerate(chunks, 1)),
        "answer": said(trial),
    }
