"""A page of a dataset's cases, with the team's own columns and the duplicate questions."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from chidu.analysis.dataset_check import repeats
from chidu.datasets.editing import own_columns
from chidu.models.case import Case
from chidu.models.run import DatasetVersion
from chidu.store import Store

_MOST_COLUMNS = 12
_QUICK_SIZE = 1000
"""A page waits for the duplicates among this many cases, which take about a tenth of a second."""
_VERSIONS_KEPT = 16


class Duplicate(NamedTuple):
    kind: str
    """As `chidu dataset check` names it."""
    positions: Sequence[int]
    """Of all the cases that ask this question."""


Duplicates = Mapping[int, Duplicate]
"""By position. Those that ask the same question come together."""

_found: dict[str, Duplicates] = {}
_finding = threading.Lock()


def find_duplicates(cases: Sequence[Case]) -> Duplicates:
    position_of = {case.id: at for at, case in enumerate(cases)}
    found: dict[int, Duplicate] = {}
    for problem in repeats(cases):
        # Exact copies are reported first. One of them then stands for the rest among the near ones.
        named = [position_of[case.id] for case in problem.cases]
        family = sorted({at for it in named for at in (found[it].positions if it in found else [it])})
        for at in family:
            kind = found.pop(at).kind if at in found else problem.kind
            found[at] = Duplicate(kind, family)
    return found


def duplicates_in(store: Store, version: DatasetVersion) -> Duplicates:
    """A version never changes, so the result is kept. A large one is searched once, however many pages ask."""
    if (found := duplicates_if_quick(store, version)) is not None:
        return found
    with _finding:
        if version.digest not in _found:
            _found[version.digest] = _search(store, version)
            if len(_found) > _VERSIONS_KEPT:
                del _found[next(iter(_found))]
        return _found[version.digest]


def duplicates_if_quick(store: Store, version: DatasetVersion) -> Duplicates | None:
    return _search(store, version) if version.size <= _QUICK_SIZE else _found.get(version.digest)


def _search(store: Store, version: DatasetVersion) -> Duplicates:
    return find_duplicates(list(store.datasets.cases(version).with_references()))


class CaseList:
    def __init__(self, cases: Mapping[int, Case], duplicates: Duplicates) -> None:
        """`cases` are those on the page, by position, and `duplicates` are those of the whole dataset."""
        self.cases, self.duplicates = cases, duplicates
        self._cells = {at: own_columns(case.metadata) for at, case in cases.items()}
        used = Counter(name for cells in self._cells.values() for name in cells)
        self.columns = sorted(name for name, _ in used.most_common(_MOST_COLUMNS))

    def rows(self) -> Iterator[tuple[Case, list[str], Duplicate | None]]:
        for at, case in self.cases.items():
            yield case, [self._cells[at].get(name, "") for name in self.columns], self.duplicates.get(at)
