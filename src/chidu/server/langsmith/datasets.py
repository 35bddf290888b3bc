"""LangSmith's routes for datasets and their versions. They are chidu's own datasets."""

import csv
import io
from collections import defaultdict
from typing import Annotated, Any, Literal
from uuid import UUID

import jsonschema
from fastapi import APIRouter, Query, Request
from pydantic import AfterValidator, Field, Json

from chidu.errors import ChiduError
from chidu.i18n import Phrase, first_few
from chidu.models.run import DatasetVersion
from chidu.server.langsmith.catalog import all_datasets, examples_of, find_dataset, id_of, version_as_of
from chidu.server.langsmith.converting import SPLITS, as_uuid, example_as_case, parts_in
from chidu.server.langsmith.examples import AsOf
from chidu.server.langsmith.filters import holds
from chidu.server.langsmith.strict import Id, Paged, Several, Strict, parsed, unsupported
from chidu.server.requests import Body, Calling, Stored, malformed_as_400
from chidu.store.langsmith.datasets import DatasetDetails, LangSmithDataset

router = APIRouter()

DataType = Literal["kv", "llm", "chat"]

_NO_COLUMN = Phrase("The file has no column {names}.", "文件中没有 {names} 列。")
_BAD_CSV = Phrase("The file is not CSV in UTF-8: {error}.", "文件不是 UTF-8 编码的 CSV：{error}。")


def _checked(schema: dict[str, Any]) -> dict[str, Any]:
    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(error.message[:300]) from None
    return schema


Schema = Annotated[dict[str, Any], AfterValidator(_checked)]


class Listing(Paged):
    """The filters that lists of datasets and of projects share."""

    id: Several[Id] = None
    name: str | None = None
    name_contains: str = ""
    metadata: Json[dict[str, Any]] | None = None

    def admits(self, its_id: str, name: str, metadata: Any) -> bool:
        return (
            (self.id is None or its_id in map(as_uuid, self.id))
            and self.name in (None, name)
            and self.name_contains in name
            and holds(metadata if isinstance(metadata, dict) else {}, self.metadata or {})
        )


class _DatasetQuery(Listing):
    data_type: Several[DataType] = None


class _NewDataset(Strict):
    name: str
    description: str | None = None
    data_type: DataType = "kv"
    extra: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    inputs_schema_definition: Schema | None = None
    outputs_schema_definition: Schema | None = None

    def details(self) -> DatasetDetails:
        return DatasetDetails(
            description=self.description,
            data_type=self.data_type,
            metadata=self.metadata or (self.extra or {}).get("metadata") or {},
            inputs_schema=self.inputs_schema_definition,
            outputs_schema=self.outputs_schema_definition,
        )


class _Upload(_NewDataset):
    input_keys: list[str]
    output_keys: list[str]
    id: Id | None = None
    """The SDK suggests one, and then uses the one in the reply."""


class _Changes(Strict):
    name: str | None = None
    description: str | None = None
    metadata: dict[str, Any] | None = None


class _VersionQuery(AsOf):
    tag: str | None = None


class _VersionsQuery(Paged):
    search: str | None = None


class _Difference(Strict):
    from_version: str
    to_version: str


class _Tag(Strict):
    as_of: str
    tag: str = Field(min_length=1, max_length=255)


@router.get("/datasets")
def list_datasets(store: Stored, query: Annotated[_DatasetQuery, Query()]) -> Any:
    found = [
        it
        for it in all_datasets(store)
        if query.admits(id_of(it), it.latest.name, it.details.metadata)
        if query.data_type is None or it.details.data_type in query.data_type
    ]
    return list(map(_described, query.page_of(found)))


@router.post("/datasets")
def create_dataset(store: Stored, caller: Calling, body: Body) -> Any:
    given = parsed(_NewDataset, body)
    with malformed_as_400():
        return _described(store.langsmith_datasets.create(given.name, given.details(), [], caller.name))


@router.post("/datasets/upload")
def upload_dataset(request: Request, store: Stored, caller: Calling, body: Body) -> Any:
    with malformed_as_400():
        form, content = defaultdict[str, Any](list, input_keys=[], output_keys=[]), b""
        for name, value, file_name in parts_in(body, request.headers.get("content-type", "")):
            if name == "file":
                content, form["name"] = value, form["name"] or (file_name or b"").decode()
            else:
                form[name] = [*form[name], value.decode()] if name.endswith("_keys") else value.decode()
        given = _Upload.model_validate(form)
        cases = [example_as_case(it) for it in _examples_in(content, given)]
        return _described(store.langsmith_datasets.create(given.name, given.details(), cases, caller.name))


@router.get("/datasets/{dataset_id:uuid}")
def get_dataset(store: Stored, dataset_id: UUID, query: Annotated[Paged, Query()]) -> Any:
    """The SDKs send `limit=1` even here."""
    return _described(find_dataset(store, dataset_id))


@router.patch("/datasets/{dataset_id:uuid}")
def change_dataset(store: Stored, dataset_id: UUID, body: Body) -> Any:
    dataset, changes = find_dataset(store, dataset_id), parsed(_Changes, body).model_dump(exclude_none=True)
    if changes.pop("name", name := dataset.latest.name) != name:
        raise unsupported("'name'")
    return _described(dataset._replace(details=store.langsmith_datasets.change(name, lambda details: changes)))


@router.delete("/datasets/{dataset_id:uuid}")
def delete_dataset(store: Stored, caller: Calling, dataset_id: UUID) -> Any:
    store.langsmith_datasets.delete(find_dataset(store, dataset_id).latest.name, caller.name)
    return {}


@router.get("/datasets/{dataset_id:uuid}/splits")
def list_splits(store: Stored, dataset_id: UUID, query: Annotated[AsOf, Query()]) -> Any:
    examples = examples_of(store, version_as_of(find_dataset(store, dataset_id), query.as_of))
    return sorted({split for _, example in examples.values() for split in example["metadata"][SPLITS]})


@router.get("/datasets/{dataset_id:uuid}/versions")
def list_versions(store: Stored, dataset_id: UUID, query: Annotated[_VersionsQuery, Query()]) -> Any:
    dataset = find_dataset(store, dataset_id)
    versions = [_version(dataset, it) for it in reversed(dataset.versions)]
    return query.page_of([it for it in versions if not query.search or any(query.search in tag for tag in it["tags"])])


@router.get("/datasets/{dataset_id:uuid}/version")
def get_version(store: Stored, dataset_id: UUID, query: Annotated[_VersionQuery, Query()]) -> Any:
    if query.tag and query.as_of:
        raise unsupported("'tag' + 'as_of'")
    dataset = find_dataset(store, dataset_id)
    return _version(dataset, version_as_of(dataset, query.tag or query.as_of))


@router.get("/datasets/{dataset_id:uuid}/versions/diff")
def compare_versions(store: Stored, dataset_id: UUID, query: Annotated[_Difference, Query()]) -> Any:
    dataset = find_dataset(store, dataset_id)
    old, new = (examples_of(store, version_as_of(dataset, it)) for it in (query.from_version, query.to_version))
    return {
        "examples_added": [key for key in new if key not in old],
        "examples_removed": [key for key in old if key not in new],
        "examples_modified": [key for key in new if key in old and new[key][0] != old[key][0]],
    }


@router.put("/datasets/{dataset_id:uuid}/tags")
def tag_version(store: Stored, dataset_id: UUID, body: Body) -> Any:
    dataset, given = find_dataset(store, dataset_id), parsed(_Tag, body)
    if given.tag == "latest":
        raise unsupported("tag='latest'")
    version = version_as_of(dataset, given.as_of)
    details = store.langsmith_datasets.change(version.name, lambda it: {"tags": it.tags | {given.tag: version.number}})
    return _version(dataset._replace(details=details), version)


def _described(dataset: LangSmithDataset) -> dict[str, Any]:
    latest, details = dataset.latest, dataset.details
    return {
        "id": id_of(dataset),
        "name": latest.name,
        "description": details.description,
        "data_type": details.data_type,
        "metadata": details.metadata,
        "inputs_schema_definition": details.inputs_schema,
        "outputs_schema_definition": details.outputs_schema,
        "example_count": latest.size,
        "created_at": dataset.versions[0].created_at.isoformat(),
        "modified_at": latest.created_at.isoformat(),
    }


def _version(dataset: LangSmithDataset, version: DatasetVersion) -> dict[str, Any]:
    tags = dataset.details.tags | {"latest": dataset.latest.number}
    return {"as_of": version.created_at.isoformat(), "tags": [tag for tag, it in tags.items() if it == version.number]}


def _examples_in(content: bytes, upload: _Upload) -> list[dict[str, Any]]:
    try:
        reader = csv.DictReader(io.StringIO(content.decode("utf-8-sig").replace("\0", ""), newline=""), strict=True)
        rows = list(reader)
    except (UnicodeDecodeError, csv.Error) as error:
        raise ChiduError(_BAD_CSV.fill(error=error)) from None
    if missing := [it for it in (*upload.input_keys, *upload.output_keys) if it not in (reader.fieldnames or ())]:
        raise ChiduError(_NO_COLUMN.fill(names=first_few(missing)))
    parts = {"inputs": upload.input_keys, "outputs": upload.output_keys}
    return [{part: {key: row[key] for key in keys} or None for part, keys in parts.items()} for row in rows]
