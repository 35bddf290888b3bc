"""The JSON API for traces, feedback, pushing runs and reading datasets."""

import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from chidu.adapters.json_values import tidied
from chidu.analysis.run import StoredRun
from chidu.api.erasing import erase
from chidu.api.traces import Trace, add_trace, open_trace, trace_query
from chidu.api.tracing import feedback_score
from chidu.datasets.writing import write_cases
from chidu.models.trace import Batch, Span, TraceQuery, TraceScore, plain_id
from chidu.runner.remote import DatasetCases, DatasetList, ListedDataset
from chidu.server.access import needs
from chidu.server.requests import Body, Calling, Stored, malformed_as_400, tidy_json_of, unpacked
from chidu.store.baselines import LARGEST_PUSH, Archive
from chidu.store.erasure import Erasure
from chidu.store.traces import TracePage
from chidu.store.transfer import receive

_ANY_OBJECT = {"requestBody": {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}}
_MOST_VALUES = 10_000_000
_A_FILE = "application/octet-stream"


class ErrorReply(BaseModel):
    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    it: {"model": ErrorReply} for it in (400, 401, 403, 404, 409, 413, 422, 503)
}
router = APIRouter(prefix="/api/v1", responses=REFUSALS)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Feedback(Strict):
    name: str = Field(default="feedback", min_length=1, max_length=255)
    value: bool | float | None = None
    comment: str = Field(default="", max_length=100_000)


class NewCase(Strict):
    dataset: str = Field(max_length=255)
    reference: str | None = Field(default=None, max_length=10_000_000, description="The right answer.")
    question: str | None = Field(default=None, max_length=10_000_000, description="By default the trace's own.")
    replace: bool = Field(default=False, description="Overwrite the reference that the case has.")


class AddedCase(BaseModel):
    dataset: str
    version: int
    case_id: str


class Spans(Strict):
    spans: list[Span] = Field(default_factory=list)
    scores: list[TraceScore] = Field(default_factory=list)


def _search(
    q: Annotated[str | None, Query(description="Words in any input, output or chunk; or a trace's id.")] = None,
    project: str | None = None,
    tag: Annotated[list[str] | None, Query()] = None,
    error: Annotated[bool | None, Query(description="Whether any step failed.")] = None,
    score: Annotated[list[str] | None, Query(description="Such as faithfulness<1.")] = None,
    session: str | None = None,
    user: str | None = None,
    disliked: Annotated[bool, Query(description="Only those with a thumbs-down.")] = False,
    slower_than: Annotated[float | None, Query(description="In seconds.")] = None,
    dearer_than: float | None = None,
    since: Annotated[str | None, Query(description="An ISO time, or an age such as 24h.")] = None,
    until: str | None = None,
    limit: int = 50,
    offset: int = 0,
) -> TraceQuery:
    plain = {"text": q, "project": project, "error": error, "session": session, "user": user, "disliked": disliked}
    bounds = {"slower_than": slower_than, "dearer_than": dearer_than, "limit": limit, "offset": offset}
    return trace_query(tags=tag or (), scores=score or (), since=since, until=until, **plain, **bounds)


Search = Annotated[TraceQuery, Depends(_search)]


@router.get("/traces")
def search_traces(store: Stored, query: Search) -> TracePage:
    """The newest traces that match every filter."""
    return store.traces.search(query)


@router.delete("/traces")
@needs("administer")
def delete_traces(
    request: Request,
    store: Stored,
    user: Annotated[list[str] | None, Query()] = None,
    session: Annotated[list[str] | None, Query()] = None,
    id: Annotated[list[str] | None, Query()] = None,
    project: Annotated[str | None, Query(description="That of the sessions, if several have them.")] = None,
    cases: Annotated[bool, Query(description="Erase the cases that were made from them, from every version.")] = False,
    dry_run: Annotated[bool, Query(description="Only say what would go.")] = False,
) -> Erasure:
    """Erase the traces of users, of sessions, or of these ids, for good."""
    if unknown := set(request.query_params) - {"user", "session", "id", "project", "cases", "dry_run"}:
        raise HTTPException(400, f"Deleting takes no {min(unknown)!r:.40}, so nothing was deleted.")
    return erase(store, user, session, id, project, cases=cases, confirm=not dry_run)


@router.get("/traces/{trace_id}")
def get_trace(store: Stored, trace_id: str) -> Trace:
    """One trace, with its spans and scores."""
    return open_trace(store, trace_id)


@router.post("/traces/{trace_id}/feedback", status_code=201)
@needs("ingest")
def add_feedback(request: Request, store: Stored, trace_id: str, given: Feedback) -> TraceScore:
    """Record what a user thought of the answer. It may come before its trace, and replaces an earlier value."""
    score = feedback_score(plain_id(trace_id), given.name, given.value, tidied(given.comment))
    store.traces.add(Batch(scores=[score]))
    request.app.state.wake_rules()
    return score


@router.post("/traces/{trace_id}/case", status_code=201)
def add_to_dataset(store: Stored, caller: Calling, trace_id: str, given: NewCase) -> AddedCase:
    """Add the trace to a dataset, as its next version."""
    version, case_id, _ = add_trace(
        store,
        trace_id,
        given.dataset,
        tidied(given.reference),
        tidied(given.question),
        caller.name,
        replace=given.replace,
    )
    return AddedCase(dataset=version.name, version=version.number, case_id=case_id)


@router.post("/ingest", include_in_schema=False)
@needs("ingest")
async def ingest(request: Request) -> dict[str, Any]:
    """What chidu's own tracing sends."""

    def parse(body: bytes) -> Batch:
        given = Spans.model_validate(tidy_json_of(body))
        return Batch(given.spans, given.scores)

    await request.app.state.ingest_queue.take(request, parse)
    return {}


class Pushed(BaseModel):
    name: str
    dataset: str
    version: int


@router.post("/runs", status_code=201, openapi_extra=_ANY_OBJECT)
def push_run(request: Request, store: Stored, caller: Calling, body: Body, replace: bool = False) -> Pushed:
    """Store a finished run, as `chidu push` sends it. `replace` discards an unlabelled run of that name."""
    with malformed_as_400():
        content = unpacked(body, request.headers.get("content-encoding"), LARGEST_PUSH, _MOST_VALUES)
        archive = Archive.model_validate_json(content)
    info = receive(store.database, archive, caller.name, replace)
    StoredRun(store, info).cache.summary()  # Now, so that its pages open at once.
    return Pushed(name=info.name, dataset=info.dataset.name, version=info.dataset.number)


@router.get("/datasets")
def list_datasets(store: Stored) -> DatasetList:
    """Each dataset's name and latest version, under `items`."""
    latest = store.datasets.latest()
    return DatasetList(items=[ListedDataset(name=it.name, version=it.number, size=it.size) for it in latest])


@router.get("/datasets/cases", response_model_exclude_defaults=True)
def get_cases(store: Stored, name: str) -> DatasetCases:
    """A version's cases just as they are stored, for `chidu run --server`. `name` may end in @VERSION."""
    version = store.datasets.get(name)
    return DatasetCases(
        name=version.name,
        version=version.number,
        answers_may_be_references=version.answers_may_be_references,
        cases=list(store.datasets.cases(version).cases),
    )


@router.get("/datasets/export", response_class=Response, responses={200: {"content": {_A_FILE: {}}}})
def export_dataset(store: Stored, name: str, format: Literal["xlsx", "csv", "jsonl"] = "jsonl") -> Response:
    """A dataset as a file. `name` may end in @VERSION."""
    version = store.datasets.get(name)
    with tempfile.TemporaryDirectory() as folder:
        write_cases(store.datasets.cases(version), file := Path(folder, f"cases.{format}"))
        saved_as = quote(f"{version.name}.{format}", safe="")
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{saved_as}"}
        return Response(file.read_bytes(), media_type=_A_FILE, headers=headers)
