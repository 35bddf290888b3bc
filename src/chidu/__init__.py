"""chidu (尺度): a yardstick for RAG apps and agents, in Chinese and English."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chidu.analysis.results import Result
    from chidu.api.checking import check_dataset
    from chidu.api.comparing import acompare, compare, gate
    from chidu.api.estimation import estimate
    from chidu.api.evaluation import aevaluate, evaluate, load_report
    from chidu.api.generating import agenerate_dataset, generate_dataset
    from chidu.api.rescoring import arescore, rescore
    from chidu.api.traces import add_to_dataset, get_trace, search_traces
    from chidu.api.tracing import configure_tracing, current_trace_id, dropped, feedback, flush, span, trace
    from chidu.core.case import Case, Context
    from chidu.core.errors import ChiduError
    from chidu.core.score import Score
    from chidu.core.trial import Output, Trial
    from chidu.judges.llm.settings import LLMJudge
    from chidu.metrics.form import json_schema, regex
    from chidu.metrics.rubric import rubric
    from chidu.report.comparison import Comparison
    from chidu.report.report import Report
    from chidu.targets.http.settings import HttpTarget

__all__ = [
    "Case",
    "ChiduError",
    "Comparison",
    "Context",
    "HttpTarget",
    "LLMJudge",
    "Output",
    "Report",
    "Result",
    "Score",
    "Trial",
    "acompare",
    "add_to_dataset",
    "aevaluate",
    "agenerate_dataset",
    "arescore",
    "check_dataset",
    "compare",
    "configure_tracing",
    "current_trace_id",
    "dropped",
    "estimate",
    "evaluate",
    "feedback",
    "flush",
    "gate",
    "generate_dataset",
    "get_trace",
    "json_schema",
    "load_report",
    "regex",
    "rescore",
    "rubric",
    "search_traces",
    "span",
    "trace",
]

# Each name is imported on first use, so that `import chidu` costs an app next to nothing.
_HOMES = {
    "analysis.results": ("Result",),
    "api.checking": ("check_dataset",),
    "api.generating": ("agenerate_dataset", "generate_dataset"),
    "api.comparing": ("acompare", "compare", "gate"),
    "api.estimation": ("estimate",),
    "api.evaluation": ("aevaluate", "evaluate", "load_report"),
    "api.rescoring": ("arescore", "rescore"),
    "api.traces": ("add_to_dataset", "get_trace", "search_traces"),
    "api.tracing": ("configure_tracing", "current_trace_id", "dropped", "feedback", "flush", "span", "trace"),
    "core.case": ("Case", "Context"),
    "core.errors": ("ChiduError",),
    "core.score": ("Score",),
    "core.trial": ("Output", "Trial"),
    "judges.llm.settings": ("LLMJudge",),
    "metrics.form": ("json_schema", "regex"),
    "metrics.rubric": ("rubric",),
    "report.comparison": ("Comparison",),
    "report.report": ("Report",),
    "targets.http.settings": ("HttpTarget",),
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a real one.

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"chidu.{home}"), name)
        raise AttributeError(f"module 'chidu' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
