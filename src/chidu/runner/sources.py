"""Where a run's cases come from: a file, data in memory, or a stored dataset."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chidu.core.case import CaseSet
from chidu.core.errors import ChiduError
from chidu.core.experiment import DatasetVersion
from chidu.core.language import Phrase
from chidu.core.record import storable
from chidu.datasets import SUFFIXES, read_cases
from chidu.datasets.row_faults import RowFaults
from chidu.store import Store
from chidu.store.datasets import content_digest
from chidu.store.location import Db

_IN_MEMORY = "(in memory)"
_NOT_THE_LATEST = Phrase(
    "The file holds the cases of {version}. The store has a later version; to evaluate that, run {latest}.",
    "文件中的用例是 {version}。库中还有更新的版本，如需用它评估，请运行 {latest}。",
)


@dataclass(frozen=True)
class Source:
    cases: CaseSet
    name: str
    stored: DatasetVersion | None = None

    def version(self, store: Store) -> DatasetVersion:
        """A file is stored under its name with the suffix, so it never adds a version to an imported dataset.

        One that is there already adds none, which would bury what has been edited in the workbench since.
        """
        if self.stored:
            return self.stored
        history = store.datasets.versions(self.name)
        digest = content_digest(self.cases)[0] if history else None
        return next((it for it in history if it.digest == digest), None) or store.datasets.add(self.name, self.cases)[0]

    def notes(self, store: Store, version: DatasetVersion) -> list[Phrase]:
        notes, is_a_file = list(self.cases.notes), not self.stored and self.name != _IN_MEMORY
        if is_a_file and (latest := store.datasets.versions(self.name)[-1]) != version:
            notes.append(_NOT_THE_LATEST.fill(version=str(version), latest=str(latest)))
        return notes


def open_source(
    data: Any,
    db: Db,
    columns: Mapping[str, str] | None,
    sheet: str | None,
    encoding: str | None,
    faults: RowFaults | None = None,
) -> Source:
    # A missing file is an error even if an earlier copy of it is stored.
    if isinstance(data, str) and Path(data).suffix.lower() not in SUFFIXES and not os.path.isfile(data):  # noqa: PTH113
        if columns or sheet or encoding:
            raise ChiduError(f"There is no file {data!r}, and --column, --sheet and --encoding apply only to files.")
        try:
            with Store(db) as store:
                version = store.datasets.get(data)
                return Source(store.datasets.cases(version), version.name, version)
        except ChiduError as error:
            raise ChiduError(f"{data!r} is neither a file nor a stored dataset. {error}") from error
    name = storable(Path(data).name) if isinstance(data, str | os.PathLike) else _IN_MEMORY
    return Source(read_cases(data, columns=columns, sheet=sheet, encoding=encoding, faults=faults), name)
