"""Results as plain data: the `--json` object, and flat records for a table."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any, TextIO

from chidu.analysis.results import Result
from chidu.analysis.run import Run
from chidu.core.experiment import Experiment
from chidu.core.language import Language
from chidu.core.score import Score
from chidu.report.cost_view import describe_spend


def describe_experiment(experiment: Experiment) -> dict[str, Any]:
    return {
        "name": experiment.name,
        "created_at": experiment.created_at.isoformat(),
        "dataset": {
            "name": experiment.dataset.name,
            "version": experiment.dataset.number,
            "cases": experiment.dataset.size,
        },
        "target": experiment.target and experiment.target.name,
        "judge": experiment.judge.name,
        "repeats": experiment.repeats,
        "git_commit": experiment.git_commit,
        "tags": list(experiment.tags),
    }


def describe_run(run: Run, language: Language) -> dict[str, Any]:
    summary = run.summary
    return describe_experiment(run.experiment) | {
        "finished": summary.finished,
        "state": run.state,
        "metrics": {name: dataclasses.asdict(metric) for name, metric in summary.metrics.items()},
        "diagnoses": summary.diagnoses,
        "unsure_diagnoses": summary.unsure_diagnoses,
        "cost": describe_spend(run.spend),
        "notes": [note.say(language) for note in run.notes],
    }


def describe_result(result: Result) -> dict[str, Any]:
    trial, output = result.trial, result.trial.output
    return {
        "id": trial.case.id,
        "repeat": trial.repeat,
        "question": trial.question,
        "reference": list(trial.references),
        "answer": output and output.answer,
        "contexts": [context.model_dump() for context in trial.contexts or ()],
        "contexts_reported": trial.contexts is not None,
        "error": trial.error and trial.error.model_dump(exclude={"tool_calls"}),
        "latency": trial.latency,
        "trace_id": trial.trace_id,
        "tool_calls": [call.model_dump() for call in trial.tool_calls],
        "transcript": [message.model_dump() for message in output.transcript] if output else [],
        "usage": output and output.usage and output.usage.model_dump(),
        "first_token": output and output.first_token,
        "tags": list(trial.case.tags),
        "group": trial.case.group,
        "metadata": trial.case.metadata,
        "diagnosis": result.diagnosis,
        "diagnosis_unsure": result.diagnosis_unsure,
        "scores": {name: _describe_score(score) for name, score in result.scores.items()},
    }


def _describe_score(score: Score) -> dict[str, Any]:
    always = {"status": score.status, "value": score.value, "passed": score.passed, "reason": score.reason}
    if score.confidence is not None:
        always |= {"confidence": score.confidence, "unsure": score.is_unsure}
    if score.status == "failed":
        return always | {"kind": score.kind, "raw": score.raw}
    return (
        always | {"evidence": [item.model_dump(mode="json") for item in score.evidence]} if score.evidence else always
    )


def write_json(stream: TextIO, head: dict[str, Any], results: Iterable[Result]) -> None:
    """One object, written a case at a time so that a large run need not fit in memory."""
    stream.write(json.dumps(head, ensure_ascii=False)[:-1] + ', "cases": [')
    for index, result in enumerate(results):
        stream.write((",\n" if index else "\n") + json.dumps(describe_result(result), ensure_ascii=False))
    stream.write("\n]}\n")


def flat_record(experiment: Experiment, result: Result) -> dict[str, Any]:
    """Every record of an experiment has the same keys."""
    trial = result.trial
    record: dict[str, Any] = {
        "id": trial.case.id,
        "repeat": trial.repeat,
        "question": trial.question,
        "reference": list(trial.references),
        "answer": trial.output and trial.output.answer,
        "diagnosis": result.diagnosis,
        "diagnosis_unsure": result.diagnosis_unsure,
    }
    details = {
        "contexts": None if trial.contexts is None else [context.text for context in trial.contexts],
        "context_ids": trial.retrieved_ids,
        "error": trial.error and str(trial.error),
        "latency": trial.latency,
        "tags": list(trial.case.tags),
        "group": trial.case.group,
    }
    taken = {*record, *details}
    for metric in experiment.metrics:
        score = result.scores.get(metric.name)
        record[f"{metric.name}_value" if metric.name in taken else metric.name] = score and score.value
        record[f"{metric.name}_status"] = score and score.status
        record[f"{metric.name}_reason"] = score and score.reason
    return record | details
