"""Online evaluation for LangChain and LangGraph: attach one handler, and tracing is evaluating."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any

from chidu.errors import missing_extra

try:
    from langchain_core.tracers.schemas import Run
except ImportError:
    raise ImportError(missing_extra("chidu.langchain", "langchain").en) from None

from chidu.api.tracing import process_pipeline
from chidu.models.trace import DEFAULT_PROJECT, ONLINE_METRICS
from chidu.tracing import pipeline
from chidu.tracing.exporter import destination_for
from chidu.tracing.langchain_tracer import SpanTracer
from chidu.tracing.pipeline import Pipeline
from chidu.tracing.recording import Mask, Masking, RawSpan, Recording, is_judging

__all__ = ["EvaluatorCallbackHandler"]


class EvaluatorCallbackHandler(SpanTracer):
    """Stores each root run as a trace, and scores it off the request's path. Pass it in `callbacks=[...]`.

    `evaluators` (or `metrics`) are chidu metrics and objects with LangSmith's `evaluate_run`; by default faithfulness,
    answer_relevancy and answer_rate. `skip_unfinished` leaves runs that raised unscored. The other options are those
    of `chidu.configure_tracing`, from which `project`, `db`, `server` and `mask` take their defaults.
    """

    name = "chidu_evaluator"

    def __init__(
        self,
        evaluators: Any = None,
        *,
        metrics: Any = None,
        judge: Any = "local",
        judge_base_url: str | None = None,
        fallback: str | Sequence[str] | None = None,
        max_concurrency: int | None = None,
        sample_rate: float = 1,
        skip_unfinished: bool = True,
        tags: Iterable[str] = (),
        project: str | None = None,
        db: str | os.PathLike[str] | None = None,
        server: str | None = None,
        mask: Mask | None = None,
    ) -> None:
        super().__init__()
        shared = process_pipeline()
        self._enabled = shared is not None
        base = shared or Pipeline([], DEFAULT_PROJECT)
        lists = [it if isinstance(it, list | tuple) else [it] for it in (evaluators, metrics) if it is not None]
        specs = [spec for listed in lists for spec in listed] if lists else list(ONLINE_METRICS)
        self._pipeline = dataclasses.replace(
            base,
            destinations=[destination_for(db, server)] if db or server else base.destinations,
            project=project or base.project,
            mask=mask or Masking.hook,
            tags=(*base.tags, *pipeline.check_options(project or base.project, mask, sample_rate, tags)),
            evaluations=pipeline.evaluations_for(specs, judge, judge_base_url, fallback, max_concurrency, db)
            if specs
            else None,
            sample_rate=sample_rate,
            skip_unfinished=skip_unfinished,
        )

    def wait_for_futures(self, timeout: float | None = None) -> bool:
        """Wait until the runs so far are scored and stored. False if time ran out, or the destination is down."""
        pools = [self._pipeline.evaluations] if self._pipeline.evaluations else []
        return pipeline.flush(timeout, pools, patient=timeout is not None)

    def _new_recording(self, run: Run) -> Recording | None:
        return Recording(run.id.hex, self._pipeline.send) if self._enabled and not is_judging.get() else None

    def _root_ended(self, run: Run, recording: Recording, span: RawSpan) -> None:
        if recording.is_trial:  # A run scores its own trials.
            return
        owner = recording.sink if isinstance(recording.sink, Pipeline) else None
        if owner:  # Inside a chidu span, whose pipeline stores the trace.
            span["tags"] += self._pipeline.tags
        spans = [*recording.so_far, span | {"trace_id": recording.trace_id}]
        self._pipeline.evaluate(spans, recording.size, run, owner)
