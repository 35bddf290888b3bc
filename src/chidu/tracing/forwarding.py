"""Convert spans to OpenTelemetry's, with OpenInference attributes, and pass them to any exporter."""

import json
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from chidu.adapters.spans import documents_of, usage_of
from chidu.models.trace import COST, DEFAULT_PROJECT, USER, Span

_SCOPE = InstrumentationScope("chidu")


def as_open_telemetry(span: Span) -> ReadableSpan:
    def context(span_id: str) -> SpanContext:
        return SpanContext(int(span.trace_id, 16), int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))

    return ReadableSpan(
        name=span.name or "",
        context=context(span.id),
        parent=context(span.parent_id) if span.parent_id else None,
        resource=Resource({"service.name": span.project or DEFAULT_PROJECT}),
        attributes={name: value for name, value in _attributes(span).items() if value is not None},
        status=Status(StatusCode.ERROR, span.error) if span.error else Status(StatusCode.OK),
        start_time=round((span.start or 0) * 1e9),
        end_time=round((span.end or 0) * 1e9),
        instrumentation_scope=_SCOPE,
    )


def _attributes(span: Span) -> dict[str, Any]:
    usage = usage_of(span)
    attributes: dict[str, Any] = {
        "openinference.span.kind": (span.kind or "chain").upper(),
        "llm.model_name": span.model,
        "llm.token_count.prompt": usage and usage.input_tokens,
        "llm.token_count.completion": usage and usage.output_tokens,
        "session.id": span.session,
        **{key: (span.metadata or {}).get(key) for key in (USER, COST)},
        "tag.tags": span.tags,
        "metadata": json.dumps(span.metadata, ensure_ascii=False) if span.metadata else None,
    }
    for side, value in (("input", span.input), ("output", span.output)):
        if value is not None:
            attributes[f"{side}.value"] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            attributes[f"{side}.mime_type"] = "text/plain" if isinstance(value, str) else "application/json"
    listed = "reranker.output_documents" if span.kind == "reranker" else "retrieval.documents"
    for index, chunk in enumerate(documents_of(span) or ()):
        parts = {"id": chunk.id, "content": chunk.text, "score": chunk.score}
        attributes |= {f"{listed}.{index}.document.{name}": value for name, value in parts.items()}
    return attributes
