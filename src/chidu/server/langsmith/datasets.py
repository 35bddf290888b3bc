"""The routes of datasets and examples. They are chidu's own datasets, so every change is a new version."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request

from chidu.models.case import Case, CaseSet
from chidu.models.run import DatasetVersion
from chidu.server.langsmith.converting import as_uuid, dataset_id, objects_in
from chidu.server.langsmith.examples import Editor, Example, examples_of, find_dataset, home_of, version_as_of
from chidu.server.requests import Body, Calling, Stored, malformed_as_400, tidy_json_of, unpacked

router = APIRouter()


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
