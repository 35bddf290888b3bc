"""LangSmith's routes for runs, which are chidu's spans, and for feedback."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request

from chidu.adapters.json_values import tidied
from chidu.adapters.traces import TraceTree
from chidu.errors import NotFoundError
from chidu.models.trace import DEFAULT_PROJECT, Batch, Span, TraceQuery, plain_id
from chidu.server.access import needs
from chidu.server.langsmith.converting import (
    as_uuid,
    dotted_orders,
    feedback_as_score,
    objects_in,
    run_as_span,
    score_as_feedback,
    seconds,
    span_as_run,
)
from chidu.server.requests import LARGEST_BODY, Stored, json_of, malformed_as_400, tidy_json_of
from chidu.store import Store

router = APIRouter()

_INFO = {
    "version": "0.10.0",
    # Without every one of these keys, the Python SDK's sender thread dies.
    "batch_ingest_config": {
        "use_multipart_endpoint": True,
        "size_limit": 100,
        "size_limit_bytes": LARGEST_BODY // 2,
        "scale_up_nthreads_limit": 4,
        "scale_up_qsize_trigger": 1000,
        "scale_down_nempty_trigger": 4,
    },
    "instance_flags": dict.fromkeys(
        ("zstd_compression_enabled", "gzip_body_enabled", "dataset_examples_multipart_enabled"), True
    ),
}
_TRACES_A_PAGE = 100
_UNSUPPORTED_FILTERS = ("filter", "trace_filter", "tree_filter", "query")


@router.get("/info")
@needs("ingest")
async def info() -> dict[str, Any]:
    return _INFO


@router.post("/runs/multipart", status_code=202)
@needs("ingest")
async def add_parts(request: Request, store: Stored) -> dict[str, Any]:
    def parse(body: bytes) -> Batch:
        objects = objects_in(body, request.headers.get("content-type", ""), 2).items()
        runs = [(key[0], {"id": key[1]} | run) for key, run in objects if key[0] in ("post", "patch")]
        return Batch(_spans(store, runs), [feedback_as_score(it) for key, it in objects if key[0] == "feedback"])

    await request.app.state.ingest_queue.take(request, parse)
    return {}


@router.post("/runs/batch", status_code=202)
@needs("ingest")
async def add_batch(request: Request, store: Stored) -> dict[str, Any]:
    def parse(body: bytes) -> Batch:
        sent = json_of(body)
        return Batch(_spans(store, ((how, tidied(run)) for how in ("post", "patch") for run in sent.get(how) or ())))

    await request.app.state.ingest_queue.take(request, parse)
    return {}


@router.post("/runs", status_code=202)
@needs("ingest")
async def add_run(request: Request, store: Stored) -> dict[str, Any]:
    await request.app.state.ingest_queue.take(
        request, lambda body: Batch(_spans(store, [("post", tidy_json_of(body))]))
    )
    return {}


@router.patch("/runs/{run_id}", status_code=202)
@needs("ingest")
async def patch_run(request: Request, store: Stored, run_id: str) -> dict[str, Any]:
    def parse(body: bytes) -> Batch:
        return Batch(_spans(store, [("patch", tidy_json_of(body) | {"id": run_id})]))

    await request.app.state.ingest_queue.take(request, parse)
    return {}


@router.post("/feedback")
@needs("ingest")
async def add_feedback(request: Request) -> dict[str, Any]:
    taken = Batch()

    def parse(body: bytes) -> Batch:
        taken.scores.append(feedback_as_score(tidy_json_of(body)))
        return taken

    await request.app.state.ingest_queue.take(request, parse)
    return score_as_feedback(taken.scores[0])


@router.get("/feedback")
def list_feedback(
    store: Stored,
    run: Annotated[list[str], Query()],
    key: Annotated[list[str] | None, Query()] = None,
    offset: int = 0,
    limit: int = 100,
) -> list[dict[str, Any]]:
    found = [
        score_as_feedback(score)
        for span in filter(None, (store.traces.span(plain_id(run_id)) for run_id in run))
        for score in store.traces.scores_of(span.trace_id)
        if (score.span_id or score.trace_id) == span.id and (not key or score.name in key)
    ]
    return found[offset : offset + limit]


@router.get("/runs/{run_id}")
def get_run(store: Stored, run_id: str) -> dict[str, Any]:
    if span := store.traces.span(plain_id(run_id)):
        return _as_runs(store, [span])[0]
    raise NotFoundError(f"There is no run {run_id}.")


@router.post("/runs/query")
@needs("view")
def query_runs(store: Stored, wanted: dict[str, Any]) -> dict[str, Any]:
    if any(wanted.get(name) for name in _UNSUPPORTED_FILTERS):
        raise HTTPException(400, "chidu does not take LangSmith's filter expressions. Search with /api/v1/traces.")
    with malformed_as_400():
        spans, cursor = _candidates(store, wanted)
        tests: dict[str, Callable[[Span], object]] = {
            "is_root": lambda span: span.parent_id is None,
            "error": lambda span: bool(span.error),
            "run_type": lambda span: span.kind,
            "parent_run": lambda span: span.parent_id and as_uuid(span.parent_id),
        }
        kept = [it for it in spans if all(wanted.get(name) in (None, test(it)) for name, test in tests.items())]
    return {"runs": _as_runs(store, kept), "cursors": {"next": cursor}}


def _candidates(store: Store, wanted: dict[str, Any]) -> tuple[list[Span], str | None]:
    if wanted.get("id"):
        return list(filter(None, (store.traces.span(plain_id(run_id)) for run_id in wanted["id"]))), None
    if wanted.get("trace"):
        return store.traces.spans_of(plain_id(wanted["trace"])), None
    (session_id,) = wanted["session"]
    offset, project = int(wanted.get("cursor") or 0), store.sessions.get(session_id).name
    since = seconds(wanted.get("start_time"))
    page = store.traces.search(TraceQuery(project=project, since=since, offset=offset, limit=_TRACES_A_PAGE))
    spans = [span for trace in page.items for span in store.traces.spans_of(trace.id)]
    return spans, str(offset + _TRACES_A_PAGE) if offset + _TRACES_A_PAGE < page.total else None


def _as_runs(store: Store, spans: list[Span]) -> list[dict[str, Any]]:
    traces = {it: store.traces.spans_of(it) for it in {span.trace_id for span in spans}}
    orders = {it: dotted_orders(TraceTree(whole or spans)) for it, whole in traces.items()}
    runs = []
    for span in spans:
        session = store.sessions.named(project := span.project or DEFAULT_PROJECT)
        runs.append(span_as_run(span, session.id if session else as_uuid(project), orders[span.trace_id][span.id]))
    return runs


def _spans(store: Store, runs: Iterable[tuple[str, dict[str, Any]]]) -> list[Span]:
    def project_of(run: dict[str, Any]) -> str | None:
        session = (
            None if run.get("session_name") or not run.get("session_id") else store.sessions.find(run["session_id"])
        )
        return session.name if session else None

    return [run_as_span(run, is_patch=how == "patch", project=project_of(run)) for how, run in runs]
