"""Rename, annotate, archive and delete a run or a whole sweep."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from chidu.errors import ChiduError, ConflictError
from chidu.i18n import Phrase
from chidu.models.run import RunInfo
from chidu.models.trace import EXPERIMENTS_PROJECT
from chidu.store.database import Database
from chidu.store.erasure import delete_traces
from chidu.store.runs import Runs, rename, run_where, runs_of_sweep, save
from chidu.store.sweeps import NAME_TAKEN, change_sweep, check_free, rename_sweep
from chidu.store.tables import experiments, labels, linked_traces, traces, trials
from chidu.utils.secrets import Scrubber
from chidu.utils.system import storable

LONGEST_NOTE = 2000

_IS_RUNNING = Phrase(
    "{name!r} is still running. Wait for it, or stop it.", "{name!r} 仍在运行。请等它结束，或先中止它。"
)
_TOO_LONG = Phrase("A note has at most {most:,} characters.", "备注最多 {most:,} 个字符。")
_GONE = Phrase("{name!r} has just been deleted or replaced.", "{name!r} 刚刚被删除或替换了。")


@dataclass(frozen=True)
class Named:
    """What a name stands for: one run, or every run of a sweep."""

    name: str
    runs: Sequence[RunInfo]
    is_a_sweep: bool

    @property
    def id(self) -> str:
        return sweep.id if (sweep := self.is_a_sweep and self.runs[0].sweep) else self.runs[0].id

    @property
    def note(self) -> str:
        return sweep.note if (sweep := self.is_a_sweep and self.runs[0].sweep) else self.runs[0].note

    @property
    def archived(self) -> bool:
        return all(it.archived for it in self.runs)


@dataclass(frozen=True)
class Loss:
    """What deleting would remove, and the labels that it would keep."""

    runs: int
    trials: int
    labels: int


class Housekeeping:
    def __init__(self, database: Database, runs: Runs) -> None:
        self._database, self._runs = database, runs

    def find(self, name: str) -> Named:
        if not self._runs.find(name):
            with self._database.reading() as connection:
                if runs := runs_of_sweep(connection, name):
                    return Named(name, runs, True)
        return Named(name, [self._runs.get(name)], False)

    def rename(self, named: Named, name: str) -> None:
        if name == named.name:
            return
        self._check_idle(named)
        with self._database.writing() as connection:
            check_free(connection, name)
            if runs_of_sweep(connection, name):
                raise ConflictError(NAME_TAKEN.fill(name=name))
            runs = _as_they_are_now(connection, named)
            rename_sweep(connection, runs, name) if named.is_a_sweep else rename(connection, runs[0], name)

    def annotate(self, named: Named, note: str) -> None:
        if len(note := Scrubber().prose(storable(note).replace("\0", "").strip())) > LONGEST_NOTE:
            raise ChiduError(_TOO_LONG.fill(most=LONGEST_NOTE))
        with self._database.writing() as connection:
            runs = _as_they_are_now(connection, named)
            if named.is_a_sweep:
                change_sweep(connection, runs, {"note": note})
            else:
                save(connection, runs[0].model_copy(update={"note": note}))

    def archive(self, named: Named, archived: bool) -> None:
        with self._database.writing() as connection:
            for it in _as_they_are_now(connection, named):
                save(connection, it.model_copy(update={"archived": archived}))

    def loss(self, named: Named) -> Loss:
        ids, count = [it.id for it in named.runs], sa.select(sa.func.count())
        with self._database.reading() as connection:
            made = connection.scalar(count.where(trials.c.experiment_id.in_(ids)))
            return Loss(len(ids), made or 0, connection.scalar(count.where(labels.c.run_id.in_(ids))) or 0)

    def delete(self, *names: Named) -> None:
        """Delete all or none, with the traces that no other run or case needs. Labels belong to answers, and stay."""
        for named in names:
            self._check_idle(named)
        ids = [it.id for named in names for it in named.runs]
        elsewhere = sa.exists().where(trials.c.trace_id == traces.c.id, trials.c.experiment_id.not_in(ids))
        own = sa.select(traces.c.id).where(
            traces.c.id.in_(sa.select(trials.c.trace_id).where(trials.c.experiment_id.in_(ids))),
            traces.c.project == EXPERIMENTS_PROJECT,
            ~elsewhere,
            ~sa.exists().where(linked_traces.c.trace_id == traces.c.id),
        )
        with self._database.writing() as connection:
            delete_traces(connection, connection.scalars(own).all())
            connection.execute(experiments.delete().where(experiments.c.id.in_(ids)))

    def _check_idle(self, named: Named) -> None:
        if any(map(self._runs.is_running, named.runs)):
            raise ConflictError(_IS_RUNNING.fill(name=named.name))


def _as_they_are_now(connection: sa.Connection, named: Named) -> list[RunInfo]:
    if not (runs := list(filter(None, (run_where(connection, experiments.c.id == it.id) for it in named.runs)))):
        raise ConflictError(_GONE.fill(name=named.name))
    return runs
