"""Datasets and examples. They are chidu's own datasets, so every change is a new version."""

import functools
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request

from chidu.core.case import Case, CaseSet
from chidu.core.errors import NotFoundError
from chidu.core.experiment import DatasetVersion
from chidu.server.access import author
from chidu.server.bodies import malformed_as_400, tidy_json_of, unpacked
from chidu.server.dependencies import Body, Stored
from chidu.server.langsmith.converting import as_uuid, case_as_example, dataset_id, example_as_case, seconds
from chidu.server.langsmith.parts import objects_in
from chidu.store import Store

router = APIRouter()

Example = dict[str, Any]


def find_dataset(store: Store, wanted_id: str) -> DatasetVersion:
    for version in store.datasets.latest():
        if dataset_id(version.name) == str(wanted_id).lower():
            return version
    raise NotFoundError(f"There is no dataset {wanted_id}.")


@router.get("/datasets")
def list_datasets(
    store: Stored, name: str | None = None, name_contains: str = "", offset: int = 0, limit: int = 100
) -> Any:
    found = [it for it in store.datasets.latest() if name in (None, it.name) and name_contains in it.name]
    return list(map(_described, found[offset : offset + limit]))


@router.post("/datasets")
def create_dataset(store: Stored, body: Body) -> Any:
    def if_empty(current: CaseSet) -> list[Case]:
        if any(True for _ in current.cases):
            raise HTTPException(409, "A dataset of this name already exists.")
        return []

    with malformed_as_400():
        return _described(store.datasets.revise(tidy_json_of(body)["name"], if_empty, author.get()))


@router.get("/datasets/{wanted_id}")
def get_dataset(store: Stored, wanted_id: str) -> Any:
    return _described(find_dataset(store, wanted_id))


@router.delete("/datasets/{wanted_id}")
def empty_dataset(store: Stored, wanted_id: str) -> Any:
    """Versions are for ever, since runs pin them. An empty dataset can be created again."""
    return _described(store.datasets.revise(find_dataset(store, wanted_id).name, lambda current: [], author.get()))


@router.post("/v1/platform/datasets/{wanted_id}/examples")
def add_example_parts(request: Request, store: Stored, wanted_id: str, body: Body) -> Any:
    with malformed_as_400():
        return _counted(_add(store, [it | {"dataset_id": wanted_id} for it in _examples_in(request, body)]))


@router.patch("/v1/platform/datasets/{wanted_id}/examples")
def change_example_parts(request: Request, store: Stored, wanted_id: str, body: Body) -> Any:
    with malformed_as_400():
        return _counted(_change(store, find_dataset(store, wanted_id), _examples_in(request, body)))


@router.post("/examples/bulk")
def add_examples(store: Stored, body: Body) -> Any:
    with malformed_as_400():
        return _add(store, tidy_json_of(body))


@router.post("/examples")
def add_example(store: Stored, body: Body) -> Any:
    with malformed_as_400():
        return _add(store, [tidy_json_of(body)])[0]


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
        versions = [_as_of(store, find_dataset(store, dataset), as_of)] if dataset else store.datasets.latest()
        wanted = json.loads(metadata).items()
        found = [
            example
            for version in versions
            for case, example in _examples_of(store, version).values()
            if (not ids or example["id"] in ids) and (not splits or set(splits) & set(case.tags or ["base"]))
            if all(example["metadata"].get(key) == value for key, value in wanted)
        ]
    return found[offset : offset + limit]


@router.get("/examples/{example_id}")
def get_example(store: Stored, example_id: str) -> Any:
    return _examples_of(store, _home_of(store, example_id))[as_uuid(example_id)][1]


@router.patch("/examples/{example_id}")
def change_example(store: Stored, example_id: str, body: Body) -> Any:
    with malformed_as_400():
        return _change(store, _home_of(store, example_id), [tidy_json_of(body) | {"id": example_id}])[0]


@router.delete("/examples/{example_id}")
def remove_example(store: Stored, example_id: str) -> Any:
    name = _home_of(store, example_id).name
    _revise(store, name, lambda cases: [it for it in cases if as_uuid(it.id, name) != as_uuid(example_id)])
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


@functools.lru_cache(maxsize=8)
def _examples_of(store: Store, version: DatasetVersion) -> dict[str, tuple[Case, Example]]:
    """The SDK reads a hundred at a time, and a version never changes."""
    examples = (
        (case, case_as_example(case, version.name, version.created_at))
        for case in store.datasets.cases(version).with_references()
    )
    return {example["id"]: (case, example) for case, example in examples}


def _home_of(store: Store, example_id: str) -> DatasetVersion:
    for version in store.datasets.last_changed_first():
        if as_uuid(example_id) in _examples_of(store, version):
            return version
    raise NotFoundError(f"There is no example {example_id}.")


def _as_of(store: Store, latest: DatasetVersion, moment: str | None) -> DatasetVersion:
    if moment in (None, "latest"):
        return latest
    earlier = [it for it in store.datasets.versions(latest.name) if it.created_at.timestamp() <= (seconds(moment) or 0)]
    if not earlier:
        raise NotFoundError(f"The dataset {latest.name} had no version at {moment}.")
    return earlier[-1]


def _revise(store: Store, name: str, change: Callable[[list[Case]], list[Case]]) -> DatasetVersion:
    def revised(current: CaseSet) -> list[Case]:
        cases = change(list(current.with_references()))
        if not current.answers_may_be_references:
            return cases
        return [it.model_copy(update={"answer": next(iter(it.references), None), "references": ()}) for it in cases]

    return store.datasets.revise(name, revised, author.get())


def _put(store: Store, name: str, new: Sequence[Case]) -> list[Example]:
    """By id, so that a request sent twice adds nothing."""
    version = _revise(store, name, lambda cases: list({case.id: case for case in (*cases, *new)}.values()))
    return [case_as_example(case, name, version.created_at) for case in new]


def _add(store: Store, examples: Sequence[Example]) -> list[Example]:
    by_dataset = defaultdict(list)
    for example in examples:
        by_dataset[example["dataset_id"]].append(example_as_case(example))
    named = {find_dataset(store, wanted_id).name: cases for wanted_id, cases in by_dataset.items()}
    return [added for name, cases in named.items() for added in _put(store, name, cases)]


def _change(store: Store, version: DatasetVersion, changes: Sequence[Example]) -> list[Example]:
    known, cases = _examples_of(store, version), []
    for change in changes:
        if (key := as_uuid(change["id"])) not in known:
            raise NotFoundError(f"There is no example {change['id']}.")
        case, example = known[key]
        new = example_as_case(
            {"split": case.tags} | example | {name: it for name, it in change.items() if it is not None}
        )
        cases.append(case.model_copy(update={name: getattr(new, name) for name in new.model_fields_set - {"id"}}))
    return _put(store, version.name, cases)
