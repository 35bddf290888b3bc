"""Saving a run's rows as they arrive."""

import asyncio
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import sqlalchemy as sa

from chidu.core.errors import StoreError
from chidu.core.experiment import Experiment, Failure, Slot
from chidu.core.record import Record
from chidu.core.score import Score
from chidu.core.trial import Trial
from chidu.store.database import Database
from chidu.store.tables import experiments, findings, scores, trials

_Batch = defaultdict[sa.Table, list[dict[str, Any]]]


class Writer:
    """Commits at once, off the event loop; rows that arrive during one commit share the next.

    An experiment has one writer, the latest. Otherwise one process's score could land on another's answer.
    """

    def __init__(self, database: Database, experiment: Experiment) -> None:
        self._database = database
        self._experiment = experiment
        self._token = uuid.uuid4().hex
        self._statements = {table: database.insert_or_replace(table) for table in (trials, findings, scores)}
        self._current_writer = sa.select(experiments.c.writer).where(experiments.c.id == experiment.id)
        self._thread = ThreadPoolExecutor(1, "chidu-store")
        self._batch: _Batch = defaultdict(list)
        self._waiters: list[asyncio.Future[None]] = []
        self._flusher: asyncio.Task[None] | None = None
        self._error: StoreError | None = None

    async def __aenter__(self) -> Self:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._claim)
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            await self.saved()
        finally:
            self._thread.shutdown(wait=False)

    def trial(self, slot: Slot, trial: Trial) -> None:
        output, error = trial.output and trial.output.to_json(), trial.error and trial.error.to_json()
        self._add(trials, slot, output=output, error=error, latency=trial.latency)

    def finding(self, slot: Slot, inquiry: str, key: str, finding: Record) -> None:
        self._add(findings, slot, inquiry=inquiry, key=key, failed=isinstance(finding, Failure), body=finding.to_json())

    def score(self, slot: Slot, metric: str, score: Score) -> None:
        self._add(scores, slot, metric=metric, status=score.status, value=score.value, body=score.to_json())

    async def saved(self) -> None:
        """Wait until everything handed over so far is committed."""
        if self._flusher and not self._flusher.done():
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            await waiter
        if self._error:
            raise self._error

    def _add(self, table: sa.Table, slot: Slot, **values: object) -> None:
        key = {"experiment_id": self._experiment.id, "position": slot.position, "repeat": slot.repeat}
        self._batch[table].append(key | values)
        if self._flusher is None or self._flusher.done():
            self._flusher = asyncio.create_task(self._flush())

    async def _flush(self) -> None:
        while self._batch or self._waiters:
            batch, self._batch = self._batch, defaultdict(list)
            waiters, self._waiters = self._waiters, []
            try:
                if batch and not self._error:  # After a lost batch, later rows could refer to rows that are not there.
                    await asyncio.get_running_loop().run_in_executor(self._thread, self._commit, batch)
            except Exception as error:
                self._error = error if isinstance(error, StoreError) else StoreError(f"Cannot save results: {error}")
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)

    def _claim(self) -> None:
        with self._database.writing() as connection:
            connection.execute(
                experiments.update().where(experiments.c.id == self._experiment.id), {"writer": self._token}
            )

    def _commit(self, batch: _Batch) -> None:
        with self._database.writing() as connection:
            if connection.scalar(self._current_writer) != self._token:
                raise StoreError(f"Another process has resumed or replaced the run {self._experiment.name!r}.")
            for table, statement in self._statements.items():
                if table in batch:
                    connection.execute(statement, batch[table])
