"""The store's front door."""

import os
from pathlib import Path
from typing import Self

from chidu.core.experiment import Experiment
from chidu.store.database import Database, path_of
from chidu.store.datasets import Datasets
from chidu.store.experiments import Experiments
from chidu.store.labels import Labels
from chidu.store.rules import Rules
from chidu.store.session_experiments import rebuild
from chidu.store.sessions import Sessions
from chidu.store.traces import Traces
from chidu.store.verdicts import Verdicts, VerdictWriter
from chidu.store.writer import Writer


class Store:
    """`location` is a path or URL; by default CHIDU_DB, else .chidu/chidu.db. Only `create` makes a missing one."""

    def __init__(self, location: str | os.PathLike[str] | None = None, *, create: bool = False) -> None:
        self._database = Database(location, create)
        self.datasets = Datasets(self._database)
        self.experiments = Experiments(self._database, self._rebuild_stale)
        self.traces = Traces(self._database)
        self.rules = Rules(self._database)
        self.sessions = Sessions(self._database)
        self.labels = Labels(self._database)
        self.verdicts = Verdicts(self._database)

    @staticmethod
    def exists(location: str | os.PathLike[str] | None) -> bool:
        return path_of(location).exists()

    @property
    def path(self) -> Path:
        return self._database.path

    def writer(self, experiment: Experiment) -> Writer:
        return Writer(self._database, experiment)

    def verdict_writer(self) -> VerdictWriter:
        return VerdictWriter(self._database)

    def _rebuild_stale(self) -> None:
        for session in self.sessions.stale_experiments():
            rebuild(self._database, session)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Lets go of the file. The store can be entered again."""
        self._database.close()
