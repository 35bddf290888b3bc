"""People's labels, and the random samples that wait for them."""

import dataclasses
from collections.abc import Sequence

import sqlalchemy as sa

from chidu.errors import ConflictError
from chidu.i18n import Phrase
from chidu.models.run import RunInfo
from chidu.models.score import Label, Score
from chidu.store.database import Database
from chidu.store.tables import labels

_LABELLED = Phrase(
    "{author} has labelled this case since the page was opened: {said}. Yours was not saved. Reload the page to "
    "change theirs, or skip the case.",
    "打开页面之后，{author} 已标注了这个用例：{said}。你的标注没有保存。请刷新页面后修改，或跳过它。",
)
_SOMEONE = Phrase("Someone", "有人")
_VERDICTS = {True: Phrase("yes", "是"), False: Phrase("no", "否")}
_WITH_NOTE = Phrase("{verdict}, “{note:.500}”", "{verdict}，“{note:.500}”")


class Labels:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, info: RunInfo) -> list[Label]:
        """Return a run's labels, in the dataset's order."""
        with self._database.reading() as connection:
            return _labels(connection, info)

    def counts(self) -> dict[str, int]:
        """Count the labels given, by the run's id."""
        query = sa.select(labels.c.experiment_id, sa.func.count(labels.c.body)).group_by(labels.c.experiment_id)
        with self._database.reading() as connection:
            return dict(connection.execute(query).all())

    def save(self, info: RunInfo, given: Sequence[Label]) -> None:
        """Store labels. Each replaces any other for its trial and metric."""
        with self._database.writing() as connection:
            self._save(connection, info, given)

    def draw(self, info: RunInfo, sample: Sequence[Label]) -> None:
        """Put these in the random sample, keeping any label that has been given since they were read."""
        with self._database.writing() as connection:
            known = {_key(it): it for it in _labels(connection, info)}
            fresh = [(known.get(_key(it), dataclasses.replace(it, draw=None)), it.draw) for it in sample]
            drawn = [
                dataclasses.replace(it, draw=draw, hand_picked=it.score is not None)
                for it, draw in fresh
                if it.draw is None
            ]
            self._save(connection, info, drawn)

    def give(self, info: RunInfo, label: Label, stamp: str) -> None:
        """Store one label, unless the stored one has changed since `stamp` was read. Its place in the sample stays."""
        with self._database.writing() as connection:
            of_the_case = _labels(connection, info, labels.c.position == label.position)
            if current := next((it for it in of_the_case if _key(it) == _key(label)), None):
                if current.stamp != stamp:
                    _check_nothing_is_lost(current, label)
                picked = current.hand_picked if current.score else label.hand_picked
                label = dataclasses.replace(label, draw=current.draw, hand_picked=picked)
            self._save(connection, info, [label])

    def _save(self, connection: sa.Connection, info: RunInfo, given: Sequence[Label]) -> None:
        if given:
            connection.execute(self._database.insert_or_replace(labels), [_row(info, it) for it in given])


def _check_nothing_is_lost(unseen: Label, label: Label) -> None:
    theirs, ours = unseen.score, label.score
    if theirs and ours and (theirs.passed != ours.passed or theirs.reason not in ("", ours.reason)):
        verdict = _VERDICTS[bool(theirs.passed)]
        said = _WITH_NOTE.fill(verdict=verdict, note=theirs.reason) if theirs.reason else verdict
        raise ConflictError(_LABELLED.fill(author=unseen.author or _SOMEONE, said=said))


def _row(info: RunInfo, it: Label) -> dict[str, object]:
    place = {"experiment_id": info.id, "position": it.position, "repeat": it.repeat, "metric": it.metric}
    said = {"body": it.score and it.score.to_json(), "author": it.author, "hand_picked": it.hand_picked}
    return {**place, "draw": it.draw, **said}


def _key(label: Label) -> tuple[int, int, str]:
    return label.position, label.repeat, label.metric


def _labels(connection: sa.Connection, info: RunInfo, *conditions: sa.ColumnElement[bool]) -> list[Label]:
    query = sa.select(labels).where(labels.c.experiment_id == info.id, *conditions)
    return [
        Label(it.position, it.repeat, it.metric, it.draw, score, it.author, bool(it.hand_picked))
        for it in connection.execute(query.order_by(labels.c.position, labels.c.repeat))
        for score in [it.body and Score.model_validate_json(it.body)]
    ]
