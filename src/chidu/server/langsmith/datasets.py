"""LangSmith's routes for datasets and examples. They are chidu's own datasets, so each change is a new version."""

import functools
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request

from chidu.datasets.agent_columns import agent_columns_of
from chidu.errors import NotFoundError
from chidu.models.case import Case, CaseSet
from chidu.models.run import DatasetVersion
from chidu.server.langsmith.converting import as_uuid, case_as_example, dataset_id, example_as_case, objects_in, seconds
from chidu.server.requests import Body, Calling, Stored, malformed_as_400, tidy_json_of, unpacked
from chidu.store import Store

Example = dict[str, Any]

router = APIRouter()


def find_dataset(store: Store, wanted_id: str) -> DatasetVersion:
    for version in store.datasets.latest():
        if dataset_id(version.name) == str(wanted_id).lower():
            return version
    raise NotFoundError(f"There is no dataset {wanted_id}.")


@functools.lru_cache(maxsize=8)
def examples_of(store: Store, version: DatasetVersion) -> dict[str, tuple[Case, Example]]:
    """Return a dataset version's cases and examples by example id.

    The result is cached, since the SDK reads a hundred at a time and a version never changes.
    """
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
    """Edits the examples of datasets. Each change makes a new version, credited to `author`."""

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
        """Add or replace cases by id, so that a request sent twice adds nothing."""
        version = self._revise(name, lambda cases: list({case.id: case for case in (*cases, *new)}.values()))
        return [case_as_example(case, name, version.created_at) for case in new]

    def _revise(self, name: str, change: Callable[[list[Case]], list[Case]]) -> DatasetVersion:
        def revised(current: CaseSet) -> list[Case]:
            cases = change(list(current.with_references()))
            if not current.answers_may_be_references:
                return cases
            return [it.model_copy(update={"answer": next(iter(it.references), None), "references": ()}) for it in cases]

        return self._store.datasets.revise(name, revised, self._author)[0]


async def _editor(store: Stored, caller: Calling) -> Editor:
    return Editor(store, caller.name)


Editing = Annotated[Editor, Depends(_editor)]


@router.get("/datasets")
def list_datasets(
    store: Stored, name: str | None = None, name_contains: str = "", offset: int = 0, limit: int = 100
) -> Any:
    found = [it for it in store.datasets.latest() if name in (None, it.name) and name_contains in it.name]
    return list(map(_described, found[offset : offset + limit]))


@router.post("/datasets")
def create_dataset(store: Stored, caller: Calling, body: Body) -> Any:
    def if_empty(current: CaseSet) -> list[Case]:
        if any(True for _ in current.cases):
            raise HTTPException(409, "A dataset of this name already exists.")
        return []

    with malformed_as_400():
        return _described(store.datasets.revise(tidy_json_of(body)["name"], if_empty, caller.name)[0])


@router.get("/datasets/{wanted_id}")
def get_dataset(store: Stored, wanted_id: str) -> Any:
    return _described(find_dataset(store, wanted_id))


@router.delete("/datasets/{wanted_id}")
def empty_dataset(store: Stored, caller: Calling, wanted_id: str) -> Any:
    """Versions are for ever, since runs pin them. An empty dataset can be created again."""
    return _described(store.datasets.revise(find_dataset(store, wanted_id).name, lambda current: [], caller.name)[0])


@router.post("/v1/platform/datasets/{wanted_id}/examples")
def add_example_parts(request: Request, editor: Editing, wanted_id: str, body: Body) -> Any:
    with malformed_as_400():
        return _counted(editor.add([it | {"dataset_id": wanted_id} for it in _examples_in(request, body)]))


@router.patch("/v1/platform/datasets/{wanted_id}/examples")
def change_example_parts(request: Request, store: Stored, editor: Editing, wanted_id: str, body: Body) -> Any:
    with malformed_as_400():
        return _counted(editor.change(find_dataset(store, wanted_id), _examples_in(request, body)))


@router.post("/examples/bulk")
def add_examples(editor: Editing, body: Body) -> Any:
    with malformed_as_400():
        return editor.add(tidy_json_of(body))


@router.post("/examples")
def add_example(editor: Editing, body: Body) -> Any:
    with malformed_as_400():
        return editor.add([tidy_json_of(body)])[0]


@router.get("/examples")
def list_examples(
    store: Stored,
    dataset: str | None = None,
    ids: Annotated[list[str] | None, Query(alias="id")] = None,
    splits: Annotated[list[str] | None, Query()] = None,
    metadata: str = "{}",
    as_of: str | None = None,
    expression: Annotated[str | None, Query(alias="filter")] = None,
    offset: int = 0,
    limit: int = 100,
) -> Any:
    if expression:
        raise HTTPException(400, "chidu does not take LangSmith's filter expressions. Use splits or metadata.")
    with malformed_as_400():
        versions = [version_as_of(store, find_dataset(store, dataset), as_of)] if dataset else store.datasets.latest()
        wanted = json.loads(metadata).items()
        found = [
            example
            for version in versions
            for case, example in examples_of(store, version).values()
            if (not ids or example["id"] in ids) and (not splits or set(splits) & set(case.tags or ["base"]))
            if all(example["metadata"].get(key) == value for key, value in wanted)
        ]
    return found[offset : offset + limit]


@router.get("/examples/{example_id}")
def get_example(store: Stored, example_id: str) -> Any:
    return examples_of(store, home_of(store, example_id))[as_uuid(example_id)][1]


@router.patch("/examples/{example_id}")
def change_example(store: Stored, editor: Editing, example_id: str, body: Body) -> Any:
    with malformed_as_400():
        return editor.change(home_of(store, example_id), [tidy_json_of(body) | {"id": example_id}])[0]


@router.delete("/examples/{example_id}")
def remove_example(editor: Editing, example_id: str) -> Any:
    editor.remove(example_id)
    return {}


def _described(version: DatasetVersion) -> dict[str, Any]:
    times = dict.fromkeys(("created_at", "modified_at"), version.created_at.isoformat())
    return {
        "id": dataset_id(version.name),
        "name": version.name,
        "data_type": "kv",
        "example_count": version.size,
    } | times


def _counted(examples: Sequence[Example]) -> dict[str, Any]:
    as_of = {"as_of": examples[0]["modified_at"]} if examples else {}
    return {"count": len(examples), "example_ids": [example["id"] for example in examples]} | as_of


def _examples_in(request: Request, body: bytes) -> list[Example]:
    content = unpacked(body, request.headers.get("content-encoding"))
    return [it | {"id": key[0]} for key, it in objects_in(content, request.headers.get("content-type", ""), 1).items()]
