"""The metrics of a run that names none."""

from collections.abc import Iterable

from chidu.core.case import Case
from chidu.metrics.applicability import ids_only


def allowed_by(cases: Iterable[Case], live_target: bool) -> list[str]:
    """Those that can apply to at least one case. A live target may report anything."""
    allowed: dict[str, bool] = {}
    for case in cases:
        for name, applies in _applicable(case, live_target).items():
            allowed[name] = allowed.get(name) or bool(applies)
    return [name for name, applies in allowed.items() if applies]


def _applicable(case: Case, live_target: bool) -> dict[str, object]:
    answered = live_target or case.answer is not None
    retrieved = case.answerable and (live_target or case.contexts is not None)
    readable = live_target or (case.contexts is not None and not ids_only(case.contexts))
    by_coverage = retrieved and readable and case.references
    by_id = retrieved and case.relevant_ids
    acted = live_target or case.tool_calls is not None
    return {
        "correctness": answered and (case.references or not case.answerable),
        "faithfulness": answered and (readable or case.reference_contexts),
        "answer_relevancy": answered and case.question,
        "answer_rate": answered and case.question,
        "context_recall": by_coverage,
        "context_precision": by_coverage or by_id,
        "hit_rate": by_coverage or by_id,
        "mrr": by_id,
        "tool_precision": acted and case.expected_tools is not None,
        "tool_recall": acted and case.expected_tools is not None,
        "tool_arguments": acted and any(call.arguments is not None for call in case.expected_tools or ()),
        "forbidden_tools": acted and case.forbidden_tools,
    }
