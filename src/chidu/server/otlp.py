"""Receive OpenTelemetry traces by OTLP over HTTP, in protobuf or JSON."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from chidu.adapters.json_values import TooDeepError, tidied
from chidu.models.trace import DEEPEST, Batch, Span
from chidu.server.access import needs
from chidu.server.langsmith.otel import RunReader, is_also_sent_as_a_run
from chidu.server.requests import Stored, json_of
from chidu.store.langsmith.otel_runs import RUN_TYPE
from chidu.tracing.conventions import read_attributes

PATH, PROTOBUF = "/v1/traces", "application/x-protobuf"
LANGSMITH_PATH = f"/langsmith/otel{PATH}"
_PROJECT_KEYS = ("chidu.project", "openinference.project.name", "service.name")
_HEX = re.compile("0*[1-9a-f][0-9a-f]*")
_HAS_REMOTE_PARENT = 0x200
_FAILED = (2, "STATUS_CODE_ERROR")

router = APIRouter()


@dataclass(slots=True)
class _Received:
    resource: dict[str, Any]
    trace_id: str
    id: str
    parent_id: str
    name: str
    start: int
    end: int
    flags: int
    failure: str | None
    attributes: dict[str, Any]
    exception: dict[str, Any]


@dataclass
class _Rejects:
    count: int = 0
    reasons: set[str] = field(default_factory=set)


@router.post(PATH, include_in_schema=False)
@router.post(LANGSMITH_PATH, include_in_schema=False)
@needs("ingest")
async def export(request: Request, store: Stored) -> Response:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind not in (PROTOBUF, "application/json"):
        raise HTTPException(415, f"The Content-Type must be {PROTOBUF} or application/json.")
    read, rejects = _from_protobuf if kind == PROTOBUF else _from_json, _Rejects()
    project, is_langsmiths = request.headers.get("langsmith-project"), request.url.path == LANGSMITH_PATH

    def parse(body: bytes) -> Batch:
        received = (it for it in read(body) if not (is_langsmiths and is_also_sent_as_a_run(it.attributes)))
        return Batch(list(_spans(received, rejects, RunReader(store), project)))

    await request.app.state.ingest_queue.take(request, parse)
    count, why = rejects.count, " ".join(sorted(rejects.reasons))
    if kind != PROTOBUF:
        return JSONResponse({"partialSuccess": {"rejectedSpans": str(count), "errorMessage": why}} if count else {})
    partly = ExportTracePartialSuccess(rejected_spans=count, error_message=why)
    reply = ExportTraceServiceResponse(partial_success=partly if count else None)
    return Response(reply.SerializeToString(), media_type=PROTOBUF)


def refusal(request: Request, status: int, message: str, headers: Any) -> Response:
    """Build an error response as a google.rpc.Status, in the request's own content type."""
    if PROTOBUF not in request.headers.get("content-type", ""):
        return JSONResponse({"message": message}, status, headers)
    # A partial success has its text in the same field as a Status, which spares a package for one message.
    text = ExportTracePartialSuccess(error_message=message)
    return Response(text.SerializeToString(), status, headers, PROTOBUF)


def _spans(received: Iterable[_Received], rejects: _Rejects, runs: RunReader, given: str | None) -> Iterator[Span]:
    for it in received:
        if (len(it.trace_id), len(it.id)) != (32, 16) or not (_HEX.fullmatch(it.trace_id) and _HEX.fullmatch(it.id)):
            rejects.count += 1
            rejects.reasons.add("A trace id is 32 hex digits and a span id 16, not all zero.")
            continue
        names = (
            str(source[key]) for key in _PROJECT_KEYS for source in (it.attributes, it.resource) if source.get(key)
        )
        project = given or next((name for name in names if not name.startswith("unknown_service")), None)
        has_parent = _HEX.fullmatch(it.parent_id)
        fields: dict[str, Any] = {
            "name": it.name,
            "parent_id": it.parent_id if has_parent else None,
            "called_remotely": bool(has_parent and it.flags & _HAS_REMOTE_PARENT) or None,
            "error": None if it.failure is None else _error(it),
            "project": project,
        }
        if RUN_TYPE in it.attributes:
            fields |= runs.fields(it.attributes, {} if it.failure is None else it.exception, not has_parent)
        else:
            fields |= read_attributes(it.attributes)
        yield Span(trace_id=it.trace_id, id=it.id, start=it.start / 1e9 or None, end=it.end / 1e9 or None, **fields)


def _error(span: _Received) -> str:
    kind, message, stack = (span.exception.get(f"exception.{part}") for part in ("type", "message", "stacktrace"))
    headline = span.failure or ": ".join(str(part) for part in (kind, message) if part) or "Error"
    return f"{headline}\n{stack}" if stack else headline


def _from_protobuf(body: bytes) -> Iterator[_Received]:
    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise HTTPException(400, "The body is no OTLP protobuf message, or is nested too deeply.") from None
    for group in request.resource_spans:
        resource = _protobuf_pairs(group.resource.attributes)
        for it in (span for scope in group.scope_spans for span in scope.spans):
            failed = it.status.code in _FAILED
            exceptions = [event for event in it.events if event.name == "exception"] if failed else []
            yield _Received(
                *(resource, it.trace_id.hex(), it.span_id.hex(), it.parent_span_id.hex(), it.name),
                *(it.start_time_unix_nano, it.end_time_unix_nano, it.flags, it.status.message if failed else None),
                _protobuf_pairs(it.attributes),
                _protobuf_pairs(exceptions[-1].attributes) if exceptions else {},
            )


def _protobuf_pairs(pairs: Iterable[Any]) -> dict[str, Any]:
    return {pair.key: _protobuf_value(pair.value) for pair in pairs}


def _protobuf_value(value: Any) -> Any:
    if text := value.string_value:
        return text
    match kind := value.WhichOneof("value"):
        case "array_value":
            return list(map(_protobuf_value, value.array_value.values))
        case "kvlist_value":
            return tidied(_protobuf_pairs(value.kvlist_value.values))
        case None | "bytes_value":
            return None
    return tidied(getattr(value, kind))


def _from_json(body: bytes) -> Iterator[_Received]:
    """Read the spans of an OTLP JSON body. Protobuf's own JSON reader would take the hex ids for base64."""
    for group in json_of(body).get("resourceSpans") or ():
        resource = _json_pairs((group.get("resource") or {}).get("attributes"))
        for it in (span for scope in group.get("scopeSpans") or () for span in scope.get("spans") or ()):
            status = it.get("status") or {}
            exceptions = [event for event in it.get("events") or () if event.get("name") == "exception"]
            trace_id, span_id, parent_id = (
                (it.get(key) or "").lower() for key in ("traceId", "spanId", "parentSpanId")
            )
            start, end, flags = (int(it.get(key) or 0) for key in ("startTimeUnixNano", "endTimeUnixNano", "flags"))
            yield _Received(
                *(resource, trace_id, span_id, parent_id, tidied(it.get("name") or ""), start, end, flags),
                tidied(str(status.get("message") or "")) if status.get("code") in _FAILED else None,
                _json_pairs(it.get("attributes")),
                _json_pairs(exceptions[-1].get("attributes")) if exceptions else {},
            )


def _json_pairs(pairs: Any, depth: int = 0) -> dict[str, Any]:
    return {tidied(str(pair["key"])): _json_value(pair.get("value") or {}, depth) for pair in pairs or ()}


def _json_value(value: dict[str, Any], depth: int) -> Any:
    if depth > DEEPEST:
        raise TooDeepError
    match value:
        case {"stringValue": str() as text}:
            return tidied(text)
        case {"intValue": int() | str() as number}:
            return int(number)
        case {"doubleValue": int() | float() | str() as number}:
            return tidied(float(number))
        case {"boolValue": bool() as flag}:
            return flag
        case {"arrayValue": dict() as items}:
            return [_json_value(item, depth + 1) for item in items.get("values") or ()]
        case {"kvlistValue": dict() as items}:
            return tidied(_json_pairs(items.get("values"), depth + 1))
    return None
