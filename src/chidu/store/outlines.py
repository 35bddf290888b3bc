"""A cache of what was last worked out from each run's rows. An entry holds only while those rows stay as they were."""

import sqlalchemy as sa

from chidu.core.experiment import Experiment
from chidu.core.record import digest
from chidu.store.database import Database
from chidu.store.tables import experiments, outlines


class Outlines:
    def __init__(self, database: Database) -> None:
        self._database = database

    def stamp(self, experiment: Experiment, method: str) -> str:
        """Changes with every commit to the run. `method` stands for the code that works an outline out."""
        saved_at = self._database.scalar(sa.select(experiments.c.saved_at).where(experiments.c.id == experiment.id))
        return digest(method, experiment.to_json(), saved_at)

    def part(self, experiment: Experiment, stamp: str, name: str) -> bytes | None:
        current = sa.select(outlines.c[name]).where(
            outlines.c.experiment_id == experiment.id, outlines.c.stamp == stamp
        )
        found: bytes | None = self._database.scalar(current)
        return found

    def put(self, experiment: Experiment, stamp: str, parts: dict[str, bytes]) -> None:
        with self._database.writing() as connection:
            row = {"experiment_id": experiment.id, "stamp": stamp, **parts}
            connection.execute(self._database.insert_or_replace(outlines), row)
