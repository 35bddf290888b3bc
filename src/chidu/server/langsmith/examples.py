"""LangSmith's routes for examples."""

from collections.abc import Sequence
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query, Request
from pydantic import Json, RootModel

from chidu.errors import NotFoundError
from chidu.server.langsmith.catalog import (
    NO_EXAMPLE,
    Example,
    examples_of,
    find_dataset,
    homes_of,
    searched_datasets,
    version_as_of,
    version_at,
)
from chidu.server.langsmith.converting import SPLITS, as_uuid, objects_in
from chidu.server.langsmith.editing import Editing, Operation, SentExample
from chidu.server.langsmith.filters import EXAMPLE_FIELDS, compile_filter, holds
from chidu.server.langsmith.strict import Id, Paged, Several, Strict, parsed
from chidu.server.requests import Body, Stored, malformed_as_400, unpacked
from chidu.store import Store

router = APIRouter()


class AsOf(Strict):
    as_of: str | None = None


class _ExampleQuery(Paged, AsOf):
    dataset: Id | None = None
    id: Several[Id] = None
    splits: Several[str] = None
    metadata: Json[dict[str, Any]] | None = None
    filter: str | None = None
    # Every field is sent, whichever are asked for, and there are no attachments to link to.
    select: Several[str] = None
    exclude_default_fields: bool = False
    inline_s3_urls: bool = True


class _Named(Strict):
    example_ids: Several[Id] = None


class _MetadataChange(Strict):
    example_ids: list[Id]
    operations: list[Operation]


@router.get("/examples")
def list_examples(store: Stored, query: Annotated[_ExampleQuery, Query()]) -> Any:
    return query.page_of(_search(store, query))


@router.get("/examples/{example_id:uuid}")
def get_example(store: Stored, example_id: UUID, query: Annotated[AsOf, Query()]) -> Any:
    if found := _search(store, _ExampleQuery(id=[example_id.hex], as_of=query.as_of)):
        return found[0]
    raise NotFoundError(NO_EXAMPLE.fill(id=example_id))


@router.post("/v1/platform/datasets/{dataset_id:uuid}/examples")
def add_example_parts(request: Request, editor: Editing, dataset_id: UUID, body: Body) -> Any:
    with malformed_as_400():
        return _counted(editor.add(_examples_in(request, body, dataset_id)))


@router.patch("/v1/platform/datasets/{dataset_id:uuid}/examples")
def change_example_parts(request: Request, store: Stored, editor: Editing, dataset_id: UUID, body: Body) -> Any:
    with malformed_as_400():
        return _counted(editor.change(find_dataset(store, dataset_id), _examples_in(request, body, dataset_id)))


@router.patch("/v1/platform/datasets/{dataset_id:uuid}/examples/metadata")
@router.patch("/api/v1/platform/datasets/{dataset_id:uuid}/examples/metadata")
def change_metadata(store: Stored, editor: Editing, dataset_id: UUID, body: Body) -> Any:
    """The SDKs change splits this way."""
    given = parsed(_MetadataChange, body)
    with malformed_as_400():
        editor.change_metadata(find_dataset(store, dataset_id), given.example_ids, given.operations)
    return {"statuses": [{"id": as_uuid(it), "status": "UPDATED"} for it in given.example_ids]}


@router.post("/examples/bulk")
def add_examples(editor: Editing, body: Body) -> Any:
    with malformed_as_400():
        return editor.add(parsed(RootModel[list[SentExample]], body).root)


@router.patch("/examples/bulk")
def change_examples(store: Stored, editor: Editing, body: Body) -> Any:
    changes, changed = parsed(RootModel[list[SentExample]], body).root, []
    with malformed_as_400():
        for dataset, held in homes_of(store, [it.id or "" for it in changes]):
            changed += editor.change(dataset, [it for it in changes if as_uuid(it.id or "") in held])
    return _counted(changed)


@router.post("/examples")
def add_example(editor: Editing, body: Body) -> Any:
    with malformed_as_400():
        return editor.add([parsed(SentExample, body)])[0]


@router.patch("/examples/{example_id:uuid}")
def change_example(store: Stored, editor: Editing, example_id: UUID, body: Body) -> Any:
    ((dataset, _),) = homes_of(store, [example_id.hex])
    with malformed_as_400():
        return editor.change(dataset, [parsed(SentExample, body).model_copy(update={"id": example_id.hex})])[0]


@router.delete("/examples/{example_id:uuid}")
def remove_example(editor: Editing, example_id: UUID) -> Any:
    editor.remove([example_id.hex])
    return {}


@router.delete("/examples")
def remove_examples(editor: Editing, query: Annotated[_Named, Query()]) -> Any:
    editor.remove(query.example_ids or ())
    return {}


def _search(store: Store, query: _ExampleQuery) -> list[Example]:
    test = compile_filter(query.filter, EXAMPLE_FIELDS)
    if query.dataset:
        versions = [version_as_of(find_dataset(store, query.dataset), query.as_of)]
    else:
        versions = list(filter(None, (version_at(it, query.as_of) for it in searched_datasets(store))))
    ids, found = None if query.id is None else set(map(as_uuid, query.id)), dict[str, Example]()
    for version in versions:
        for key, (_, example) in examples_of(store, version).items():
            if ids is None or key in ids:
                found.setdefault(key, example)
    return [
        it
        for it in found.values()
        if query.splits is None or set(query.splits) & set(it["metadata"][SPLITS])
        if holds(it["metadata"], query.metadata or {}) and test(it)
    ]


def _counted(examples: Sequence[Example]) -> dict[str, Any]:
    as_of = {"as_of": examples[0]["modified_at"]} if examples else {}
    return {"count": len(examples), "example_ids": [example["id"] for example in examples]} | as_of


def _examples_in(request: Request, body: bytes, dataset_id: UUID) -> list[SentExample]:
    content = unpacked(body, request.headers.get("content-encoding"))
    objects = objects_in(content, request.headers.get("content-type", ""), 1).items()
    return [SentExample.model_validate(it | {"id": key[0], "dataset_id": dataset_id.hex}) for key, it in objects]
