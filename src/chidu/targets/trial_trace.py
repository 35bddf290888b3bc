"""The trace of one call to the app."""

import importlib
import logging
import sys
from typing import Self

from chidu.core.case import Case
from chidu.core.span import EXPERIMENTS_PROJECT, Span
from chidu.core.trial import AppError, Output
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

    def finish(self, output: Output | None, error: AppError | None) -> tuple[Output | None, list[Span]]:
        """The output, with what the app did not report taken from its steps, and the spans to store."""
        self._root.set(output=output and output.answer)
        self._root.end(f"{error}\n{error.traceback or ''}".strip() if error else None)
        raw = self._recorded[0].spans if self._recorded else []
        spans = [finished(span, EXPERIMENTS_PROJECT, None) for span in raw]
        if output and len(spans) > 1:
            output = TraceTree(spans).completed(output)
        try:
            return output, [
                finished(span, EXPERIMENTS_PROJECT, Masking.hook) for span in raw
            ] if Masking.hook else spans
        except Exception as failure:
            logging.getLogger("chidu").warning("chidu dropped a trace: its mask raised %s", type(failure).__name__)
            return output, []
