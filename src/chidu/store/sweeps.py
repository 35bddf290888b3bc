"""Stored sweeps. A sweep is just its runs, each of which says that it belongs to it."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from chidu.errors import ConflictError
from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.models.run import RunInfo
from chidu.store.database import Database, check_name
from chidu.store.runs import discard, run_row, run_where, runs_of_sweep, save
from chidu.store.tables import experiments

NAME_TAKEN = Phrase("There is already a run or a sweep named {name!r}.", "已有名为 {name!r} 的运行或扫参。")


def change_sweep(connection: sa.Connection, runs: Sequence[RunInfo], changes: Mapping[str, object]) -> None:
    """Each run is read again, since someone may have annotated it meanwhile."""
    for it in runs:
        if (info := run_where(connection, experiments.c.id == it.id)) and info.sweep:
            save(connection, info.model_copy(update={"sweep": info.sweep.model_copy(update=changes)}))


def rename_sweep(connection: sa.Connection, runs: Sequence[RunInfo], name: str) -> None:
    """The runs that are named after the sweep follow it."""
    for it in runs:
        assert it.sweep
        own = name + it.name.removeprefix(it.sweep.name) if it.name.startswith(f"{it.sweep.name}/") else it.name
        if own != it.name:
            check_free(connection, own)
        save(connection, it.model_copy(update={"name": own, "sweep": it.sweep.model_copy(update={"name": name})}))


def check_free(connection: sa.Connection, name: str) -> None:
    check_name(name)
    if connection.scalar(sa.select(experiments.c.id).where(experiments.c.name == name)):
        raise ConflictError(NAME_TAKEN.fill(name=name))


class Sweeps:
    def __init__(self, database: Database) -> None:
        self._database = database

    def runs_of(self, name: str) -> list[RunInfo]:
        """The runs of the sweep of this name, in the order of its settings. Empty if there is no such sweep."""
        with self._database.reading() as connection:
            return runs_of_sweep(connection, name)

    def put(self, runs: Sequence[RunInfo]) -> None:
        """Store the new runs and update the others, all or none."""
        with self._database.writing() as connection:
            for it in runs:
                if connection.scalar(sa.select(experiments.c.id).where(experiments.c.id == it.id)):
                    save(connection, it)
                else:
                    check_free(connection, it.name)
                    connection.execute(experiments.insert(), run_row(it))

    def change(self, runs: Sequence[RunInfo], changes: Mapping[str, object]) -> None:
        with self._database.writing() as connection:
            change_sweep(connection, runs, changes)

    def discard(self, runs: Sequence[RunInfo]) -> None:
        with self._database.writing() as connection:
            for it in runs:
                discard(connection, it)

    def swap(self, new: Sequence[RunInfo], old: Sequence[RunInfo], name: str) -> None:
        """Give a replacement the name and the notes of the sweep that it replaces."""
        with self._database.writing() as connection:
            for it in old:
                discard(connection, it)
            notes = {(it.sweep.target, digest(it.params)): it.note for it in old if it.sweep}
            noted = (
                it.model_copy(update={"note": it.note or notes.get((it.sweep.target, digest(it.params)), "")})
                for it in new
                if it.sweep
            )
            rename_sweep(connection, list(noted), name)
            if note := next((it.sweep.note for it in (*new, *old) if it.sweep and it.sweep.note), None):
                change_sweep(connection, new, {"note": note})
