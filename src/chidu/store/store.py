"""The `Store` class, through which datasets, runs, traces and accounts are reached."""

import contextlib
import threading
from pathlib import Path
from typing import Self

from chidu.errors import StoreError, missing_extra
from chidu.models.run import RunInfo
from chidu.store.accounts import Accounts
from chidu.store.activity import Activity
from chidu.store.alerts import Alerts
from chidu.store.conversations import Conversations
from chidu.store.database import Database, Db, locate
from chidu.store.datasets import Datasets
from chidu.store.erasure import Eraser
from chidu.store.failures import Failures
from chidu.store.housekeeping import Housekeeping
from chidu.store.judges import Judges
from chidu.store.labels import Labels
from chidu.store.langsmith.datasets import LangSmithDatasets
from chidu.store.langsmith.feedback import LangSmithFeedback
from chidu.store.langsmith.projects import LangSmithProjects
from chidu.store.langsmith.scanning import TraceScanner
from chidu.store.langsmith_experiments import rebuild
from chidu.store.readings import Readings
from chidu.store.rules import Rules
from chidu.store.runs import Runs, SummaryRows
from chidu.store.sqlite import Sqlite
from chidu.store.sweeps import Sweeps
from chidu.store.traces import Traces
from chidu.store.writer import RunWriter, VerdictCache, VerdictWriter
from chidu.utils.threads import entered_in_thread


class Store:
    """An open store.

    `location` is a path or URL; by default CHIDU_DB, else .chidu/chidu.db. Only `create` makes a missing one.
    """

    def __init__(self, location: Db = None, *, create: bool = False, folder: Path | None = None) -> None:
        self.database = database = database_at(location, folder)
        database.open(create)
        self._entered, self._lock = 0, threading.RLock()
        self.datasets = Datasets(database)
        self.runs = Runs(database, self.rebuild_stale)
        self.sweeps = Sweeps(database)
        self.housekeeping = Housekeeping(database, self.runs)
        self.summaries = SummaryRows(database)
        self.traces = Traces(database)
        self.activity = Activity(database)
        self.eraser = Eraser(database, self.runs)
        self.conversations = Conversations(database)
        self.failures = Failures(database)
        self.rules = Rules(database)
        self.readings = Readings(database)
        self.alerts = Alerts(database)
        self.sessions = LangSmithProjects(database)
        self.langsmith_datasets = LangSmithDatasets(database)
        self.feedback = LangSmithFeedback(database)
        self.scanner = TraceScanner(database)
        self.labels = Labels(database)
        self.judges = Judges(database)
        self.verdicts = VerdictCache(database)
        self.accounts = Accounts(database)

    @staticmethod
    def exists(location: Db) -> bool:
        with contextlib.closing(database_at(location)) as database:
            return database.exists()

    def writer(self, info: RunInfo) -> RunWriter:
        return RunWriter(self.database, info)

    def verdict_writer(self) -> VerdictWriter:
        return VerdictWriter(self.database)

    def rebuild_stale(self) -> None:
        """Bring the runs of LangSmith's `evaluate()` up to date with their traces."""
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


def open_store(location: Db, *, create: bool = False) -> contextlib.AbstractAsyncContextManager[Store]:
    """Open and close a store on a thread, so that async code does not block its event loop."""
    return entered_in_thread(lambda: Store(location, create=create))


def database_at(location: Db, folder: Path | None = None) -> Database:
    if isinstance(place := locate(location, folder), Path):
        return Sqlite(place)
    try:
        from chidu.store.postgres import Postgres
    except ImportError:
        raise StoreError(missing_extra("PostgreSQL", "postgres")) from None
    return Postgres(place)
