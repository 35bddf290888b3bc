"""LangSmith's routes that take runs, which are chidu's spans, and feedback.

Unlike a query, a run may have fields that chidu does not keep. Refusing it would lose the trace.
"""

import functools
from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter, Request

from chidu.adapters.json_values import tidied
from chidu.models.trace import UNKNOWN_TRACE, Batch
from chidu.server.access import needs
from chidu.server.langsmith.converting import feedback_as_score, objects_in, run_as_span, score_as_feedback
from chidu.server.langsmith.strict import unsupported
from chidu.server.requests import LARGEST_BODY, Stored, json_of, tidy_json_of
from chidu.store import Store
from chidu.store.langsmith.feedback import Feedback

router = APIRouter()

_INFO = {
    "version": "0.16.0",  # The SDKs warn that an earlier one lacks the newer query routes.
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


@router.get("/info")
@needs("ingest")
async def info() -> dict[str, Any]:
    return _INFO


@router.post("/runs/multipart", status_code=202)
@needs("ingest")
async def add_parts(request: Request, store: Stored) -> dict[str, Any]:
    def parse(body: bytes) -> Batch:
        objects = objects_in(body, request.headers.get("content-type", ""), 2).items()
        return _batch(store, [(key[0], {"id": key[1]} | it) for key, it in objects])

    await request.app.state.ingest_queue.take(request, parse)
    return {}


@router.post("/runs/batch", status_code=202)
@needs("ingest")
async def add_batch(request: Request, store: Stored) -> dict[str, Any]:
    def parse(body: bytes) -> Batch:
        sent = json_of(body)
        return _batch(store, ((how, tidied(run)) for how in ("post", "patch") for run in sent.get(how) or ()))

    await request.app.state.ingest_queue.take(request, parse)
    return {}


@router.post("/runs", status_code=202)
@needs("ingest")
async def add_run(request: Request, store: Stored) -> dict[str, Any]:
    await request.app.state.ingest_queue.take(request, lambda body: _batch(store, [("post", tidy_json_of(body))]))
    return {}


@router.patch("/runs/{run_id}", status_code=202)
@needs("ingest")
async def patch_run(request: Request, store: Stored, run_id: str) -> dict[str, Any]:
    def parse(body: bytes) -> Batch:
        return _batch(store, [("patch", tidy_json_of(body) | {"id": run_id})])

    await request.app.state.ingest_queue.take(request, parse)
    return {}


@router.post("/feedback")
@needs("ingest")
async def add_feedback(request: Request, store: Stored) -> dict[str, Any]:
    taken = Batch()

    def parse(body: bytes) -> Batch:
        sent = tidy_json_of(body)
        if sent.get("feedback_thread_id"):
            raise unsupported("'feedback_thread_id'")
        taken.scores = _batch(store, [("feedback", sent)]).scores
        return taken

    await request.app.state.ingest_queue.take(request, parse)
    assert isinstance(taken.scores[0], Feedback)
    return score_as_feedback(taken.scores[0], None)


def _batch(store: Store, sent: Iterable[tuple[str, dict[str, Any]]]) -> Batch:
    @functools.cache
    def project_of(session_id: str | None) -> str | None:
        session = store.sessions.find(session_id) if session_id else None
        return session.name if session else None

    batch = Batch()
    for how, it in sent:
        if how in ("post", "patch"):
            project = it.get("session_name") or project_of(it.get("session_id"))
            batch.spans.append(run_as_span(it, is_patch=how == "patch", project=project))
        elif how == "feedback":
            score = feedback_as_score(it, project_of(it.get("session_id")))
            # A run that chidu's tracer or OpenTelemetry sent is known to the SDKs by an id that is not its span's.
            if score.trace_id == UNKNOWN_TRACE and score.span_id and store.traces.has(score.span_id):
                details = score.details.model_copy(update={"trace_id": score.span_id})
                score = score.model_copy(update={"trace_id": score.span_id, "details": details})
            batch.scores.append(score)
    return batch
