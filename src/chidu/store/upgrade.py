"""Bring up to date the JSON of a store before revision 5, or of a baseline of version 1.

Those left out each field that had its default. The tables here are the defaults of that time, and must never change.
"""

import contextlib
import re
from collections.abc import Callable
from typing import Any

from chidu.datasets.agent_columns import OWN_FIELDS, AgentColumns
from chidu.datasets.errors import BadInputError
from chidu.models.case import Case

Json = dict[str, Any]

DEFAULTS: dict[str, Json] = {
    "Context": {"text": "", "id": None, "score": None},
    "ToolCall": {"arguments": {}, "parallel": False},
    "ExpectedCall": {"arguments": None, "parallel": False},
    "Case": {"question": "", "answerable": True, "goal": "", "metadata": {}}
    | dict.fromkeys(["answer", "contexts", "group", "expected_tools", "tool_calls"])
    | {name: [] for name in ("references", "reference_contexts", "relevant_ids", "history", "tags")}
    | {name: [] for name in ("script", "forbidden_tools", "transcript")},
    "Usage": {"input_tokens": 0, "output_tokens": 0, "cost": None},
    "Output": {"tool_calls": [], "transcript": [], "held_a_secret": False}
    | dict.fromkeys(["answer", "contexts", "usage", "first_token"]),
    "AppError": {"traceback": None, "tool_calls": []},
    "Evidence": {"chunks": [], "quote": None},
    "Score": {"reason": "", "evidence": []} | dict.fromkeys(["value", "passed", "kind", "raw", "confidence"]),
    "Claim": {"reason": "", "chunk": None, "quote": None, "confidence": None},
    "Statement": {"chunks": [], "quote": None, "confidence": None},
    "Grading": {"confidence": None},
    "JudgeFailure": {"raw": None},
    "Spend": {"estimated": False, "money": None, "currency": None, "notes": []}
    | dict.fromkeys(["requests", "input_tokens", "cached_tokens", "output_tokens", "reused"], 0),
    "DatasetVersion": {"author": None},
    "TargetIdentity": {"modules": {}, "side_files": {}},
    "JudgeIdentity": {"endpoint": None, "cascade": None},
    "MetricIdentity": {"uses_judge": False, "definition": "", "rubric": None, "version": 1},
    "RunInfo": {"answers_are_references": False, "git_commit": None, "answers_from": None}
    | {"tags": [], "notes": [], "left_out": 0},
    "TraceScore": {"span_id": None, "label": None},
    "TraceFilter": {"text": None, "tags": [], "error": None, "scores": []},
    "Rule": {"project": "default", "filter": {}, "sample_rate": 1, "daily_traces": 1000, "daily_budget": None}
    | {"metrics": ["faithfulness", "answer_relevancy", "answer_rate"]},
    "LangSmithProject": dict.fromkeys(["ended_at", "dataset", "examples", "repetitions", "description", "extra"]),
    "ArchivedTrial": {"repeat": 0, "findings": {}, "keys": {}, "scores": {}}
    | dict.fromkeys(["output", "error", "latency", "trace_id"]),
    "Archive": {"metrics": None, "spend": {}},
}
_NESTED = {
    "Case": {"contexts": "Context", "expected_tools": "ExpectedCall", "tool_calls": "ToolCall"},
    "Output": {"contexts": "Context", "tool_calls": "ToolCall", "usage": "Usage"},
    "AppError": {"tool_calls": "ToolCall"},
    "Score": {"evidence": "Evidence"},
    "Verdict": {"claims": "Claim", "statements": "Statement"},
    "TrialVerdicts": {"grounding": "Verdict", "coverage": "Verdict", "grading": "Verdict", "questions": "Verdict"},
    "RunInfo": {"dataset": "DatasetVersion", "target": "TargetIdentity", "judge": "JudgeIdentity"}
    | {"metrics": "MetricIdentity"},
    "TraceScore": {"score": "Score"},
    "Rule": {"filter": "TraceFilter"},
    "LangSmithProject": {"dataset": "DatasetVersion"},
    "ArchivedTrial": {"case": "Case", "output": "Output", "error": "AppError", "findings": "TrialVerdicts"},
    "Archive": {"experiment": "RunInfo", "spend": "Spend", "trials": "ArchivedTrial"},
}
_MARK = "built in"
_UNMARKED_BUILTIN = re.compile(
    r"correctness|faithfulness|answer_relevancy|answer_rate|context_recall|context_precision|hit_rate|mrr"
    r"|(?:ndcg|recall|precision)@[1-9]\d*"
)


def upgraded(kind: str, value: Any) -> Any:
    """One record of this kind, or a list of them, in today's form. What is malformed is left for validation to name."""
    if isinstance(value, list):
        return [upgraded(kind, it) for it in value]
    if not isinstance(value, dict):
        return value
    if kind == "Verdict":  # Its fields tell which one it is.
        kind = "JudgeFailure" if "message" in value else "Grading" if "declined" in value else kind
    record = value | {name: it for name, it in DEFAULTS.get(kind, {}).items() if name not in value}
    record |= {name: upgraded(inner, record[name]) for name, inner in _NESTED.get(kind, {}).items() if name in record}
    with contextlib.suppress(TypeError, AttributeError, KeyError, ValueError):
        return _CHANGES[kind](record) if kind in _CHANGES else record
    return record


def _metric(record: Json) -> Json:
    """A built-in metric used to be known by its name, or by a mark at the start of its definition."""
    definition = record["definition"]
    builtin = definition.startswith(_MARK) or (not definition and _UNMARKED_BUILTIN.fullmatch(record["name"]))
    record.pop("fingerprint", None)
    return record | {"builtin": bool(builtin), "definition": definition.removeprefix(_MARK).strip()}


def _case(record: Json) -> Json:
    """An agent's columns used to stay in the metadata. The first release had them nowhere else."""
    metadata, question = dict(record["metadata"]), record["question"]
    try:
        fields = AgentColumns({}).take_fields(metadata, question or " ", [])
    except BadInputError:
        return record
    if metadata == record["metadata"] and not fields:
        return record
    case = Case.model_validate(record)
    own = {name: it for name, it in fields.items() if name in OWN_FIELDS}
    # Columns that say something else than the case does are no copy of its fields.
    differs = any(getattr(case, name) not in (it, Case.model_fields[name].default) for name, it in own.items())
    if differs or fields.get("question", question) != question:
        return record
    return case.model_copy(update=own | {"metadata": metadata}).model_dump(mode="json")


def _trial(record: Json) -> Json:
    return record | {"scores": {name: upgraded("Score", it) for name, it in record["scores"].items()}}


def _verdicts(record: Json) -> Json:
    return record | {"rulings": {name: upgraded("Verdict", it) for name, it in record.get("rulings", {}).items()}}


_CHANGES: dict[str, Callable[[Json], Json]] = {
    "MetricIdentity": _metric,
    "Case": _case,
    "ArchivedTrial": _trial,
    "TrialVerdicts": _verdicts,
}
