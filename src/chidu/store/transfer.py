"""Import a run from a baseline file or from another store, and copy a whole store."""

import contextlib
import dataclasses
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from chidu.errors import ChiduError, ConflictError, StoreError, os_reason
from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.models.case import CaseSet
from chidu.models.label import Subject, label_key
from chidu.models.run import DatasetVersion, RunInfo
from chidu.models.scrubbing import scrubbed_trial
from chidu.store.baselines import Archive
from chidu.store.database import Database, check_name
from chidu.store.datasets import add_version, content_digest, versions_of
from chidu.store.labels import merge_labels, sample_of, save_draw, save_sample
from chidu.store.runs import discard, run_row, run_where
from chidu.store.sqlite import Sqlite
from chidu.store.tables import (
    dataset_versions,
    experiments,
    findings,
    labels,
    metadata,
    scores,
    spending,
    trace_text,
    traces,
    trials,
)
from chidu.store.writer import score_values, trial_values, verdict_values

_ROWS_AT_ONCE = 500


def receive(database: Database, archive: Archive, author: str | None, replace: bool) -> RunInfo:
    """Store a pushed run, all of it or nothing.

    Its cases are as its dataset holds them. The same run sent again brings only its new labels.
    """
    check_name(archive.name)
    trial_records, sent = archive.trial_records(), archive.experiment
    cases = CaseSet(
        [record.case for record in trial_records if not record.repeat], sent.dataset.answers_may_be_references
    )
    run_id, same_name = (
        digest(archive.name, archive.model_dump_json(exclude={"labelling"})),
        experiments.c.name == archive.name,
    )
    with database.writing() as connection:
        if there := run_where(connection, same_name):
            if there.id in (run_id, sent.id):
                _insert_labels(database, connection, there, archive)
                return there
            labelled = sa.select(sa.func.count()).where(labels.c.run_id == there.id)
            if count := connection.scalar(labelled):
                raise ConflictError(f"The server's run {archive.name!r} has {count} label(s), so it stays. Use --name.")
            if not replace:
                raise ConflictError(f"The server has another run named {archive.name!r}. Use --name or --replace.")
            connection.execute(experiments.delete().where(same_name))
        dataset = _version_for(database, connection, sent.dataset, cases, author)
        info = sent.model_copy(update={"id": run_id, "name": archive.name, "dataset": dataset})
        connection.execute(experiments.insert(), run_row(info))
        _insert_rows(connection, run_id, archive)
        _insert_labels(database, connection, info, archive)
    return info


def _version_for(
    database: Database, connection: sa.Connection, sent: DatasetVersion, cases: CaseSet, author: str | None
) -> DatasetVersion:
    """A laptop's cases never become the latest version of a dataset that the team edits here.

    Of several versions with the run's cases, the one that it names comes first.
    """
    name = sent.name
    wanted, aside = content_digest(cases)[0], f"{name:.240} (pushed)"
    history = versions_of(connection, name)
    named = [it for it in history if it.number == sent.number]
    if same := next((it for it in (*named, *history, *versions_of(connection, aside)) if it.digest == wanted), None):
        return same
    return add_version(database, connection, aside if history else name, cases, author)[0]


def restore(database: Database, archive: Archive, name: str) -> RunInfo:
    """Store a baseline file's run under this name. Its cases, as its metrics saw them, get a dataset of their own."""
    cases = CaseSet([it.case for it in archive.trials if not it.repeat])
    with database.writing() as connection:
        if there := run_where(connection, experiments.c.name == name):
            discard(connection, there)
        dataset, _ = add_version(database, connection, f"{archive.experiment.dataset.name:.240} (from a file)", cases)
        changes = {"id": uuid.uuid4().hex, "name": name, "dataset": dataset}
        info = archive.experiment.model_copy(update=changes | {"answers_are_references": False, "answers_from": None})
        connection.execute(experiments.insert(), run_row(info))
        _insert_rows(connection, info.id, archive)
        _insert_labels(database, connection, info, archive)
    return info


def _insert_rows(connection: sa.Connection, run_id: str, archive: Archive) -> None:
    connection.execute(spending.insert(), {"experiment_id": run_id, "writer": "", "body": archive.spend.to_json()})
    rows: dict[sa.Table, list[dict[str, object]]] = {trials: [], findings: [], scores: []}
    for record in archive.trial_records():
        assert record.trial
        key = {"experiment_id": run_id, "position": record.position, "repeat": record.repeat}
        rows[trials].append(key | trial_values(scrubbed_trial(record.trial)))
        rows[findings] += [
            key | verdict_values(name, record.keys.get(name), it) for name, it in record.verdicts.by_name().items()
        ]
        rows[scores] += [key | score_values(name, score) for name, score in record.scores.items()]
    for table, its in rows.items():
        if its:
            connection.execute(table.insert(), its)


def _insert_labels(database: Database, connection: sa.Connection, info: RunInfo, archive: Archive) -> None:
    people = archive.labelling
    metrics = {it.metric for it in people.labels}
    trials = (dataclasses.replace(it.trial, case=info.as_scored(it.case)) for it in archive.trial_records() if it.trial)
    subjects = (Subject.of(scrubbed_trial(it), info.id) for it in trials) if metrics else ()
    shown = {(metric, label_key(metric, it.parts)): it for it in subjects for metric in metrics}
    merge_labels(database, connection, ((it, shown.get((it.metric, it.key))) for it in people.labels))
    own = {it.metric: it for it in sample_of(connection, info) if not it.draw}  # Two samples cannot be mixed.
    theirs = {it.metric: it for it in people.sample if not it.draw}
    fitting = {name for name, it in theirs.items() if own.get(name, it).position == it.position}
    save_sample(database, connection, info, [it for it in people.sample if it.metric in fitting])
    for draw in people.draws:
        save_draw(database, connection, draw)


def copy_store(source: Database, target: Database) -> dict[str, int]:
    """Copy a snapshot of a whole store, all or nothing, and return the number of rows by table.

    A new store appears only when it is whole, since an empty one would pass for a backup.
    """
    if target.path is None or target.exists():
        return _copy(source, target)
    try:
        target.path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".chidu-", dir=target.path.parent) as folder:
            with contextlib.closing(draft := Sqlite(Path(folder, target.path.name))):
                copied = _copy(source, draft)
                draft.scalar(sa.text("PRAGMA wal_checkpoint(TRUNCATE)"))  # type: ignore[arg-type]
            draft.path.rename(target.path)
    except OSError as error:
        raise StoreError(
            Phrase(
                f"Cannot write the store at {target.label}: {error.strerror}.",
                f"无法写入库 {target.label}：{os_reason(error).zh}。",
            )
        ) from error
    return copied


def _copy(source: Database, target: Database) -> dict[str, int]:
    copied = dict.fromkeys(metadata.tables, 0)
    with source.reading() as reader, target.migrating() as writer:
        if any(writer.scalar(sa.select(sa.exists().select_from(table))) for table in metadata.sorted_tables):
            raise ChiduError(
                Phrase(
                    f"The store at {target.label} is not empty. Copy into a new one.",
                    f"库 {target.label} 不是空的。请复制到一个新的库。",
                )
            )
        streamed = {"yield_per": _ROWS_AT_ONCE}
        for table in metadata.sorted_tables:
            for rows in reader.execute(sa.select(table), execution_options=streamed).mappings().partitions():
                writer.execute(table.insert(), list(map(dict, rows)))
                copied[table.name] += len(rows)
        for texts in reader.execute(sa.select(trace_text), execution_options=streamed).partitions():
            target.index_words(writer, {it.rowid: it.words for it in texts})
        for column in (dataset_versions.c.id, traces.c.seq):
            target.continue_numbering(writer, column)
    return copied
