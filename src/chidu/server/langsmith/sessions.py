"""LangSmith's routes for projects, which it calls sessions. One with a dataset is an experiment."""

import uuid
from typing import Any

from fastapi import APIRouter, HTTPException

from chidu.models.trace import TraceQuery
from chidu.server.langsmith.converting import TENANT, as_uuid, dataset_id, iso, seconds
from chidu.server.langsmith.datasets import find_dataset
from chidu.server.requests import Body, Stored, malformed_as_400, tidy_json_of
from chidu.store.langsmith import LangSmithProject

router = APIRouter()


@router.get("/sessions")
def list_sessions(store: Stored, name: str | None = None, offset: int = 0, limit: int = 100) -> Any:
    if name is None:
        return list(map(_described, store.sessions.all()[offset : offset + limit]))
    session = store.sessions.named(name)
    if not session and store.traces.search(TraceQuery(project=name[:500], limit=1)).total:
        store.sessions.put(session := LangSmithProject(id=as_uuid(name), name=name))  # Traces alone make a project.
    return [_described(session)] if session and not offset else []


@router.post("/sessions")
def create_session(store: Stored, body: Body, upsert: bool = False) -> Any:
    with malformed_as_400():
        given = tidy_json_of(body)
        dataset = find_dataset(store, given["reference_dataset_id"]) if given.get("reference_dataset_id") else None
        session = LangSmithProject(
            id=str(uuid.UUID(given["id"]) if given.get("id") else uuid.uuid4()),
            name=given["name"],
            dataset=dataset,
            examples=given.get("num_examples"),
            repetitions=given.get("num_repetitions"),
            description=given.get("description"),
            extra=given.get("extra"),
        )
    if known := store.sessions.named(session.name):
        if upsert or known.id == session.id:
            return _described(known)
    elif not (dataset and store.runs.find(session.name)):
        store.sessions.put(session)
        return _described(session)
    raise HTTPException(409, "A project or run of this name already exists.")


@router.get("/sessions/{session_id}")
def get_session(store: Stored, session_id: str) -> Any:
    return _described(store.sessions.get(session_id))


@router.patch("/sessions/{session_id}")
def change_session(store: Stored, session_id: str, body: Body) -> Any:
    session = store.sessions.get(session_id)
    with malformed_as_400():
        given = tidy_json_of(body)
        changes = {
            "description": given.get("description"),
            "extra": given.get("extra"),
            "ended_at": seconds(given.get("end_time")),
        }
        session = LangSmithProject.model_validate(
            dict(session) | {name: it for name, it in changes.items() if it is not None}
        )
    store.sessions.put(session)
    return _described(session)


def _described(session: LangSmithProject) -> dict[str, Any]:
    return {
        "id": session.id,
        "name": session.name,
        "tenant_id": TENANT,
        "reference_dataset_id": session.dataset and dataset_id(session.dataset.name),
        "description": session.description,
        "extra": session.extra,
        "start_time": iso(session.started_at),
        "end_time": session.ended_at and iso(session.ended_at),
    }
