"""People's labels, and the random samples that wait for them."""

from collections.abc import Sequence

import sqlalchemy as sa

from chidu.core.experiment import Experiment
from chidu.core.label import Label
from chidu.core.score import Score
from chidu.store.database import Database
from chidu.store.tables import labels


class Labels:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, experiment: Experiment) -> list[Label]:
        """In the dataset's order."""
        query = sa.select(labels).where(labels.c.experiment_id == experiment.id).order_by(labels.c.position)
        with self._database.reading() as connection:
            return [
                Label(it.position, it.repeat, it.metric, it.draw, it.body and Score.model_validate_json(it.body))
                for it in connection.execute(query)
            ]

    def save(self, experiment: Experiment, given: Sequence[Label]) -> None:
        """Each takes the place of any other for its trial and metric."""
        rows = [
            {"experiment_id": experiment.id, "position": it.position, "repeat": it.repeat, "metric": it.metric}
            | {"draw": it.draw, "body": it.score and it.score.to_json()}
            for it in given
        ]
        if rows:
            with self._database.writing() as connection:
                connection.execute(self._database.insert_or_replace(labels), rows)
