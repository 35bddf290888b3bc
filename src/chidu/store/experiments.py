"""Experiments by name."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC

import sqlalchemy as sa

from chidu.core.case import Case
from chidu.core.errors import ChiduError
from chidu.core.experiment import LANGSMITH, Experiment, Progress, Slot, State
from chidu.core.spend import Spend
from chidu.store.database import Database
from chidu.store.datasets import PAGE, cases_at
from chidu.store.names import check_name, not_found
from chidu.store.replacing import discard, rename, take_over
from chidu.store.slots import slots_at
from chidu.store.tables import experiments, findings, labels, outlines, scores, spending, trials

_QUIET_SECONDS = 150


class Experiments:
    def __init__(self, database: Database, refresh: Callable[[], None]) -> None:
        """`refresh` brings experiments that are built from traces up to date."""
        self._database, self._refresh = database, refresh

    def add(self, experiment: Experiment, replace: bool = False) -> None:
        """One that takes its answers from another starts with them, their labels, and the scores that need no judge."""
        with self._database.writing() as connection:
            _add(connection, experiment, replace)

    def join(self, experiment: Experiment, replace: bool) -> Experiment:
        """Of several processes that bring an experiment of one id, the first adds it, and all get that one."""
        with self._database.writing() as connection:
            if first := experiment_where(connection, experiments.c.id == experiment.id):
                return first
            _add(connection, experiment, replace)
            return experiment

    def swap(self, new: Experiment, name: str) -> Experiment:
        """Give a replacement the name of the run that it replaces."""
        with self._database.writing() as connection:
            if not experiment_where(connection, experiments.c.id == new.id):
                raise ChiduError(f"Another process has begun to replace the run {name!r} too.")
            old = experiment_where(connection, experiments.c.name == name)
            return take_over(connection, new, old) if old else rename(connection, new, name)

    def discard(self, experiment: Experiment) -> None:
        with self._database.writing() as connection:
            discard(connection, experiment)

    def update(self, experiment: Experiment) -> None:
        with self._database.writing() as connection:
            connection.execute(
                experiments.update().where(experiments.c.id == experiment.id), {"body": experiment.to_json()}
            )

    def find(self, name: str) -> Experiment | None:
        check_name(name)
        self._refresh()
        with self._database.reading() as connection:
            return experiment_where(connection, experiments.c.name == name)

    def get(self, name: str) -> Experiment:
        if experiment := self.find(name):
            return experiment
        raise not_found("experiment", name, [experiment.name for experiment in self.all()], "chidu list")

    def all(self) -> list[Experiment]:
        """Newest first."""
        self._refresh()
        with self._database.reading() as connection:
            bodies = connection.scalars(sa.select(experiments.c.body).order_by(experiments.c.created_at.desc()))
            return [Experiment.model_validate_json(body) for body in bodies]

    def progress(self, experiment: Experiment) -> Progress:
        of_trials = sa.select(sa.func.count(), sa.func.count(trials.c.error))
        of_scores = sa.select(sa.func.count(), sa.func.count().filter(scores.c.status == "failed"))
        with self._database.reading() as connection:
            made, errors = connection.execute(of_trials.where(trials.c.experiment_id == experiment.id)).one()
            scored, failed = connection.execute(of_scores.where(scores.c.experiment_id == experiment.id)).one()
        return Progress(made, errors, experiment.planned_scores - scored, failed)

    def running(self, experiment: Experiment) -> contextlib.AbstractContextManager[None]:
        """While this is entered, every process that uses the store sees the run as running."""
        return self._database.holding(f"run {experiment.id}")

    def is_running(self, experiment: Experiment) -> bool:
        if experiment.judge.name == LANGSMITH:  # Its SDK works elsewhere, and never says that it has stopped.
            return time.time() - self.last_saved(experiment) < _QUIET_SECONDS
        return self._database.is_held(f"run {experiment.id}")

    def state(self, experiment: Experiment) -> tuple[State, Progress]:
        # Asked first, or a run that ends between the two questions would read as interrupted.
        is_running, progress = self.is_running(experiment), self.progress(experiment)
        return progress.state(is_running), progress

    def has_verdicts(self, experiment: Experiment) -> bool:
        judged = sa.exists().where(
            findings.c.experiment_id == experiment.id, findings.c.key.is_not(None), ~findings.c.failed
        )
        return bool(self._database.scalar(sa.select(judged)))

    def with_trace(self, trace_id: str) -> list[tuple[Experiment, Case, int]]:
        """The run, case and repeat of each trial that the trace belongs to."""
        query = sa.select(experiments.c.body, *trials.c["position", "repeat"]).join_from(trials, experiments)
        found = []
        with self._database.reading() as connection:
            for body, position, repeat in connection.execute(query.where(trials.c.trace_id == trace_id)).all():
                experiment = Experiment.model_validate_json(body)
                case = cases_at(connection, experiment.dataset, [position])[position]
                found.append((experiment, experiment.as_scored(case), repeat))
        return found

    def last_saved(self, experiment: Experiment) -> float:
        saved_at = self._database.scalar(sa.select(experiments.c.saved_at).where(experiments.c.id == experiment.id))
        return saved_at or experiment.created_at.timestamp()

    def spend(self, experiment: Experiment) -> Spend:
        with self._database.reading() as connection:
            bodies = connection.scalars(sa.select(spending.c.body).where(spending.c.experiment_id == experiment.id))
            return sum(map(Spend.model_validate_json, bodies), Spend())

    def forget_app_errors(self, experiment: Experiment) -> None:
        """Their findings and scores go with them, which leaves gaps for the runner to fill."""
        with self._database.writing() as connection:
            connection.execute(
                trials.delete().where(trials.c.experiment_id == experiment.id, trials.c.error.is_not(None))
            )
            connection.execute(outlines.delete().where(outlines.c.experiment_id == experiment.id))

    def slots(self, experiment: Experiment, positions: Collection[int] | None = None) -> Iterator[Slot]:
        """The planned trials of these cases, or of all, in the dataset's order, a page at a time."""
        wanted: Sequence[int] = range(experiment.dataset.size) if positions is None else sorted(positions)
        for start in range(0, len(wanted), PAGE):
            with self._database.reading() as connection:
                page = slots_at(connection, experiment, wanted[start : start + PAGE])
            yield from page


def experiment_where(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> Experiment | None:
    body = connection.scalar(sa.select(experiments.c.body).where(condition))
    return Experiment.model_validate_json(body) if body else None


def experiment_row(experiment: Experiment) -> dict[str, object]:
    return {
        "id": experiment.id,
        "name": experiment.name,
        "version_id": experiment.dataset.id,
        "created_at": experiment.created_at.astimezone(UTC).isoformat(),
        "body": experiment.to_json(),
    }


def _add(connection: sa.Connection, experiment: Experiment, replace: bool) -> None:
    check_name(experiment.name)
    same_name = experiments.c.name == experiment.name
    if old := experiment_where(connection, same_name):
        if not replace:
            raise ChiduError(f"Another process has just started a run named {experiment.name!r}.")
        discard(connection, old)
    connection.execute(experiments.insert(), experiment_row(experiment))
    if experiment.answers_from:
        _copy_answers(connection, experiment)


def _copy_answers(connection: sa.Connection, experiment: Experiment) -> None:
    source = experiment_where(connection, experiments.c.id == experiment.answers_from)
    if source is None:
        raise ChiduError("The run to rescore has just been replaced.")
    unchanged = [it.name for it in source.metrics if it in experiment.metrics]
    kept = [it.name for it in experiment.metrics if it.name in unchanged and not it.uses_judge]
    for table, wanted in ((trials, sa.true()), (labels, sa.true()), (scores, scores.c.metric.in_(kept))):
        rest = [column for column in table.columns if column.name != "experiment_id"]
        rows = sa.select(sa.literal(experiment.id), *rest).where(
            table.c.experiment_id == experiment.answers_from, wanted
        )
        connection.execute(table.insert().from_select([table.c.experiment_id, *rest], rows))
