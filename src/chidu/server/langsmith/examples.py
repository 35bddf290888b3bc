"""A stored dataset's cases as LangSmith's examples: finding them, and changing them."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from chidu.datasets.agent_columns import agent_columns_of
from chidu.errors import NotFoundError
from chidu.models.case import Case, CaseSet
from chidu.models.run import DatasetVersion
from chidu.server.langsmith.converting import as_uuid, case_as_example, dataset_id, example_as_case, seconds
from chidu.store import Store

Example = dict[str, Any]


def find_dataset(store: Store, wanted_id: str) -> DatasetVersion:
    for version in store.datasets.latest():
        if dataset_id(version.name) == str(wanted_id).lower():
            return version
    raise NotFoundError(f"There is no dataset {wanted_id}.")


@functools.lru_cache(maxsize=8)
def examples_of(store: Store, version: DatasetVersion) -> dict[str, tuple[Case, Example]]:
    """The SDK reads a hundred at a time, and a version never changes."""
    examples = (
        (case, case_as_example(case, version.name, version.created_at))
        for case in store.datasets.cases(version).with_references()
    )
    return {example["id"]: (case, example) for case, example in examples}


def home_of(store: Store, example_id: str) -> DatasetVersion:
    for version in store.datasets.last_changed_first():
        if as_uuid(example_id) in examples_of(store, version):
            return version
    raise NotFoundError(f"There is no example {example_id}.")


def version_as_of(store: Store, latest: DatasetVersion, moment: str | None) -> DatasetVersion:
    if moment in (None, "latest"):
        return latest
    earlier = [it for it in store.datasets.versions(latest.name) if it.created_at.timestamp() <= (seconds(moment) or 0)]
    if not earlier:
        raise NotFoundError(f"The dataset {latest.name} had no version at {moment}.")
    return earlier[-1]


class Editor:
    """Each change is a new version, signed by `author`."""

    def __init__(self, store: Store, author: str | None) -> None:
        self._store, self._author = store, author

    def add(self, examples: Sequence[Example]) -> list[Example]:
        by_dataset = defaultdict(list)
        for example in examples:
            by_dataset[example["dataset_id"]].append(example_as_case(example))
        named = {find_dataset(self._store, wanted_id).name: cases for wanted_id, cases in by_dataset.items()}
        return [added for name, cases in named.items() for added in self._put(name, cases)]

    def change(self, version: DatasetVersion, changes: Sequence[Example]) -> list[Example]:
        known, cases = examples_of(self._store, version), []
        for change in changes:
            if (key := as_uuid(change["id"])) not in known:
                raise NotFoundError(f"There is no example {change['id']}.")
            case, example = known[key]
            new = example_as_case(
                {"split": case.tags} | example | {name: it for name, it in change.items() if it is not None}
            )
            shown = agent_columns_of(case)  # They are in the example's metadata, but are fields of the case.
            new = new.model_copy(
                update={"metadata": {k: it for k, it in new.metadata.items() if shown.get(k, ...) != it}}
            )
            cases.append(case.model_copy(update={name: getattr(new, name) for name in new.model_fields_set - {"id"}}))
        return self._put(version.name, cases)

    def remove(self, example_id: str) -> None:
        name = home_of(self._store, example_id).name
        self._revise(name, lambda cases: [it for it in cases if as_uuid(it.id, name) != as_uuid(example_id)])

    def _put(self, name: str, new: Sequence[Case]) -> list[Example]:
        """By id, so that a request sent twice adds nothing."""
        version = self._revise(name, lambda cases: list({case.id: case for case in (*cases, *new)}.values()))
        return [case_as_example(case, name, version.created_at) for case in new]

    def _revise(self, name: str, change: Callable[[list[Case]], list[Case]]) -> DatasetVersion:
        def revised(current: CaseSet) -> list[Case]:
            cases = change(list(current.with_references()))
            if not current.answers_may_be_references:
                return cases
            return [it.model_copy(update={"answer": next(iter(it.references), None), "references": ()}) for it in cases]

        return self._store.datasets.revise(name, revised, self._author)[0]
