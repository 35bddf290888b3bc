"""LangSmith's routes for projects, which it calls sessions. One with a dataset is an experiment."""

import contextlib
import time
import uuid
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query
from pydantic import Field

from chidu.errors import ConflictError, NotFoundError
from chidu.i18n import Phrase
from chidu.models.run import DatasetVersion
from chidu.server.langsmith.catalog import experiments_on, find_dataset, id_of, id_of_name, version_as_of, version_at
from chidu.server.langsmith.converting import TENANT, as_uuid, iso
from chidu.server.langsmith.datasets import Listing
from chidu.server.langsmith.run_search import RunSearch, feedback_stats, project_names, run_stats
from chidu.server.langsmith.strict import Id, Moment, Paged, Strict, parsed, unsupported
from chidu.server.requests import Body, Stored, malformed_as_400
from chidu.store import Store
from chidu.store.langsmith.projects import LangSmithProject
from chidu.store.langsmith.scanning import Scan

router = APIRouter()

_EXISTS = Phrase("A project or run named {name!r} already exists.", "名为 {name!r} 的项目或运行已存在。")


class _OneProject(Paged):
    include_stats: bool = False


class _ProjectQuery(Listing, _OneProject):
    reference_dataset: Id | None = None
    reference_free: bool | None = None
    dataset_version: str | None = None


class _Creating(Strict):
    upsert: bool = False


class _Changes(Strict):
    name: str | None = None
    description: str | None = None
    extra: dict[str, Any] | None = None
    end_time: Moment | None = None


class _NewProject(_Changes):
    name: str
    id: Id | None = None
    start_time: Moment | None = Field(default=None, ge=0, le=2**32)
    reference_dataset_id: Id | None = None
    num_examples: int | None = None
    num_repetitions: int | None = None
    evaluator_keys: list[str] | None = None
    """They only lay out LangSmith's page before the feedback comes."""


class _Comparison(Strict):
    id: Id | None = None
    name: str | None = None
    description: str | None = None
    experiment_ids: list[Id]
    reference_dataset_id: Id
    created_at: Any = None
    extra: dict[str, Any] | None = None


@router.get("/sessions")
def list_sessions(store: Stored, query: Annotated[_ProjectQuery, Query()]) -> Any:
    if query.reference_dataset:
        found = experiments_on(store, dataset := find_dataset(store, query.reference_dataset))
        if query.dataset_version:
            version = version_as_of(dataset, query.dataset_version)
            found = [it for it in found if it.dataset and it.dataset.id == version.id]
    elif query.dataset_version:
        raise unsupported("'dataset_version' without 'reference_dataset'")
    elif query.name is not None:
        found = list(filter(None, [store.sessions.named(query.name) or store.sessions.traced(query.name)]))
    else:
        found = store.sessions.with_traced()
    found = [
        it
        for it in found
        if query.admits(it.id, it.name, (it.extra or {}).get("metadata"))
        if query.reference_free in (None, it.dataset is None)
    ]
    return [_described(store, it) | (_stats(store, it) if query.include_stats else {}) for it in query.page_of(found)]


@router.post("/sessions")
def create_session(store: Stored, body: Body, query: Annotated[_Creating, Query()]) -> Any:
    given = parsed(_NewProject, body)
    dataset = find_dataset(store, given.reference_dataset_id).latest if given.reference_dataset_id else None
    new_id, traced = as_uuid(given.id or uuid.uuid4().hex), store.sessions.traced(given.name)
    if known := store.sessions.named(given.name):
        if query.upsert or known.id == new_id:
            return _described(store, known)
    elif not (dataset and store.runs.find(given.name)) and not store.sessions.find(new_id):
        with malformed_as_400():
            session = LangSmithProject(
                id=traced.id if traced else new_id,
                name=given.name,
                started_at=traced.started_at if traced else given.start_time or time.time(),
                ended_at=given.end_time,
                dataset=dataset,
                examples=given.num_examples,
                repetitions=given.num_repetitions,
                description=given.description,
                extra=given.extra,
            )
        return _saved(store, session)
    raise ConflictError(_EXISTS.fill(name=given.name))


@router.get("/sessions/{session_id:uuid}")
def get_session(store: Stored, session_id: UUID, query: Annotated[_OneProject, Query()]) -> Any:
    session = store.sessions.get(session_id)
    return _described(store, session) | (_stats(store, session) if query.include_stats else {})


@router.patch("/sessions/{session_id:uuid}")
def change_session(store: Stored, session_id: UUID, body: Body) -> Any:
    session, given = store.sessions.get(session_id), parsed(_Changes, body)
    if given.name not in (None, session.name):
        raise unsupported("'name'")
    changes = {"description": given.description, "extra": given.extra, "ended_at": given.end_time}
    with malformed_as_400():
        session = LangSmithProject.model_validate(
            dict(session) | {name: it for name, it in changes.items() if it is not None}
        )
    return _saved(store, session)


@router.delete("/sessions/{session_id:uuid}")
def delete_session(store: Stored, session_id: UUID) -> Any:
    session = store.sessions.get(session_id)
    store.rebuild_stale()  # An experiment's run is built from its project, so this is the last chance.
    store.sessions.delete(session)
    return {}


@router.post("/datasets/comparative")
def begin_comparison(store: Stored, body: Body) -> Any:
    """Give a comparison its id. No SDK call reads one back, so all that is kept is the feedback that bears the id."""
    given, now = parsed(_Comparison, body), iso(time.time())
    project_names(store, given.experiment_ids)
    return given.model_dump(include={"name", "description", "extra"}) | {
        "id": as_uuid(given.id or uuid.uuid4().hex),
        "reference_dataset_id": id_of(find_dataset(store, given.reference_dataset_id)),
        "tenant_id": TENANT,
        **dict.fromkeys(("created_at", "modified_at"), now),
    }


def _saved(store: Store, session: LangSmithProject) -> dict[str, Any]:
    store.sessions.put(session := session.model_copy(update={"dataset": _evaluated_version(store, session)}))
    return _described(store, session)


def _evaluated_version(store: Store, session: LangSmithProject) -> DatasetVersion | None:
    """`evaluate()` may run on an earlier version than the latest, and says which only as it ends."""
    metadata = (session.extra or {}).get("metadata")
    if session.dataset and isinstance(metadata, dict) and isinstance(moment := metadata.get("dataset_version"), str):
        with contextlib.suppress(NotFoundError):  # The dataset has been deleted since.
            dataset = find_dataset(store, id_of_name(store, session.dataset.name))
            if session.dataset in dataset.versions and moment != "latest" and moment not in dataset.details.tags:
                return version_at(dataset, moment) or session.dataset
    return session.dataset


def _stats(store: Store, session: LangSmithProject) -> dict[str, Any]:
    roots = RunSearch(Scan([session.name]), equal={"is_root": True}).all(store)
    return run_stats(roots) | {
        "feedback_stats": feedback_stats(
            it for root in roots for run in (root, *root.descendants()) for it in run.feedback
        ),
        "session_feedback_stats": feedback_stats(store.feedback.of_project_itself(session.name)),
    }


def _described(store: Store, session: LangSmithProject) -> dict[str, Any]:
    return {
        "id": session.id,
        "name": session.name,
        "tenant_id": TENANT,
        "reference_dataset_id": session.dataset and id_of_name(store, session.dataset.name),
        "description": session.description,
        "extra": session.extra,
        "start_time": iso(session.started_at),
        "end_time": session.ended_at and iso(session.ended_at),
    }
