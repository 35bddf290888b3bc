"""The trace of one call to the app."""

import dataclasses
import importlib
import logging
import sys
from typing import Self

from chidu.core.case import Case
from chidu.core.scrubbing import scrubbed_trial
from chidu.core.span import EXPERIMENTS_PROJECT, Span
from chidu.core.trial import AppError, Output, Trial
from chidu.core.user_code import describe
from chidu.shapes.outputs import UnreadableOutputError, check_size
from chidu.shapes.traces import TraceTree
from chidu.tracing.finishing import Masking, finished
from chidu.tracing.live_span import LiveSpan
from chidu.tracing.recording import Recorded, current

_LANGCHAIN_TRACER = "chidu.tracing.langchain_tracer"


class TrialTrace:
    """While it is entered, the app's own spans and LangChain's runs join it."""

    def __init__(self, target: str, case: Case, repeat: int, run_name: str) -> None:
        if "langchain_core.runnables" in sys.modules and _LANGCHAIN_TRACER not in sys.modules:
            importlib.import_module(_LANGCHAIN_TRACER)
        self._case, self._repeat, self._read = case, repeat, 0
        self._recorded: list[Recorded] = []
        self._root = LiveSpan(target, "chain", lambda: self._recorded.append, is_trial=True)
        asked = {"question": case.question, "history": case.history} if case.history else case.question
        self._root.set(input=asked, metadata={"experiment": run_name, "case": case.id, "repeat": repeat})

    def __enter__(self) -> Self:
        self._root.begin()
        self._token = current.set(self._root.place)
        return self

    def __exit__(self, *exception: object) -> None:
        current.reset(self._token)

    @property
    def traceparent(self) -> str | None:
        """The W3C header by which another process's spans join it. None where tracing is off."""
        place = self._root.place
        return f"00-{place.recording.trace_id}-{place.span_id}-01" if place else None

    def completed(self, output: Output) -> Output:
        """With what the app did not report taken from its steps since the last call of this."""
        spans = self._root.place.recording.so_far if self._root.place else []
        new, self._read = spans[self._read :], len(spans)
        return TraceTree(finished(span, EXPERIMENTS_PROJECT, None) for span in new).completed(output) if new else output

    def finish(self, output: Output, error: AppError | None, latency: float) -> tuple[Trial, list[Span]]:
        """The trial, and the spans to store. With an error, only the output's tool calls are kept."""
        trial = _storable(Trial(self._case, self._repeat, output, error, latency))
        error = trial.error
        self._root.set(output=trial.output and trial.output.answer)
        self._root.end(f"{error}\n{error.traceback or ''}".strip() if error else None)
        try:
            spans = [
                finished(span, EXPERIMENTS_PROJECT, Masking.hook) for it in self._recorded[:1] for span in it.spans
            ]
        except Exception as failure:
            logging.getLogger("chidu").warning("chidu dropped a trace: its mask raised %s", type(failure).__name__)
            spans = []
        return dataclasses.replace(trial, trace_id=spans[0].trace_id if spans else None), spans


def _storable(trial: Trial) -> Trial:
    """Whatever the app returned, this costs at most its own trial."""
    try:
        trial = scrubbed_trial(trial)
        check_size(output := trial.output or Output())
    except (UnreadableOutputError, ValueError, TypeError, AttributeError, RecursionError) as problem:
        return scrubbed_trial(dataclasses.replace(trial, output=None, error=trial.error or describe(problem)))
    error = trial.error and trial.error.model_copy(update={"tool_calls": output.tool_calls})
    return dataclasses.replace(trial, output=None if error else output, error=error)
