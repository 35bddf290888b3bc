"""Let a person's label outrank the judge on its own case. No mean or test uses these results."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from chidu.analysis.diagnosis import diagnose
from chidu.analysis.results import Result, ResultRow
from chidu.analysis.summary import Summary
from chidu.i18n import Phrase
from chidu.models.label import JudgesView, Label, Origin, Subject, label_key
from chidu.models.run import RunInfo, TrialVerdicts
from chidu.models.score import Score
from chidu.models.trial import Trial
from chidu.models.verdict import Claim, Coverage, Grading, Grounding, Statement
from chidu.text.words import language_of

LabelIndex = Mapping[str, Mapping[str, Label]]
"""By metric, and then by key."""

FOLLOW_FROM_CORRECTNESS = ("answer_relevancy", "answer_rate", "no_wrong_abstention", "right_abstention")
"""An answer that is correct passes these too."""
_CORRECT_SO_PASSES = Phrase("A person found the answer correct.", "人工判定回答正确。")
_BY_A_PERSON = {
    True: Phrase("A person passed it, though the judge did not.", "人工判为通过，与评判器不同。"),
    False: Phrase("A person failed it, though the judge did not.", "人工判为不通过，与评判器不同。"),
}


def indexed(labels: Iterable[Label]) -> LabelIndex:
    index: dict[str, dict[str, Label]] = {}
    for label in labels:
        old = index.setdefault(label.metric, {}).get(label.key)
        index[label.metric][label.key] = label.merged(old) if old else label
    return index


def labels_on(index: LabelIndex, parts: Sequence[str], judged: Iterable[str]) -> dict[str, Label]:
    """The labels on one trial, by metric. `judged` names the metrics that passed or failed it."""
    return {name: it for name in judged if name in index and (it := index[name].get(label_key(name, parts)))}


def new_label(
    info: RunInfo, result: Result, metric: str, passed: bool, note: str, author: str | None, origin: Origin
) -> tuple[Label, Subject]:
    subject, score = Subject.of(result.trial, info.id), result.judges_scores.get(metric)
    view = JudgesView(judge=info.judge.fingerprint, dataset=info.dataset.name, passed=bool(score and score.passed))
    judged = None if score is None or score.passed is None else view
    return Label(
        metric=metric,
        key=label_key(metric, subject.parts),
        judged=judged,
        passed=passed,
        note=note,
        author=author,
        origin=origin,
    ), subject


def with_labels(info: RunInfo, result: Result, index: LabelIndex) -> Result:
    """The result as people have it. What the judge said stays in `judges_scores` and `verdicts`."""
    judged = [name for name, it in result.scores.items() if it.passed is not None and name in index]
    if not judged or not (labels := labels_on(index, Subject.of(result.trial).parts, judged)):
        return result
    trial, verdicts = result.trial, result.verdicts
    scores = result.scores | {name: _score(trial, result.scores[name], it) for name, it in labels.items()}
    if "correctness" in labels and labels["correctness"].passed:
        reason = _CORRECT_SO_PASSES.say(language_of(trial.question, trial.answer))
        failed = (name for name in FOLLOW_FROM_CORRECTNESS if name in scores and scores[name].passed is False)
        scores |= {
            name: Score(status="scored", value=1, passed=True, reason=reason) for name in failed if name not in labels
        }
    for name in sorted(labels, key=lambda it: it == "correctness"):  # It has the last word on the grading.
        verdicts = _verdicts(
            trial, verdicts, name, labels[name].passed, labels[name].passed == result.scores[name].passed
        )
    found = diagnose(info, trial, verdicts, scores, fully_scored=len(scores) == len(info.metrics))
    changes = {"diagnosis": found.name, "diagnosis_unsure": found.is_unsure, "labels": labels}
    return dataclasses.replace(result, scores=scores, before_labels=result.scores, **changes)  # type: ignore[arg-type]


def _score(trial: Trial, by_judge: Score, label: Label) -> Score:
    if label.passed == by_judge.passed:
        return by_judge.model_copy(update={"confidence": None})
    reason = f"{_BY_A_PERSON[label.passed].say(language_of(trial.question, trial.answer))} {label.note}".strip()
    return Score(status="scored", value=float(label.passed), passed=label.passed, reason=reason)


def _verdicts(trial: Trial, verdicts: TrialVerdicts, metric: str, passed: bool, agrees: bool) -> TrialVerdicts:
    """Rewrite the verdict behind a metric, for the diagnosis to go by."""
    grading, grounding, coverage = verdicts.grading, verdicts.grounding, verdicts.coverage
    if metric == "faithfulness" and isinstance(grounding, Grounding):
        claim = Claim(text=trial.answer, verdict="supported" if passed else "unsupported")
        return verdicts.model_copy(update={"grounding": Grounding(claims=(claim,))})
    if metric == "context_recall" and isinstance(coverage, Coverage):
        useful = tuple({number for it in coverage.statements for number in it.chunks} or [1])
        statements = (Statement(text="", chunks=useful), *[Statement(text="")] * (not passed))
        return verdicts.model_copy(update={"coverage": Coverage(statements=statements)})
    if not isinstance(grading, Grading):
        return verdicts
    changes: dict[str, object] = {}
    if metric in ("correctness", "right_abstention") and not trial.case.answerable:
        changes = {"declined": passed, "confidence": None}
    elif metric == "correctness":
        changes = {"correct": passed, "declined": grading.declined and not passed, "confidence": None}
    elif metric in ("answer_rate", "no_wrong_abstention"):
        changes = {"declined": not passed}
    elif metric == "answer_relevancy" and not agrees:
        changes = {"relevance": "full" if passed else "none"}
    return verdicts.model_copy(update={"grading": grading.model_copy(update=changes)})


def with_peoples_diagnoses(summary: Summary, judged: Sequence[ResultRow], rows: Sequence[ResultRow]) -> Summary:
    """Count the diagnoses again, and put first among the worst cases those that only people failed."""
    diagnoses = dict(Counter(it.diagnosis for it in rows).most_common())
    unsure = Counter(it.diagnosis for it in rows if it.diagnosis_unsure)
    moved = {
        (new.position, new.repeat): new.is_failure
        for old, new in zip(judged, rows, strict=True)
        if new.is_failure != old.is_failure
    }
    worst = [*(it for it, fails in moved.items() if fails), *(it for it in summary.worst if it not in moved)]
    return dataclasses.replace(
        summary, diagnoses=diagnoses, unsure_diagnoses={name: unsure[name] for name in diagnoses}, worst=tuple(worst)
    )
