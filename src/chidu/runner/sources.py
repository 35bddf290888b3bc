"""Where a run's cases come from: a file, data in memory, or a stored dataset."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chidu.core.case import CaseSet
from chidu.core.encoding import storable
from chidu.core.errors import ChiduError
from chidu.core.experiment import DatasetVersion
from chidu.core.language import Phrase
from chidu.core.traced_cases import questions_of
from chidu.datasets import SUFFIXES, read_cases
from chidu.datasets.row_faults import RowFaults
from chidu.store import Store
from chidu.store.location import Db

_IN_MEMORY = "(in memory)"
_LACKS_TRACED = Phrase(
    "Left out: {count} case(s) added or corrected from traces, which {file} lacks: {questions}. "
    "Put them in the file, or run the stored version that has them: chidu run {latest}",
    "有 {count} 个从链路添加或更正的用例不在 {file} 中，因此未计入：{questions}。"
    "请把它们写入文件，或运行库中包含它们的版本：chidu run {latest}",
)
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
        return store.datasets.add_file(self.name, self.cases, keep_traced=self._is_a_file)

    def notes(self, store: Store, version: DatasetVersion) -> list[Phrase]:
        notes = self.missing_from_the_file(store)
        latest = store.datasets.versions(self.name)[-1]
        if self._is_a_file and not notes and latest.digest != version.digest:
            notes.append(_NOT_THE_LATEST.fill(version=str(version), latest=str(latest)))
        return [*notes, *self.cases.notes]

    def missing_from_the_file(self, store: Store) -> list[Phrase]:
        """A note on the cases that were added from traces, if the file lacks any."""
        history = store.datasets.versions(self.name) if self._is_a_file else []
        if not history or not (missing := store.datasets.traced_beyond(history[-1], self.cases)):
            return []
        latest = shlex.quote(str(history[-1]))
        return [_LACKS_TRACED.fill(count=len(missing), file=self.name, questions=questions_of(missing), latest=latest)]

    @property
    def _is_a_file(self) -> bool:
        return not self.stored and names_a_file(self.name)


def names_a_file(name: str) -> bool:
    return Path(name).suffix.lower() in SUFFIXES


def open_source(
    data: Any,
    db: Db,
    columns: Mapping[str, str] | None,
    sheet: str | None,
    encoding: str | None,
    faults: RowFaults | None = None,
) -> Source:
    # A missing file is an error even if an earlier copy of it is stored.
    if isinstance(data, str) and not names_a_file(data) and not os.path.isfile(data):  # noqa: PTH113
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
