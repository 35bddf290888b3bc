"""Named datasets and their immutable versions."""

import dataclasses
import hashlib
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from chidu.core.case import Case, CaseSet
from chidu.core.errors import ChiduError
from chidu.core.experiment import DatasetVersion
from chidu.core.span import plain_id
from chidu.store.database import Database
from chidu.store.names import check_name, not_found
from chidu.store.tables import cases, dataset_cases, dataset_versions, linked_traces

PAGE = 200
"""Cases read or written at a time, which keeps memory flat."""

_VERSIONED = re.compile(r"(.+)@v?([0-9]{1,9})")


class Datasets:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, name: str, case_set: CaseSet) -> tuple[DatasetVersion, bool]:
        """Store the cases as the next version, unless the latest holds just these. Also says whether it is new."""
        with self._database.writing() as connection:
            return add_version(self._database, connection, name, case_set)

    def revise(self, name: str, change: Callable[[CaseSet], list[Case]]) -> DatasetVersion:
        """The next version, made from the latest under one lock, so that two changes cannot lose one another."""
        check_name(name)
        with self._database.writing() as connection:
            history = _versions(connection, name)
            current = (
                CaseSet(all_cases(connection, history[-1]), history[-1].answers_may_be_references)
                if history
                else CaseSet([])
            )
            return add_version(self._database, connection, name, dataclasses.replace(current, cases=change(current)))[0]

    def latest(self) -> list[DatasetVersion]:
        return list({version.name: version for version in self.versions()}.values())

    def versions(self, name: str | None = None) -> list[DatasetVersion]:
        """Of one dataset or of all, oldest first."""
        with self._database.reading() as connection:
            return _versions(connection, name)

    def get(self, reference: str) -> DatasetVersion:
        """`NAME` is the latest version, `NAME@3` the third."""
        versioned = _VERSIONED.fullmatch(reference)
        name = versioned[1] if versioned else reference
        history = self.versions(name)
        if not history:
            raise not_found("dataset", name, [version.name for version in self.versions()], "chidu dataset list")
        number = int(versioned[2]) if versioned else len(history)
        if not 1 <= number <= len(history):
            raise ChiduError(f"The dataset {name!r} has no version {number}; its latest is {len(history)}.")
        return history[number - 1]

    def cases(self, version: DatasetVersion) -> CaseSet:
        return CaseSet(_StoredCases(self._database, version), version.answers_may_be_references)


@dataclass(frozen=True)
class _StoredCases:
    database: Database
    version: DatasetVersion

    def __iter__(self) -> Iterator[Case]:
        for start in range(0, self.version.size, PAGE):
            with self.database.reading() as connection:
                page = page_of_cases(connection, self.version, start)
            yield from page


def add_version(
    database: Database, connection: sa.Connection, name: str, case_set: CaseSet
) -> tuple[DatasetVersion, bool]:
    check_name(name)
    if _VERSIONED.fullmatch(name):
        raise ChiduError(f"A dataset's name cannot end in @NUMBER, which names a version: {name!r}.")
    (digest, size), history = content_digest(case_set), _versions(connection, name)
    if history and history[-1].digest == digest:
        return history[-1], False
    version_id = connection.scalar(
        dataset_versions.insert().returning(dataset_versions.c.id),
        {
            "name": name,
            "number": len(history) + 1,
            "digest": digest,
            "size": size,
            "answers_may_be_references": case_set.answers_may_be_references,
            "created_at": datetime.now(UTC).isoformat(),
        },
    )
    numbered = enumerate(case_set.cases)
    while page := list(itertools.islice(numbered, PAGE)):
        bodies = [(position, case.to_json()) for position, case in page]
        rows = [{"version_id": version_id, "position": at, "digest": _digest_of(it), "body": it} for at, it in bodies]
        connection.execute(database.insert_or_keep(cases), rows)
        connection.execute(dataset_cases.insert(), rows)
        if links := [
            {"trace_id": plain_id(case.metadata["trace_id"])} for _, case in page if "trace_id" in case.metadata
        ]:
            connection.execute(database.insert_or_keep(linked_traces), links)
    return _versions(connection, name)[-1], True


def all_cases(connection: sa.Connection, version: DatasetVersion) -> list[Case]:
    return [case for start in range(0, version.size, PAGE) for case in page_of_cases(connection, version, start)]


def page_of_cases(connection: sa.Connection, version: DatasetVersion, start: int) -> list[Case]:
    query = (
        sa.select(cases.c.body)
        .join(dataset_cases)
        .where(dataset_cases.c.version_id == version.id, dataset_cases.c.position.between(start, start + PAGE - 1))
        .order_by(dataset_cases.c.position)
    )
    return [Case.model_validate_json(body) for body in connection.scalars(query)]


def content_digest(case_set: CaseSet) -> tuple[str, int]:
    """What identifies a version, and the number of cases."""
    whole = hashlib.sha256(bytes([case_set.answers_may_be_references]))
    size = 0
    for case in case_set.cases:
        whole.update(case.to_json().encode())
        size += 1
    return whole.hexdigest()[:32], size


def _digest_of(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:32]


def _versions(connection: sa.Connection, name: str | None) -> list[DatasetVersion]:
    query = sa.select(dataset_versions).order_by(dataset_versions.c.name, dataset_versions.c.number)
    if name is not None:
        query = query.where(dataset_versions.c.name == name)
    return [DatasetVersion.model_validate(dict(row)) for row in connection.execute(query).mappings()]
