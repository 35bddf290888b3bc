"""What `evaluate` returns."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any, TextIO

from chidu.analysis.results import Result, is_failure
from chidu.analysis.run import StoredRun
from chidu.analysis.summary import MetricSummary
from chidu.core.archive import ArchivedTrial
from chidu.core.errors import ChiduError
from chidu.core.language import Language
from chidu.core.spend import Spend
from chidu.datasets.archives import archive_at, write_archive
from chidu.report import figures
from chidu.report.document import Document
from chidu.report.experiment_view import overview, page, state_line
from chidu.report.junit import Outcome
from chidu.report.plain_names import with_doubt
from chidu.report.presentable import Presentable
from chidu.report.records import describe_run, flat_record, write_json

_LONGEST_TEST_NAME = 120


class Report(Presentable):
    """An experiment's figures. Its cases stay in the store until they are asked for."""

    def __init__(self, run: StoredRun, language: Language) -> None:
        self._run, self._language = run, language
        self.name: str = run.experiment.name
        self.metrics: dict[str, MetricSummary] = run.summary.metrics
        """By name: `mean`, `pass_rate`, `low`, `high`, and the counts `scored`, `skipped` and `failed`."""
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
        """running, interrupted, finished, or failed_scores for one that ended with some."""

    @cached_property
    def cases(self) -> list[Result]:
        """One entry a trial. Iterating over the report gives the same without holding them all."""
        return list(self)

    def __iter__(self) -> Iterator[Result]:
        return self._run.results()

    def to_records(self) -> list[dict[str, Any]]:
        """One flat dict a trial, ready for `pandas.DataFrame`."""
        return [flat_record(self._run.experiment, result) for result in self]

    def write_json(self, file: TextIO) -> None:
        """Write the object that `--json` prints."""
        write_json(file, describe_run(self._run, self._language), self)

    def _metadata(self) -> list[dict[str, Any]]:
        return [result.trial.case.metadata for result in self]

    def _document(self, detail: str) -> Document:
        return (page if detail == "page" else overview)(self._run, self._language)

    def _save_json(self, path: str | os.PathLike[str]) -> None:
        """The whole run, as a baseline."""
        run = self._run
        with run.store:
            if missing := run.store.experiments.progress(run.experiment).missing_scores:
                raise ChiduError(f"The run {self.name!r} lacks {missing} score(s), so it is no baseline. Finish it.")
        failed = sum(it.failed for it in self.metrics.values())
        errors = self.diagnoses.get("app_error", 0)
        old = archive_at(path) if failed or errors else None
        if old and 2 * errors > run.summary.trials and 2 * sum(bool(it.error) for it in old.trials) <= len(old.trials):
            raise ChiduError(
                f"Most calls to the app failed in {self.name!r}, so the baseline {os.fspath(path)} is kept."
            )
        if old and failed > sum(it.status == "failed" for trial in old.trials for it in trial.scores.values()):
            raise ChiduError(f"{failed} score(s) of {self.name!r} failed, so the baseline {os.fspath(path)} is kept.")
        trials = (ArchivedTrial.of(slot, slot.trial) for slot in run.slots() if slot.trial)
        write_archive(path, run.experiment, describe_run(run, self._language)["metrics"], run.spend, trials)

    def _outcomes(self) -> Iterator[Outcome]:
        experiment = self._run.experiment
        if self._run.missing_scores:
            yield Outcome("run", "finished", "error", state_line(self._run, self._language).text)
        for result in self:
            trial = result.trial
            name = f"{trial.case.id}{f' [{trial.repeat + 1}]' if experiment.repeats > 1 else ''} {trial.question}"
            lines = [str(trial.error)] if trial.error else []
            lines += [f"{key}: {it.reason}" for key, it in result.scores.items() if it.passed is False or it.kind]
            diagnosis = with_doubt(result.diagnosis, result.diagnosis_unsure, self._language)
            detail = "\n".join([f"{diagnosis}: {''.join(lines[:1])}", *lines[1:], trial.answer])
            outcome = Outcome("cases", figures.shortened(name.strip(), _LONGEST_TEST_NAME), None, detail, trial.latency)
            if result.diagnosis in ("app_error", "unknown") or any(score.kind for score in result.scores.values()):
                yield outcome._replace(problem="error")
            elif is_failure(result):
                yield outcome._replace(problem="failure")
            else:
                scored = any(score.status == "scored" for score in result.scores.values())
                yield outcome if scored else outcome._replace(problem="skipped")
