"""LangSmith-style evaluators: objects with `evaluate_run(run, example)`."""

import numbers
from collections.abc import Mapping
from typing import Any

from chidu.core.score import Score, given_score
from chidu.core.span import Span, TraceScore
from chidu.core.user_code import call_user_code
from chidu.tracing.finishing import Mask, masked
from chidu.tracing.snapshot import Snapshot

_TIMEOUT_SECONDS = 300


async def run_evaluator(evaluator: Any, run: object, root: Span, mask: Mask | None) -> list[TraceScore]:
    """It sees LangChain's own run, so what it says is masked before it is kept."""
    outcome = await call_user_code(lambda: evaluator.evaluate_run(run, example=None), _TIMEOUT_SECONDS)
    own_name = getattr(evaluator, "_name", None) or type(evaluator).__name__

    def stored(name: object, score: Score, label: object = None) -> TraceScore:
        name = masked(str(name or own_name)[:255], None)
        place: dict[str, Any] = {
            "id": f"{root.trace_id}:{root.id}:{name}",
            "trace_id": root.trace_id,
            "span_id": root.id,
        }
        return TraceScore(**place, name=name, source="metric", score=score, label=masked(Snapshot(label).value, mask))

    if outcome.error:
        return [stored(None, Score.failed("metric_error", masked(str(outcome.error), mask)))]
    results = _field(outcome.value, "results")
    return [
        stored(_field(result, "key"), _as_score(result, mask), _field(result, "value"))
        for result in (results if isinstance(results, list) else [outcome.value])
    ]


def _field(result: object, name: str) -> Any:
    return result.get(name) if isinstance(result, Mapping) else getattr(result, name, None)


def _as_score(result: object, mask: Mask | None) -> Score:
    value, comment = _field(result, "score"), masked(str(_field(result, "comment") or ""), mask)
    if value is None:
        return Score(status="skipped" if _field(result, "value") is None else "scored", reason=comment)
    if not isinstance(value, numbers.Real) or not abs(float(value)) < float("inf"):
        return Score.failed("invalid_value", f"The evaluator's score is a {type(value).__name__}, not a finite number.")
    return given_score(value if isinstance(value, bool) else float(value), comment)
