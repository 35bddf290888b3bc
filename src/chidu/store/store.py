"""The store's front door."""

import contextlib
import threading
from pathlib import Path
from typing import Self

from chidu.core.errors import StoreError
from chidu.core.experiment import Experiment
from chidu.core.extras import missing_extra
from chidu.store.accounts import Accounts
from chidu.store.activity import Activity
from chidu.store.database import Database
from chidu.store.datasets import Datasets
from chidu.store.experiments import Experiments
from chidu.store.labels import Labels
from chidu.store.location import Db, locate
from chidu.store.on_sqlite import Sqlite
from chidu.store.outlines import Outlines
from chidu.store.rules import Rules
from chidu.store.session_experiments import rebuild
from chidu.store.sessions import Sessions
from chidu.store.traces import Traces
from chidu.store.verdicts import Verdicts, VerdictWriter
from chidu.store.writer import Writer


class Store:
    """`location` is a path or URL; by default CHIDU_DB, else .chidu/chidu.db. Only `create` makes a missing one."""

    def __init__(self, location: Db = None, *, create: bool = False, folder: Path | None = None) -> None:
        self.database = database = database_at(location, folder)
        database.open(create)
        self._entered, self._lock = 0, threading.RLock()
        self.datasets = Datasets(database)
        self.experiments = Experiments(database, self._rebuild_stale)
        self.outlines = Outlines(database)
        self.traces = Traces(database)
        self.activity = Activity(database)
        self.rules = Rules(database)
        self.sessions = Sessions(database)
        self.labels = Labels(database)
        self.verdicts = Verdicts(database)
        self.accounts = Accounts(database)

    @staticmethod
    def exists(location: Db) -> bool:
        with contextlib.closing(database_at(location)) as database:
            return database.exists()

    def writer(self, experiment: Experiment) -> Writer:
        return Writer(self.database, experiment)

    def verdict_writer(self) -> VerdictWriter:
        return VerdictWriter(self.database)

    def _rebuild_stale(self) -> None:
        for session in self.sessions.stale_experiments():
            rebuild(self.database, session)

    def __enter__(self) -> Self:
        with self._lock:
            self._entered += 1
        return self

    def __exit__(self, *exception: object) -> None:
        """The last to leave lets go of the database. The store can be entered again."""
        with self._lock:
            self._entered -= 1
            if not self._entered:
                self.database.close()


def database_at(location: Db, folder: Path | None = None) -> Database:
    if isinstance(place := locate(location, folder), Path):
        return Sqlite(place)
    try:
        from chidu.store.on_postgres import Postgres
    except ImportError:
        raise StoreError(missing_extra("PostgreSQL", "postgres")) from None
    return Postgres(place)
