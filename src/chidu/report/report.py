"""What `evaluate` returns."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, TextIO

from chidu.analysis.results import Result
from chidu.analysis.run import Run
from chidu.analysis.summary import MetricSummary
from chidu.core.language import Language
from chidu.core.spend import Spend
from chidu.report import html, terminal
from chidu.report.experiment_view import overview
from chidu.report.records import describe_run, flat_record, write_json


class Report:
    """An experiment's figures. Its cases stay in the store until they are asked for."""

    def __init__(self, run: Run, language: Language) -> None:
        self._run, self._language = run, language
        self.name: str = run.experiment.name
        self.metrics: dict[str, MetricSummary] = run.summary.metrics
        """By name: `mean`, `pass_rate`, `low`, `high`, and the counts `scored`, `skipped` and `failed`."""
        self.diagnoses: dict[str, int] = run.summary.diagnoses
        """Trials by diagnosis, largest group first."""
        self.notes: list[str] = [note.say(language) for note in run.notes]
        self.cost: Spend = run.spend
        """Of judging: `requests`, `input_tokens`, `output_tokens`, and `money` in `currency`, None if unknown."""
        self.finished: bool = run.summary.finished
        """No trial or score is missing, and no score failed."""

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

    def show(self, file: TextIO | None = None) -> None:
        """Print the terminal report."""
        terminal.draw(overview(self._run, self._language), file)

    def __repr__(self) -> str:
        return terminal.as_text(overview(self._run, self._language))

    def _repr_html_(self) -> str:
        return html.as_fragment(overview(self._run, self._language))
