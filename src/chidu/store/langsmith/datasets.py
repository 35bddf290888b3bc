"""What LangSmith's SDKs say about a dataset besides its examples, and creating and deleting one."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import Field

from chidu.errors import ConflictError
from chidu.i18n import Phrase
from chidu.models.base import Record
from chidu.models.case import Case, CaseSet
from chidu.models.run import DatasetVersion
from chidu.store.database import Database
from chidu.store.datasets import add_version, versions_of
from chidu.store.tables import langsmith_datasets
from chidu.utils.secrets import Scrubber

_EXISTS = Phrase("A dataset named {name!r} already exists.", "名为 {name!r} 的数据集已存在。")


class DatasetDetails(Record):
    description: str | None = None
    data_type: str = "kv"
    metadata: dict[str, Any] = Field(default_factory=dict)
    inputs_schema: dict[str, Any] | None = None
    outputs_schema: dict[str, Any] | None = None
    tags: dict[str, int] = Field(default_factory=dict)
    """The number of the version that each tag names."""
    first_number: int = 1
    """Versions before this one belong to a deleted dataset of the same name."""
    deletions: int = 0
    """How often the name was deleted. It is part of the id, so that an old id never reaches a new dataset."""


class LangSmithDataset(NamedTuple):
    versions: list[DatasetVersion]
    """Oldest first. A deleted dataset has none."""
    details: DatasetDetails

    @property
    def latest(self) -> DatasetVersion:
        return self.versions[-1]


class LangSmithDatasets:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[LangSmithDataset]:
        """List the datasets that are not deleted, by name."""
        with self._database.reading() as connection:
            details, found = _details(connection, sa.true()), dict[str, LangSmithDataset]()
            for version in versions_of(connection, None):
                own = details.get(version.name) or DatasetDetails()
                if version.number >= own.first_number:
                    found.setdefault(version.name, LangSmithDataset([], own)).versions.append(version)
        return list(found.values())

    def deletions(self, name: str) -> int:
        with self._database.reading() as connection:
            return _details_of(connection, name).deletions

    def create(self, name: str, details: DatasetDetails, cases: Sequence[Case], author: str | None) -> LangSmithDataset:
        with self._database.writing() as connection:
            history, known = versions_of(connection, name), _details(connection, _named(name)).get(name)
            if history and (history[-1].size or (known and known.first_number <= len(history))):
                raise ConflictError(_EXISTS.fill(name=name))
            version, _ = add_version(self._database, connection, name, CaseSet(cases), author or "")
            details = details.model_copy(
                update={"first_number": version.number, "deletions": known.deletions if known else 0}
            )
            return LangSmithDataset([version], self._put(connection, name, details))

    def change(self, name: str, changes: Callable[[DatasetDetails], dict[str, Any]]) -> DatasetDetails:
        """Update the details with the fields that `changes` gives for the current ones."""
        with self._database.writing() as connection:
            details = _details_of(connection, name)
            return self._put(connection, name, details.model_copy(update=changes(details)))

    def delete(self, name: str, author: str | None) -> None:
        """Empty a dataset and hide it from the SDKs. Its versions stay, since runs and their labels rest on them."""
        with self._database.writing() as connection:
            version, _ = add_version(self._database, connection, name, CaseSet([]), author or "")
            deletions = _details_of(connection, name).deletions + 1
            self._put(connection, name, DatasetDetails(first_number=version.number + 1, deletions=deletions))

    def _put(self, connection: sa.Connection, name: str, details: DatasetDetails) -> DatasetDetails:
        safe = details.model_copy(update={"metadata": Scrubber().value(details.metadata)})
        connection.execute(self._database.insert_or_replace(langsmith_datasets), {"name": name, "body": safe.to_json()})
        return safe


def _named(name: str) -> sa.ColumnElement[bool]:
    return langsmith_datasets.c.name == name


def _details_of(connection: sa.Connection, name: str) -> DatasetDetails:
    return _details(connection, _named(name)).get(name) or DatasetDetails()


def _details(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> dict[str, DatasetDetails]:
    rows = connection.execute(sa.select(langsmith_datasets).where(condition))
    return {row.name: DatasetDetails.model_validate_json(row.body) for row in rows}
