"""People's labels, and the random samples that wait for them."""

import dataclasses
from collections.abc import Sequence

import sqlalchemy as sa

from chidu.core.errors import ConflictError
from chidu.core.experiment import Experiment
from chidu.core.label import Label
from chidu.core.language import Phrase
from chidu.core.score import Score
from chidu.store.database import Database
from chidu.store.tables import labels

_OPPOSITE = Phrase(
    "Someone has just given this case the opposite label, and theirs stands. Skip it to go on.",
    "刚才有人给这个用例作了相反的标注，已保留对方的标注。请跳过它继续。",
)


class Labels:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, experiment: Experiment) -> list[Label]:
        """In the dataset's order."""
        with self._database.reading() as connection:
            return _labels(connection, experiment)

    def counts(self) -> dict[str, int]:
        """Of labels given, by the run's id."""
        query = sa.select(labels.c.experiment_id, sa.func.count(labels.c.body)).group_by(labels.c.experiment_id)
        with self._database.reading() as connection:
            return dict(connection.execute(query).all())

    def save(self, experiment: Experiment, given: Sequence[Label]) -> None:
        """Each takes the place of any other for its trial and metric."""
        with self._database.writing() as connection:
            self._save(connection, experiment, given)

    def draw(self, experiment: Experiment, sample: Sequence[Label]) -> None:
        """Put these in the random sample, keeping any label that has been given since they were read."""
        with self._database.writing() as connection:
            known = {_key(it): it for it in _labels(connection, experiment)}
            fresh = [(known.get(_key(it), dataclasses.replace(it, draw=None)), it.draw) for it in sample]
            drawn = [
                dataclasses.replace(it, draw=draw, hand_picked=it.score is not None)
                for it, draw in fresh
                if it.draw is None
            ]
            self._save(connection, experiment, drawn)

    def give(self, experiment: Experiment, label: Label, replacing: bool | None) -> None:
        """One label, from someone who saw `replacing` there. Its place in the sample stays."""
        with self._database.writing() as connection:
            of_the_case = _labels(connection, experiment, labels.c.position == label.position)
            if current := next((it for it in of_the_case if _key(it) == _key(label)), None):
                if current.score and label.score and current.score.passed not in (replacing, label.score.passed):
                    raise ConflictError(_OPPOSITE)
                picked = current.hand_picked if current.score else label.hand_picked
                label = dataclasses.replace(label, draw=current.draw, hand_picked=picked)
            self._save(connection, experiment, [label])

    def _save(self, connection: sa.Connection, experiment: Experiment, given: Sequence[Label]) -> None:
        if given:
            connection.execute(self._database.insert_or_replace(labels), [_row(experiment, it) for it in given])


def _row(experiment: Experiment, it: Label) -> dict[str, object]:
    place = {"experiment_id": experiment.id, "position": it.position, "repeat": it.repeat, "metric": it.metric}
    said = {"body": it.score and it.score.to_json(), "author": it.author, "hand_picked": it.hand_picked}
    return {**place, "draw": it.draw, **said}


def _key(label: Label) -> tuple[int, int, str]:
    return label.position, label.repeat, label.metric


def _labels(connection: sa.Connection, experiment: Experiment, *conditions: sa.ColumnElement[bool]) -> list[Label]:
    query = sa.select(labels).where(labels.c.experiment_id == experiment.id, *conditions)
    return [
        Label(it.position, it.repeat, it.metric, it.draw, score, it.author, bool(it.hand_picked))
        for it in connection.execute(query.order_by(labels.c.position, labels.c.repeat))
        for score in [it.body and Score.model_validate_json(it.body)]
    ]
