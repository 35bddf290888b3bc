"""Named datasets and their immutable versions."""

import hashlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from chidu.core.case import Case, CaseSet
from chidu.core.errors import ChiduError
from chidu.core.experiment import DatasetVersion
from chidu.store.database import Database
from chidu.store.names import check_name, not_found
from chidu.store.tables import cases, dataset_cases, dataset_versions

PAGE = 200
"""Cases read or written at a time, which keeps memory flat."""

_VERSIONED = re.compile(r"(.+)@v?([0-9]{1,9})")


class Datasets:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, name: str, case_set: CaseSet) -> tuple[DatasetVersion, bool]:
        """Store the cases as the next version, unless the latest holds just these. Also says whether it is new."""
        check_name(name)
        if _VERSIONED.fullmatch(name):
            raise ChiduError(f"A dataset's name cannot end in @NUMBER, which names a version: {name!r}.")
        digest, size = content_digest(case_set)
        with self._database.writing() as connection:
            history = _versions(connection, name)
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
            numbered = enumerate(case.to_json() for case in case_set.cases)
            while page := list(itertools.islice(numbered, PAGE)):
                rows = [
                    {"version_id": version_id, "position": position, "digest": _digest_of(body), "body": body}
                    for position, body in page
                ]
                connection.execute(self._database.insert_or_keep(cases), rows)
                connection.execute(dataset_cases.insert(), rows)
            return _versions(connection, name)[-1], True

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
