"""Trace an app, and score it as it runs."""

import functools
import os
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar, overload

from chidu.errors import ChiduError
from chidu.models.score import given_score
from chidu.models.trace import DEFAULT_PROJECT, Kind, TraceScore, plain_id
from chidu.tracing import pipeline
from chidu.tracing.exporter import OtelExporter, destination_for, drops
from chidu.tracing.pipeline import Pipeline
from chidu.tracing.recording import Mask, Masking, masked, place_now
from chidu.tracing.spans import LiveSpan, check_kind, traced

P = ParamSpec("P")
T = TypeVar("T")


class _TracingState:
    pipeline: Pipeline | None = None
    enabled = True


def configure_tracing(
    *,
    project: str | None = None,
    db: str | os.PathLike[str] | None = None,
    server: str | None = None,
    exporter: Any = None,
    mask: Mask | None = None,
    tags: Iterable[str] = (),
    metrics: Any = None,
    judge: Any = "local",
    judge_base_url: str | None = None,
    fallback: str | Sequence[str] | None = None,
    sample_rate: float = 1,
    max_concurrency: int | None = None,
    skip_unfinished: bool = True,
    enabled: bool | None = None,
) -> None:
    """Say where this process's traces go, and which metrics score them. A later call replaces all of it.

    They go to `server` (CHIDU_SERVER), else to the store `db`, and also to any OpenTelemetry `exporter`. `mask`
    rewrites each text before it is stored, sent or judged. `sample_rate` is the share of traces that are scored.
    """
    project = project or os.environ.get("CHIDU_PROJECT") or DEFAULT_PROJECT
    tags = pipeline.check_options(project, mask, sample_rate, tags)
    if isinstance(metrics, list | tuple) and any(hasattr(metric, "evaluate_run") for metric in metrics):
        raise ChiduError(
            "An evaluate_run evaluator needs a LangChain run: use chidu.langchain.EvaluatorCallbackHandler."
        )
    evaluations = (
        pipeline.evaluations_for(metrics, judge, judge_base_url, fallback, max_concurrency, db) if metrics else None
    )
    destinations = [destination_for(db, server), *([OtelExporter(exporter)] if exporter else [])]
    _TracingState.pipeline = Pipeline(destinations, project, mask, tags, evaluations, sample_rate, skip_unfinished)
    by_environment = os.environ.get("CHIDU_TRACING", "").lower() not in ("0", "false", "off", "no")
    _TracingState.enabled, Masking.hook = by_environment if enabled is None else enabled, mask


def process_pipeline() -> Pipeline | None:
    """Return this process's tracing pipeline, or None if tracing is off."""
    if _TracingState.pipeline is None and _TracingState.enabled:
        try:
            configure_tracing()
        except (ChiduError, ValueError, OSError) as error:  # A bad variable must not break the app's request.
            _TracingState.enabled = False
            drops.warn("settings", "is not tracing: %s", error)
    return _TracingState.pipeline if _TracingState.enabled else None


def span(
    name: str,
    kind: Kind = "chain",
    *,
    input: object = None,
    tags: Iterable[str] | None = None,
    metadata: Mapping[str, object] | None = None,
) -> LiveSpan:
    """A step, for `with` or `async with`. Its `set` records the output, documents, tokens and more."""
    check_kind(kind)
    live = LiveSpan(name, kind, process_pipeline)
    if input is not None or tags or metadata:
        live.set(input=input, tags=tags, metadata=metadata)
    return live


@overload
def trace(function: Callable[P, T], /) -> Callable[P, T]: ...
@overload
def trace(
    name: str | None = None, *, kind: Kind = "chain", tags: Iterable[str] | None = None
) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
def trace(name: Any = None, *, kind: Kind = "chain", tags: Iterable[str] | None = None) -> Any:
    """Record each call of a function, coroutine or generator as a span, with its arguments and result."""
    check_kind(kind)
    labels = [tags] if isinstance(tags, str) else list(tags or ())

    def decorate(function: Callable[..., Any], shown: str | None = name) -> Callable[..., Any]:
        shown = shown or getattr(function, "__name__", type(function).__name__)
        return traced(function, functools.partial(span, str(shown), kind, tags=labels))

    return decorate(name, None) if callable(name) else decorate


def current_trace_id() -> str | None:
    """Return the current trace's id, or None outside a trace. Hand it to the user's client for feedback later."""
    place = place_now()
    return place.recording.trace_id if place else None


def feedback(trace_id: object, value: float | bool | None = None, *, name: str = "feedback", comment: str = "") -> None:
    """Record what a user thought of an answer. It is queued like a trace, so it never waits."""
    if (destination := process_pipeline()) and trace_id is not None:
        destination.add_scores([feedback_score(plain_id(trace_id), name, value, masked(comment, destination.mask))])


def feedback_score(trace_id: str, name: str, value: float | bool | None, comment: str) -> TraceScore:
    if value is None and not comment:
        raise ChiduError("Feedback needs a value or a comment.")
    try:
        score = given_score(value, comment)
        return TraceScore(id=uuid.uuid4().hex, trace_id=trace_id, name=name, source="feedback", score=score)
    except ValueError:
        raise ChiduError(
            "Feedback takes a trace's id, a name of 1 to 255 characters, and a number or a bool."
        ) from None


def flush(timeout: float | None = 30) -> bool:
    """Wait until the traces so far are scored and delivered. False if time ran out."""
    return pipeline.flush(timeout)


def dropped() -> dict[str, int]:
    """How many spans, scores and evaluations this process has had to drop."""
    return drops.counts
