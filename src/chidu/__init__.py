"""chidu (尺度): a yardstick for RAG apps and agents, in Chinese and English."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chidu.analysis.results import Result
    from chidu.api.comparing import acompare, compare, gate
    from chidu.api.datasets import agenerate_dataset, check_dataset, generate_dataset
    from chidu.api.erasing import delete_traces
    from chidu.api.evaluation import aevaluate, arescore, estimate, evaluate, load_report, rescore
    from chidu.api.sweeping import asweep, leaderboard, sweep
    from chidu.api.topics import add_topic_to_dataset, find_topics
    from chidu.api.traces import add_to_dataset, get_trace, search_traces
    from chidu.api.tracing import configure_tracing, current_trace_id, dropped, feedback, flush, span, trace
    from chidu.errors import ChiduError, JudgeError
    from chidu.judges.base import Judge
    from chidu.judges.llm.settings import LLMJudge
    from chidu.metrics.custom import metric, rubric
    from chidu.metrics.form import json_schema, regex
    from chidu.models.case import Case, Context
    from chidu.models.run import Spend
    from chidu.models.score import Score
    from chidu.models.trial import Output, Trial
    from chidu.models.verdict import (
        Choice,
        Claim,
        Coverage,
        CoverageRequest,
        Grading,
        GradingRequest,
        Grounding,
        GroundingRequest,
        PreferenceRequest,
        RubricRequest,
        Statement,
    )
    from chidu.report.comparison import Comparison
    from chidu.report.leaderboard import Leaderboard
    from chidu.report.report import Report
    from chidu.targets.http.settings import HttpTarget

__all__ = [
    "Case",
    "ChiduError",
    "Choice",
    "Claim",
    "Comparison",
    "Context",
    "Coverage",
    "CoverageRequest",
    "Grading",
    "GradingRequest",
    "Grounding",
    "GroundingRequest",
    "HttpTarget",
    "Judge",
    "JudgeError",
    "LLMJudge",
    "Leaderboard",
    "Output",
    "PreferenceRequest",
    "Report",
    "Result",
    "RubricRequest",
    "Score",
    "Spend",
    "Statement",
    "Trial",
    "acompare",
    "add_to_dataset",
    "add_topic_to_dataset",
    "aevaluate",
    "agenerate_dataset",
    "arescore",
    "asweep",
    "check_dataset",
    "compare",
    "configure_tracing",
    "current_trace_id",
    "delete_traces",
    "dropped",
    "estimate",
    "evaluate",
    "feedback",
    "find_topics",
    "flush",
    "gate",
    "generate_dataset",
    "get_trace",
    "json_schema",
    "leaderboard",
    "load_report",
    "metric",
    "regex",
    "rescore",
    "rubric",
    "search_traces",
    "span",
    "sweep",
    "trace",
]

# Each name is imported on first use, so that `import chidu` costs an app next to nothing.
_HOMES = {
    "analysis.results": ("Result",),
    "api.comparing": ("acompare", "compare", "gate"),
    "api.datasets": ("agenerate_dataset", "check_dataset", "generate_dataset"),
    "api.erasing": ("delete_traces",),
    "api.evaluation": ("aevaluate", "arescore", "estimate", "evaluate", "load_report", "rescore"),
    "api.sweeping": ("asweep", "leaderboard", "sweep"),
    "api.topics": ("add_topic_to_dataset", "find_topics"),
    "api.traces": ("add_to_dataset", "get_trace", "search_traces"),
    "api.tracing": ("configure_tracing", "current_trace_id", "dropped", "feedback", "flush", "span", "trace"),
    "errors": ("ChiduError", "JudgeError"),
    "judges.base": ("Judge",),
    "judges.llm.settings": ("LLMJudge",),
    "metrics.custom": ("metric", "rubric"),
    "metrics.form": ("json_schema", "regex"),
    "models.case": ("Case", "Context"),
    "models.run": ("Spend",),
    "models.score": ("Score",),
    "models.trial": ("Output", "Trial"),
    "models.verdict": (
        "Choice",
        "Claim",
        "Coverage",
        "CoverageRequest",
        "Grading",
        "GradingRequest",
        "Grounding",
        "GroundingRequest",
        "PreferenceRequest",
        "RubricRequest",
        "Statement",
    ),
    "report.comparison": ("Comparison",),
    "report.leaderboard": ("Leaderboard",),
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
