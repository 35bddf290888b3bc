"""Taking in a run that was made with another store."""

import sqlalchemy as sa

from chidu.core.archive import Archive
from chidu.core.case import CaseSet
from chidu.core.errors import ConflictError
from chidu.core.experiment import DatasetVersion, Experiment
from chidu.core.record import digest
from chidu.core.scrubbing import scrubbed_trial
from chidu.store.database import Database
from chidu.store.datasets import add_version, content_digest, versions_of
from chidu.store.experiments import experiment_row, experiment_where
from chidu.store.names import check_name
from chidu.store.tables import experiments, findings, labels, scores, spending, trials
from chidu.store.writer import finding_values, score_values, trial_values


def receive(database: Database, archive: Archive, author: str | None, replace: bool) -> Experiment:
    """All of it or nothing. Its cases are as its dataset holds them. The same run sent again changes nothing."""
    check_name(archive.name)
    slots, sent = archive.slots(), archive.experiment
    cases = CaseSet([slot.case for slot in slots if not slot.repeat], sent.dataset.answers_may_be_references)
    run_id, same_name = digest(archive.name, archive.model_dump_json()), experiments.c.name == archive.name
    with database.writing() as connection:
        if there := experiment_where(connection, same_name):
            if there.id in (run_id, sent.id):
                return there
            labelled = sa.select(sa.func.count(labels.c.body)).where(labels.c.experiment_id == there.id)
            if count := connection.scalar(labelled):
                raise ConflictError(f"The server's run {archive.name!r} has {count} label(s), so it stays. Use --name.")
            if not replace:
                raise ConflictError(f"The server has another run named {archive.name!r}. Use --name or --replace.")
            connection.execute(experiments.delete().where(same_name))
        dataset = _version_for(database, connection, sent.dataset.name, cases, author)
        experiment = sent.model_copy(update={"id": run_id, "name": archive.name, "dataset": dataset})
        connection.execute(experiments.insert(), experiment_row(experiment))
        connection.execute(spending.insert(), {"experiment_id": run_id, "writer": "", "body": archive.spend.to_json()})
        rows: dict[sa.Table, list[dict[str, object]]] = {trials: [], findings: [], scores: []}
        for slot in slots:
            assert slot.trial
            key = {"experiment_id": run_id, "position": slot.position, "repeat": slot.repeat}
            rows[trials].append(key | trial_values(scrubbed_trial(slot.trial)))
            rows[findings] += [
                key | finding_values(name, slot.keys.get(name), it) for name, it in slot.findings.by_name().items()
            ]
            rows[scores] += [key | score_values(name, score) for name, score in slot.scores.items()]
        for table, its in rows.items():
            if its:
                connection.execute(table.insert(), its)
    return experiment


def _version_for(
    database: Database, connection: sa.Connection, name: str, cases: CaseSet, author: str | None
) -> DatasetVersion:
    """A laptop's cases never become the latest version of a dataset that the team edits here."""
    wanted, aside = content_digest(cases)[0], f"{name:.240} (pushed)"
    history = versions_of(connection, name)
    if same := next((it for it in (*history, *versions_of(connection, aside)) if it.digest == wanted), None):
        return same
    return add_version(database, connection, aside if history else name, cases, author)[0]
