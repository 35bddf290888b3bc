"""Saving a run's rows as they arrive."""

import contextlib
import time
import uuid
from collections.abc import Sequence

import sqlalchemy as sa

from chidu.core.errors import StoreError
from chidu.core.experiment import Experiment, Failure, Slot
from chidu.core.occasion import Process
from chidu.core.record import Record
from chidu.core.score import Score
from chidu.core.span import Batch, Span, TraceScore
from chidu.core.spend import Spend
from chidu.core.trial import Trial
from chidu.store.database import Database
from chidu.store.group_commit import Rows
from chidu.store.ingesting import ingest
from chidu.store.tables import experiments, findings, scores, spending, trials
from chidu.store.trace_tables import spans
from chidu.store.traces import Traces
from chidu.store.verdicts import VerdictWriter


class Writer(VerdictWriter):
    """An experiment has one writer, the latest. Otherwise one process's score could land on another's answer."""

    def __init__(self, database: Database, experiment: Experiment) -> None:
        super().__init__(database, (trials, findings, scores, spending))
        self._experiment = experiment
        self._token = uuid.uuid4().hex
        self._while_ours = experiments.update().where(
            experiments.c.id == experiment.id, experiments.c.writer == self._token
        )

    def trial(self, slot: Slot, trial: Trial, trace: Sequence[Span] = ()) -> None:
        self._add_to(slot, trials, **trial_values(trial))
        if trace:
            self._add(spans, {"spans": trace})
            if occasion := Process.occasion:
                occasion.follow(trace[0].trace_id, self._score_traces)

    def finding(self, slot: Slot, inquiry: str, key: str | None, finding: Record) -> None:
        self._add_to(slot, findings, **finding_values(inquiry, key, finding))

    def score(self, slot: Slot, metric: str, score: Score) -> None:
        self._add_to(slot, scores, **score_values(metric, score))

    def spend(self, so_far: Spend) -> None:
        row = {"experiment_id": self._experiment.id, "writer": self._token, "body": so_far.to_json()}
        self._add(spending, row, only_the_latest=True)

    def _score_traces(self, given: list[TraceScore]) -> None:
        """May come after the run, when its store has been closed or even removed."""
        if self._database.exists():
            with contextlib.closing(self._database):
                Traces(self._database).add(Batch(scores=given))

    def _add_to(self, slot: Slot, table: sa.Table, **values: object) -> None:
        self._add(
            table, {"experiment_id": self._experiment.id, "position": slot.position, "repeat": slot.repeat} | values
        )

    def _begin(self) -> None:
        with self._database.writing() as connection:
            connection.execute(
                experiments.update().where(experiments.c.id == self._experiment.id), {"writer": self._token}
            )

    def _start_commit(self, connection: sa.Connection, batch: Rows) -> None:
        if not connection.execute(self._while_ours, {"saved_at": time.time()}).rowcount:
            raise StoreError(f"Another process has resumed or replaced the run {self._experiment.name!r}.")
        if spans in batch:
            ingest(self._database, connection, Batch([span for row in batch[spans] for span in row["spans"]]))


class SharedWriter(Writer):
    """One of several processes, each with slots of its own, as under pytest-xdist."""

    def __init__(self, database: Database, experiment: Experiment) -> None:
        super().__init__(database, experiment)
        self._while_ours = experiments.update().where(experiments.c.id == experiment.id, experiments.c.writer.is_(None))

    def _begin(self) -> None:
        """Claims nothing."""


def trial_values(trial: Trial) -> dict[str, object]:
    output, error = trial.output and trial.output.to_json(), trial.error and trial.error.to_json()
    return {"output": output, "error": error, "latency": trial.latency, "trace_id": trial.trace_id}


def finding_values(inquiry: str, key: str | None, finding: Record) -> dict[str, object]:
    return {"inquiry": inquiry, "key": key, "failed": isinstance(finding, Failure), "body": finding.to_json()}


def score_values(metric: str, score: Score) -> dict[str, object]:
    return {"metric": metric, "status": score.status, "value": score.value, "body": score.to_json()}
