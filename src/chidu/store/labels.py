"""People's labels, and the random draws that wait for them."""

import time
from collections.abc import Collection, Iterable, Sequence

import sqlalchemy as sa

from chidu.errors import ConflictError
from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.models.label import ComparisonDraw, Label, SampledTrial, Subject
from chidu.models.run import RunInfo
from chidu.store.database import Database
from chidu.store.tables import comparison_draws, labels, samples

_LABELLED = Phrase(
    "{author} has labelled this case since the page was opened: {said}. Yours was not saved. Reload the page to "
    "change theirs, or skip the case.",
    "打开页面之后，{author} 已标注了这个用例：{said}。你的标注没有保存。请刷新页面后修改，或跳过它。",
)
_SOMEONE = Phrase("Someone", "有人")
_VERDICTS = {True: Phrase("yes", "是"), False: Phrase("no", "否")}
_WITH_NOTE = Phrase("{verdict}, “{note:.500}”", "{verdict}，“{note:.500}”")

Given = tuple[Label, Subject | None]
"""A label, with what it is about where that is at hand."""


class Labels:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, metrics: Collection[str]) -> list[Label]:
        """Every label for these metrics, whichever run it was given in."""
        query = sa.select(labels.c.body).where(labels.c.metric.in_(metrics))
        with self._database.reading() as connection:
            return list(map(Label.model_validate_json, connection.scalars(query)))

    def with_subjects(self, metric: str) -> list[tuple[Label, Subject]]:
        """A metric's labels with the texts that people read, in a fixed order."""
        query = sa.select(labels.c.body, labels.c.subject).where(
            labels.c.metric == metric, labels.c.subject.is_not(None)
        )
        with self._database.reading() as connection:
            rows = connection.execute(query)
            found = [(Label.model_validate_json(body), Subject.model_validate_json(subject)) for body, subject in rows]
        return sorted(found, key=lambda it: it[0].key)

    def version(self) -> str:
        """A digest that changes whenever a label or a draw does."""
        with self._database.reading() as connection:
            queries = (sa.select(sa.func.count(), sa.func.max(it.c.saved_at)) for it in (labels, comparison_draws))
            return digest([list(connection.execute(it).one()) for it in queries])

    def sample(self, info: RunInfo) -> list[SampledTrial]:
        """A run's random samples, each in the order drawn."""
        with self._database.reading() as connection:
            return sample_of(connection, info)

    def counts(self) -> dict[str, int]:
        """Count the labels by the id of the run in which they were given."""
        query = sa.select(labels.c.run_id, sa.func.count()).where(labels.c.run_id.is_not(None))
        with self._database.reading() as connection:
            return dict(connection.execute(query.group_by(labels.c.run_id)).all())

    def add_to_sample(self, info: RunInfo, drawn: Sequence[SampledTrial]) -> None:
        with self._database.writing() as connection:
            save_sample(self._database, connection, info, drawn)

    def draw(self, key: str) -> ComparisonDraw | None:
        with self._database.reading() as connection:
            return _draw(connection, key)

    def draws(self, metrics: Collection[str]) -> Iterable[ComparisonDraw]:
        """The draws for these metrics, the one that was last worked on first."""
        query = sa.select(comparison_draws.c.key).where(comparison_draws.c.metric.in_(metrics))
        with self._database.reading() as connection:
            keys = list(connection.scalars(query.order_by(comparison_draws.c.saved_at.desc())))
        return filter(None, map(self.draw, keys))

    def keep_draw(self, draw: ComparisonDraw) -> ComparisonDraw:
        """Store a draw, or how far it has got. Returns the stored one, which someone else may have made first."""
        with self._database.writing() as connection:
            return save_draw(self._database, connection, draw)

    def save(
        self,
        given: Sequence[Given],
        *,
        stamp: str | None = None,
        sampled: tuple[RunInfo, Sequence[SampledTrial]] | None = None,
        draw: ComparisonDraw | None = None,
    ) -> None:
        """Store labels, all or none, with the progress that they make in a run's sample or a comparison's draw.

        With `stamp`, which a page took from the label that it showed, a label that has changed since is a conflict.
        """
        with self._database.writing() as connection:
            for label, subject in given:
                old = _label(connection, label)
                if old and stamp not in (None, old.stamp):
                    _check_nothing_is_lost(old, label)
                _put(self._database, connection, label.after(old), subject)
            if sampled:
                save_sample(self._database, connection, *sampled)
            if draw:
                save_draw(self._database, connection, draw)


def merge_labels(database: Database, connection: sa.Connection, given: Iterable[Given]) -> None:
    """Store labels from another store. Of two on one answer the later stands, and the other is kept beside it."""
    for label, subject in given:
        old = _label(connection, label)
        _put(database, connection, label.merged(old) if old else label, subject)


def sample_of(connection: sa.Connection, info: RunInfo) -> list[SampledTrial]:
    query = sa.select(*(samples.c[name] for name in SampledTrial.model_fields))
    rows = connection.execute(query.where(samples.c.experiment_id == info.id).order_by(samples.c.draw))
    return [SampledTrial(**it) for it in rows.mappings()]


def save_sample(database: Database, connection: sa.Connection, info: RunInfo, drawn: Sequence[SampledTrial]) -> None:
    """A trial that has been answered stays so, whoever extends the sample."""
    for is_answered, statement in ((True, database.insert_or_replace), (False, database.insert_or_keep)):
        if rows := [{"experiment_id": info.id, **dict(it)} for it in drawn if it.answered == is_answered]:
            connection.execute(statement(samples), rows)


def save_draw(database: Database, connection: sa.Connection, draw: ComparisonDraw) -> ComparisonDraw:
    """Two orders cannot be mixed, so the one that is here stays."""
    if old := _draw(connection, draw.key):
        progress = {"offered": max(old.offered, draw.offered), "may_stop": old.may_stop or draw.may_stop}
        draw = old.model_copy(update=progress) if old.drawn_at == draw.drawn_at else old
    if draw != old:
        row = {"key": draw.key, "metric": draw.metric, "saved_at": time.time(), "body": draw.to_json()}
        connection.execute(database.insert_or_replace(comparison_draws), row)
    return draw


def _draw(connection: sa.Connection, key: str) -> ComparisonDraw | None:
    body = connection.scalar(sa.select(comparison_draws.c.body).where(comparison_draws.c.key == key))
    return ComparisonDraw.model_validate_json(body) if body else None


def _label(connection: sa.Connection, like: Label) -> Label | None:
    body = connection.scalar(sa.select(labels.c.body).where(labels.c.metric == like.metric, labels.c.key == like.key))
    return Label.model_validate_json(body) if body else None


def _put(database: Database, connection: sa.Connection, label: Label, subject: Subject | None) -> None:
    """The subject and the run stay those of the first label that had them."""
    same = sa.select(labels.c.subject, labels.c.run_id).where(
        labels.c.metric == label.metric, labels.c.key == label.key
    )
    shown, run_id = connection.execute(same).first() or (None, None)
    row = {"metric": label.metric, "key": label.key, "saved_at": time.time(), "body": label.to_json()}
    where = {"subject": shown or (subject and subject.to_json()), "run_id": run_id or (subject and subject.run)}
    connection.execute(database.insert_or_replace(labels), row | where)


def _check_nothing_is_lost(theirs: Label, ours: Label) -> None:
    if theirs.passed != ours.passed or theirs.note not in ("", ours.note):
        verdict = _VERDICTS[theirs.passed]
        said = _WITH_NOTE.fill(verdict=verdict, note=theirs.note) if theirs.note else verdict
        raise ConflictError(_LABELLED.fill(author=theirs.author or _SOMEONE, said=said))
