"""`Report`, which `evaluate` returns, and its JSON and table forms."""

import dataclasses
import json
import os
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Any, TextIO

from pydantic_core import to_json

from chidu.analysis.results import Result, is_failure
from chidu.analysis.run import Run, StoredRun
from chidu.analysis.summary import Figure, MetricSummary, Summary
from chidu.datasets.agent_columns import agent_columns_of
from chidu.errors import ChiduError
from chidu.i18n import Language, Phrase
from chidu.models.dialogue import is_a_dialogue
from chidu.models.run import RunInfo, Spend
from chidu.models.score import Score
from chidu.models.trial import Trial, Usage
from chidu.report import figures
from chidu.report.dialogue_view import as_plain_text
from chidu.report.document import Document
from chidu.report.judge_view import describe_spend
from chidu.report.output import JUnitCase, Presentable, own_columns
from chidu.report.plain_names import with_doubt
from chidu.report.run_view import overview, page, state_line
from chidu.store.baselines import ArchivedTrial, archive_at, write_archive

_LONGEST_TEST_NAME = 120


def describe_experiment(info: RunInfo) -> dict[str, Any]:
    return {
        "name": info.name,
        "created_at": info.created_at.isoformat(),
        "dataset": {
            "name": info.dataset.name,
            "version": info.dataset.number,
            "cases": info.dataset.size,
        },
        "target": info.target and info.target.name,
        "judge": info.judge.name,
        "repeats": info.repeats,
        "git_commit": info.git_commit,
        "tags": list(info.tags),
        "params": info.params,
        "sweep": info.sweep and info.sweep.name,
        "sweep_note": info.sweep and info.sweep.note,
        "note": info.note,
        "archived": info.archived,
    }


def describe_app_cost(summary: Summary) -> dict[str, Any] | None:
    return {"mean": it.mean} | dataclasses.asdict(it) if (it := summary.app_cost) else None


def describe_run(run: Run, language: Language) -> dict[str, Any]:
    summary = run.summary
    return describe_experiment(run.info) | {
        "finished": summary.finished,
        "state": run.state,
        "metrics": {name: dataclasses.asdict(metric) for name, metric in summary.metrics.items()},
        "by_tag": {
            tag: {name: dataclasses.asdict(it) for name, it in its.items()} for tag, its in summary.by_tag.items()
        },
        "diagnoses": summary.diagnoses,
        "unsure_diagnoses": summary.unsure_diagnoses,
        "cost": describe_spend(run.spend),
        "app_cost": describe_app_cost(summary),
        "notes": [note.say(language) for note in run.notes],
    }


def describe_result(result: Result) -> dict[str, Any]:
    trial, output = result.trial, result.trial.output
    return {
        "id": trial.case.id,
        "repeat": trial.repeat,
        "question": trial.question,
        "reference": list(trial.references),
        "reference_match": trial.case.reference_match,
        "answer": output and output.answer,
        "reasoning": output.reasoning if output else "",
        "contexts": [context.model_dump() for context in trial.contexts or ()],
        "contexts_reported": trial.contexts is not None,
        "error": trial.error and trial.error.model_dump(exclude={"tool_calls", "transcript"}),
        "latency": trial.latency,
        "trace_id": trial.trace_id,
        "tool_calls": [call.model_dump() for call in trial.tool_calls],
        "transcript": [message.model_dump() for message in trial.transcript],
        **({"ending": output.ending} if output and output.ending else {}),
        "usage": output and output.usage and _describe_usage(output.usage),
        "first_token": output and output.first_token,
        "tags": list(trial.case.tags),
        "group": trial.case.group,
        **agent_columns_of(trial.case.model_copy(update={"tool_calls": None, "transcript": ()})),
        "metadata": trial.case.metadata,
        "diagnosis": result.diagnosis,
        "diagnosis_unsure": result.diagnosis_unsure,
        "scores": {
            name: _describe_score(score) | _both_verdicts(result, name) for name, score in result.scores.items()
        },
    }


def _describe_usage(usage: Usage) -> dict[str, Any]:
    return usage.model_dump(exclude={name for name in ("currency", "calls") if not getattr(usage, name)})


def _both_verdicts(result: Result, metric: str) -> dict[str, Any]:
    label, by_judge = result.labels.get(metric), result.judges_scores[metric]
    if not label and by_judge is result.scores[metric]:
        return {}
    said = label and label.model_dump(include={"passed", "note", "author", "origin"})
    return {"label": said, "judge": _describe_score(by_judge)}


def _describe_score(score: Score) -> dict[str, Any]:
    always = {"status": score.status, "value": score.value, "passed": score.passed, "reason": score.reason}
    if score.confidence is not None:
        always |= {"confidence": score.confidence, "unsure": score.is_unsure}
    if score.status == "failed":
        return always | {"kind": score.kind, "raw": score.raw}
    evidence = [it.model_dump(mode="json", exclude=None if it.turn else {"turn"}) for it in score.evidence]
    more = {"evidence": evidence, "turns": [it.model_dump(mode="json") for it in score.turns]}
    return always | {name: it for name, it in more.items() if it}


def write_json(stream: TextIO, head: dict[str, Any], results: Iterable[Result]) -> None:
    """Write a run as one JSON object, a case at a time so that a large run need not fit in memory."""
    stream.write(json.dumps(head, ensure_ascii=False)[:-1] + ', "cases": [')
    for index, result in enumerate(results):
        stream.write((",\n" if index else "\n") + to_json(describe_result(result)).decode())
    stream.write("\n]}\n")


def flat_record(info: RunInfo, result: Result, labelled: Collection[str]) -> dict[str, Any]:
    """Flatten one trial and its scores into a dict. Every record of a run has the same keys.

    `labelled` names the metrics on which any of its trials has a label.
    """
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
    details: dict[str, Any] = {
        "contexts": None if trial.contexts is None else [context.text for context in trial.contexts],
        "context_ids": trial.retrieved_ids,
        "error": trial.error and str(trial.error),
        "latency": trial.latency,
        "tags": list(trial.case.tags),
        "group": trial.case.group,
    }
    taken = {*record, *details}
    for metric in info.metrics:
        score = result.scores.get(metric.name)
        record[f"{metric.name}_value" if metric.name in taken else metric.name] = score and score.value
        record[f"{metric.name}_status"] = score and score.status
        record[f"{metric.name}_reason"] = score and score.reason
        if metric.name in labelled:
            label, by_judge = result.labels.get(metric.name), result.judges_scores.get(metric.name)
            details[f"{metric.name}_label"] = label and label.passed
            details[f"{metric.name}_judge"] = by_judge and by_judge.value
    return record | details


class Report(Presentable):
    """The results of a run. Its cases stay in the store until they are asked for."""

    def __init__(self, run: StoredRun, language: Language) -> None:
        self._run, self._language = run, language
        self.name: str = run.info.name
        self.metrics: dict[str, MetricSummary] = run.summary.metrics
        """By name: `mean`, `pass_rate`, `low`, `high`, and the counts `scored`, `skipped` and `failed`."""
        self.by_tag: dict[str, dict[str, Figure]] = run.summary.by_tag
        """By tag, then by metric: `mean`, `low`, `high` and `cases`."""
        self.params: dict[str, Any] = run.info.params
        self.diagnoses: dict[str, int] = run.summary.diagnoses
        """Trials by diagnosis, largest group first."""
        self.unsure_diagnoses: dict[str, int] = run.summary.unsure_diagnoses
        """For each of those, how many rest on a verdict that the judge doubts."""
        self.notes: list[str] = [note.say(language) for note in run.notes]
        self.cost: Spend = run.spend
        """Of judging: `requests`, `input_tokens`, `output_tokens`, and `money` in `currency`, None if unknown."""
        self.finished: bool = run.summary.finished
        """No trial or score is missing, and no score failed."""
        self.state: str = run.state
        """running, interrupted, stopped by a sweep, finished, or failed_scores for one that ended with some."""

    @cached_property
    def cases(self) -> list[Result]:
        """The result of each trial. Iterating over the report gives the same without holding them all in memory."""
        return list(self)

    def __iter__(self) -> Iterator[Result]:
        return self._run.results()

    def to_records(self) -> list[dict[str, Any]]:
        """Return one flat dict for each trial, ready for `pandas.DataFrame`."""
        return [flat_record(self._run.info, result, self._run.calibrations) for result in self]

    def write_json(self, file: TextIO) -> None:
        """Write the object that `--json` prints."""
        write_json(file, describe_run(self._run, self._language), self)

    def _metadata(self) -> list[dict[str, Any]]:
        def dialogue(trial: Trial) -> dict[str, str]:
            return {"dialogue": as_plain_text(trial, self._language)} if is_a_dialogue(trial) else {}

        def not_recorded(trial: Trial) -> dict[str, str]:
            # Read as a dataset, a blank cell would say that the app answered or retrieved nothing.
            missing = ["answer"] if not trial.output or trial.output.answer is None else []
            missing += ["contexts", "context_ids"] if trial.contexts is None else []
            return {"not_recorded": ", ".join(missing)} if missing else {}

        return [not_recorded(it.trial) | own_columns(it.trial.case) | dialogue(it.trial) for it in self]

    def _document(self, detail: str) -> Document:
        return (page if detail == "page" else overview)(self._run, self._language)

    def _save_json(self, path: str | os.PathLike[str]) -> None:
        """Save the whole run in a file that can serve as a baseline."""
        run = self._run
        with run.store:
            if missing := run.store.runs.progress(run.info).missing_scores:
                raise ChiduError(
                    Phrase(
                        f"The run {self.name!r} lacks {missing} score(s), so it is no baseline. Finish it.",
                        f"运行 {self.name!r} 还缺 {missing} 个评分，不能作为基线。请先把它跑完。",
                    )
                )
        failed = sum(it.failed for it in self.metrics.values())
        errors = self.diagnoses.get("app_error", 0)
        old = archive_at(path) if failed or errors else None
        if old and 2 * errors > run.summary.trials and 2 * sum(bool(it.error) for it in old.trials) <= len(old.trials):
            raise ChiduError(
                Phrase(
                    f"Most calls to the app failed in {self.name!r}, so the baseline {os.fspath(path)} is kept.",
                    f"{self.name!r} 中对应用的调用多数失败，因此基线 {os.fspath(path)} 保持原样。",
                )
            )
        if old and failed > sum(it.status == "failed" for trial in old.trials for it in trial.scores.values()):
            raise ChiduError(
                Phrase(
                    f"{failed} score(s) of {self.name!r} failed, so the baseline {os.fspath(path)} is kept.",
                    f"{self.name!r} 有 {failed} 个评分失败，因此基线 {os.fspath(path)} 保持原样。",
                )
            )
        trials = (ArchivedTrial.of(record, record.trial) for record in run.trial_records() if record.trial)
        write_archive(path, run.info, describe_run(run, self._language)["metrics"], run.spend, run.labelling(), trials)

    def _outcomes(self) -> Iterator[JUnitCase]:
        info = self._run.info
        if self._run.missing_scores:
            yield JUnitCase("run", "finished", "error", state_line(self._run, self._language).text)
        for result in self:
            trial = result.trial
            name = f"{trial.case.id}{f' [{trial.repeat + 1}]' if info.repeats > 1 else ''} {trial.question}"
            lines = [str(trial.error)] if trial.error else []
            lines += [f"{key}: {it.reason}" for key, it in result.scores.items() if it.passed is False or it.kind]
            diagnosis = with_doubt(result.diagnosis, result.diagnosis_unsure, self._language)
            detail = "\n".join([f"{diagnosis}: {''.join(lines[:1])}", *lines[1:], trial.answer])
            outcome = JUnitCase(
                "cases", figures.shortened(name.strip(), _LONGEST_TEST_NAME), None, detail, trial.latency
            )
            if result.diagnosis in ("app_error", "unknown") or any(score.kind for score in result.scores.values()):
                yield outcome._replace(problem="error")
            elif is_failure(result):
                yield outcome._replace(problem="failure")
            else:
                scored = any(score.status == "scored" for score in result.scores.values())
                yield outcome if scored else outcome._replace(problem="skipped")
