"""A langchain-core tracer that records runs as spans. Importing this puts it on every run inside a chidu span."""

from contextvars import ContextVar
from typing import Any, cast
from uuid import UUID

from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.base import BaseTracer
from langchain_core.tracers.context import register_configure_hook
from langchain_core.tracers.schemas import Run

from chidu.adapters.traces import kind_of, session_in, users_tags
from chidu.tracing.recording import (
    RawSpan,
    Recording,
    Snapshot,
    SpanPosition,
    current,
    other_places,
    place_in_context,
    place_now,
)


class SpanTracer(BaseTracer):
    run_inline = True  # It only copies, which is cheaper than the hop to a thread.

    def __init__(self) -> None:
        super().__init__(_schema_format="original+chat")  # As LangSmith's tracer does, to keep messages apart.
        self._open: dict[UUID, tuple[SpanPosition, str | None]] = {}
        """Each open run's place, and its parent's span id."""

    def place_of(self, run_id: UUID | None) -> SpanPosition | None:
        return self._open[run_id][0] if run_id in self._open else None

    def _new_recording(self, run: Run) -> Recording | None:
        """Return the recording for a root run that is inside no chidu span, or None to leave it unrecorded."""
        return None

    def _root_ended(self, run: Run, recording: Recording, span: RawSpan) -> None:
        """Let a subclass act on a root run that has ended, before its span is added to its recording."""

    def _persist_run(self, run: Run) -> None:
        pass

    def _on_run_create(self, run: Run) -> None:
        if run.run_type == "chat_model":
            run.run_type = "llm"
        parent = self.place_of(run.parent_run_id)
        if (other := current.get() if parent else place_now()) and (not parent or other.start > parent.start):
            parent = other
        if recording := parent.recording if parent else self._new_recording(run):
            place = SpanPosition(recording, run.id.hex[-16:], run.start_time.timestamp())
            if parent and parent.span_id == place.span_id:  # Another of our tracers has this run too.
                return
            self._open[run.id] = place, parent and parent.span_id

    def _on_run_update(self, run: Run) -> None:
        if not run.parent_run_id:
            self._forget(run)
        if run.id not in self._open:
            return
        place, parent_id = self._open.pop(run.id)
        metadata = (run.extra or {}).get("metadata") or {}
        inputs, outputs, extra = Snapshot(run.inputs), Snapshot(None if run.error else run.outputs), Snapshot(metadata)
        span: RawSpan = {
            "id": place.span_id,
            "parent_id": parent_id,
            "name": run.name,
            "kind": kind_of(run.run_type),
            "start": place.start,
            "end": run.end_time.timestamp() if run.end_time else place.start,
            "input": inputs.value,
            "output": outputs.value,
            "error": None if getattr(run, "status", None) == "interrupted" else run.error,
            "model": metadata.get("ls_model_name") if run.run_type == "llm" else None,
            "tags": list(users_tags(run.tags)),
            "metadata": extra.value or None,
            "session": session_in(metadata),
        }
        if not run.parent_run_id:
            self._root_ended(run, place.recording, span)
        place.recording.add(span, inputs.size + outputs.size + extra.size)

    def _forget(self, run: Run) -> None:
        """Remove a run and its descendants from `order_map`, which the base class never empties."""
        waiting = [run]
        while waiting:
            self.order_map.pop((ended := waiting.pop()).id, None)
            waiting += ended.child_runs


class _InsideASpan:
    """Stands in for the context variable of a LangChain hook, and gives our tracer whenever a chidu span is open."""

    def __init__(self) -> None:
        self._tracer = SpanTracer()

    def get(self) -> SpanTracer | None:
        return self._tracer if place_in_context() else None


def _current_run() -> SpanPosition | None:
    manager: Any = (var_child_runnable_config.get() or {}).get("callbacks")
    tracers = (handler for handler in getattr(manager, "handlers", ()) if isinstance(handler, SpanTracer))
    return next(filter(None, (tracer.place_of(manager.parent_run_id) for tracer in tracers)), None)


register_configure_hook(cast("ContextVar[Any]", _InsideASpan()), inheritable=True, handle_class=SpanTracer)
other_places.append(_current_run)
